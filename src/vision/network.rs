//! What the counting stages need from an inference back end.

use anyhow::{Result, ensure};

/// One loaded graph. Several threads may run it at once.
pub trait Network: Send + Sync {
    /// Takes a window of planar RGB bytes, and returns the values of each output in order.
    fn run(&self, pixels: &[u8]) -> Result<Vec<Vec<f32>>>;
}

/// The shape of one output: `channels` square planes that each cover the window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MapShape {
    pub channels: usize,
    pub stride_px: u32,
}

/// A graph's input and outputs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Signature {
    pub window_px: u32,
    pub outputs: Vec<MapShape>,
}

impl Signature {
    pub fn input_len(&self) -> usize {
        3 * (self.window_px as usize).pow(2)
    }

    pub fn output_lens(&self) -> impl Iterator<Item = usize> {
        let len =
            |map: &MapShape| map.channels * ((self.window_px / map.stride_px) as usize).pow(2);
        self.outputs.iter().map(len)
    }
}

pub struct Map {
    pub shape: MapShape,
    side: usize,
    values: Vec<f32>,
}

impl Map {
    pub fn at(&self, channel: usize, row: u32, column: u32) -> f32 {
        self.values[(channel * self.side + row as usize) * self.side + column as usize]
    }
}

pub struct Model {
    pub signature: Signature,
    pub network: Box<dyn Network>,
}

impl Model {
    pub fn run(&self, pixels: &[u8]) -> Result<Vec<Map>> {
        let outputs = self.network.run(pixels)?;
        ensure!(
            outputs.iter().map(Vec::len).eq(self.signature.output_lens()),
            "the model's outputs do not have the shapes that it declares"
        );
        // NaN fails every threshold, and would read as a tree with no fruit.
        let finite = |values: &Vec<f32>| values.iter().fold(true, |all, v| all & v.is_finite());
        ensure!(outputs.iter().all(finite), "the model gave values that are not numbers");
        let side = |shape: MapShape| (self.signature.window_px / shape.stride_px) as usize;
        let maps = self.signature.outputs.iter().zip(outputs);
        Ok(maps.map(|(&shape, values)| Map { shape, side: side(shape), values }).collect())
    }
}
