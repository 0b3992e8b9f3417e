//! Writes files so that a power cut leaves the old contents or the new, never a part.

use std::fs;
use std::io::{BufWriter, Write};
use std::path::Path;

use anyhow::{Context, Result};

/// Starts the name of a file that is still being written.
pub const DRAFT_PREFIX: &str = ".draft-";

/// The folder that holds a file.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes the names in a folder durable.
pub fn sync_folder(folder: &Path) -> std::io::Result<()> {
    // Windows can neither open a folder as a file nor needs to.
    if cfg!(unix) { fs::File::open(folder)?.sync_all() } else { Ok(()) }
}

pub fn write_with(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let write = || -> Result<()> {
        let folder = folder_of(path);
        fs::create_dir_all(folder)?;
        let create = |name: &Path| fs::File::create_new(name);
        let draft = tempfile::Builder::new().prefix(DRAFT_PREFIX).make_in(folder, create)?;
        let mut buffered = BufWriter::new(draft.as_file());
        fill(&mut buffered)?;
        buffered.into_inner().map_err(|error| error.into_error())?.sync_all()?;
        draft.persist(path).map_err(|error| error.error)?;
        Ok(sync_folder(folder)?)
    };
    write().with_context(|| path.display().to_string())
}

pub fn write(path: &Path, bytes: &[u8]) -> Result<()> {
    write_with(path, |out| Ok(out.write_all(bytes)?))
}
