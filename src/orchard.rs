//! An orchard as its owner describes it.

use std::ops::RangeInclusive;

use crate::pose::Place;

// Beyond any fruit tree, yet below the same sizes typed in centimetres.
pub const CROWN_HEIGHT_M: RangeInclusive<f64> = 0.1..=40.0;
pub const CROWN_RADIUS_M: RangeInclusive<f64> = 0.1..=25.0;
pub const TRUNK_M: RangeInclusive<f64> = 0.0..=15.0;
pub const GROUND_AMSL_M: RangeInclusive<f64> = -450.0..=6000.0;
pub const MOST_TREES: usize = 200_000;
/// How far from home anything may be.
pub const MOST_RANGE_M: f64 = 5000.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Crown {
    /// From the top of the trunk.
    pub height_m: f64,
    pub radius_m: f64,
    pub trunk_m: f64,
}

impl Crown {
    /// Above the ground.
    pub fn top_m(&self) -> f64 {
        self.trunk_m + self.height_m
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tree {
    pub id: String,
    pub place: Place,
    pub crown: Crown,
    pub ground_amsl_m: Option<f64>,
}

/// Where the drone takes off and lands.
#[derive(Clone, Copy, Debug)]
pub struct Home {
    pub place: Place,
    pub amsl_m: f64,
}

/// A shape on a map. `P` is a place, or metres north and east.
#[derive(Clone, Debug, PartialEq)]
pub enum Shape<P = Place> {
    /// A wire, or with one point a pole.
    Line(Vec<P>),
    /// The outer ring, then any holes. No ring repeats its first point.
    Polygon(Vec<Vec<P>>),
}

impl<P: Copy> Shape<P> {
    pub fn map<Q>(&self, convert: impl Fn(P) -> Q) -> Shape<Q> {
        let all = |points: &Vec<P>| points.iter().map(|&point| convert(point)).collect();
        match self {
            Self::Line(points) => Shape::Line(all(points)),
            Self::Polygon(rings) => Shape::Polygon(rings.iter().map(all).collect()),
        }
    }

    /// Each ring or line as a closed loop; a line's goes out and comes back.
    pub fn loops(&self) -> Vec<Vec<P>> {
        match self {
            Self::Polygon(rings) => rings.clone(),
            Self::Line(points) => {
                let back = points.iter().rev().skip(1).take(points.len().saturating_sub(2));
                vec![points.iter().chain(back).copied().collect()]
            }
        }
    }

    pub fn edges(&self) -> Vec<[P; 2]> {
        let of_loop =
            |ring: Vec<P>| (0..ring.len()).map(move |i| [ring[i], ring[(i + 1) % ring.len()]]);
        self.loops().into_iter().flat_map(of_loop).collect()
    }
}

impl Shape<glam::DVec2> {
    pub fn contains(&self, point: glam::DVec2) -> bool {
        let Self::Polygon(rings) = self else { return false };
        let edges = rings.iter().flat_map(|ring| ring.iter().zip(ring.iter().cycle().skip(1)));
        let crossed = edges.filter(|(a, b)| {
            (a.y > point.y) != (b.y > point.y)
                && point.x < a.x + (point.y - a.y) / (b.y - a.y) * (b.x - a.x)
        });
        crossed.count() % 2 == 1
    }
}
