//! Holds each frame's capture time until the telemetry on both sides of it has arrived.

use std::collections::VecDeque;

use glam::DQuat;

use super::recorder::Order;
use crate::autopilot::Telemetry;
use crate::pose::Pose;

/// Several hours of frames.
const MOST_UNTIMED: usize = 20_000;

pub struct Tagger {
    body_from_camera: DQuat,
    waiting: VecDeque<(u32, f64)>,
    /// Frames taken before the vehicle had GPS time, to be stamped once it has.
    untimed: VecDeque<(u32, f64, Pose)>,
}

impl Tagger {
    pub fn new(body_from_camera: DQuat) -> Self {
        Self { body_from_camera, waiting: VecDeque::new(), untimed: VecDeque::new() }
    }

    pub fn add(&mut self, number: u32, at_s: f64) {
        self.waiting.push_back((number, at_s));
    }

    /// The next pose that is ready to store. A `now_s` of infinity stops the waiting.
    pub fn next(&mut self, telemetry: &Telemetry, now_s: f64) -> Option<Order> {
        if let Some((number, at_s)) =
            self.waiting.pop_front_if(|(_, at_s)| telemetry.is_settled(*at_s, now_s))
        {
            let pose = telemetry.pose_at(at_s, self.body_from_camera);
            if pose.time_utc.is_none() && self.untimed.len() < MOST_UNTIMED {
                self.untimed.push_back((number, at_s, pose));
            }
            return Some(Order::Tag { number, pose, announce_at_s: Some(at_s) });
        }
        let time_utc = Some(telemetry.utc_at(self.untimed.front()?.1)?);
        let (number, _, pose) = self.untimed.pop_front()?;
        Some(Order::Tag { number, pose: Pose { time_utc, ..pose }, announce_at_s: None })
    }
}
