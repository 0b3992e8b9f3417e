//! A flight's frames and their poses.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::Result;
use jiff::Timestamp;
use rusqlite::{OptionalExtension, Row, params};

use super::Flight;
use crate::digest::sha256_hex;
use crate::files;
use crate::photo::Photo;
use crate::pose::{Attitude, Place, Pose};

const WITH_TOTALS: &str =
    "SELECT frames.*, detected, density, count FROM frames LEFT JOIN results USING (frame)";

pub struct Frame {
    pub number: u32,
    pub path: PathBuf,
    pub source: Option<String>,
    pub pose: Pose,
    /// Counts that were started and did not finish.
    pub attempts: u32,
    pub totals: Option<Totals>,
}

#[derive(Clone, Copy)]
pub struct Totals {
    pub detected: u32,
    pub density: f64,
    pub count: f64,
}

impl Flight {
    /// Stores a frame with no pose yet. It is durable when this returns.
    pub fn store(&self, number: u32, photo: &Photo, source: &str) -> Result<()> {
        let change = self.begin()?;
        self.insert(number, photo, source, None)?;
        Ok(change.commit()?)
    }

    /// Stores a photo with the pose that it records, unless it is already here. Gives its number.
    pub fn import(&self, photo: &Photo, source: &str) -> Result<u32> {
        let sha256 = sha256_hex(photo.bytes());
        let change = self.begin()?;
        let same = "SELECT frame FROM frames WHERE sha256 = ?";
        if let Some(number) = change.query_row(same, [&sha256], |row| row.get(0)).optional()? {
            return Ok(number);
        }
        let number = self.next_number()?;
        self.insert(number, photo, source, Some(&sha256))?;
        self.set_pose(number, &photo.recorded_pose())?;
        change.commit()?;
        Ok(number)
    }

    fn insert(&self, number: u32, photo: &Photo, source: &str, sha256: Option<&str>) -> Result<()> {
        let file = format!("{number:06}.{}", photo.extension());
        // The row goes first, so that a number in use fails before its file is replaced.
        self.database.execute(
            "INSERT INTO frames (frame, file, source, sha256) VALUES (?, ?, ?, ?)",
            params![number, file, source, sha256],
        )?;
        files::write(&self.folder.join("frames").join(file), photo.bytes())
    }

    /// A crash between writing a frame and committing its row leaves a file that is still wanted,
    /// or the useless start of one.
    pub(super) fn adopt_unlisted_frames(&self) -> Result<()> {
        let mut listed = self.database.prepare("SELECT frame FROM frames")?;
        let listed: HashSet<u32> =
            listed.query_map([], |row| row.get(0))?.collect::<Result<_, _>>()?;
        for entry in std::fs::read_dir(self.folder.join("frames"))? {
            let entry = entry?;
            let file = entry.file_name().to_string_lossy().into_owned();
            if file.starts_with(files::DRAFT_PREFIX) && Photo::read(&entry.path()).is_err() {
                std::fs::remove_file(entry.path())?;
            }
            let number = file.split_once('.').and_then(|(stem, _)| stem.parse::<u32>().ok());
            if let Some(number) = number.filter(|number| !listed.contains(number))
                && let Ok(photo) = Photo::read(&entry.path())
            {
                self.database.execute(
                    "INSERT OR IGNORE INTO frames (frame, file, sha256) VALUES (?, ?, ?)",
                    params![number, file, sha256_hex(photo.bytes())],
                )?;
                self.set_pose(number, &photo.recorded_pose())?;
            }
        }
        Ok(())
    }

    pub fn next_number(&self) -> Result<u32> {
        let next = "SELECT coalesce(max(frame) + 1, 0) FROM frames";
        Ok(self.database.query_row(next, [], |row| row.get(0))?)
    }

    pub fn set_pose(&self, number: u32, pose: &Pose) -> Result<()> {
        self.database.execute(
            "UPDATE frames SET time_utc_ms = ?, lat = ?, lon = ?, alt_amsl_m = ?, alt_rel_m = ?,
                yaw_deg = ?, pitch_deg = ?, roll_deg = ? WHERE frame = ?",
            params![
                pose.time_utc.map(Timestamp::as_millisecond),
                pose.place.map(|place| place.lat),
                pose.place.map(|place| place.lon),
                pose.alt_amsl_m,
                pose.alt_rel_m,
                pose.attitude.map(|attitude| attitude.yaw_deg),
                pose.attitude.map(|attitude| attitude.pitch_deg),
                pose.attitude.map(|attitude| attitude.roll_deg),
                number
            ],
        )?;
        Ok(())
    }

    /// In capture order.
    pub fn frames(&self) -> Result<Vec<Frame>> {
        let mut query = self.database.prepare(&format!("{WITH_TOTALS} ORDER BY frame"))?;
        Ok(query.query_map([], |row| self.frame(row))?.collect::<Result<_, _>>()?)
    }

    /// The first frame from this number on that has no result.
    pub fn next_uncounted(&self, from: u32) -> Result<Option<Frame>> {
        let query =
            format!("{WITH_TOTALS} WHERE frame >= ? AND count IS NULL ORDER BY frame LIMIT 1");
        Ok(self.database.query_row(&query, [from], |row| self.frame(row)).optional()?)
    }

    fn frame(&self, row: &Row) -> rusqlite::Result<Frame> {
        let real = |column: &str| row.get::<_, Option<f64>>(column);
        let attitude = match (real("yaw_deg")?, real("pitch_deg")?, real("roll_deg")?) {
            (Some(yaw_deg), Some(pitch_deg), Some(roll_deg)) => {
                Some(Attitude { yaw_deg, pitch_deg, roll_deg })
            }
            _ => None,
        };
        let time_utc_ms: Option<i64> = row.get("time_utc_ms")?;
        let pose = Pose {
            time_utc: time_utc_ms.and_then(|ms| Timestamp::from_millisecond(ms).ok()),
            place: real("lat")?.zip(real("lon")?).map(|(lat, lon)| Place { lat, lon }),
            alt_amsl_m: real("alt_amsl_m")?,
            alt_rel_m: real("alt_rel_m")?,
            attitude,
        };
        let totals = match real("count")? {
            Some(count) => {
                Some(Totals { detected: row.get("detected")?, density: row.get("density")?, count })
            }
            None => None,
        };
        Ok(Frame {
            number: row.get("frame")?,
            path: self.folder.join("frames").join(row.get::<_, String>("file")?),
            source: row.get("source")?,
            pose,
            attempts: row.get("attempts")?,
            totals,
        })
    }
}
