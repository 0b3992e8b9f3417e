//! Sources of frames.

mod folder;
#[cfg(feature = "v4l2")]
mod v4l2;
#[cfg(feature = "v4l2")]
mod yuv;

use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use serde::Deserialize;

use crate::photo::Photo;

pub struct Capture {
    pub photo: Photo,
    pub taken: Instant,
    pub source: String,
}

pub trait Camera: Send {
    /// A picture taken now. An error costs this picture only, and the next call tries afresh.
    fn capture(&mut self) -> Result<Capture>;

    /// Called often between captures, so that a streaming camera's buffers stay fresh.
    fn idle(&mut self) -> Result<()> {
        Ok(())
    }

    /// Whether it has no more pictures to give.
    fn is_finished(&self) -> bool {
        false
    }
}

/// The `[camera]` table of the config.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub source: Option<std::path::PathBuf>,
    /// Width and height. By default, the camera's largest.
    pub size: Option<[u32; 2]>,
    pub interval_s: Option<f64>,
    /// How long before its time stamp a picture was really exposed.
    pub shutter_lag_s: f64,
    /// Yaw, pitch and roll of a camera that is fixed to the airframe.
    pub mount_deg: [f64; 3],
}

pub fn open(source: &Path, size: Option<[u32; 2]>) -> Result<Box<dyn Camera>> {
    if source.is_dir() {
        return Ok(Box::new(folder::Folder::open(source)?));
    }
    anyhow::ensure!(
        source.starts_with("/dev"),
        "{}: neither a folder of photos nor a V4L2 device",
        source.display()
    );
    #[cfg(feature = "v4l2")]
    return Ok(Box::new(v4l2::V4l2::open(source, size)?));
    #[cfg(not(feature = "v4l2"))]
    {
        let _ = size;
        anyhow::bail!("{}: this build was made without `--features v4l2`", source.display())
    }
}
