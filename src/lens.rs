//! A pinhole camera's picture size and focal length.

use glam::{DVec2, DVec3, dvec2};

/// A ripe litchi's usual width.
pub const FRUIT_M: f64 = 0.032;
/// The detector is not trained on smaller fruit.
pub const LEAST_FRUIT_PX: f64 = 8.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lens {
    pub width_px: u32,
    pub height_px: u32,
    pub focal_px: f64,
}

impl Lens {
    pub fn with_vfov(width_px: u32, height_px: u32, vfov_deg: f64) -> Self {
        let focal_px = f64::from(height_px) / 2.0 / (vfov_deg / 2.0).to_radians().tan();
        Self { width_px, height_px, focal_px }
    }

    /// The camera that plans assume unless told otherwise. Counting never assumes one.
    pub fn planning_default() -> Self {
        Self::with_vfov(4096, 2160, 43.0)
    }

    pub fn size_px(&self) -> DVec2 {
        dvec2(self.width_px.into(), self.height_px.into())
    }

    pub fn vfov_deg(&self) -> f64 {
        2.0 * (f64::from(self.height_px) / 2.0).atan2(self.focal_px).to_degrees()
    }

    pub fn fruit_px(&self, range_m: f64) -> f64 {
        self.focal_px * FRUIT_M / range_m
    }

    /// Where a point in front of the camera (forward, right, down) falls in the picture.
    pub fn project(&self, in_camera: DVec3) -> DVec2 {
        self.size_px() / 2.0 + dvec2(in_camera.y, in_camera.z) * (self.focal_px / in_camera.x)
    }
}
