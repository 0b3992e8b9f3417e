//! Decides when to take a picture.

/// ArduPilot both commands a camera and reports the same trigger, this close together.
const SAME_TRIGGER_S: f64 = 0.25;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Trigger {
    Command,
    AutopilotReport,
}

#[derive(Clone, Copy)]
struct Series {
    next_s: f64,
    interval_s: f64,
    /// `None` runs until stopped.
    remaining: Option<u32>,
}

#[derive(Default)]
pub struct Shutter {
    owed: u32,
    unpaired: Option<(Trigger, f64)>,
    series: Option<Series>,
}

impl Shutter {
    pub fn trigger(&mut self, trigger: Trigger, now_s: f64) {
        let echo = self
            .unpaired
            .take()
            .filter(|&(first, at_s)| first != trigger && now_s - at_s < SAME_TRIGGER_S);
        if echo.is_none() {
            self.owed += 1;
            self.unpaired = Some((trigger, now_s));
        }
    }

    pub fn start_series(&mut self, interval_s: f64, total: Option<u32>, first_s: f64) {
        self.series = Some(Series { next_s: first_s, interval_s, remaining: total });
    }

    pub fn stop_series(&mut self) {
        self.series = None;
    }

    pub fn interval_s(&self) -> Option<f64> {
        self.series.map(|series| series.interval_s)
    }

    /// How many pictures to take now.
    pub fn due(&mut self, now_s: f64) -> u32 {
        if let Some(series) = self.series.as_mut().filter(|series| series.next_s <= now_s) {
            self.owed += 1;
            // After a stall the series goes on from now, with no burst to catch up.
            series.next_s =
                (series.next_s + series.interval_s).max(now_s + series.interval_s / 2.0);
            series.remaining = series.remaining.map(|remaining| remaining.saturating_sub(1));
            self.series.take_if(|series| series.remaining == Some(0));
        }
        std::mem::take(&mut self.owed)
    }
}
