//! Follows one vehicle among all that share the link, and asks it for the telemetry that we need.

use mavlink::dialects::ardupilotmega::*;
use mavlink::{MavHeader, Message, MessageData};

use super::telemetry::Telemetry;

pub const CAMERA_COMPONENT: u8 = MavComponent::MAV_COMP_ID_CAMERA as u8;
const CHECK_STREAMS_EVERY_S: f64 = 5.0;
/// Message ids, and rates in Hz that fit a 57,600 baud radio.
const STREAMS: [(u32, f64); 5] = [
    (GLOBAL_POSITION_INT_DATA::ID, 5.0),
    (ATTITUDE_DATA::ID, 10.0),
    (GIMBAL_DEVICE_ATTITUDE_STATUS_DATA::ID, 5.0),
    (GPS_RAW_INT_DATA::ID, 1.0),
    (SYSTEM_TIME_DATA::ID, 1.0),
];

#[derive(Default)]
pub struct Vehicle {
    pub telemetry: Telemetry,
    wanted_system: Option<u8>,
    /// The autopilot's system and component.
    address: Option<(u8, u8)>,
    is_armed: bool,
    heard: [u32; STREAMS.len()],
    streams_checked_s: Option<f64>,
}

fn heartbeat() -> MavMessage {
    MavMessage::HEARTBEAT(HEARTBEAT_DATA {
        mavtype: MavType::MAV_TYPE_CAMERA,
        autopilot: MavAutopilot::MAV_AUTOPILOT_INVALID,
        base_mode: MavModeFlag::empty(),
        system_status: MavState::MAV_STATE_ACTIVE,
        custom_mode: 0,
        mavlink_version: 3,
    })
}

impl Vehicle {
    /// With no system id, it follows the first autopilot that it hears.
    pub fn new(wanted_system: Option<u8>) -> Self {
        Self { wanted_system, ..Self::default() }
    }

    pub fn system(&self) -> Option<u8> {
        self.address.map(|(system, _)| system)
    }

    pub fn is_armed(&self) -> bool {
        self.is_armed
    }

    pub fn is_autopilot(&self, header: &MavHeader) -> bool {
        self.address.is_some_and(|(system, component)| {
            (header.system_id, header.component_id) == (system.into(), component)
        })
    }

    pub fn receive(&mut self, header: &MavHeader, message: &MavMessage, now_s: f64) {
        let Ok(system) = u8::try_from(header.system_id) else { return };
        let is_from_an_autopilot = match message {
            MavMessage::HEARTBEAT(heartbeat) => {
                heartbeat.autopilot != MavAutopilot::MAV_AUTOPILOT_INVALID
                    && heartbeat.mavtype != MavType::MAV_TYPE_GCS
            }
            // Ground stations send their own position too, for follow-me.
            MavMessage::GLOBAL_POSITION_INT(_) => header.component_id == 1,
            _ => false,
        };
        if is_from_an_autopilot && self.wanted_system.is_none_or(|wanted| wanted == system) {
            self.address.get_or_insert((system, header.component_id));
        }
        if self.system() != Some(system) {
            return;
        }
        let is_autopilot = self.is_autopilot(header);
        if is_autopilot {
            self.telemetry.update(message, now_s);
            if let MavMessage::HEARTBEAT(heartbeat) = message {
                self.is_armed =
                    heartbeat.base_mode.contains(MavModeFlag::MAV_MODE_FLAG_SAFETY_ARMED);
            }
        }
        self.telemetry.update_gimbal(message, is_autopilot, now_s);
        if let Some(stream) = STREAMS.iter().position(|&(id, _)| id == message.message_id()) {
            self.heard[stream] += 1;
        }
    }

    /// A heartbeat and the system to send it as, for a link whose other end waits to be called.
    pub fn greeting(&self) -> Option<(u8, MavMessage)> {
        self.address.is_none().then(|| (self.wanted_system.unwrap_or(1), heartbeat()))
    }

    /// What to send once a second. None of it moves the vehicle.
    pub fn upkeep(&mut self, now_s: f64) -> Vec<MavMessage> {
        let Some((target_system, target_component)) = self.address else { return Vec::new() };
        let mut messages = vec![
            heartbeat(),
            MavMessage::TIMESYNC(TIMESYNC_DATA {
                tc1: 0,
                ts1: (now_s * 1e9) as i64,
                target_system,
                target_component,
            }),
        ];
        // Ground stations overwrite rates and a reboot drops them, so they are measured.
        if self.streams_checked_s.is_none_or(|checked_s| now_s - checked_s >= CHECK_STREAMS_EVERY_S)
        {
            self.streams_checked_s = Some(now_s);
            for (&(id, rate_hz), heard) in STREAMS.iter().zip(std::mem::take(&mut self.heard)) {
                if f64::from(heard) < 0.7 * rate_hz * CHECK_STREAMS_EVERY_S {
                    messages.push(MavMessage::COMMAND_LONG(COMMAND_LONG_DATA {
                        command: MavCmd::MAV_CMD_SET_MESSAGE_INTERVAL,
                        param1: id as f32,
                        param2: (1e6 / rate_hz) as f32,
                        target_system,
                        target_component,
                        ..COMMAND_LONG_DATA::DEFAULT
                    }));
                }
            }
        }
        messages
    }
}
