//! A double of the CUDA driver and of TensorRT. Device memory is host memory, an engine is tract
//! running the FP16 graph, and queued work happens only when its stream is waited for.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use anyhow::{Result, bail};
use panicle::runtime::tensorrt::{Engine, Gpu, TensorRt};
use tract_onnx::prelude::*;

#[derive(Default)]
struct State {
    has_context: bool,
    made: usize,
    memory: HashMap<usize, Vec<u32>>,
    streams: HashMap<usize, Vec<Box<dyn FnOnce()>>>,
}

thread_local! {
    // Each test has its own thread, and so its own GPU.
    static STATE: RefCell<State> = RefCell::default();
}

const INVALID: i32 = 1;

/// Streams and buffers ever made.
pub fn made() -> usize {
    STATE.with_borrow(|state| state.made)
}

pub fn live() -> usize {
    STATE.with_borrow(|state| state.memory.len() + state.streams.len())
}

fn in_context(call: impl FnOnce(&mut State) -> Option<()>) -> i32 {
    STATE.with_borrow_mut(|state| {
        state.has_context.then(|| call(state)).flatten().map_or(INVALID, |()| 0)
    })
}

fn queue(stream: usize, work: impl FnOnce() + 'static) -> i32 {
    in_context(|state| state.streams.get_mut(&stream).map(|queue| queue.push(Box::new(work))))
}

extern "C" fn succeed() -> i32 {
    0
}

extern "C" fn name(name: &mut [u8; 5], _len: i32, _device: i32) -> i32 {
    *name = *b"Fake\0";
    0
}

extern "C" fn attribute(value: &mut i32, attribute: i32, _device: i32) -> i32 {
    *value = if attribute == 75 { 8 } else { 7 };
    0
}

extern "C" fn set_current(_context: usize) -> i32 {
    STATE.with_borrow_mut(|state| state.has_context = true);
    0
}

extern "C" fn create_stream(stream: &mut usize, _flags: u32) -> i32 {
    in_context(|state| {
        state.made += 1;
        *stream = state.made;
        state.streams.insert(*stream, Vec::new());
        Some(())
    })
}

extern "C" fn synchronize(stream: usize) -> i32 {
    in_context(|state| {
        state.streams.get_mut(&stream).map(|queue| queue.drain(..).for_each(|work| work()))
    })
}

extern "C" fn destroy_stream(stream: usize) -> i32 {
    in_context(|state| state.streams.remove(&stream).map(drop))
}

extern "C" fn allocate(address: &mut usize, len: usize) -> i32 {
    in_context(|state| {
        let mut memory = vec![u32::MAX; len.div_ceil(4)];
        *address = memory.as_mut_ptr() as usize;
        state.made += 1;
        state.memory.insert(*address, memory);
        Some(())
    })
}

extern "C" fn free(address: usize) -> i32 {
    in_context(|state| state.memory.remove(&address).map(drop))
}

extern "C" fn copy(to: usize, from: usize, len: usize, stream: usize) -> i32 {
    let holds = |address| {
        STATE.with_borrow(|state| state.memory.get(&address).is_some_and(|m| 4 * m.len() >= len))
    };
    if !holds(to) || !holds(from) {
        return INVALID;
    }
    // SAFETY: both are whole allocations of at least this length.
    queue(stream, move || unsafe { std::ptr::copy(from as *const u8, to as *mut u8, len) })
}

pub fn gpu() -> Gpu {
    let address = |symbol: &str| {
        Ok(match symbol {
            "cuInit" | "cuDeviceGet" | "cuDevicePrimaryCtxRetain" => succeed as *const (),
            "cuDeviceGetName" => name as *const (),
            "cuDeviceGetAttribute" => attribute as *const (),
            "cuCtxSetCurrent" => set_current as *const (),
            "cuStreamCreate" => create_stream as *const (),
            "cuStreamSynchronize" => synchronize as *const (),
            "cuStreamDestroy_v2" => destroy_stream as *const (),
            "cuMemAlloc_v2" | "cuMemAllocHost_v2" => allocate as *const (),
            "cuMemFree_v2" | "cuMemFreeHost" => free as *const (),
            "cuMemcpyHtoDAsync_v2" | "cuMemcpyDtoHAsync_v2" => copy as *const (),
            other => bail!("the double has no {other}"),
        } as usize)
    };
    // SAFETY: the functions above keep the driver's contracts.
    unsafe { Gpu::with_driver(&address) }.unwrap()
}

#[derive(Default)]
pub struct Record {
    pub builds: AtomicUsize,
    pub runs: AtomicUsize,
}

pub struct FakeTensorRt {
    pub version: i32,
    /// Multiplies every output, to stand for a miscompiled engine.
    pub gain: f32,
    pub record: Arc<Record>,
}

struct FakeEngine {
    plan: Arc<TypedRunnableModel>,
    tensors: Vec<String>,
    bound: HashMap<String, u64>,
    gain: f32,
    record: Arc<Record>,
}

impl TensorRt for FakeTensorRt {
    fn version(&self) -> i32 {
        self.version
    }

    fn build(&self, onnx: &[u8], compute_capability: i32) -> Result<Vec<u8>> {
        assert_eq!(compute_capability, 87);
        self.record.builds.fetch_add(1, SeqCst);
        Ok(onnx.to_vec())
    }

    fn load(&self, mut plan: &[u8]) -> Result<Box<dyn Engine>> {
        let proto = tract_onnx::onnx().proto_model_for_read(&mut plan)?;
        let graph = proto.graph.as_ref().unwrap();
        Ok(Box::new(FakeEngine {
            tensors: graph
                .input
                .iter()
                .chain(&graph.output)
                .map(|tensor| tensor.name.clone())
                .collect(),
            plan: tract_onnx::onnx()
                .model_for_proto_model(&proto)?
                .into_optimized()?
                .into_runnable()?,
            bound: HashMap::new(),
            gain: self.gain,
            record: self.record.clone(),
        }))
    }
}

impl Engine for FakeEngine {
    fn bind(&mut self, tensor: &str, device_address: u64) -> Result<()> {
        self.bound.insert(tensor.into(), device_address);
        Ok(())
    }

    fn enqueue(&mut self, stream: usize) -> Result<()> {
        self.record.runs.fetch_add(1, SeqCst);
        let addresses: Vec<u64> = self.tensors.iter().map(|tensor| self.bound[tensor]).collect();
        let (plan, gain) = (self.plan.clone(), self.gain);
        let shape = plan.model().input_fact(0)?.shape.as_concrete().unwrap().to_vec();
        // SAFETY: the product bound a buffer of each tensor's size, which `copy` has checked.
        let status = queue(stream, move || unsafe {
            let pixels =
                std::slice::from_raw_parts(addresses[0] as *const u8, shape.iter().product());
            let outputs =
                plan.run(tvec![Tensor::from_shape(&shape, pixels).unwrap().into()]).unwrap();
            for (output, &address) in outputs.iter().zip(&addresses[1..]) {
                for (index, value) in output.view().as_slice::<f32>().unwrap().iter().enumerate() {
                    (address as *mut f32).add(index).write(value * gain);
                }
            }
        });
        anyhow::ensure!(status == 0, "no such stream");
        Ok(())
    }
}
