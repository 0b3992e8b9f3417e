//! What the counting stages need from an inference back end.

use std::ops::Deref;

use anyhow::{Result, ensure};

/// An output, left in its back end's own memory: most of it is never read.
pub type Values = Box<dyn Deref<Target = [f32]>>;

/// One loaded graph. Several threads may run it at once.
pub trait Network: Send + Sync {
    /// Takes a window of planar RGB bytes, and returns the values of each output in order.
    fn run(&self, pixels: &[u8]) -> Result<Vec<Values>>;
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
    values: Values,
}

impl Map {
    /// The scores, or the densities.
    fn last_plane(&self) -> &[f32] {
        &self.values[self.values.len().saturating_sub(self.side * self.side)..]
    }

    /// Gives the value at a channel, row and column.
    pub fn reader(&self) -> impl Fn(usize, u32, u32) -> f32 {
        let (values, side): (&[f32], _) = (&self.values, self.side);
        move |channel, row, column| values[(channel * side + row as usize) * side + column as usize]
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
            outputs.iter().map(|values| values.len()).eq(self.signature.output_lens()),
            "the model's outputs do not have the shapes that it declares"
        );
        let side = |shape: MapShape| (self.signature.window_px / shape.stride_px) as usize;
        let maps = self.signature.outputs.iter().zip(outputs);
        let maps: Vec<_> =
            maps.map(|(&shape, values)| Map { shape, side: side(shape), values }).collect();
        // NaN fails every threshold, and would read as a tree with no fruit.
        let is_sound = |map: &Map| map.last_plane().iter().all(|value| value.is_finite());
        ensure!(maps.iter().all(is_sound), "the model gave values that are not numbers");
        Ok(maps)
    }
}
