//! A camera profile, as in `calibration/`.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::Deserialize;

use crate::lens::Lens;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Profile {
    width_px: u32,
    height_px: u32,
    vfov_deg: f64,
    pub exposure_s: f64,
}

impl Profile {
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let profile: Self = super::read_toml(path)?;
            ensure!(
                profile.width_px.min(profile.height_px) >= 100,
                "width_px and height_px must be 100 or more"
            );
            ensure!((1.0..=170.0).contains(&profile.vfov_deg), "vfov_deg must be from 1 to 170");
            ensure!(
                (1e-5..=0.1).contains(&profile.exposure_s),
                "exposure_s must be from 0.00001 to 0.1"
            );
            Ok(profile)
        };
        read().with_context(|| path.display().to_string())
    }

    pub fn planning_default() -> Self {
        let lens = Lens::planning_default();
        Self {
            width_px: lens.width_px,
            height_px: lens.height_px,
            vfov_deg: lens.vfov_deg(),
            exposure_s: 0.001,
        }
    }

    pub fn lens(&self) -> Lens {
        Lens::with_vfov(self.width_px, self.height_px, self.vfov_deg)
    }
}
