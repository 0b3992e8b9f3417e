//! The daemon's TOML config.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::link::Address;
use crate::{camera, import, runtime};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The folder that flights go under.
    pub out: Option<PathBuf>,
    pub camera: camera::Settings,
    pub mavlink: Mavlink,
    pub counting: runtime::Settings,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mavlink {
    pub address: Option<Address>,
    /// By default, the first autopilot heard.
    pub system_id: Option<u8>,
}

impl Config {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let config: Self = import::read_toml(path)?;
            config.check()?;
            anyhow::Ok(config)
        };
        read().with_context(|| path.display().to_string())
    }

    pub fn check(&self) -> Result<()> {
        let camera::Settings { interval_s, shutter_lag_s, mount_deg, .. } = self.camera;
        ensure!(
            interval_s.is_none_or(|interval_s| interval_s > 0.0 && interval_s.is_finite()),
            "interval_s must be more than 0"
        );
        ensure!((0.0..=2.0).contains(&shutter_lag_s), "shutter_lag_s must be from 0 to 2 seconds");
        ensure!(
            mount_deg.iter().all(|angle| angle.abs() <= 360.0),
            "mount_deg must be within ±360"
        );
        Ok(())
    }
}
