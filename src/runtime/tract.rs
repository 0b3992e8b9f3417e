//! The built-in back end. One window runs on one core.

use std::sync::Arc;

use anyhow::Result;
use tract_onnx::prelude::*;

use super::graph::Graph;
use crate::vision::network::Network;

pub struct Tract {
    plan: Arc<TypedRunnableModel>,
    shape: [usize; 4],
}

impl Tract {
    pub fn load(graph: &Graph) -> Result<Self> {
        let model = tract_onnx::onnx().model_for_read(&mut &graph.bytes[..])?;
        let side = graph.signature.window_px as usize;
        Ok(Self { plan: model.into_optimized()?.into_runnable()?, shape: [1, 3, side, side] })
    }
}

impl Network for Tract {
    fn run(&self, pixels: &[u8]) -> Result<Vec<Vec<f32>>> {
        let outputs = self.plan.run(tvec![Tensor::from_shape(&self.shape, pixels)?.into()])?;
        outputs.iter().map(|output| Ok(output.view().as_slice::<f32>()?.to_vec())).collect()
    }
}
