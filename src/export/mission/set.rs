//! The files of one survey: its missions, numbered if there are several, and its preview.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::export::preview;
use crate::files;

pub struct FileSet<'a> {
    /// The name that was asked for.
    pub out: &'a Path,
    /// Files that the survey was made from, which must survive it.
    pub inputs: Vec<&'a Path>,
}

impl FileSet<'_> {
    pub fn preview_path(&self) -> PathBuf {
        self.out.with_added_extension("svg")
    }

    pub fn mission_paths(&self, missions: usize) -> Vec<PathBuf> {
        let numbered = |number: usize| {
            let mut name = self.out.file_stem().unwrap_or_default().to_owned();
            name.push(format!("-{number}"));
            self.out
                .with_file_name(name)
                .with_added_extension(self.out.extension().unwrap_or_default())
        };
        if missions == 1 { vec![self.out.into()] } else { (1..=missions).map(numbered).collect() }
    }

    /// Replaces the last survey of this name, whole: a part of it left behind could be flown.
    pub fn write(&self, missions: &[Vec<u8>], preview: &str) -> Result<()> {
        let last_preview = std::fs::read_to_string(self.preview_path()).unwrap_or_default();
        let last =
            self.mission_paths(preview::missions_in(&last_preview).unwrap_or(0).min(1 << 20));
        let paths = self.mission_paths(missions.len());
        for (index, path) in paths.iter().enumerate().filter(|(_, path)| path.exists()) {
            let is_input = self
                .inputs
                .iter()
                .any(|input| input.canonicalize().ok() == path.canonicalize().ok());
            let is_ours = path == self.out || last.get(index) == Some(path);
            ensure!(
                is_ours && !is_input,
                "{}: is another file, and would be replaced; choose another --out",
                path.display()
            );
        }
        for stale in last.iter().filter(|path| path.exists()) {
            std::fs::remove_file(stale).with_context(|| stale.display().to_string())?;
        }
        files::write(&self.preview_path(), preview.as_bytes())?;
        paths.iter().zip(missions).try_for_each(|(path, bytes)| files::write(path, bytes))
    }
}
