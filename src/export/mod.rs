//! Writes tables of results in the formats that spreadsheets and maps read.

mod csv;
mod geojson;
pub mod mission;
pub mod preview;

use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail};

use crate::files;
use crate::flight::Frame;
use crate::pose::Place;

pub enum Value {
    Unknown,
    Text(String),
    /// A number and its decimal places.
    Number(f64, usize),
}

impl Value {
    pub fn number(number: Option<f64>, decimals: usize) -> Self {
        let scale = 10f64.powi(decimals as i32);
        // Adding zero turns -0 into 0.
        number.map_or(Self::Unknown, |number| {
            Self::Number((number * scale).round() / scale + 0.0, decimals)
        })
    }
}

pub struct Row {
    pub place: Option<Place>,
    pub values: Vec<Value>,
}

pub struct Table {
    pub columns: &'static [&'static str],
    pub rows: Vec<Row>,
}

pub struct Format(fn(&Table, &mut dyn Write) -> Result<()>);

impl Format {
    pub fn of(path: &Path) -> Result<Self> {
        match path.extension().unwrap_or_default().to_ascii_lowercase().to_str() {
            Some("csv") => Ok(Self(csv::write)),
            Some("geojson" | "json") => Ok(Self(geojson::write)),
            _ => bail!("{}: the name must end in .csv or .geojson", path.display()),
        }
    }

    pub fn write(&self, table: &Table, path: &Path) -> Result<()> {
        files::write_with(path, |out| self.0(table, out))
    }
}

/// One row for each frame, given with its flight's name.
pub fn frames_table<'a>(frames: impl Iterator<Item = (&'a str, &'a Frame)>) -> Table {
    let columns = &[
        "frame",
        "time_utc",
        "lat",
        "lon",
        "alt_amsl_m",
        "alt_rel_m",
        "yaw_deg",
        "pitch_deg",
        "roll_deg",
        "detected",
        "density",
        "count",
        "flight",
        "file",
        "source",
    ];
    let row = |(flight, frame): (&str, &Frame)| {
        let Frame { pose, totals, .. } = frame;
        let text = |text: Option<String>| text.map_or(Value::Unknown, Value::Text);
        let values = vec![
            Value::number(Some(frame.number.into()), 0),
            text(pose.time_utc.map(|time| format!("{time:.3}"))),
            Value::number(pose.place.map(|place| place.lat), 8),
            Value::number(pose.place.map(|place| place.lon), 8),
            Value::number(pose.alt_amsl_m, 3),
            Value::number(pose.alt_rel_m, 3),
            Value::number(pose.attitude.map(|attitude| attitude.yaw_deg), 2),
            Value::number(pose.attitude.map(|attitude| attitude.pitch_deg), 2),
            Value::number(pose.attitude.map(|attitude| attitude.roll_deg), 2),
            Value::number(totals.map(|totals| totals.detected.into()), 0),
            Value::number(totals.map(|totals| totals.density), 1),
            Value::number(totals.map(|totals| totals.count), 1),
            Value::Text(flight.into()),
            text(frame.path.file_name().map(|file| format!("frames/{}", file.display()))),
            text(frame.source.clone()),
        ];
        Row { place: pose.place, values }
    };
    Table { columns, rows: frames.map(row).collect() }
}
