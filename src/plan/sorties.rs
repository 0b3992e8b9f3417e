//! Joins the views by safe legs, and splits them into missions that each fit a battery.

use glam::{DVec2, DVec3};

use super::airspace::Airspace;
use super::clearance::{Clearance, SPARE_M};
use super::mission::{Autopilot, LEAST_LEG_M, Limits, Mission, TRANSIT_M_S, View, Waypoint};
use super::site::Site;
use super::views::{Obstacle, Visit};
use crate::pose::wrapped_deg;

/// A leg longer than this, with no photo at its start, is flown at transit speed.
const TRANSIT_FROM_M: f64 = 20.0;
/// Autopilots start to turn about this far before a waypoint that they fly through.
const TURN_RADIUS_M: f64 = 2.0;
const YAW_DEG_S: f64 = 45.0;
/// Over home the drone climbs toward the survey's height, but by no more than this.
const MOST_EXTRA_CLIMB_M: f64 = 10.0;

pub struct Router<'a> {
    pub site: &'a Site,
    pub clearance: &'a Clearance<'a>,
    pub airspace: &'a Airspace<'a>,
    pub limits: Limits,
    pub speed_m_s: f64,
}

fn stop(at: DVec3, speed_m_s: f64) -> Waypoint {
    Waypoint { at, speed_m_s, hold_s: 1, photo: None, aim: None }
}

impl Router<'_> {
    /// Views that no mission can hold are moved to their visit's `missed`.
    pub fn missions(&self, visits: &mut [Visit]) -> Vec<Mission> {
        let (mut missions, mut first) = (Vec::new(), 0);
        while first < visits.len() {
            if visits[first].views.is_empty() {
                first += 1;
                continue;
            }
            match self.mission(&mut visits[first..]) {
                Ok((mission, taken)) => {
                    missions.push(mission);
                    first += taken;
                }
                Err(obstacle) => visits[first].give_up(obstacle),
            }
        }
        missions
    }

    /// A mission of as many of the first visits as fit, and how many that is.
    fn mission(&self, visits: &mut [Visit]) -> Result<(Mission, usize), Obstacle> {
        let above_home = self.above_home(visits[0].views[0].camera.z);
        let mut mission = Mission { waypoints: vec![stop(above_home, TRANSIT_M_S)] };
        // After each visit: how many visits and waypoints there are.
        let mut marks = Vec::new();
        for (visit, taken) in
            visits.iter_mut().zip(1..).filter(|(visit, _)| !visit.views.is_empty())
        {
            let before = mission.waypoints.len();
            if visit.views.iter().try_for_each(|view| self.add_view(&mut mission, *view)).is_none()
            {
                mission.waypoints.truncate(before);
                if marks.is_empty() {
                    return Err(Obstacle::NoRoute);
                }
                visit.give_up(Obstacle::NoRoute);
                continue;
            }
            marks.push((taken, mission.waypoints.len()));
            if !mission.fits(self.limits) {
                break;
            }
        }
        // The way home is costly to find, so it is tried only from the end, backward.
        for &(taken, waypoints) in marks.iter().rev() {
            mission.waypoints.truncate(waypoints);
            let last = mission.waypoints[waypoints - 1].at;
            let battery_s = self.limits.battery_s - last.truncate().length() / TRANSIT_M_S;
            let is_hopeful = mission.fits(Limits { battery_s, ..self.limits });
            if is_hopeful
                && self.fly_to(&mut mission, self.above_home(last.z), TRANSIT_M_S).is_some()
                && mission.fits(self.limits)
            {
                return Ok((mission, taken));
            }
        }
        Err(Obstacle::OutOfReach)
    }

    fn above_home(&self, survey_m: f64) -> DVec3 {
        let floor_m = self.clearance.floor_at_m(DVec2::ZERO, 0.0);
        let highest_m = (floor_m + MOST_EXTRA_CLIMB_M).min(self.clearance.ceiling_m(0.0));
        DVec3::Z * survey_m.min(highest_m).max(floor_m)
    }

    fn add_view(&self, mission: &mut Mission, view: View) -> Option<()> {
        let previous = mission.waypoints.last()?.photo;
        let from = mission.waypoints.last()?.at;
        let is_far = previous.is_none() || from.distance(view.camera) > TRANSIT_FROM_M;
        let is_dji = self.limits.autopilot == Autopilot::Dji;
        // One aim serves both views if it is within about 3° of the second's axis.
        let is_new_aim =
            mission.waypoints.iter().rev().find_map(|waypoint| waypoint.aim).is_none_or(|aim| {
                !view.is_vertical()
                    && (aim.target - view.camera).angle_between(view.target - view.camera) > 0.05
            });
        let turn_deg = previous
            .map_or(180.0, |previous| wrapped_deg(view.heading_deg - previous.heading_deg).abs());
        let is_swing = is_new_aim && previous.is_none_or(|previous| previous.tree != view.tree);

        // A MAVLink autopilot would swing the camera, or speed up, as the last photo is exposed.
        if is_swing && !is_dji && previous.is_some() {
            self.lead_out(mission, view.camera);
        }
        let first_new = mission.waypoints.len();
        self.fly_to(mission, view.camera, if is_far { TRANSIT_M_S } else { self.speed_m_s })?;
        mission.waypoints[first_new].aim = is_new_aim.then_some(view);
        let arrival = mission.waypoints.last_mut()?;
        arrival.photo = Some(View {
            camera: arrival.at,
            range_m: view.range_m + arrival.at.z - view.camera.z,
            ..view
        });
        if is_swing || is_far || turn_deg > YAW_DEG_S {
            arrival.hold_s += (turn_deg / YAW_DEG_S / 1.5) as u32;
        } else {
            arrival.hold_s = u32::from(is_dji);
        }
        Some(())
    }

    /// Adds a waypoint a little way toward `next`, if the straight way there is clear.
    fn lead_out(&self, mission: &mut Mission, next: DVec3) {
        let Some(from) = mission.waypoints.last().map(|waypoint| waypoint.at) else { return };
        let step = (next - from).truncate();
        let at = from.truncate()
            + step.normalize_or(DVec2::X) * (step.length() / 2.0).clamp(LEAST_LEG_M + 0.1, 1.5);
        let is_clear = self.airspace.is_open([from.truncate(), at])
            && self.clearance.over(from, at.extend(from.z)).is_some_and(|bends| bends.is_empty());
        self.push(
            mission,
            Waypoint {
                hold_s: 0,
                ..stop(if is_clear { at.extend(from.z) } else { from }, self.speed_m_s)
            },
        );
    }

    fn fly_to(&self, mission: &mut Mission, to: DVec3, speed_m_s: f64) -> Option<()> {
        let from = mission.waypoints.last()?.at;
        let turns = self.airspace.round(from.truncate(), to.truncate())?;
        let lifted = |turn: DVec2| {
            let ceiling_m = self.clearance.ceiling_m(self.site.ground.height_m(turn));
            turn.extend(from.z.min(to.z).min(ceiling_m).max(self.clearance.floor_at_m(turn, 0.0)))
        };
        // The whole way is found first, so that a failure leaves the mission as it was.
        let mut way = vec![from];
        for corner in turns.into_iter().map(lifted).chain([to]) {
            way.extend(self.clearance.over(*way.last()?, corner)?);
            way.push(corner);
        }
        way[1..].iter().for_each(|&at| self.push(mission, stop(at, speed_m_s)));
        Some(())
    }

    fn push(&self, mission: &mut Mission, mut waypoint: Waypoint) {
        if let [.., last] = &mission.waypoints[..] {
            // Raising a waypoint keeps both of its legs clear.
            if last.at.distance(waypoint.at) < LEAST_LEG_M + 0.05 {
                waypoint.at.z = last.at.z + LEAST_LEG_M + 0.05;
            }
        }
        if let [.., before, last] = &mut mission.waypoints[..] {
            // A corner is flown through only if cutting it stays within the spare clearance.
            let [back, on] = [before.at, waypoint.at]
                .map(|other| (other - last.at).clamp_length_max(TURN_RADIUS_M));
            if back.cross(on).length() > SPARE_M * back.distance(on) || back.dot(on) > 0.0 {
                last.hold_s = last.hold_s.max(1);
            }
        }
        mission.waypoints.push(waypoint);
    }
}

impl Visit {
    fn give_up(&mut self, obstacle: Obstacle) {
        self.missed.extend(self.views.drain(..).map(|_| obstacle));
    }
}
