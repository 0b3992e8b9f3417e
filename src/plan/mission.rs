//! One flight from take-off to landing, in no autopilot's terms.

use glam::DVec3;

pub const TRANSIT_M_S: f64 = 5.0;
/// DJI refuses waypoints closer together than 0.6 m.
pub const LEAST_LEG_M: f64 = 0.65;
// ArduCopter's default rates.
const CLIMB_M_S: f64 = 2.5;
const DESCENT_M_S: f64 = 1.5;
const LANDING_M_S: f64 = 0.5;
// Fitted to ArduCopter's simulator, which limits jerk: every waypoint costs time, and a stop more.
const WAYPOINT_S: f64 = 1.5;
const STOP_S: f64 = 1.5;
const ACCELERATION_M_S2: f64 = 2.0;
const SPOOL_S: f64 = 10.0;

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Autopilot {
    Ardupilot,
    Px4,
    Dji,
}

impl Autopilot {
    pub fn most_items(self) -> usize {
        match self {
            Self::Ardupilot => 600,
            Self::Px4 => 480,
            Self::Dji => 99,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub autopilot: Autopilot,
    pub most_items: usize,
    pub battery_s: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct View {
    pub tree: usize,
    pub camera: DVec3,
    /// A point on the camera's axis.
    pub target: DVec3,
    pub heading_deg: f64,
    /// To the middle of the crown's near side.
    pub range_m: f64,
}

impl View {
    /// Down is negative.
    pub fn pitch_deg(&self) -> f64 {
        let sight = self.target - self.camera;
        sight.z.atan2(sight.truncate().length()).to_degrees()
    }

    pub fn is_vertical(&self) -> bool {
        self.pitch_deg() < -89.9
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Waypoint {
    pub at: DVec3,
    /// On the leg that ends here.
    pub speed_m_s: f64,
    /// Whole seconds to wait here; at 0 the drone flies through.
    pub hold_s: u32,
    /// The photo that is taken here.
    pub photo: Option<View>,
    /// What the camera turns to on the leg that ends here, if that changes.
    pub aim: Option<View>,
}

impl Waypoint {
    /// Seconds from the waypoint before until leaving this one.
    pub fn seconds_from(&self, before: DVec3) -> f64 {
        let step = self.at - before;
        let vertical_s = if step.z > 0.0 { step.z / CLIMB_M_S } else { -step.z / DESCENT_M_S };
        let stop_s = if self.hold_s > 0 {
            f64::from(self.hold_s) + STOP_S + self.speed_m_s / ACCELERATION_M_S2
        } else {
            0.0
        };
        (step.truncate().length() / self.speed_m_s).max(vertical_s) + WAYPOINT_S + stop_s
    }

    /// The mission items that it takes, after a waypoint with the given speed.
    pub fn items(&self, autopilot: Autopilot, speed_before_m_s: f64) -> usize {
        let commands =
            [self.photo.is_some(), self.aim.is_some(), self.speed_m_s != speed_before_m_s];
        1 + if autopilot == Autopilot::Dji {
            0
        } else {
            commands.into_iter().filter(|&has| has).count()
        }
    }
}

/// The first and last waypoints are straight above home.
pub struct Mission {
    pub waypoints: Vec<Waypoint>,
}

impl Mission {
    /// Home, take-off, landing and the like, which MAVLink missions have beside their waypoints.
    pub const FIXED_ITEMS: usize = 5;

    pub fn path(&self) -> impl Iterator<Item = DVec3> + Clone {
        [DVec3::ZERO]
            .into_iter()
            .chain(self.waypoints.iter().map(|waypoint| waypoint.at))
            .chain([DVec3::ZERO])
    }

    pub fn distance_m(&self) -> f64 {
        self.path().zip(self.path().skip(1)).map(|(from, to)| from.distance(to)).sum()
    }

    pub fn seconds(&self) -> f64 {
        let flying: f64 =
            self.waypoints.iter().zip(self.path()).map(|(to, from)| to.seconds_from(from)).sum();
        SPOOL_S + flying + self.waypoints.last().map_or(0.0, |last| last.at.z / LANDING_M_S)
    }

    pub fn items(&self, autopilot: Autopilot) -> usize {
        let speeds = [TRANSIT_M_S]
            .into_iter()
            .chain(self.waypoints.iter().map(|waypoint| waypoint.speed_m_s));
        let fixed = if autopilot == Autopilot::Dji { 0 } else { Self::FIXED_ITEMS };
        fixed
            + self
                .waypoints
                .iter()
                .zip(speeds)
                .map(|(waypoint, speed)| waypoint.items(autopilot, speed))
                .sum::<usize>()
    }

    pub fn photos(&self) -> impl Iterator<Item = &View> {
        self.waypoints.iter().filter_map(|waypoint| waypoint.photo.as_ref())
    }

    pub fn fits(&self, limits: Limits) -> bool {
        self.seconds() <= limits.battery_s && self.items(limits.autopilot) <= limits.most_items
    }
}
