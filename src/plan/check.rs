//! Verifies a finished mission against the safety rules, with none of the planner's own geometry.

use anyhow::{Result, ensure};
use glam::{DVec2, DVec3};
use rstar::RTree;
use rstar::primitives::GeomWithData;

use super::mission::{LEAST_LEG_M, Limits, Mission};
use super::shot::CLEARANCE_M;
use super::site::{Site, Stand, WIDENING_M};

/// Mission files round places and heights by less than this.
const ROUNDING_M: f64 = 0.02;
/// Legs are checked in pieces this long: exactly against crowns, and at their ends for the ground.
const PIECE_M: f64 = 1.5;

pub struct Checker<'a> {
    site: &'a Site,
    trunks: RTree<GeomWithData<[f64; 2], &'a Stand>>,
    widest_m: f64,
    edges: Vec<[DVec2; 2]>,
}

/// The lowest that a straight flight is while it is over a disc, if it ever is.
fn lowest_over(centre: DVec2, radius_m: f64, from: DVec3, to: DVec3) -> Option<f64> {
    let (start, step) = (from.truncate() - centre, (to - from).truncate());
    let (a, half_b, c) =
        (step.length_squared(), start.dot(step), start.length_squared() - radius_m * radius_m);
    if a < 1e-12 {
        return (c <= 0.0).then(|| from.z.min(to.z));
    }
    let root = (half_b * half_b - a * c).sqrt();
    let (enters, leaves) = ((-half_b - root) / a, (-half_b + root) / a);
    (enters <= 1.0 && leaves >= 0.0)
        .then(|| from.lerp(to, enters.max(0.0)).z.min(from.lerp(to, leaves.min(1.0)).z))
}

fn cross([a, b]: [DVec2; 2], [c, d]: [DVec2; 2]) -> bool {
    let skew = (b - a).perp_dot(d - c);
    let shares = [(c - a).perp_dot(d - c) / skew, (c - a).perp_dot(b - a) / skew];
    skew.abs() > 1e-9 && shares.iter().all(|share| (0.0..=1.0).contains(share))
}

impl<'a> Checker<'a> {
    pub fn new(site: &'a Site) -> Self {
        Self {
            site,
            trunks: RTree::bulk_load(
                site.trees.iter().map(|tree| GeomWithData::new(tree.at.into(), tree)).collect(),
            ),
            widest_m: site.trees.iter().map(|tree| tree.crown.radius_m).fold(0.0, f64::max),
            edges: site
                .boundary
                .iter()
                .chain(&site.exclusions)
                .flat_map(|shape| shape.edges())
                .collect(),
        }
    }

    pub fn check(&self, mission: &Mission, limits: Limits) -> Result<()> {
        let Site { boundary, exclusions, .. } = self.site;
        let points: Vec<_> = mission.waypoints.iter().map(|waypoint| waypoint.at).collect();
        let is_over_home =
            |end: Option<&DVec3>| end.is_some_and(|end| end.truncate() == DVec2::ZERO);
        ensure!(
            is_over_home(points.first()) && is_over_home(points.last()),
            "it does not start and end over home"
        );
        ensure!(points.iter().all(|point| point.is_finite()), "a waypoint is not a number");
        ensure!(mission.fits(limits), "it does not fit the battery or the autopilot");
        // With home on the right side of every edge, no leg can leave without crossing one.
        ensure!(
            boundary.is_empty() || boundary.iter().any(|shape| shape.contains(DVec2::ZERO)),
            "home is out of bounds"
        );
        ensure!(
            !exclusions.iter().any(|shape| shape.contains(DVec2::ZERO)),
            "home is in an exclusion zone"
        );
        self.check_crowns(DVec3::ZERO, points[0])?;

        for (leg, number) in points.windows(2).zip(1..) {
            let (from, to) = (leg[0], leg[1]);
            ensure!(from.distance(to) >= LEAST_LEG_M, "leg {number} is too short for an autopilot");
            let is_breached = |&edge: &[DVec2; 2]| {
                cross([from.truncate(), to.truncate()], edge)
                    || lowest_over(edge[0], WIDENING_M - ROUNDING_M, from, to).is_some()
            };
            ensure!(
                !self.edges.iter().any(is_breached),
                "leg {number} meets the boundary or an exclusion zone"
            );
            let pieces = (from.distance(to) / PIECE_M).ceil();
            for piece in 0..pieces as u32 {
                let [start, end] =
                    [piece, piece + 1].map(|at| from.lerp(to, f64::from(at) / pieces));
                self.check_crowns(start, end)?;
                let height_m = end.z - self.site.ground.height_m(end.truncate());
                ensure!(
                    height_m >= CLEARANCE_M + ROUNDING_M,
                    "leg {number} is {height_m:.1} m above the ground"
                );
                ensure!(
                    height_m <= self.site.height_limit_m - ROUNDING_M,
                    "leg {number} is above the height limit"
                );
            }
        }
        Ok(())
    }

    fn check_crowns(&self, from: DVec3, to: DVec3) -> Result<()> {
        let reach_m =
            self.widest_m + WIDENING_M + ROUNDING_M + from.truncate().distance(to.truncate());
        for trunk in self.trunks.locate_within_distance(from.truncate().into(), reach_m * reach_m) {
            let Stand { id, at, crown, .. } = trunk.data;
            if let Some(lowest_m) =
                lowest_over(*at, crown.radius_m + WIDENING_M + ROUNDING_M, from, to)
            {
                let over_m = lowest_m - trunk.data.top_m();
                ensure!(
                    over_m >= CLEARANCE_M + ROUNDING_M,
                    "it passes {over_m:.1} m over tree {id}"
                );
            }
        }
        Ok(())
    }
}
