//! Chooses where to photograph each tree from.

use std::f64::consts::{FRAC_PI_2, TAU};

use glam::{DVec2, DVec3};

use super::Request;
use super::airspace::Airspace;
use super::clearance::Clearance;
use super::mission::View;
use super::rows::{Rows, nearest_first};
use super::shot::VERTICAL_SHOT_M;
use super::site::{Site, Stand};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Pattern {
    /// Oblique passes along both sides of each row
    Rows,
    /// A ring of views round each tree
    Ring,
    /// Straight down, along each row
    Vertical,
}

/// Why a view cannot be had.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    OutOfBounds,
    HeightLimit,
    Hidden,
    TooFewPixels(f64),
    NoRoute,
    OutOfReach,
}

impl std::fmt::Display for Obstacle {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::OutOfBounds => {
                write!(out, "the view is outside the boundary or too near a zone or a tall tree")
            }
            Self::HeightLimit => write!(out, "the view is above the height limit"),
            Self::Hidden => write!(out, "another tree is in the way"),
            Self::TooFewPixels(pixels) => {
                write!(out, "from a safe distance a fruit is only {pixels:.1} px")
            }
            Self::NoRoute => write!(out, "no safe route leads there"),
            Self::OutOfReach => write!(out, "it does not fit in one battery and one mission"),
        }
    }
}

/// Photos of one tree that are taken one after another.
pub struct Visit {
    pub tree: usize,
    pub views: Vec<View>,
    pub missed: Vec<Obstacle>,
}

/// Shares of the paper's stand-off, in the order that they are tried.
const STANDOFFS: [f64; 7] = [1.0, 0.85, 0.7, 1.2, 0.55, 0.4, 0.25];
/// A view that neighbours push up by no more than this is taken without trying others.
const SMALL_RISE_M: f64 = 2.0;
/// Views rise to clear what is this near as well, which saves a hop between two of them.
const LEG_REACH_M: f64 = 1.7;
/// The same fruit can be matched between views this far apart.
const MOST_ROW_ANGLE: f64 = 30.0 * TAU / 360.0;
const VERTICAL_OVERLAP: f64 = 0.6;

pub struct Photographer<'a> {
    pub site: &'a Site,
    pub clearance: &'a Clearance<'a>,
    pub airspace: &'a Airspace<'a>,
    pub request: &'a Request,
}

impl Photographer<'_> {
    /// In flying order.
    pub fn visits(&self) -> Vec<Visit> {
        let Request { pattern, chosen, row_bearing_deg, .. } = self.request;
        let places: Vec<_> = self.site.trees.iter().map(|tree| tree.at).collect();
        let rows = Rows::find(&places, *row_bearing_deg);
        let sides: &[f64] = if *pattern == Pattern::Rows { &[-1.0, 1.0] } else { &[0.0] };
        let stretches = rows
            .rows
            .iter()
            .flat_map(|row| row.split(|&tree| !chosen[tree]))
            .filter(|row| !row.is_empty());
        let passes: Vec<_> =
            stretches.flat_map(|row| sides.iter().map(move |&side| (row, side))).collect();
        let abreast = |tree: usize, side: f64| {
            places[tree] + rows.along.perp() * side * self.standoff_m(&self.site.trees[tree])
        };
        let ends: Vec<_> = passes
            .iter()
            .map(|&(row, side)| [row[0], row[row.len() - 1]].map(|tree| abreast(tree, side)))
            .collect();

        let (mut visits, mut last) = (Vec::new(), DVec2::ZERO);
        for (pass, is_reversed) in nearest_first(&ends) {
            let (row, side) = passes[pass];
            let heading = if is_reversed { -rows.along } else { rows.along };
            for step in 0..row.len() {
                let tree = row[if is_reversed { row.len() - 1 - step } else { step }];
                let outcomes = match pattern {
                    Pattern::Rows => {
                        self.beside(tree, rows.along.perp() * side, heading, rows.spacing_m)
                    }
                    Pattern::Ring => self.ring(tree, last),
                    Pattern::Vertical => self.above(tree, heading, rows.spacing_m),
                };
                let views: Vec<_> = outcomes.iter().flatten().copied().collect();
                last = views.last().map_or(last, |view| view.camera.truncate());
                visits.push(Visit {
                    tree,
                    views,
                    missed: outcomes.into_iter().filter_map(Result::err).collect(),
                });
            }
        }
        visits
    }

    fn standoff_m(&self, tree: &Stand) -> f64 {
        tree.crown.tight_shot(self.request.lens.vfov_deg()).standoff_m
    }

    fn beside(
        &self,
        tree: usize,
        outward: DVec2,
        heading: DVec2,
        spacing_m: f64,
    ) -> Vec<Result<View, Obstacle>> {
        let views = self.request.views.unwrap_or(2);
        let apart = (spacing_m / views as f64 / self.standoff_m(&self.site.trees[tree]))
            .min(MOST_ROW_ANGLE);
        let apart = apart.min(FRAC_PI_2 / views as f64);
        let way = |view| DVec2::from_angle(apart * from_middle(view, views));
        (0..views)
            .map(way)
            .map(|way| self.oblique(tree, outward * way.x + heading * way.y))
            .collect()
    }

    fn ring(&self, tree: usize, arriving_from: DVec2) -> Vec<Result<View, Obstacle>> {
        let views = self.request.views.unwrap_or(8);
        let apart = TAU / views as f64;
        let first = ((arriving_from - self.site.trees[tree].at).to_angle() / apart).round();
        (0..views)
            .map(|view| self.oblique(tree, DVec2::from_angle((first + view as f64) * apart)))
            .collect()
    }

    fn above(&self, tree: usize, heading: DVec2, spacing_m: f64) -> Vec<Result<View, Obstacle>> {
        let stand = &self.site.trees[tree];
        let (wanted_m, middle_m) = (
            stand.top_m() + VERTICAL_SHOT_M[0].midpoint(VERTICAL_SHOT_M[1]),
            stand.top_m() - stand.crown.height_m / 2.0,
        );
        let footprint_m = (wanted_m - middle_m) * f64::from(self.request.lens.height_px)
            / self.request.lens.focal_px;
        let span_m = spacing_m.min(2.0 * stand.crown.radius_m + 2.0);
        let views = self
            .request
            .views
            .unwrap_or((span_m / footprint_m / (1.0 - VERTICAL_OVERLAP)).ceil() as usize);
        let view = |view| {
            let at = stand.at + heading * span_m / views as f64 * from_middle(view, views);
            let camera = self.placed(at, wanted_m)?;
            let heading_deg = heading.to_angle().to_degrees();
            self.resolved(View {
                tree,
                camera,
                target: at.extend(middle_m),
                heading_deg,
                range_m: camera.z - middle_m,
            })
        };
        (0..views).map(view).collect()
    }

    /// The paper's stand-off if the neighbours allow it, and otherwise the sharpest alternative.
    fn oblique(&self, tree: usize, outward: DVec2) -> Result<View, Obstacle> {
        let stand = &self.site.trees[tree];
        let safe = stand.crown.safe_shot(self.request.lens.vfov_deg());
        let mut best: Option<Result<View, Obstacle>> = None;
        for share in STANDOFFS {
            let outcome = self.oblique_at(tree, outward, share * safe.standoff_m, safe.height_m);
            if outcome
                .is_ok_and(|view| view.camera.z - stand.ground_m <= safe.height_m + SMALL_RISE_M)
            {
                return outcome;
            }
            let range_m = |outcome: Result<View, _>| outcome.map_or(f64::MAX, |view| view.range_m);
            best = best.filter(|&best| range_m(best) <= range_m(outcome)).or(Some(outcome));
        }
        best.unwrap_or(Err(Obstacle::OutOfBounds))
    }

    fn oblique_at(
        &self,
        tree: usize,
        outward: DVec2,
        standoff_m: f64,
        least_height_m: f64,
    ) -> Result<View, Obstacle> {
        let stand = &self.site.trees[tree];
        let is_cropped = |height_m: f64| {
            let [apex_deg, rim_deg] = stand.crown.depressions_deg(standoff_m, height_m);
            rim_deg - apex_deg > self.request.lens.vfov_deg() + 1e-6
        };
        let at = stand.at + outward * standoff_m;
        let mut camera = self.placed(at, stand.ground_m + least_height_m)?;
        while is_cropped(camera.z - stand.ground_m) {
            camera = self.placed(at, camera.z + 0.5)?;
        }
        let shot = stand.crown.shot_from(standoff_m, camera.z - stand.ground_m);
        let (range_m, (sin, cos)) =
            (stand.crown.range_m(&shot), shot.tilt_deg.to_radians().sin_cos());
        // Aiming at a point deep in the crown keeps a small position error from turning the camera.
        let sight = (-outward * cos).extend(-sin);
        let target = camera + sight * (standoff_m / cos).min(range_m + stand.crown.radius_m / 2.0);
        if self.is_hidden(stand, camera, camera + sight * range_m) {
            return Err(Obstacle::Hidden);
        }
        self.resolved(View {
            tree,
            camera,
            target,
            heading_deg: (-outward).to_angle().to_degrees(),
            range_m,
        })
    }

    /// The lowest safe point over `at` that is at least this high.
    fn placed(&self, at: DVec2, least_m: f64) -> Result<DVec3, Obstacle> {
        if !self.airspace.allows(at) {
            return Err(Obstacle::OutOfBounds);
        }
        let [needed_m, smooth_m] =
            [0.0, LEG_REACH_M].map(|reach_m| self.clearance.floor_at_m(at, reach_m).max(least_m));
        let ceiling_m = self.clearance.ceiling_m(self.site.ground.height_m(at));
        let height_m =
            if smooth_m <= ceiling_m.min(needed_m + SMALL_RISE_M) { smooth_m } else { needed_m };
        if height_m > ceiling_m { Err(Obstacle::HeightLimit) } else { Ok(at.extend(height_m)) }
    }

    fn resolved(&self, view: View) -> Result<View, Obstacle> {
        let pixels = self.request.lens.fruit_px(view.range_m);
        if pixels < self.request.least_fruit_px {
            Err(Obstacle::TooFewPixels(pixels))
        } else {
            Ok(view)
        }
    }

    /// Whether a neighbour's dome is on the line of sight, short of the tree's own crown.
    fn is_hidden(&self, stand: &Stand, camera: DVec3, seen: DVec3) -> bool {
        let is_in = |tree: &Stand, point: DVec3| {
            let rise = (point.z - tree.top_m() + tree.crown.height_m) / tree.crown.height_m;
            rise > 0.0
                && (point.truncate().distance(tree.at) / tree.crown.radius_m).hypot(rise) < 1.0
        };
        let line = (1..=12)
            .map(|step| camera.lerp(seen, f64::from(step) / 12.0))
            .take_while(|&point| !is_in(stand, point));
        let mut others = self.clearance.trees_near([camera.truncate(), seen.truncate()], 0.0);
        others.any(|other| line.clone().any(|point| is_in(other, point)))
    }
}

fn from_middle(index: usize, count: usize) -> f64 {
    index as f64 - (count - 1) as f64 / 2.0
}
