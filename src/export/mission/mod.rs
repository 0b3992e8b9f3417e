//! Writes missions in the formats that ground stations load.

mod items;
mod litchi;
mod qgroundcontrol;
mod set;
mod waypoints;
mod wpml;

use std::path::Path;

use anyhow::{Result, bail};

pub use self::set::FileSet;
pub use self::wpml::DjiModel;
use crate::plan::mission::{Autopilot, Mission, View};
use crate::plan::site::Site;
use crate::pose::wrapped_deg;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Plan(Autopilot),
    Waypoints(Autopilot),
    Wpml(DjiModel),
    Litchi,
}

impl Format {
    pub fn of(path: &Path, autopilot: Autopilot, model: DjiModel) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
        Ok(match (autopilot, extension.to_str().unwrap_or_default()) {
            (Autopilot::Dji, "kmz") => Self::Wpml(model),
            (Autopilot::Dji, "csv") => Self::Litchi,
            (Autopilot::Dji, _) => {
                bail!("{}: a DJI mission's name must end in .kmz or .csv", path.display())
            }
            (_, "plan") => Self::Plan(autopilot),
            (_, "waypoints") => Self::Waypoints(autopilot),
            _ => bail!(
                "{}: an ArduPilot or PX4 mission's name must end in .plan or .waypoints",
                path.display()
            ),
        })
    }

    pub fn bytes(self, site: &Site, mission: &Mission) -> Result<Vec<u8>> {
        match self {
            Self::Plan(autopilot) => {
                qgroundcontrol::bytes(site, &items::of(site, mission, autopilot), autopilot)
            }
            Self::Waypoints(autopilot) => {
                waypoints::bytes(site, &items::of(site, mission, autopilot))
            }
            Self::Wpml(model) => wpml::bytes(site, mission, model),
            Self::Litchi => litchi::bytes(site, mission),
        }
    }
}

/// For each waypoint, the heading (±180°) and camera pitch of the next photo, or else the last.
fn bearings(mission: &Mission) -> Vec<[f64; 2]> {
    let angles = |view: &View| [wrapped_deg(view.heading_deg), view.pitch_deg()];
    let mut next = mission.photos().last().map_or([0.0; 2], angles);
    let backward = mission.waypoints.iter().rev().map(|waypoint| {
        next = waypoint.photo.as_ref().map_or(next, angles);
        next
    });
    backward.collect::<Vec<_>>().into_iter().rev().collect()
}
