//! Reads a gimbal's attitude from any of the three messages that carry it.
#![allow(deprecated, reason = "older gimbals still send the superseded messages")]

use glam::{DQuat, dquat};
use mavlink::dialects::ardupilotmega::{GimbalDeviceFlags, MavMessage};

use crate::pose::Attitude;

/// From the oldest message to the newest, which is the one to believe.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Protocol {
    MountStatus,
    MountOrientation,
    DeviceAttitude,
}

#[derive(Clone, Copy)]
pub struct Pointing {
    /// Pitch and roll are from the horizon.
    pub rotation: DQuat,
    /// Otherwise yaw is from the vehicle's heading.
    pub yaw_is_from_north: bool,
}

pub struct Report {
    pub protocol: Protocol,
    /// On the sender's clock.
    pub boot_ms: Option<u32>,
    pub pointing: Pointing,
}

pub fn read(message: &MavMessage) -> Option<Report> {
    let from_degrees = |[yaw_deg, pitch_deg, roll_deg]: [f64; 3]| {
        let rotation = Attitude { yaw_deg, pitch_deg, roll_deg }.ned_from_body();
        Pointing { rotation, yaw_is_from_north: false }
    };
    let (protocol, boot_ms, pointing) = match message {
        MavMessage::MOUNT_STATUS(status) => {
            let centidegrees = [status.pointing_c, status.pointing_a, status.pointing_b];
            (
                Protocol::MountStatus,
                None,
                from_degrees(centidegrees.map(|angle| f64::from(angle) / 100.0)),
            )
        }
        MavMessage::MOUNT_ORIENTATION(mount) => {
            // A sender without the `yaw_absolute` extension reads as 0, so it is the second choice.
            let yaw_is_from_north = mount.yaw.is_nan();
            let yaw = if yaw_is_from_north { mount.yaw_absolute } else { mount.yaw };
            let pointing = Pointing {
                yaw_is_from_north,
                ..from_degrees([yaw, mount.pitch, mount.roll].map(f64::from))
            };
            (Protocol::MountOrientation, Some(mount.time_boot_ms), pointing)
        }
        MavMessage::GIMBAL_DEVICE_ATTITUDE_STATUS(status) => {
            let has = |flag| status.flags.contains(flag);
            let yaw_is_from_north =
                !has(GimbalDeviceFlags::GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME)
                    && (has(GimbalDeviceFlags::GIMBAL_DEVICE_FLAGS_YAW_IN_EARTH_FRAME)
                        || has(GimbalDeviceFlags::GIMBAL_DEVICE_FLAGS_YAW_LOCK));
            let [w, x, y, z] = status.q.map(f64::from);
            let pointing = Pointing { rotation: dquat(x, y, z, w).normalize(), yaw_is_from_north };
            (Protocol::DeviceAttitude, Some(status.time_boot_ms), pointing)
        }
        _ => return None,
    };
    pointing.rotation.is_finite().then_some(Report { protocol, boot_ms, pointing })
}
