//! The CUDA driver: one GPU, its streams, and buffers mirrored in pinned host memory.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::mem::transmute;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use super::shim::{address, open_library};

/// Declares the driver's functions, each of which returns a status.
macro_rules! driver {
    ($($name:ident($($argument:ident: $type:ty),*);)*) => {
        #[allow(non_snake_case)]
        struct Driver {
            $($name: unsafe extern "C" fn($($type),*) -> c_int,)*
        }

        #[allow(non_snake_case)]
        impl Driver {
            unsafe fn resolve(address: &dyn Fn(&str) -> Result<usize>) -> Result<Self> {
                // SAFETY: the caller promises functions with cuda.h's signatures.
                Ok(Self { $($name: unsafe {
                    transmute::<usize, unsafe extern "C" fn($($type),*) -> c_int>(address(stringify!($name))?)
                },)* })
            }

            $(unsafe fn $name(&self, $($argument: $type),*) -> Result<()> {
                // SAFETY: the caller keeps this function's contract.
                let status = unsafe { (self.$name)($($argument),*) };
                ensure!(status == 0, "{} failed with CUDA error {status}", stringify!($name));
                Ok(())
            })*
        }
    };
}

driver! {
    cuInit(flags: c_uint);
    cuDeviceGet(device: *mut c_int, ordinal: c_int);
    cuDeviceGetName(name: *mut c_char, len: c_int, device: c_int);
    cuDeviceGetAttribute(value: *mut c_int, attribute: c_int, device: c_int);
    cuDevicePrimaryCtxRetain(context: *mut usize, device: c_int);
    cuCtxSetCurrent(context: usize);
    cuStreamCreate(stream: *mut usize, flags: c_uint);
    cuStreamSynchronize(stream: usize);
    cuStreamDestroy_v2(stream: usize);
    cuMemAlloc_v2(device: *mut u64, len: usize);
    cuMemFree_v2(device: u64);
    cuMemAllocHost_v2(host: *mut usize, len: usize);
    cuMemFreeHost(host: usize);
    cuMemcpyHtoDAsync_v2(device: u64, host: usize, len: usize, stream: usize);
    cuMemcpyDtoHAsync_v2(host: usize, device: u64, len: usize, stream: usize);
}

const CAPABILITY_MAJOR: c_int = 75;
const CAPABILITY_MINOR: c_int = 76;
const NON_BLOCKING: c_uint = 1;

pub struct Gpu {
    driver: Driver,
    context: usize,
    pub name: String,
    /// 87 for an Orin's 8.7.
    pub compute_capability: i32,
}

impl Gpu {
    pub fn installed() -> Result<Self> {
        let library = open_library("libcuda.so.1".as_ref()).context("no NVIDIA driver")?;
        // SAFETY: this is the driver, and it is never unloaded.
        unsafe { Self::with_driver(&|symbol| address(library, symbol)) }
    }

    /// # Safety
    /// `address` must give functions that behave as the CUDA driver's of the same names.
    pub unsafe fn with_driver(address: &dyn Fn(&str) -> Result<usize>) -> Result<Self> {
        let (mut device, mut major, mut minor, mut context, mut name) = (0, 0, 0, 0, [0u8; 256]);
        // SAFETY: each pointer is to a local of the type and size that the call writes.
        let driver = unsafe {
            let driver = Driver::resolve(address)?;
            driver.cuInit(0)?;
            driver.cuDeviceGet(&mut device, 0)?;
            driver.cuDeviceGetName(name.as_mut_ptr().cast(), 255, device)?;
            driver.cuDeviceGetAttribute(&mut major, CAPABILITY_MAJOR, device)?;
            driver.cuDeviceGetAttribute(&mut minor, CAPABILITY_MINOR, device)?;
            driver.cuDevicePrimaryCtxRetain(&mut context, device)?;
            driver
        };
        let name = CStr::from_bytes_until_nul(&name)?.to_string_lossy().into_owned();
        Ok(Self { driver, context, name, compute_capability: 10 * major + minor })
    }

    /// Must precede CUDA and TensorRT calls on each thread.
    pub fn make_current(&self) -> Result<()> {
        // SAFETY: the context is retained for good.
        unsafe { self.driver.cuCtxSetCurrent(self.context) }
    }
}

#[derive(Default)]
struct Buffer {
    device: u64,
    host: usize,
    len: usize,
}

/// A stream with one input buffer and some output buffers, all made once.
pub struct Lane {
    gpu: Arc<Gpu>,
    stream: usize,
    buffers: Vec<Buffer>,
}

impl Lane {
    /// The lengths are in bytes, the input's first.
    pub fn new(gpu: Arc<Gpu>, lens: impl Iterator<Item = usize>) -> Result<Self> {
        let mut lane = Self { gpu, stream: 0, buffers: Vec::new() };
        let driver = &lane.gpu.driver;
        // SAFETY: the pointers are to fields that `drop` then frees.
        unsafe {
            driver.cuStreamCreate(&mut lane.stream, NON_BLOCKING)?;
            for (index, len) in lens.enumerate() {
                lane.buffers.push(Buffer { len, ..Buffer::default() });
                driver.cuMemAlloc_v2(&mut lane.buffers[index].device, len)?;
                driver.cuMemAllocHost_v2(&mut lane.buffers[index].host, len)?;
            }
        }
        Ok(lane)
    }

    pub fn device_addresses(&self) -> impl Iterator<Item = u64> {
        self.buffers.iter().map(|buffer| buffer.device)
    }

    /// Uploads the input, lets `enqueue` add work to the stream, and downloads the outputs.
    pub fn run(
        &mut self,
        pixels: &[u8],
        enqueue: impl FnOnce(usize) -> Result<()>,
    ) -> Result<Vec<Vec<f32>>> {
        let (driver, stream) = (&self.gpu.driver, self.stream);
        let (input, outputs) = self.buffers.split_first().context("no buffers")?;
        ensure!(pixels.len() == input.len, "the window is not the size that the engine takes");
        // SAFETY: every copy is of one whole buffer, and the host's outputs, which CUDA aligns, are
        // read only after the stream has finished writing them.
        unsafe {
            std::ptr::copy_nonoverlapping(pixels.as_ptr(), input.host as *mut u8, input.len);
            driver.cuMemcpyHtoDAsync_v2(input.device, input.host, input.len, stream)?;
            enqueue(stream)?;
            for output in outputs {
                driver.cuMemcpyDtoHAsync_v2(output.host, output.device, output.len, stream)?;
            }
            driver.cuStreamSynchronize(stream)?;
            let floats = |output: &Buffer| {
                std::slice::from_raw_parts(output.host as *const f32, output.len / size_of::<f32>())
                    .to_vec()
            };
            Ok(outputs.iter().map(floats).collect())
        }
    }
}

impl Drop for Lane {
    fn drop(&mut self) {
        let driver = &self.gpu.driver;
        // SAFETY: the stream is idle before its buffers go. A handle that was never made is 0,
        // which only returns an error, and errors here have no remedy.
        unsafe {
            let _ = self.gpu.make_current();
            let _ = driver.cuStreamSynchronize(self.stream);
            for buffer in &self.buffers {
                let _ = driver.cuMemFree_v2(buffer.device);
                let _ = driver.cuMemFreeHost(buffer.host);
            }
            let _ = driver.cuStreamDestroy_v2(self.stream);
        }
    }
}
