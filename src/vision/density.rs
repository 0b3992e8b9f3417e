//! The second stage: a density map of the foreground, whose integral is a count.

use anyhow::Result;
use image::{GenericImage, RgbImage, imageops};
use rayon::prelude::*;
use rstar::RTree;
use rstar::primitives::{GeomWithData, Rectangle};

use super::foreground::Region;
use super::network::{Map, MapShape, Model};
use super::tiling::{Layout, Patch};
use crate::geometry::Rect;

const STRIDE_PX: u32 = 8;
pub const SHAPE: MapShape = MapShape { channels: 1, stride_px: STRIDE_PX };
/// The network is trained on fruit up to this size; regions of larger fruit are shrunk.
const LARGEST_FRUIT_PX: f32 = 56.0;

/// One cell of the density map.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cell {
    pub rect: Rect,
    pub fruit: f32,
}

/// A region on its own, in a black border one cell wide: all else is masked out.
struct Masked {
    pixels: RgbImage,
    /// Where the border's corner is in the picture.
    origin: [f32; 2],
    shrink: f32,
}

impl Masked {
    fn new(picture: &RgbImage, Region { area, fruit_px, .. }: &Region) -> Result<Self> {
        let shrink = (fruit_px / LARGEST_FRUIT_PX).ceil().max(1.0);
        let [width, height] = [area.width, area.height].map(|len| len.div_ceil(shrink as u32));
        let bordered = |len: u32| len.next_multiple_of(STRIDE_PX) + 2 * STRIDE_PX;
        let mut pixels = RgbImage::new(bordered(width), bordered(height));
        let part = imageops::crop_imm(picture, area.x, area.y, area.width, area.height);
        if shrink > 1.0 {
            pixels.copy_from(&imageops::thumbnail(&*part, width, height), STRIDE_PX, STRIDE_PX)?;
        } else {
            pixels.copy_from(&*part, STRIDE_PX, STRIDE_PX)?;
        }
        let origin = [area.x, area.y].map(|edge| edge as f32 - shrink * STRIDE_PX as f32);
        Ok(Self { pixels, origin, shrink })
    }
}

/// The cells that a patch owns, in its picture's pixels.
pub(super) fn owned_cells(patch: &Patch, map: &Map) -> impl Iterator<Item = Cell> {
    let cells = patch.cells(STRIDE_PX).filter(|&(_, _, centre)| patch.owned.contains(centre));
    let at = map.reader();
    cells.map(move |(row, column, [x, y])| Cell {
        rect: Rect::from([x, y, x, y]).grown(STRIDE_PX as f32 / 2.0),
        fruit: at(0, row, column),
    })
}

/// Masks a map that was made of the whole picture.
pub fn within(cells: Vec<Cell>, regions: &[Region]) -> Vec<Cell> {
    let entry = |region: &Region| {
        GeomWithData::new(Rectangle::from(region.area.rect().envelope()), region.weight())
    };
    let regions = RTree::bulk_load(regions.iter().map(entry).collect());
    let weighted = |cell: Cell| {
        let met = regions.locate_in_envelope_intersecting(cell.rect.grown(-0.25).envelope());
        Some(Cell { fruit: cell.fruit * met.map(|region| region.data).reduce(f32::max)?, ..cell })
    };
    cells.into_iter().filter_map(weighted).collect()
}

/// Only the regions are run, packed side by side, so the cost follows the fruit and not the frame.
pub fn estimate(network: &Model, picture: &RgbImage, regions: &[Region]) -> Result<Vec<Cell>> {
    let masked = regions.iter().map(|region| Masked::new(picture, region));
    let masked = masked.collect::<Result<Vec<_>>>()?;
    let pictures: Vec<_> = masked.iter().map(|region| &region.pixels).collect();
    let window_px = network.signature.window_px;
    let layout = Layout { window_px, overlap_px: 64, align_px: STRIDE_PX, gutter_px: 0 };
    let windows = layout.windows(pictures.iter().map(|pixels| pixels.dimensions()));
    let cells_of = |window: &Vec<Patch>| {
        let maps = network.run(&layout.pixels(window, &pictures))?;
        let mut cells = Vec::new();
        for patch in window {
            let Masked { origin: [x, y], shrink, .. } = masked[patch.picture];
            let weight = regions[patch.picture].weight();
            cells.extend(owned_cells(patch, &maps[0]).map(|cell| Cell {
                rect: cell.rect.scaled(shrink, shrink).shifted(x, y),
                fruit: cell.fruit * weight,
            }));
        }
        Ok(cells)
    };
    let cells = windows.par_iter().with_max_len(1).map(cells_of).collect::<Result<Vec<_>>>()?;
    Ok(cells.concat())
}
