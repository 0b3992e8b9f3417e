//! A simulated drone that flies one straight pass, and the telemetry that it sends.

use glam::{DQuat, DVec3};
use jiff::Timestamp;
use mavlink::dialects::ardupilotmega::*;

use crate::pose::{Attitude, LocalFrame, Place};

pub const HOME: Place = Place { lat: 23.583, lon: 113.618 };
const HOME_AMSL_M: f64 = 40.0;
const BOOTED_BEFORE_S: f64 = 60.0;

/// Times are seconds from the start of the pass.
#[derive(Clone, Copy)]
pub struct Pass {
    pub start_ned_m: DVec3,
    pub velocity_ned_m_s: DVec3,
    /// The camera's; the airframe is level and has the same heading.
    pub attitude: Attitude,
    pub start_utc: Timestamp,
}

impl Pass {
    pub fn position_ned_m(&self, at_s: f64) -> DVec3 {
        self.start_ned_m + self.velocity_ned_m_s * at_s
    }

    pub fn telemetry(&self, at_s: f64) -> [MavMessage; 5] {
        let time_boot_ms = ((BOOTED_BEFORE_S + at_s) * 1e3) as u32;
        let position = self.position_ned_m(at_s);
        let place = LocalFrame::new(HOME).place(position.truncate());
        let tilt = DQuat::from_rotation_y(self.attitude.pitch_deg.to_radians()).as_quat();
        [
            MavMessage::HEARTBEAT(HEARTBEAT_DATA {
                mavtype: MavType::MAV_TYPE_QUADROTOR,
                autopilot: MavAutopilot::MAV_AUTOPILOT_GENERIC,
                base_mode: MavModeFlag::MAV_MODE_FLAG_SAFETY_ARMED,
                ..HEARTBEAT_DATA::DEFAULT
            }),
            MavMessage::SYSTEM_TIME(SYSTEM_TIME_DATA {
                time_boot_ms,
                time_unix_usec: self.start_utc.as_microsecond() as u64 + (at_s * 1e6) as u64,
            }),
            MavMessage::GLOBAL_POSITION_INT(GLOBAL_POSITION_INT_DATA {
                time_boot_ms,
                lat: (place.lat * 1e7).round() as i32,
                lon: (place.lon * 1e7).round() as i32,
                alt: ((HOME_AMSL_M - position.z) * 1e3) as i32,
                relative_alt: (-position.z * 1e3) as i32,
                ..GLOBAL_POSITION_INT_DATA::DEFAULT
            }),
            MavMessage::ATTITUDE(ATTITUDE_DATA {
                time_boot_ms,
                yaw: self.attitude.yaw_deg.to_radians() as f32,
                ..ATTITUDE_DATA::DEFAULT
            }),
            MavMessage::GIMBAL_DEVICE_ATTITUDE_STATUS(GIMBAL_DEVICE_ATTITUDE_STATUS_DATA {
                time_boot_ms,
                q: [tilt.w, tilt.x, tilt.y, tilt.z],
                flags: GimbalDeviceFlags::GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME,
                ..GIMBAL_DEVICE_ATTITUDE_STATUS_DATA::DEFAULT
            }),
        ]
    }
}

/// What ArduPilot sends to a camera at each of a mission's triggers.
pub fn trigger(sequence: u32) -> MavMessage {
    MavMessage::COMMAND_LONG(COMMAND_LONG_DATA {
        command: MavCmd::MAV_CMD_IMAGE_START_CAPTURE,
        param3: 1.0,
        param4: sequence as f32,
        ..COMMAND_LONG_DATA::DEFAULT
    })
}
