//! The ground's height, interpolated from the trees and home.

use glam::{DVec2, DVec3};
use rstar::RTree;
use rstar::primitives::GeomWithData;

const NEIGHBOURS: usize = 6;
const APPROACH_STEP_M: f64 = 8.0;

pub struct Ground {
    points: RTree<GeomWithData<[f64; 2], f64>>,
    is_level: bool,
}

impl Ground {
    /// `points` are the feet of the trees.
    pub fn new(mut points: Vec<DVec3>) -> Self {
        // The ground between home and the nearest tree is taken to be an even slope.
        let nearest = points
            .iter()
            .copied()
            .min_by(|a, b| a.truncate().length().total_cmp(&b.truncate().length()));
        let nearest = nearest.unwrap_or_default();
        let steps = (nearest.truncate().length() / APPROACH_STEP_M).ceil().max(1.0);
        points.extend((0..steps as u32).map(|step| nearest * f64::from(step) / steps));
        Self {
            is_level: points.iter().all(|point| point.z == 0.0),
            points: RTree::bulk_load(
                points.iter().map(|p| GeomWithData::new([p.x, p.y], p.z)).collect(),
            ),
        }
    }

    /// Inverse-distance weights that fade to nothing at the next neighbour, so it has no steps.
    pub fn height_m(&self, at: DVec2) -> f64 {
        if self.is_level {
            return 0.0;
        }
        let near =
            self.points.nearest_neighbor_iter_with_distance_2(at.into()).take(NEIGHBOURS + 1);
        let near: heapless::Vec<_, { NEIGHBOURS + 1 }> =
            near.map(|(point, square)| (square.sqrt(), point.data)).collect();
        let reach_m = near.get(NEIGHBOURS).map_or(f64::MAX, |&(distance_m, _)| distance_m);
        let (mut total, mut weights) = (0.0, 0.0);
        for (distance_m, height_m) in near {
            let weight = (1.0 / distance_m.max(1e-3) - 1.0 / reach_m.max(1e-3)).powi(2) + 1e-18;
            (total, weights) = (total + weight * height_m, weights + weight);
        }
        total / weights
    }
}
