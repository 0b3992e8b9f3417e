//! Lays out trees in rows inside a boundary.

use anyhow::{Context, Result, ensure};
use glam::{DVec2, dvec2};

use super::clearance::distance_to_segment;
use crate::orchard::{MOST_RANGE_M, MOST_TREES, Shape};
use crate::pose::{LocalFrame, Place};

pub struct Planting {
    pub row_bearing_deg: f64,
    pub row_spacing_m: f64,
    pub tree_spacing_m: f64,
}

impl Planting {
    /// Ids such as `r2-t14`, and places. The grid is centred in the boundary, and trees keep about
    /// half a spacing from it.
    pub fn trees_in(&self, boundary: &[Shape]) -> Result<Vec<(String, Place)>> {
        let origin =
            boundary.iter().flat_map(Shape::edges).next().context("the boundary is empty")?[0];
        let (frame, along) =
            (LocalFrame::new(origin), DVec2::from_angle(self.row_bearing_deg.to_radians()));
        let unturn = dvec2(along.x, -along.y);
        let shapes: Vec<_> = boundary
            .iter()
            .map(|shape| shape.map(|place| unturn.rotate(frame.north_east_m(place))))
            .collect();
        let edges: Vec<_> = shapes.iter().flat_map(Shape::edges).collect();
        let (low, high) = edges.iter().fold((DVec2::MAX, DVec2::MIN), |(low, high), edge| {
            (low.min(edge[0]), high.max(edge[0]))
        });
        let spacing = dvec2(self.tree_spacing_m, self.row_spacing_m);
        let counts = ((high - low) / spacing + 0.05).floor().max(DVec2::ONE);
        ensure!(
            low.distance(high) <= 2.0 * MOST_RANGE_M
                && counts.element_product() <= MOST_TREES as f64,
            "the boundary spans more than {} km or {MOST_TREES} trees",
            2.0 * MOST_RANGE_M / 1e3
        );

        let first = (low + high - (counts - 1.0) * spacing) / 2.0;
        let is_inside = |&at: &DVec2| {
            shapes.iter().any(|shape| shape.contains(at))
                && edges
                    .iter()
                    .all(|&edge| distance_to_segment(at, edge) >= 0.4 * spacing.min_element())
        };
        let row = |row: u32| {
            let grid =
                (0..counts.x as u32).map(|tree| first + spacing * dvec2(tree.into(), row.into()));
            grid.filter(is_inside).collect::<Vec<_>>()
        };
        let mut trees = Vec::new();
        for (places, row) in
            (0..counts.y as u32).map(row).filter(|places| !places.is_empty()).zip(1..)
        {
            trees.extend(
                places
                    .into_iter()
                    .zip(1..)
                    .map(|(at, tree)| (format!("r{row}-t{tree}"), frame.place(along.rotate(at)))),
            );
        }
        ensure!(!trees.is_empty(), "no tree fits inside the boundary at those spacings");
        Ok(trees)
    }
}
