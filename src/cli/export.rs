//! `panicle export`

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};

use super::{Usage, console, exit_code, flags};
use crate::analyst::{count_file, in_order};
use crate::export::{Format, frames_table};
use crate::flight::{self, Flight, Frame};
use crate::runtime::Settings;
use crate::vision::Counter;

#[derive(clap::Args)]
pub struct Arguments {
    /// Flights, or folders of flights
    #[arg(required = true, value_name = "FLIGHT")]
    flights: Vec<PathBuf>,
    /// The file to write: .csv or .geojson
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// What each row is
    #[arg(long, default_value = "frames")]
    level: Level,
    #[command(flatten, next_help_heading = "For frames that have no count yet")]
    counting: flags::Counting,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Level {
    Frames,
}

/// Counts what flights lack. The models are loaded only if some frame needs them.
struct Finisher {
    settings: Settings,
    counter: Option<Counter>,
    failures: usize,
}

impl Finisher {
    fn finish(&mut self, flight: &Flight, frames: Vec<Frame>) -> Result<Vec<Frame>> {
        let uncounted: Vec<_> = frames.iter().filter(|frame| frame.totals.is_none()).collect();
        if uncounted.is_empty() {
            return Ok(frames);
        }
        let counter = self.counter.take().map_or_else(|| self.settings.prepare()?.load(), Ok)?;
        let counter = &*self.counter.insert(counter);
        let bar = console::progress(uncounted.len(), "frames");
        let count = |frame: &Frame| (frame.number, count_file(counter, &frame.path));
        in_order(uncounted.into_iter(), count, |(number, counts)| {
            bar.inc(1);
            match counts {
                Ok(counts) => flight.save_counts(number, &counter.recipe, &counts)?,
                Err(error) => {
                    log::error!("{error:#}");
                    self.failures += 1;
                }
            }
            Ok(())
        })?;
        flight.frames()
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let format = Format::of(&arguments.out).map_err(|error| Usage(error.to_string()))?;
    let mut folders = Vec::new();
    for given in &arguments.flights {
        let found = flight::find(given)?;
        ensure!(
            !found.is_empty(),
            "{}: no flight in it; `panicle count --out` makes one from photos",
            given.display()
        );
        folders.extend(found);
    }
    let mut seen = HashSet::new();
    folders.retain(|folder| seen.insert(folder.canonicalize().unwrap_or(folder.clone())));

    let mut finisher =
        Finisher { settings: arguments.counting.settings(), counter: None, failures: 0 };
    let mut flights = Vec::new();
    for folder in &folders {
        match Flight::open(folder).and_then(|flight| Ok((flight.frames()?, flight))) {
            Ok((frames, flight)) => {
                flights.push((folder.to_string_lossy(), finisher.finish(&flight, frames)?))
            }
            Err(error) => {
                log::error!("{error:#}");
                finisher.failures += 1;
            }
        }
    }
    ensure!(
        !flights.is_empty(),
        "{}: not written, as no flight could be read",
        arguments.out.display()
    );
    // Flights with no time at all cannot be placed among the others, so the given order stands.
    let start = |frames: &[Frame]| frames.iter().find_map(|frame| frame.pose.time_utc);
    flights.retain(|(_, frames)| !frames.is_empty());
    if flights.iter().all(|(_, frames)| start(frames).is_some()) {
        flights.sort_by_key(|(_, frames)| start(frames));
    }

    let Level::Frames = arguments.level;
    let table = frames_table(
        flights.iter().flat_map(|(name, frames)| frames.iter().map(move |frame| (&**name, frame))),
    );
    format.write(&table, &arguments.out)?;
    log::info!("wrote {} frames to {}", table.rows.len(), arguments.out.display());
    Ok(exit_code(finisher.failures == 0))
}
