//! Everything that a mission must respect, in metres from home.

use anyhow::{Result, ensure};
use glam::{DVec2, DVec3};

use super::ground::Ground;
use super::shot::CLEARANCE_M;
use crate::orchard::{Crown, Home, Shape, Tree};
use crate::pose::LocalFrame;

/// Crowns, boundaries and zones are kept this far off, for position error and the airframe.
pub const WIDENING_M: f64 = 2.0;
/// GPS heights of trees and of home can differ by this much on level ground.
const HEIGHT_NOISE_M: f64 = 3.0;
const STEEPEST_SLOPE: f64 = 0.7;

pub struct Stand {
    pub id: String,
    pub at: DVec2,
    pub crown: Crown,
    /// Above home.
    pub ground_m: f64,
}

impl Stand {
    pub fn top_m(&self) -> f64 {
        self.ground_m + self.crown.top_m()
    }

    pub fn apex(&self) -> DVec3 {
        self.at.extend(self.top_m())
    }
}

pub struct Site {
    pub home: Home,
    pub frame: LocalFrame,
    pub trees: Vec<Stand>,
    pub ground: Ground,
    /// Empty when none was given.
    pub boundary: Vec<Shape<DVec2>>,
    pub exclusions: Vec<Shape<DVec2>>,
    /// Above the ground.
    pub height_limit_m: f64,
}

impl Site {
    /// Trees with no ground height are taken to be level with home.
    pub fn new(
        home: Home,
        trees: &[Tree],
        boundary: &[Shape],
        exclusions: &[Shape],
        height_limit_m: f64,
    ) -> Result<Self> {
        let frame = LocalFrame::new(home.place);
        let stand = |tree: &Tree| Stand {
            id: tree.id.clone(),
            at: frame.north_east_m(tree.place),
            crown: tree.crown,
            ground_m: tree.ground_amsl_m.map_or(0.0, |amsl_m| amsl_m - home.amsl_m),
        };
        ensure!(
            home.amsl_m.abs() <= HEIGHT_NOISE_M
                || trees.iter().any(|tree| tree.ground_amsl_m != Some(0.0)),
            "every tree's ground is 0 m above sea level, but home is at {} m; leave unknown heights empty",
            home.amsl_m
        );
        let trees: Vec<_> = trees.iter().map(stand).collect();
        for tree in &trees {
            ensure!(
                tree.at.length() > tree.crown.radius_m + WIDENING_M,
                "home is within {WIDENING_M} m of the crown of tree {}; take off from further away",
                tree.id
            );
        }
        if let Some(nearest) = trees.iter().min_by(|a, b| a.at.length().total_cmp(&b.at.length())) {
            // Two different height references would otherwise plan a flight into the ground.
            ensure!(
                nearest.ground_m.abs() <= STEEPEST_SLOPE * nearest.at.length() + HEIGHT_NOISE_M,
                "the ground at tree {} is {:.0} m from home's height of {} m, yet only {:.0} m away; \
                 both must be metres above sea level",
                nearest.id,
                nearest.ground_m.abs(),
                home.amsl_m,
                nearest.at.length()
            );
        }
        let local = |shapes: &[Shape]| {
            shapes.iter().map(|shape| shape.map(|place| frame.north_east_m(place))).collect()
        };
        let ground = Ground::new(trees.iter().map(|tree| tree.at.extend(tree.ground_m)).collect());
        Ok(Self {
            home,
            frame,
            trees,
            ground,
            boundary: local(boundary),
            exclusions: local(exclusions),
            height_limit_m,
        })
    }

    /// The least height above home at which a straight flight home clears every tree.
    pub fn return_height_m(&self) -> f64 {
        (self.trees.iter().map(Stand::top_m).fold(0.0, f64::max) + CLEARANCE_M).ceil()
    }
}
