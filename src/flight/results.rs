//! A flight's counts, and the attempts at making them.

use anyhow::Result;
use rusqlite::{OptionalExtension, params};

use super::Flight;
use crate::vision::{Counts, Fruit};

impl Flight {
    /// Noted before counting starts, so that a frame which kills the process is found out.
    pub fn note_attempt(&self, number: u32) -> Result<()> {
        self.database
            .execute("UPDATE frames SET attempts = attempts + 1 WHERE frame = ?", [number])?;
        Ok(())
    }

    /// For an attempt that a clean stop cut short, which says nothing against the frame.
    pub fn withdraw_attempt(&self, number: u32) -> Result<()> {
        let withdraw = "UPDATE frames SET attempts = max(attempts - 1, 0) WHERE frame = ?";
        self.database.execute(withdraw, [number])?;
        Ok(())
    }

    pub fn save_counts(&self, number: u32, recipe: &str, counts: &Counts) -> Result<()> {
        let Counts { width, height, count, detected, density, fruit } = counts;
        let change = self.begin()?;
        change.execute(
            "INSERT OR REPLACE INTO results VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                number,
                recipe,
                width,
                height,
                *detected as u32,
                density,
                count,
                serde_json::to_string(fruit)?
            ],
        )?;
        change.execute("UPDATE frames SET attempts = 0 WHERE frame = ?", [number])?;
        Ok(change.commit()?)
    }

    /// The stored counts of a frame, if this recipe made them.
    pub fn counts(&self, number: u32, recipe: &str) -> Result<Option<Counts>> {
        let query = "SELECT width, height, count, density, fruit FROM results WHERE frame = ? AND recipe = ?";
        let row = self.database.query_row(query, params![number, recipe], |row| row.try_into());
        let Some((width, height, count, density, fruit)): Option<(_, _, _, _, String)> =
            row.optional()?
        else {
            return Ok(None);
        };
        let fruit: Vec<Fruit> = serde_json::from_str(&fruit)?;
        Ok(Some(Counts { width, height, count, detected: fruit.len(), density, fruit }))
    }
}
