//! `panicle demo`

use std::collections::HashSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use glam::{dvec2, dvec3};
use jiff::Timestamp;

use super::console::say;
use super::count::{annotated_name, count_photo};
use crate::analyst::in_order;
use crate::daemon::Rehearsal;
use crate::export::{Format, frames_table};
use crate::flight::{self, Flight, Frame};
use crate::lens::Lens;
use crate::orchard::Crown;
use crate::photo::Photo;
use crate::pose::Attitude;
use crate::runtime::Settings;
use crate::sim::tree::Tree;
use crate::sim::vehicle::Pass;

const CROWN: Crown = Crown { height_m: 2.0, radius_m: 1.8, trunk_m: 0.6 };
const FRUIT_ON_EACH_TREE: [usize; 4] = [450, 150, 800, 0];
const SPACING_M: f64 = 7.0;
const SPEED_M_S: f64 = 3.5;

#[derive(clap::Args)]
pub struct Arguments {
    /// Where to leave the flight, the exports and the pictures
    #[arg(long, value_name = "DIR", default_value = "demo")]
    out: PathBuf,
}

/// One pass eastward along a row, in the safe pose, with a photo abreast of each tree.
fn rehearsal() -> Rehearsal {
    let lens = Lens::planning_default();
    let shot = CROWN.safe_shot(lens.vfov_deg());
    let east_m = |tree: usize| (tree + 1) as f64 * SPACING_M;
    let grow = |(tree, &fruit)| {
        Tree::grow(dvec2(shot.standoff_m, east_m(tree)), CROWN, fruit, tree as u64)
    };
    Rehearsal {
        trees: FRUIT_ON_EACH_TREE.iter().enumerate().map(grow).collect(),
        pass: Pass {
            start_ned_m: dvec3(0.0, 0.0, -shot.height_m),
            velocity_ned_m_s: dvec3(0.0, SPEED_M_S, 0.0),
            attitude: Attitude { yaw_deg: 0.0, pitch_deg: -shot.tilt_deg, roll_deg: 0.0 },
            start_utc: Timestamp::now(),
        },
        lens,
        triggers_s: (0..FRUIT_ON_EACH_TREE.len()).map(|tree| east_m(tree) / SPEED_M_S).collect(),
    }
}

pub fn run(Arguments { out }: &Arguments) -> Result<ExitCode> {
    log::info!("flying past {} simulated trees", FRUIT_ON_EACH_TREE.len());
    let flights = out.join("flights");
    let truth = rehearsal().fly(&flights)?;
    let folder = flight::find(&flights)?.pop().context("the daemon left no flight")?;
    let frames = Flight::open(&folder)?.frames()?;

    let name = folder.to_string_lossy();
    let table = frames_table(frames.iter().map(|frame| (&*name, frame)));
    for path in ["counts.csv", "counts.geojson"].map(|file| out.join(file)) {
        Format::of(&path)?.write(&table, &path)?;
    }

    log::info!("drawing the counts on the frames");
    let counter = Settings::default().prepare()?.load()?;
    let (pictures, mut taken) = (out.join("annotated"), HashSet::new());
    let named = frames.iter().zip(1..).map(|(frame, tree)| {
        (frame, pictures.join(annotated_name(format!("tree-{tree}").as_ref(), &mut taken)))
    });
    let draw = |(frame, path): (&Frame, PathBuf)| {
        count_photo(&counter, &Photo::read(&frame.path)?, Some(&path))
    };
    in_order(named, draw, |drawn| drawn.map(drop))?;

    say(
        "\nThe orchard and the autopilot are simulated; the daemon and the models are the real ones.\n",
    )?;
    say("tree    latitude    longitude   counted   truly in view")?;
    for ((frame, truth), tree) in frames.iter().zip(truth).zip(1..) {
        let place = frame.pose.place.context("a frame has no position")?;
        let count = frame.totals.context("a frame has no count")?.count;
        say(format_args!(
            "{tree:4}  {:10.6}  {:11.6}  {count:8.0}  {truth:14}",
            place.lat, place.lon
        ))?;
    }
    say(format_args!(
        "\nLook at {} and {}.",
        pictures.display(),
        out.join("counts.csv").display()
    ))?;
    Ok(ExitCode::SUCCESS)
}
