//! MAVLink as state machines: they take a message or the time, and return what to send.
//!
//! Times named `now_s` and `at_s` are seconds on our own steady clock.

mod camera_protocol;
mod clock;
mod gimbal;
mod shutter;
mod telemetry;
#[cfg(test)]
mod tests;
mod track;
mod vehicle;

use mavlink::dialects::ardupilotmega::{
    MavMessage, MavSeverity, NAMED_VALUE_FLOAT_DATA, STATUSTEXT_DATA,
};

pub use self::camera_protocol::{CameraProtocol, Storage};
pub use self::shutter::Shutter;
pub use self::telemetry::Telemetry;
pub use self::vehicle::{CAMERA_COMPONENT, Vehicle};

/// A line on the pilot's screen. The message holds 50 bytes.
pub fn warning(text: &str) -> MavMessage {
    MavMessage::STATUSTEXT(STATUSTEXT_DATA {
        severity: MavSeverity::MAV_SEVERITY_WARNING,
        text: format!("Panicle: {text}").as_str().into(),
        ..STATUSTEXT_DATA::DEFAULT
    })
}

/// A number that a ground station can show. The name holds 10 bytes.
pub fn named_value(name: &str, value: f64, now_s: f64) -> MavMessage {
    let time_boot_ms = (now_s * 1e3) as u32;
    MavMessage::NAMED_VALUE_FLOAT(NAMED_VALUE_FLOAT_DATA {
        time_boot_ms,
        value: value as f32,
        name: name.into(),
    })
}
