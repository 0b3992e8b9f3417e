//! Relates three clocks: ours, the vehicle's time since boot, and its GPS time.

use heapless::HistoryBuf;
use jiff::Timestamp;

/// Long enough to hold a prompt message, and short enough that drift does not matter.
const WINDOW_S: f64 = 8.0;
const ENOUGH_ARRIVALS: usize = 10;
/// No real link is slower, so a TIMESYNC reply that implies more is not on the boot clock.
const MOST_DELAY_S: f64 = 1.0;
/// 2010. Autopilots send 0, or count from 1970, until they have GPS time.
const EARLIEST_UTC_US: u64 = 1_262_304_000_000_000;

/// A larger change is the vehicle setting its clock.
const UTC_STEP_US: i64 = 500_000;

/// `offset_s` is our time less the vehicle's boot time.
#[derive(Clone, Copy)]
struct Reading {
    at_s: f64,
    offset_s: f64,
    round_trip_s: f64,
}

#[derive(Default)]
pub struct VehicleClock {
    arrivals: HistoryBuf<Reading, 2048>,
    round_trips: HistoryBuf<Reading, 16>,
    /// Single readings jitter by tens of milliseconds.
    utc_at_boot_us: HistoryBuf<i64, 31>,
}

impl VehicleClock {
    pub fn note_arrival(&mut self, boot_s: f64, now_s: f64) {
        self.arrivals.write(Reading { at_s: now_s, offset_s: now_s - boot_s, round_trip_s: 0.0 });
    }

    pub fn note_round_trip(&mut self, sent_s: f64, boot_s: f64, now_s: f64) {
        if (0.0..2.0 * MOST_DELAY_S).contains(&(now_s - sent_s)) {
            let offset_s = (sent_s + now_s) / 2.0 - boot_s;
            self.round_trips.write(Reading { at_s: now_s, offset_s, round_trip_s: now_s - sent_s });
        }
    }

    pub fn note_utc(&mut self, utc_us: u64, boot_s: f64) {
        if (EARLIEST_UTC_US..10 * EARLIEST_UTC_US).contains(&utc_us) {
            let reading = utc_us as i64 - (boot_s * 1e6).round() as i64;
            if self.utc_at_boot_us.recent().is_some_and(|last| (last - reading).abs() > UTC_STEP_US)
            {
                self.utc_at_boot_us.clear();
            }
            self.utc_at_boot_us.write(reading);
        }
    }

    /// The vehicle's boot time at one of our times.
    pub fn boot_s(&self, at_s: f64) -> Option<f64> {
        // Messages only ever arrive late, so the promptest is nearest the truth.
        let promptest = |from_s: f64, to_s: f64, least: usize| {
            let near =
                self.arrivals.iter().filter(|reading| (from_s..=to_s).contains(&reading.at_s));
            near.clone()
                .map(|reading| reading.offset_s)
                .reduce(f64::min)
                .filter(|_| near.count() >= least)
        };
        let one_way_s = promptest(at_s - WINDOW_S, at_s, ENOUGH_ARRIVALS)
            .or_else(|| promptest(at_s - WINDOW_S, at_s + WINDOW_S, 1))
            .or_else(|| promptest(self.arrivals.recent()?.at_s - WINDOW_S, f64::MAX, 1))?;
        // A round trip also shows the delay that every message has.
        let two_way = self.round_trips.iter().filter(|reading| {
            (at_s - reading.at_s).abs() < 2.0 * WINDOW_S
                && (0.0..MOST_DELAY_S).contains(&(one_way_s - reading.offset_s))
        });
        let two_way = two_way.min_by(|a, b| a.round_trip_s.total_cmp(&b.round_trip_s));
        Some(at_s - two_way.map_or(one_way_s, |reading| reading.offset_s))
    }

    pub fn utc(&self, boot_s: f64) -> Option<Timestamp> {
        let mut readings = self.utc_at_boot_us.to_vec();
        readings.sort_unstable();
        let median = readings.get(readings.len() / 2)?;
        Timestamp::from_microsecond(median.checked_add((boot_s * 1e6).round() as i64)?).ok()
    }
}
