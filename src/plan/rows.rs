//! Finds the rows in a list of trees, and an order to fly them in.

use std::f64::consts::PI;

use glam::DVec2;
use rstar::RTree;
use rstar::primitives::GeomWithData;

const NEIGHBOURS: usize = 12;
/// Taken for a tree that has no neighbour.
const USUAL_SPACING_M: f64 = 6.0;

pub struct Rows {
    /// A unit vector along the rows.
    pub along: DVec2,
    /// The median distance between neighbours in a row.
    pub spacing_m: f64,
    /// Indices of trees, in the direction of `along`. A stray tree is a row of its own.
    pub rows: Vec<Vec<usize>>,
}

type Points = RTree<GeomWithData<[f64; 2], usize>>;

fn indexed(points: impl Iterator<Item = DVec2>) -> Points {
    RTree::bulk_load(
        points.enumerate().map(|(index, at)| GeomWithData::new(at.into(), index)).collect(),
    )
}

/// Trees stand closer along a row than across, so the commonest way to a nearest neighbour is it.
fn commonest_direction(steps: &[DVec2]) -> DVec2 {
    // Doubling the angles makes a step and its reverse the same.
    let doubled: Vec<_> =
        steps.iter().map(|step| DVec2::from_angle(2.0 * step.to_angle())).collect();
    let pull = |guess: DVec2| doubled.iter().filter(|step| step.dot(guess) > 0.7).sum::<DVec2>();
    let guesses = (0..18).map(|guess| pull(DVec2::from_angle(f64::from(guess) * PI / 9.0)));
    let strongest = guesses.max_by(|a, b| a.length().total_cmp(&b.length())).unwrap_or_default();
    DVec2::from_angle(pull(strongest.normalize_or_zero()).to_angle() / 2.0)
}

impl Rows {
    pub fn find(trees: &[DVec2], bearing_deg: Option<f64>) -> Self {
        let points = indexed(trees.iter().copied());
        let neighbours = |tree: usize| {
            let near = points.nearest_neighbor_iter(trees[tree].into()).take(NEIGHBOURS + 1);
            near.filter(move |other| other.data != tree)
                .map(move |other| (other.data, trees[other.data] - trees[tree]))
        };
        let along = bearing_deg.map_or_else(
            || {
                commonest_direction(
                    &(0..trees.len())
                        .filter_map(|tree| Some(neighbours(tree).next()?.1))
                        .collect::<Vec<_>>(),
                )
            },
            |bearing_deg| DVec2::from_angle(bearing_deg.to_radians()),
        );

        let mut links = Vec::new();
        for tree in 0..trees.len() {
            let ahead = neighbours(tree)
                .filter(|(_, step)| step.perp_dot(along).abs() < 0.45 * step.dot(along));
            links.extend(ahead.map(|(next, step)| {
                (step.dot(along) + 3.0 * step.perp_dot(along).abs(), tree, next)
            }));
        }
        links.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut after, mut is_first) = (vec![None; trees.len()], vec![true; trees.len()]);
        let mut gaps_m = Vec::new();
        for (_, tree, next) in links {
            if after[tree].is_none() && is_first[next] {
                (after[tree], is_first[next]) = (Some(next), false);
                gaps_m.push(trees[tree].distance(trees[next]));
            }
        }
        gaps_m.sort_by(f64::total_cmp);
        let row = |first| std::iter::successors(Some(first), |&tree| after[tree]).collect();
        Self {
            along,
            spacing_m: gaps_m.get(gaps_m.len() / 2).copied().unwrap_or(USUAL_SPACING_M),
            rows: (0..trees.len()).filter(|&tree| is_first[tree]).map(row).collect(),
        }
    }
}

/// From home, always the pass with the nearest end next: its index, and whether it is reversed.
pub fn nearest_first(ends: &[[DVec2; 2]]) -> Vec<(usize, bool)> {
    let mut remaining = indexed(ends.iter().flatten().copied());
    let (mut order, mut at) = (Vec::new(), DVec2::ZERO);
    while let Some(entry) = remaining.nearest_neighbor(at.into()).map(|entry| entry.data) {
        let pass = entry / 2;
        for (&end, entry) in ends[pass].iter().zip(2 * pass..) {
            remaining.remove(&GeomWithData::new(end.into(), entry));
        }
        order.push((pass, entry % 2 == 1));
        at = ends[pass][1 - entry % 2];
    }
    order
}
