//! Counts the fruit in one picture: windows → detector → foreground → density.

mod annotate;
pub mod density;
pub mod detection;
mod foreground;
pub mod network;
mod seams;
pub mod tiling;

use anyhow::Result;
use image::{RgbImage, imageops};
use serde::{Deserialize, Serialize};

pub use self::annotate::annotate;
pub use self::density::Cell;
use self::detection::Detections;
use self::network::{Model, Network};
use crate::geometry::Rect;

/// Scores are calibrated at export so that this threshold gives the right number of fruit.
pub const DEFAULT_CONFIDENCE: f32 = 0.5;
/// Lower, because the density stage can reject a false region but never recover a missed one.
const FOREGROUND_CONFIDENCE: f32 = 0.25;
const CLOSE_UP_PX: f32 = 75.0;
const BEST_FRUIT_PX: f32 = 45.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fruit {
    #[serde(rename = "box")]
    pub rect: Rect,
    pub score: f32,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Counts {
    pub width: u32,
    pub height: u32,
    /// The best estimate from the two stages. It does not depend on the confidence setting.
    pub count: f64,
    pub detected: usize,
    pub density: f64,
    pub fruit: Vec<Fruit>,
}

pub struct Analysis {
    pub counts: Counts,
    pub cells: Vec<Cell>,
}

pub struct FirstStage {
    detections: Detections,
    /// The picture that they are in, if it is not the one given.
    shrunk: Option<RgbImage>,
}

pub struct Counter {
    pub detector: Model,
    /// `None` when the detector has a density head of its own.
    pub density: Option<Model>,
    /// The least score of a listed fruit.
    pub confidence: f32,
    /// Identifies the models and settings, and is stored with each result.
    pub recipe: String,
}

impl Counter {
    pub fn with_networks(self, wrap: impl Fn(Box<dyn Network>) -> Box<dyn Network>) -> Self {
        let wrapped = |model: Model| Model { network: wrap(model.network), ..model };
        Self { detector: wrapped(self.detector), density: self.density.map(wrapped), ..self }
    }

    pub fn count(&self, picture: &RgbImage) -> Result<Analysis> {
        self.second_stage(picture, self.first_stage(picture)?)
    }

    /// A close-up is shrunk and looked at again, as its fruit is larger than the networks know.
    pub fn first_stage(&self, picture: &RgbImage) -> Result<FirstStage> {
        let detect = |picture: &RgbImage| {
            detection::detect(&self.detector, picture, self.confidence.min(FOREGROUND_CONFIDENCE))
        };
        let mut stage = FirstStage { detections: detect(picture)?, shrunk: None };
        while let Some(fruit_px) =
            median_size(&stage.detections.fruit).filter(|&size| size > CLOSE_UP_PX)
        {
            let (width, height) = stage.shrunk.as_ref().unwrap_or(picture).dimensions();
            let [width, height] =
                [width, height].map(|len| (len as f32 * BEST_FRUIT_PX / fruit_px).ceil() as u32);
            let shrunk = imageops::thumbnail(picture, width, height);
            stage = FirstStage { detections: detect(&shrunk)?, shrunk: Some(shrunk) };
        }
        Ok(stage)
    }

    pub fn second_stage(&self, picture: &RgbImage, first: FirstStage) -> Result<Analysis> {
        let (Detections { fruit: found, cells }, seen) =
            (first.detections, first.shrunk.as_ref().unwrap_or(picture));
        let scoring = |least: f32| found.iter().filter(move |fruit| fruit.score >= least);
        let regions =
            foreground::regions(scoring(FOREGROUND_CONFIDENCE).copied(), seen.dimensions());
        let mut cells = match &self.density {
            Some(network) => density::estimate(network, seen, &regions)?,
            None => density::within(cells, &regions),
        };

        let across = picture.width() as f32 / seen.width() as f32;
        let down = picture.height() as f32 / seen.height() as f32;
        cells.iter_mut().for_each(|cell| cell.rect = cell.rect.scaled(across, down));
        let in_picture =
            |fruit: &Fruit| Fruit { rect: fruit.rect.scaled(across, down), ..*fruit }.rounded();
        let fruit: Vec<_> = scoring(self.confidence).map(in_picture).collect();
        let density = cells.iter().fold(0.0, |sum, cell| sum + f64::from(cell.fruit));
        let count = (scoring(DEFAULT_CONFIDENCE).count() as f64 + density) / 2.0;
        let counts = Counts {
            width: picture.width(),
            height: picture.height(),
            count: (count * 10.0).round() / 10.0,
            detected: fruit.len(),
            density: (density * 10.0).round() / 10.0,
            fruit,
        };
        Ok(Analysis { counts, cells })
    }
}

fn median_size(found: &[Fruit]) -> Option<f32> {
    let likely = found.iter().filter(|fruit| fruit.score >= FOREGROUND_CONFIDENCE);
    let mut sizes: Vec<_> = likely.map(|fruit| fruit.rect.size()).collect();
    sizes.sort_by(f32::total_cmp);
    sizes.get(sizes.len() / 2).copied()
}

impl Fruit {
    fn rounded(&self) -> Self {
        Self {
            rect: self.rect.map(|edge| (edge * 10.0).round() / 10.0),
            // Upward, so that no listed score is below the threshold that it passed.
            score: (self.score * 1e4).ceil() / 1e4,
        }
    }
}
