//! `panicle count`

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use serde::Serialize;

use super::{console, exit_code, flags};
use crate::analyst::{guarded, in_order};
use crate::files;
use crate::flight::Flight;
use crate::photo::{self, Photo};
use crate::vision::{self, Counter, Counts};

#[derive(clap::Args)]
pub struct Arguments {
    /// JPEG or PNG photos, or folders of them
    #[arg(required = true, value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// Print one line of JSON a photo, with every fruit's box
    #[arg(long)]
    json: bool,
    /// Also store the photos and their counts as a flight
    #[arg(long, value_name = "FLIGHT")]
    out: Option<PathBuf>,
    /// Write a picture of each photo's boxes and density into this folder
    #[arg(long, value_name = "DIR")]
    annotate: Option<PathBuf>,
    #[command(flatten)]
    counting: flags::Counting,
}

#[derive(Serialize)]
struct Line<'a> {
    source: &'a str,
    #[serde(flatten)]
    counts: &'a Counts,
}

struct Job {
    path: PathBuf,
    /// The path below the folder that was given.
    name: PathBuf,
}

/// The photos to count, without what an earlier run of this command wrote among them.
fn jobs(arguments: &Arguments) -> Vec<Result<Job>> {
    let outputs: Vec<_> = arguments.out.iter().filter_map(|out| out.canonicalize().ok()).collect();
    let mut jobs = Vec::new();
    for given in &arguments.paths {
        if !given.is_dir() {
            let name = given.file_name().unwrap_or_default().into();
            jobs.push(Ok(Job { path: given.clone(), name }));
            continue;
        }
        let is_output = |path: &Path| {
            path.to_string_lossy().ends_with(ANNOTATED)
                || path.canonicalize().is_ok_and(|path| {
                    outputs.iter().any(|out| path.starts_with(out.join("frames")))
                })
        };
        let mut found = photo::in_folder(given);
        found.retain(|path| !path.as_deref().is_ok_and(is_output));
        if found.is_empty() {
            found.push(Err(anyhow!("{}: no JPEG or PNG photos in it", given.display())));
        }
        let job =
            |path: PathBuf| Job { name: path.strip_prefix(given).unwrap_or(&path).into(), path };
        jobs.extend(found.into_iter().map(|path| path.map(job)));
    }
    jobs
}

/// Its own ending keeps an annotated picture from replacing a photo, or being counted as one.
const ANNOTATED: &str = ".counted.jpg";

/// A name that no other photo of this run has, even on a disk that ignores letter case.
pub(super) fn annotated_name(name: &Path, taken: &mut HashSet<String>) -> PathBuf {
    let stem = name.with_extension("").to_string_lossy().replace(['/', '\\'], "_");
    let mut name = format!("{stem}{ANNOTATED}");
    for copy in 2.. {
        if taken.insert(name.to_lowercase()) {
            break;
        }
        name = format!("{stem}-{copy}{ANNOTATED}");
    }
    name.into()
}

pub(super) fn count_photo(
    counter: &Counter,
    photo: &Photo,
    annotated: Option<&Path>,
) -> Result<Counts> {
    let mut picture = photo.decode()?;
    let analysis = counter.count(&picture)?;
    if let Some(path) = annotated {
        vision::annotate(&mut picture, &analysis);
        files::write(path, Photo::encode(&picture)?.bytes())?;
    }
    Ok(analysis.counts)
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let jobs = jobs(arguments);
    let counter = arguments.counting.settings().prepare()?.load()?;
    let flight = arguments.out.as_deref().map(Flight::open).transpose()?;
    let flight = flight.map(std::sync::Mutex::new);
    let with_flight = || {
        flight.as_ref().map(|flight| flight.lock().unwrap_or_else(|poisoned| poisoned.into_inner()))
    };
    let bar = console::progress(jobs.len(), "photos");

    // Photos are read and stored one by one, so that a flight's frames are in name order.
    let mut taken = HashSet::new();
    let stored = jobs.into_iter().map(|job| {
        let Job { path, name } = job?;
        let annotated = arguments
            .annotate
            .as_ref()
            .map(|folder| folder.join(annotated_name(&name, &mut taken)));
        guarded(&path.clone(), || {
            let photo = Photo::read(&path)?;
            let number = with_flight()
                .map(|flight| flight.import(&photo, &path.to_string_lossy()))
                .transpose()?;
            Ok((path, photo, number, annotated))
        })
    });
    let count = |stored: Result<(PathBuf, Photo, Option<u32>, Option<PathBuf>)>| {
        let (path, photo, number, annotated) = stored?;
        let counts = guarded(&path, || {
            let stored = || with_flight().zip(number);
            let known = stored()
                .map(|(flight, number)| flight.counts(number, &counter.recipe))
                .transpose()?;
            if let Some(known) = known.flatten().filter(|_| annotated.is_none()) {
                return Ok(known);
            }
            let counts = count_photo(&counter, &photo, annotated.as_deref())?;
            if let Some((flight, number)) = stored() {
                flight
                    .save_counts(number, &counter.recipe, &counts)
                    .context("storing its counts")?;
            }
            Ok(counts)
        })?;
        anyhow::Ok((path, counts))
    };

    let (mut counted, mut failed) = (0, 0);
    in_order(stored, count, |outcome| {
        bar.inc(1);
        let (path, counts) = match outcome {
            Ok(done) => done,
            Err(error) => {
                log::error!("{error:#}");
                failed += 1;
                return Ok(());
            }
        };
        let source = path.to_string_lossy();
        if arguments.json {
            console::say(serde_json::to_string(&Line { source: &source, counts: &counts })?)?;
        } else {
            if counted == 0 {
                console::say("   count  detected   density  photo")?;
            }
            console::say(format_args!(
                "{:8.1}  {:8}  {:8.1}  {source}",
                counts.count, counts.detected, counts.density
            ))?;
        }
        counted += 1;
        Ok(())
    })?;
    Ok(exit_code(failed == 0))
}
