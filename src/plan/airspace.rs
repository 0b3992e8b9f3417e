//! Where on the map the drone may be, and the shortest way round where it may not.

use std::cell::OnceCell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::f64::consts::{FRAC_PI_3, PI, TAU};

use anyhow::{Result, ensure};
use glam::DVec2;
use rstar::RTree;
use rstar::primitives::{GeomWithData, Rectangle};

use super::clearance::{Clearance, SPARE_M, distance_to_segment, envelope};
use super::site::{Site, WIDENING_M};

/// With more turning points than this, what cannot be reached directly is reported instead.
const MOST_TURNS: usize = 6000;

/// A segment to stay away from.
#[derive(Clone, Copy)]
struct Fence {
    ends: [DVec2; 2],
    keep_off_m: f64,
}

impl Fence {
    fn is_near(&self, leg: [DVec2; 2]) -> bool {
        let straddles = |[a, b]: [DVec2; 2], [c, d]: [DVec2; 2]| {
            (b - a).perp_dot(c - a) * (b - a).perp_dot(d - a) < 0.0
        };
        let is_close = |ends: [DVec2; 2], other| {
            ends.iter().any(|&end| distance_to_segment(end, other) < self.keep_off_m)
        };
        (straddles(self.ends, leg) && straddles(leg, self.ends))
            || is_close(self.ends, leg)
            || is_close(leg, self.ends)
    }
}

pub struct Airspace<'a> {
    site: &'a Site,
    fences: RTree<GeomWithData<Rectangle<[f64; 2]>, Fence>>,
    /// Points just outside the corners that a route may have to go round.
    turns: Vec<DVec2>,
    in_sight: Vec<OnceCell<Vec<usize>>>,
}

/// Points on an arc about a corner, far enough out that the chords between them clear it too.
fn turns_about(
    corner: DVec2,
    facing: f64,
    sweep: f64,
    keep_off_m: f64,
) -> impl Iterator<Item = DVec2> {
    let count = (sweep / FRAC_PI_3).ceil().max(1.0);
    let radius_m = (keep_off_m + SPARE_M) / (sweep / count / 2.0).cos();
    let angle = move |turn: u32| facing + sweep * ((f64::from(turn) + 0.5) / count - 0.5);
    (0..count as u32).map(move |turn| corner + DVec2::from_angle(angle(turn)) * radius_m)
}

impl<'a> Airspace<'a> {
    pub fn new(site: &'a Site, clearance: &Clearance) -> Result<Self> {
        let (mut fences, mut turns) = (Vec::new(), Vec::new());
        for shape in site.boundary.iter().chain(&site.exclusions) {
            fences.extend(
                shape.edges().into_iter().map(|ends| Fence { ends, keep_off_m: WIDENING_M }),
            );
            for ring in shape.loops() {
                for (index, &corner) in ring.iter().enumerate() {
                    let toward = |step: usize| {
                        (ring[(index + step) % ring.len()] - corner).normalize_or_zero()
                    };
                    let (back, on) = (toward(ring.len() - 1), toward(1));
                    let sweep = if back == DVec2::ZERO {
                        TAU
                    } else {
                        PI - back.dot(on).clamp(-1.0, 1.0).acos()
                    };
                    turns.extend(turns_about(corner, (-back - on).to_angle(), sweep, WIDENING_M));
                }
            }
        }
        // A tree too tall to fly over under the height limit has to be flown round.
        for tree in site
            .trees
            .iter()
            .filter(|tree| tree.overflight_m() > clearance.ceiling_m(tree.ground_m))
        {
            fences.push(Fence { ends: [tree.at; 2], keep_off_m: tree.keep_off_m() });
            turns.extend(turns_about(tree.at, 0.0, TAU, tree.keep_off_m()));
        }
        let entry =
            |fence: Fence| GeomWithData::new(envelope(fence.ends, fence.keep_off_m).into(), fence);
        let fences = RTree::bulk_load(fences.into_iter().map(entry).collect());
        let airspace = Self { site, fences, turns: Vec::new(), in_sight: Vec::new() };
        ensure!(
            airspace.allows(DVec2::ZERO),
            "home must be inside the boundary and outside every exclusion zone, by {WIDENING_M} m"
        );
        turns.retain(|&turn| airspace.allows(turn));
        turns.truncate(MOST_TURNS);
        Ok(Self { in_sight: vec![OnceCell::new(); turns.len()], turns, ..airspace })
    }

    pub fn allows(&self, at: DVec2) -> bool {
        let Site { boundary, exclusions, .. } = self.site;
        self.is_open([at; 2])
            && (boundary.is_empty() || boundary.iter().any(|shape| shape.contains(at)))
            && !exclusions.iter().any(|shape| shape.contains(at))
    }

    /// For a leg that starts at an allowed point.
    pub fn is_open(&self, leg: [DVec2; 2]) -> bool {
        !self
            .fences
            .locate_in_envelope_intersecting(envelope(leg, 0.0))
            .any(|fence| fence.data.is_near(leg))
    }

    fn turns_in_sight(&self, from: DVec2) -> Vec<usize> {
        (0..self.turns.len()).filter(|&turn| self.is_open([from, self.turns[turn]])).collect()
    }

    /// The turns between two allowed points, by A*. `None` if they are walled off from each other.
    pub fn round(&self, from: DVec2, to: DVec2) -> Option<Vec<DVec2>> {
        if self.is_open([from, to]) {
            return Some(Vec::new());
        }
        // For each turn, the least distance to it and the turn before it.
        let mut best: Vec<(f64, Option<usize>)> = vec![(f64::MAX, None); self.turns.len()];
        let mut is_done = vec![false; self.turns.len()];
        let mut frontier = BinaryHeap::new();
        let (start, mut current) = (self.turns_in_sight(from), None::<usize>);
        loop {
            let (at, so_far_m) =
                current.map_or((from, 0.0), |turn| (self.turns[turn], best[turn].0));
            if self.is_open([at, to]) {
                let back = std::iter::successors(current, |&turn| best[turn].1);
                return Some(
                    back.map(|turn| self.turns[turn])
                        .collect::<Vec<_>>()
                        .into_iter()
                        .rev()
                        .collect(),
                );
            }
            for &next in current
                .map_or(&start, |turn| self.in_sight[turn].get_or_init(|| self.turns_in_sight(at)))
            {
                let distance_m = so_far_m + at.distance(self.turns[next]);
                if distance_m < best[next].0 && !is_done[next] {
                    best[next] = (distance_m, current);
                    frontier.push(Reverse((
                        ((distance_m + self.turns[next].distance(to)) * 1e3) as u64,
                        next,
                    )));
                }
            }
            let Reverse((_, next)) =
                std::iter::from_fn(|| frontier.pop()).find(|Reverse((_, turn))| !is_done[*turn])?;
            (is_done[next], current) = (true, Some(next));
        }
    }
}
