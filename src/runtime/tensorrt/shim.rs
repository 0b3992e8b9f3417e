//! The real TensorRT libraries, through the C++ shim.
#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context as _, Result, ensure};
use cxx::UniquePtr;

use super::{Engine, TensorRt};

#[cxx::bridge(namespace = "panicle")]
mod ffi {
    unsafe extern "C++" {
        include!("panicle/src/runtime/tensorrt/shim.h");

        type Context;

        fn header_major_version() -> i32;
        fn headers_are_rtx() -> bool;
        fn build_plan(
            create_builder: usize,
            create_parser: usize,
            onnx: &[u8],
            rtx_target: i32,
        ) -> Result<Vec<u8>>;
        fn load_plan(create_runtime: usize, plan: &[u8]) -> Result<UniquePtr<Context>>;
        fn bind(self: Pin<&mut Context>, tensor: &str, device_address: u64) -> Result<()>;
        fn enqueue(self: Pin<&mut Context>, stream: usize) -> Result<()>;
    }
}

// SAFETY: TensorRT lets an execution context move between threads, if one uses it at a time.
unsafe impl Send for ffi::Context {}

pub struct Libraries {
    version: i32,
    create_builder: usize,
    create_parser: usize,
    create_runtime: usize,
}

/// Libraries stay loaded for good, because TensorRT's threads outlive its objects.
pub(super) fn open_library(name: &OsStr) -> Result<&'static libloading::Library> {
    // SAFETY: NVIDIA's libraries have no load-time requirements of their caller.
    let library = unsafe { libloading::Library::new(name) };
    Ok(Box::leak(Box::new(library.with_context(|| format!("cannot load {}", name.display()))?)))
}

pub(super) fn address(library: &libloading::Library, symbol: &str) -> Result<usize> {
    // SAFETY: the symbol is only read as an address.
    let found = unsafe { library.get::<*const ()>(symbol) };
    Ok(*found.with_context(|| format!("no {symbol} in the library"))? as usize)
}

impl Libraries {
    /// From the system's library path, by the names that go with the headers.
    pub fn installed() -> Result<Self> {
        let names = match ffi::headers_are_rtx() {
            true => ["libtensorrt_rtx", "libtensorrt_onnxparser_rtx"],
            false => ["libnvinfer", "libnvonnxparser"],
        };
        let [core, parser] = names.map(|name| format!("{name}.so.{}", ffi::header_major_version()));
        Self::open(core.as_ref(), parser.as_ref())
    }

    pub fn open(core: &OsStr, parser: &OsStr) -> Result<Self> {
        let library = open_library(core)?;
        // SAFETY: this function has had this signature in every version.
        let version = unsafe { library.get::<extern "C" fn() -> i32>("getInferLibVersion")?() };
        // Version 8.6.2 is 8602, and 10.3.0 is 100300.
        let major = version / if version < 10_000 { 1_000 } else { 10_000 };
        let compiled = ffi::header_major_version();
        ensure!(
            major == compiled,
            "{} is TensorRT {major}, but Panicle was compiled with the headers of TensorRT {compiled}; \
             build it again on this device",
            core.display()
        );
        Ok(Self {
            version,
            create_builder: address(library, "createInferBuilder_INTERNAL")?,
            create_runtime: address(library, "createInferRuntime_INTERNAL")?,
            create_parser: address(open_library(parser)?, "createNvOnnxParser_INTERNAL")?,
        })
    }
}

impl TensorRt for Libraries {
    fn version(&self) -> i32 {
        self.version
    }

    fn build(&self, onnx: &[u8], compute_capability: i32) -> Result<Vec<u8>> {
        // The builder picks kernels by timing them, so two builds at once would pick badly.
        static BUILDING: Mutex<()> = Mutex::new(());
        let _alone = BUILDING.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(ffi::build_plan(self.create_builder, self.create_parser, onnx, compute_capability)?)
    }

    fn load(&self, plan: &[u8]) -> Result<Box<dyn Engine>> {
        Ok(Box::new(ffi::load_plan(self.create_runtime, plan)?))
    }
}

impl Engine for UniquePtr<ffi::Context> {
    fn bind(&mut self, tensor: &str, device_address: u64) -> Result<()> {
        Ok(self.pin_mut().bind(tensor, device_address)?)
    }

    fn enqueue(&mut self, stream: usize) -> Result<()> {
        Ok(self.pin_mut().enqueue(stream)?)
    }
}
