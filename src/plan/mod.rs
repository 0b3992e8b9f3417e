//! Plans shots and missions from canopy geometry.
//!
//! Points are metres north and east of home, and in three dimensions, metres above home.

mod airspace;
mod check;
mod clearance;
mod ground;
pub mod mission;
pub mod planting;
mod rows;
pub mod shot;
pub mod site;
mod sorties;
#[cfg(test)]
mod tests;
mod views;

use anyhow::{Context, Result};
use rayon::prelude::*;

use self::airspace::Airspace;
use self::clearance::Clearance;
use self::mission::{Limits, Mission};
use self::site::Site;
pub use self::views::{Obstacle, Pattern};
use self::views::{Photographer, Visit};
use crate::lens::Lens;

pub struct Request {
    pub pattern: Pattern,
    /// Photos of a tree on one visit; by default, what the pattern needs.
    pub views: Option<usize>,
    /// The trees to photograph, by index. All the others are still obstacles.
    pub chosen: Vec<bool>,
    pub row_bearing_deg: Option<f64>,
    pub lens: Lens,
    pub exposure_s: f64,
    pub least_fruit_px: f64,
    pub limits: Limits,
}

/// A tree that gets fewer photos than the pattern asks for.
pub struct Shortfall {
    pub tree: usize,
    pub planned: usize,
    pub wanted: usize,
    pub obstacle: Obstacle,
}

pub struct Survey {
    pub missions: Vec<Mission>,
    pub shortfalls: Vec<Shortfall>,
}

const MOST_BLUR_PX: f64 = 1.0;

/// Every mission that this returns has passed the separate checker.
pub fn survey(site: &Site, request: &Request) -> Result<Survey> {
    let clearance = Clearance::new(site);
    let airspace = Airspace::new(site, &clearance)?;
    let mut visits =
        Photographer { site, clearance: &clearance, airspace: &airspace, request }.visits();

    let ranges_m = visits.iter().flat_map(|visit| &visit.views).map(|view| view.range_m);
    let nearest_m = ranges_m.fold(f64::MAX, f64::min);
    let sharp_m_s = MOST_BLUR_PX * nearest_m / request.lens.focal_px / request.exposure_s;
    let speed_m_s = ((sharp_m_s.min(mission::TRANSIT_M_S) * 10.0).floor() / 10.0).max(0.1);
    let router = sorties::Router {
        site,
        clearance: &clearance,
        airspace: &airspace,
        limits: request.limits,
        speed_m_s,
    };
    let missions = router.missions(&mut visits);

    let checker = check::Checker::new(site);
    let checked =
        missions.par_iter().try_for_each(|mission| checker.check(mission, request.limits));
    checked.context("a mission failed the safety check, so nothing was written")?;
    Ok(Survey { missions, shortfalls: shortfalls(&visits) })
}

fn shortfalls(visits: &[Visit]) -> Vec<Shortfall> {
    let mut by_tree: Vec<_> = visits.iter().collect();
    by_tree.sort_by_key(|visit| visit.tree);
    let shortfall = |visits: &[&Visit]| {
        let planned = visits.iter().map(|visit| visit.views.len()).sum();
        let mut missed = visits.iter().flat_map(|visit| &visit.missed);
        let wanted = planned + missed.clone().count();
        Some(Shortfall { tree: visits[0].tree, planned, wanted, obstacle: *missed.next()? })
    };
    by_tree.chunk_by(|a, b| a.tree == b.tree).filter_map(shortfall).collect()
}
