//! A mission as MAVLink items, with only the commands that its autopilot takes.

use glam::DVec3;

use crate::plan::mission::{Autopilot, Mission, TRANSIT_M_S, View};
use crate::plan::site::Site;

const WAYPOINT: u16 = 16;
const LAND: u16 = 21;
const TAKEOFF: u16 = 22;
const CHANGE_SPEED: u16 = 178;
/// PX4's region of interest, and its end. ArduPilot refuses both in a mission.
const ROI_LOCATION: u16 = 195;
const ROI_NONE: u16 = 197;
/// ArduPilot's region of interest.
const ROI: u16 = 201;
const GIMBAL_PITCH_YAW: u16 = 1000;
/// PX4 must take control of its gimbal first. ArduPilot refuses it.
const GIMBAL_CONFIGURE: u16 = 1001;
const IMAGE_START_CAPTURE: u16 = 2000;

const FRAME_NO_PLACE: u8 = 2;
const FRAME_ABOVE_HOME: u8 = 3;
/// PX4's own default would let it turn toward the next waypoint metres early.
const ACCEPTANCE_RADIUS_M: f64 = 0.3;

pub struct Item {
    pub command: u16,
    pub frame: u8,
    /// NaN leaves a value as it is.
    pub params: [f64; 7],
}

fn plain(command: u16, [a, b, c, d]: [f64; 4]) -> Item {
    Item { command, frame: FRAME_NO_PLACE, params: [a, b, c, d, 0.0, 0.0, 0.0] }
}

fn speed(speed_m_s: f64) -> Item {
    plain(CHANGE_SPEED, [1.0, speed_m_s, -1.0, 0.0])
}

/// Without ArduPilot's item 0, which is home.
pub fn of(site: &Site, mission: &Mission, autopilot: Autopilot) -> Vec<Item> {
    let is_px4 = autopilot == Autopilot::Px4;
    let placed = |command: u16, [a, b, c, d]: [f64; 4], at: DVec3| {
        let place = site.frame.place(at.truncate());
        let [lat, lon] = [place.lat, place.lon].map(|degrees| (degrees * 1e7).round() / 1e7);
        let height_m = (at.z * 100.0).round() / 100.0;
        // To ArduPilot a waypoint's height of exactly 0 means "stay as you are".
        let height_m = if command == WAYPOINT && height_m == 0.0 { 0.01 } else { height_m };
        Item { command, frame: FRAME_ABOVE_HOME, params: [a, b, c, d, lat, lon, height_m] }
    };
    // ArduPilot refuses NaN in most places, and ignores these values anyway.
    let unset = if is_px4 { f64::NAN } else { 0.0 };
    let aim = |view: View| match view.is_vertical() {
        // The flags hold roll and pitch to the horizon; yaw follows the airframe.
        true => Item {
            command: GIMBAL_PITCH_YAW,
            frame: FRAME_NO_PLACE,
            params: [-90.0, 0.0, unset, unset, 12.0, 0.0, 0.0],
        },
        false => placed(if is_px4 { ROI_LOCATION } else { ROI }, [0.0; 4], view.target),
    };

    let mut items = Vec::new();
    let mut speed_m_s = TRANSIT_M_S;
    for (index, (waypoint, [heading_deg, _])) in
        mission.waypoints.iter().zip(super::bearings(mission)).enumerate()
    {
        if index == 0 {
            items.extend([placed(TAKEOFF, [0.0, 0.0, 0.0, unset], waypoint.at), speed(speed_m_s)]);
            // -2 names the mission's own system and component; -1 leaves the second controller.
            items.extend(is_px4.then(|| plain(GIMBAL_CONFIGURE, [-2.0, -2.0, -1.0, -1.0])));
            continue;
        }
        if waypoint.speed_m_s != std::mem::replace(&mut speed_m_s, waypoint.speed_m_s) {
            items.push(speed(speed_m_s));
        }
        items.extend(waypoint.aim.map(aim));
        let heading_deg = (heading_deg.rem_euclid(360.0) * 10.0).round() / 10.0;
        items.push(placed(
            WAYPOINT,
            [waypoint.hold_s.into(), ACCEPTANCE_RADIUS_M, 0.0, heading_deg],
            waypoint.at,
        ));
        items.extend(waypoint.photo.map(|_| plain(IMAGE_START_CAPTURE, [0.0, 0.0, 1.0, 0.0])));
    }
    items.extend(is_px4.then(|| plain(ROI_NONE, [0.0; 4])));
    items.push(placed(LAND, [0.0, 0.0, 0.0, unset], DVec3::ZERO));
    items
}
