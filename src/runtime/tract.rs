//! The built-in back end. One window runs on one core.

use std::sync::Arc;

use anyhow::Result;
use tract_onnx::prelude::*;

use super::graph::Graph;
use crate::vision::network::{Network, Values};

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

struct Output(TValue);

impl std::ops::Deref for Output {
    type Target = [f32];

    /// Empty if it is not FP32, which the caller's check of the length then reports.
    fn deref(&self) -> &[f32] {
        self.0.view().as_slice().unwrap_or_default()
    }
}

impl Network for Tract {
    fn run(&self, pixels: &[u8]) -> Result<Vec<Values>> {
        let outputs = self.plan.run(tvec![Tensor::from_shape(&self.shape, pixels)?.into()])?;
        Ok(outputs.into_iter().map(|output| Box::new(Output(output)) as Values).collect())
    }
}
