//! `panicle eval`

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, ensure};
use serde::Serialize;

use super::console::{self, say};
use super::{exit_code, flags};
use crate::accuracy::{Scores, Trial};
use crate::analyst::{count_file, in_order};
use crate::import::labels::Dataset;
use crate::photo;
use crate::runtime::Settings;

/// Average precision needs the fruit that score low too.
const LEAST_SCORE: f32 = 0.005;
const DENSITIES: [(&str, std::ops::Range<usize>); 3] = [
    ("under 50 fruit", 0..50),
    ("50 to 149 fruit", 50..150),
    ("150 fruit or more", 150..usize::MAX),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// A folder of photos with YOLO, COCO, VOC or LabelMe labels
    dataset: PathBuf,
    /// Print one line of JSON a group
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    counting: flags::Counting,
}

#[derive(Serialize)]
struct Group {
    group: String,
    #[serde(flatten)]
    scores: Scores,
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let folder = &arguments.dataset;
    ensure!(folder.is_dir(), "{}: no such folder", folder.display());
    let (dataset, photos) = (Dataset::open(folder)?, photo::in_folder(folder));
    let settings = arguments.counting.settings();
    let confidence = settings.confidence;
    let counter =
        Settings { confidence: confidence.min(LEAST_SCORE), ..settings }.prepare()?.load()?;

    let bar = console::progress(photos.len(), "photos");
    let (mut labelled, mut unlabelled, mut failed) = (Vec::new(), Vec::new(), 0);
    let try_photo = |path: Result<PathBuf>| {
        let path = path?;
        let counts = count_file(&counter, &path)?;
        anyhow::Ok((dataset.labels(&path, counts.width, counts.height)?, counts))
    };
    in_order(photos.into_iter(), try_photo, |outcome| {
        bar.inc(1);
        match outcome {
            Ok((Some(labels), counts)) => labelled.push(Trial { labels, counts }),
            Ok((None, counts)) => unlabelled.push(Trial { labels: Vec::new(), counts }),
            Err(error) => {
                log::error!("{error:#}");
                failed += 1;
            }
        }
        Ok(())
    })?;
    drop(bar);
    ensure!(!labelled.is_empty(), "{}: no photo in it has labels", folder.display());

    let mut groups = Vec::new();
    let mut add = |group: String, trials: Vec<&Trial>, name| {
        groups.extend(
            (!trials.is_empty())
                .then(|| Group { group, scores: Scores::of(&trials, name, confidence) }),
        );
    };
    add("all".into(), labelled.iter().collect(), None);
    for (group, range) in DENSITIES {
        add(
            group.into(),
            labelled.iter().filter(|trial| range.contains(&trial.labels.len())).collect(),
            None,
        );
    }
    let names: BTreeSet<_> =
        labelled.iter().flat_map(|trial| &trial.labels).map(|label| label.name.as_str()).collect();
    for name in names {
        let has_it = |trial: &&Trial| trial.labels.iter().any(|label| label.name == name);
        add(format!("label {name}"), labelled.iter().filter(has_it).collect(), Some(name));
    }
    add("no label file, taken as no fruit".into(), unlabelled.iter().collect(), None);

    if arguments.json {
        groups.iter().try_for_each(|group| anyhow::Ok(say(serde_json::to_string(group)?)?))?;
    } else {
        print(&groups)?;
    }
    Ok(exit_code(failed == 0))
}

fn print(groups: &[Group]) -> Result<()> {
    say("                                                                      count error of")?;
    say(
        "photos labels counted     P     R    F1  AP50 50-95    MAE   RMSE   count  boxes density  group",
    )?;
    for Group { group, scores } in groups {
        let Scores { photos, labelled, count, detected, density, boxes } = scores;
        let boxes = boxes.as_ref().map_or([None; 5], |b| {
            [b.precision, Some(b.recall), Some(b.f1), Some(b.ap50), Some(b.ap50_95)]
        });
        let boxes = boxes
            .map(|value| value.map_or("     -".into(), |value| format!(" {value:5.3}")))
            .concat();
        let errors = [count, detected, density].map(|stage| {
            stage.error.map_or("       -".into(), |error| format!(" {:6.1}%", 100.0 * error))
        });
        say(format_args!(
            "{photos:6} {labelled:6} {:7.0}{boxes} {:6.1} {:6.1}{}  {group}",
            count.total,
            count.mae,
            count.rmse,
            errors.concat()
        ))?;
    }
    Ok(say(
        "\nCount error is the distance outside 1.0 to 1.2 times the labelled number, as a share of it.",
    )?)
}
