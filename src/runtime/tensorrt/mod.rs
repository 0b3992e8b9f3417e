//! TensorRT: engines are built on the device, checked against tract, and cached.

mod agreement;
mod cuda;
mod half;
mod shim;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use anyhow::{Context, Result, anyhow};

pub use self::cuda::Gpu;
use self::cuda::Lane;
pub use self::half::in_half_precision;
pub use self::shim::Libraries;
use super::graph::{self, Graph};
use crate::digest::sha256_hex;
use crate::files;
use crate::vision::network::{Network, Values};

/// The TensorRT libraries, or the tests' double of them.
pub trait TensorRt: Send + Sync {
    fn version(&self) -> i32;
    fn build(&self, onnx: &[u8], compute_capability: i32) -> Result<Vec<u8>>;
    fn load(&self, plan: &[u8]) -> Result<Box<dyn Engine>>;
}

pub trait Engine: Send {
    fn bind(&mut self, tensor: &str, device_address: u64) -> Result<()>;
    fn enqueue(&mut self, stream: usize) -> Result<()>;
}

pub struct Device {
    pub gpu: Arc<Gpu>,
    pub tensorrt: Box<dyn TensorRt>,
    pub cache: PathBuf,
}

pub struct Accelerated {
    gpu: Arc<Gpu>,
    worker: Mutex<(Lane, Box<dyn Engine>)>,
}

fn installed() -> Result<&'static Device> {
    static DEVICE: OnceLock<Result<Device>> = OnceLock::new();
    let find = || {
        // The driver comes first: without one, TensorRT can return garbage pointers.
        let gpu = Arc::new(Gpu::installed()?);
        let cache =
            dirs::cache_dir().context("no folder to cache engines in; set XDG_CACHE_HOME")?;
        Ok(Device {
            gpu,
            tensorrt: Box::new(Libraries::installed()?),
            cache: cache.join("panicle"),
        })
    };
    DEVICE.get_or_init(find).as_ref().map_err(|error| anyhow!("{error:#}"))
}

/// Fails when there is no GPU or no matching TensorRT.
pub fn probe() -> Result<()> {
    installed().map(drop)
}

pub fn load(graph: &Graph) -> Result<Accelerated> {
    installed()?.load(graph)
}

impl Device {
    /// Uses the cached engine if it is sound, and otherwise builds, checks and caches a new one.
    pub fn load(&self, graph: &Graph) -> Result<Accelerated> {
        let Gpu { name, compute_capability, .. } = &*self.gpu;
        let key =
            format!("{} {} {name} {compute_capability} fp16", graph.hash, self.tensorrt.version());
        let path = self.cache.join(format!("{}.engine", sha256_hex(key.as_bytes())));
        self.gpu.make_current()?;
        if path.exists() {
            match read_plan(&path).and_then(|plan| self.start(&plan, graph)) {
                Ok(engine) => return Ok(engine),
                Err(error) => log::warn!("{}: {error:#}", path.display()),
            }
        }

        log::info!(
            "building a TensorRT engine of {} for {name}; this can take minutes",
            graph.name
        );
        let plan = self.tensorrt.build(&in_half_precision(&graph.bytes)?, *compute_capability)?;
        let engine = self.start(&plan, graph)?;
        agreement::check(&engine, graph)?;
        log::info!("the engine of {} agrees with tract", graph.name);
        if let Err(error) = files::write(&path, &[sha256_hex(&plan).as_bytes(), &plan].concat()) {
            log::warn!("the engine could not be cached: {error:#}");
        }
        Ok(engine)
    }

    fn start(&self, plan: &[u8], graph: &Graph) -> Result<Accelerated> {
        let output_lens = graph.signature.output_lens().map(|len| len * size_of::<f32>());
        let lane = Lane::new(
            self.gpu.clone(),
            [graph.signature.input_len()].into_iter().chain(output_lens),
        )?;
        let mut engine = self.tensorrt.load(plan)?;
        let proto = graph::decode(&graph.bytes)?.graph.context("no graph")?;
        for (tensor, address) in
            proto.input.iter().chain(&proto.output).zip(lane.device_addresses())
        {
            engine.bind(&tensor.name, address)?;
        }
        Ok(Accelerated { gpu: self.gpu.clone(), worker: Mutex::new((lane, engine)) })
    }
}

/// A cached engine follows its own hash, because TensorRT does not notice damaged weights.
fn read_plan(path: &Path) -> Result<Vec<u8>> {
    let contents = std::fs::read(path)?;
    let sound =
        contents.split_at_checked(64).filter(|(hash, plan)| *hash == sha256_hex(plan).as_bytes());
    Ok(sound.context("the cached engine is corrupt")?.1.to_vec())
}

impl Network for Accelerated {
    fn run(&self, pixels: &[u8]) -> Result<Vec<Values>> {
        let (lane, engine) =
            &mut *self.worker.lock().map_err(|_| anyhow!("the engine crashed earlier"))?;
        self.gpu.make_current()?;
        let outputs = lane.run(pixels, |stream| engine.enqueue(stream))?;
        Ok(outputs.into_iter().map(|output| Box::new(output) as Values).collect())
    }
}
