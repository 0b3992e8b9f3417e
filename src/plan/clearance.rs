//! How high the drone must be, at a point and along a leg.

use glam::{DVec2, DVec3};
use rstar::primitives::{GeomWithData, Rectangle};
use rstar::{AABB, RTree};

use super::shot::CLEARANCE_M;
use super::site::{Site, Stand, WIDENING_M};

/// Kept beyond the rule, for rounding in mission files and for corners that are flown through.
pub const SPARE_M: f64 = 0.3;
/// The ground is only sampled, so it gets more.
const GROUND_SPARE_M: f64 = 1.0;
/// A leg is cut into cells with one floor each: a metre long between views, and longer in transit.
const LONGEST_CELL_M: f64 = 4.0;

pub fn distance_to_segment(point: DVec2, [from, to]: [DVec2; 2]) -> f64 {
    let share = (point - from).dot(to - from) / from.distance_squared(to).max(1e-12);
    point.distance(from.lerp(to, share.clamp(0.0, 1.0)))
}

pub fn envelope([from, to]: [DVec2; 2], margin_m: f64) -> AABB<[f64; 2]> {
    AABB::from_corners((from.min(to) - margin_m).into(), (from.max(to) + margin_m).into())
}

impl Stand {
    pub fn keep_off_m(&self) -> f64 {
        self.crown.radius_m + WIDENING_M + SPARE_M
    }

    pub fn overflight_m(&self) -> f64 {
        self.top_m() + CLEARANCE_M + SPARE_M
    }
}

pub struct Clearance<'a> {
    site: &'a Site,
    trees: RTree<GeomWithData<Rectangle<[f64; 2]>, usize>>,
}

impl<'a> Clearance<'a> {
    pub fn new(site: &'a Site) -> Self {
        let entry = |(index, tree): (usize, &Stand)| {
            GeomWithData::new(envelope([tree.at; 2], tree.keep_off_m()).into(), index)
        };
        Self { site, trees: RTree::bulk_load(site.trees.iter().enumerate().map(entry).collect()) }
    }

    /// The trees whose keep-off circle comes within `margin_m` of a segment.
    pub fn trees_near(
        &self,
        segment: [DVec2; 2],
        margin_m: f64,
    ) -> impl Iterator<Item = &'a Stand> {
        let trees = &self.site.trees;
        let near = self.trees.locate_in_envelope_intersecting(envelope(segment, margin_m));
        near.map(|entry| &trees[entry.data]).filter(move |tree| {
            distance_to_segment(tree.at, segment) <= tree.keep_off_m() + margin_m
        })
    }

    fn floor_m(&self, segment: [DVec2; 2], margin_m: f64, ground_m: f64) -> f64 {
        self.trees_near(segment, margin_m)
            .map(Stand::overflight_m)
            .fold(ground_m + CLEARANCE_M + GROUND_SPARE_M, f64::max)
    }

    /// The least safe height anywhere within `margin_m` of a point.
    pub fn floor_at_m(&self, at: DVec2, margin_m: f64) -> f64 {
        self.floor_m([at; 2], margin_m, self.site.ground.height_m(at))
    }

    pub fn ceiling_m(&self, ground_m: f64) -> f64 {
        ground_m + self.site.height_limit_m - 2.0 * GROUND_SPARE_M
    }

    /// The waypoints to put between two safe points, like a string pulled tight over the
    /// obstacles. `None` if there is no way over them under the height limit.
    pub fn over(&self, from: DVec3, to: DVec3) -> Option<Vec<DVec3>> {
        let length_m = from.truncate().distance(to.truncate());
        let cells =
            (length_m / (length_m / 40.0).clamp(1.0, LONGEST_CELL_M)).ceil().max(1.0) as usize;
        let stations: Vec<_> =
            (0..=cells).map(|i| from.lerp(to, i as f64 / cells as f64).truncate()).collect();
        let ground: Vec<_> = stations.iter().map(|&at| self.site.ground.height_m(at)).collect();
        let mut floors = vec![f64::MIN; cells + 1];
        for cell in 0..cells {
            let floor_m = self.floor_m(
                [stations[cell], stations[cell + 1]],
                0.0,
                ground[cell].max(ground[cell + 1]),
            );
            (floors[cell], floors[cell + 1]) = (floors[cell].max(floor_m), floor_m);
        }
        (floors[0], floors[cells]) = (floors[0].max(from.z), floors[cells].max(to.z));
        let ceilings: Vec<_> = ground.iter().map(|&ground_m| self.ceiling_m(ground_m)).collect();

        let mut bends = vec![0];
        pull_tight(&floors, &ceilings, [0, cells], &mut bends)?;
        let is_new =
            |&i: &usize| (i > 0 || floors[0] > from.z) && (i < cells || floors[cells] > to.z);
        Some(bends.into_iter().filter(is_new).map(|i| stations[i].extend(floors[i])).collect())
    }
}

/// Adds the stations after `first`, up to `last`, at which the path must touch its floor.
fn pull_tight(
    floors: &[f64],
    ceilings: &[f64],
    [first, last]: [usize; 2],
    bends: &mut Vec<usize>,
) -> Option<()> {
    if floors[first] > ceilings[first] || floors[last] > ceilings[last] {
        return None;
    }
    let chord = |i: usize| {
        floors[first] + (floors[last] - floors[first]) * (i - first) as f64 / (last - first) as f64
    };
    let worst = |excess: &dyn Fn(usize) -> f64| {
        (first + 1..last)
            .map(|i| (excess(i), i))
            .filter(|&(excess, _)| excess > 1e-6)
            .max_by(|a, b| a.0.total_cmp(&b.0))
    };
    match worst(&|i| floors[i] - chord(i)).or_else(|| worst(&|i| chord(i) - ceilings[i])) {
        Some((_, bend)) => {
            pull_tight(floors, ceilings, [first, bend], bends)?;
            pull_tight(floors, ceilings, [bend, last], bends)
        }
        None => {
            bends.push(last);
            Some(())
        }
    }
}
