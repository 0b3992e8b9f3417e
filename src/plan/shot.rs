//! The oblique shot of one tree, from equations 1–3 of the YOLOv11-Litchi paper.

use glam::{DVec2, dvec2};
use serde::Serialize;

use crate::orchard::Crown;

/// The paper found that downwash knocks fruit off when a drone is closer above the canopy.
pub const CLEARANCE_M: f64 = 3.0;
/// The paper's vertical shot is from this far above the canopy.
pub const VERTICAL_SHOT_M: [f64; 2] = [CLEARANCE_M, 5.0];

/// A camera's place and tilt in a vertical plane through the trunk.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Shot {
    /// Below the horizon.
    pub tilt_deg: f64,
    /// Horizontal, from the trunk.
    pub standoff_m: f64,
    /// Above the ground at the trunk.
    pub height_m: f64,
}

impl Crown {
    /// The apex and the near rim, as stand-off and height.
    fn outline(&self) -> [DVec2; 2] {
        [dvec2(0.0, self.top_m()), dvec2(self.radius_m, self.trunk_m)]
    }

    /// The paper's pose, which puts the apex and the rim exactly on the frame's edges.
    pub fn tight_shot(&self, vfov_deg: f64) -> Shot {
        let (tilt, half_view) = (self.radius_m.atan2(self.height_m), vfov_deg.to_radians() / 2.0);
        let slant_m = self.radius_m.hypot(self.height_m) / (2.0 * half_view.sin());
        Shot {
            tilt_deg: tilt.to_degrees(),
            standoff_m: slant_m * (half_view - tilt).cos(),
            height_m: slant_m * (half_view + tilt).sin() + self.trunk_m,
        }
    }

    /// The pose nearest the tight one that clears the crown. That is straight above it: every
    /// point there is outside the circle on which apex and rim fill the frame, so both stay in.
    pub fn safe_shot(&self, vfov_deg: f64) -> Shot {
        let tight = self.tight_shot(vfov_deg);
        let least_m = self.top_m() + CLEARANCE_M;
        if tight.height_m >= least_m { tight } else { self.shot_from(tight.standoff_m, least_m) }
    }

    /// Tilts to centre the crown.
    pub fn shot_from(&self, standoff_m: f64, height_m: f64) -> Shot {
        let [apex_deg, rim_deg] = self.depressions_deg(standoff_m, height_m);
        Shot { tilt_deg: (apex_deg + rim_deg) / 2.0, standoff_m, height_m }
    }

    /// How far below the horizon the apex and the rim are.
    pub fn depressions_deg(&self, standoff_m: f64, height_m: f64) -> [f64; 2] {
        self.outline().map(|point| (dvec2(standoff_m, height_m) - point).to_angle().to_degrees())
    }

    /// To the middle of the crown's near side.
    pub fn range_m(&self, shot: &Shot) -> f64 {
        let [apex, rim] = self.outline();
        dvec2(shot.standoff_m, shot.height_m).distance(apex.midpoint(rim))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded(1000))]

        #[test]
        fn tight_fills_the_frame_and_safe_clears_the_crown(
            height_m in 0.3f64..15.0, radius_m in 0.3f64..12.0, trunk_m in 0f64..4.0, vfov in 5f64..150.0
        ) {
            let crown = Crown { height_m, radius_m, trunk_m };
            let off_axis = |shot: Shot| {
                crown.depressions_deg(shot.standoff_m, shot.height_m).map(|angle| angle - shot.tilt_deg)
            };
            let [apex, rim] = off_axis(crown.tight_shot(vfov));
            prop_assert!((apex + vfov / 2.0).abs() < 1e-6 && (rim - vfov / 2.0).abs() < 1e-6);
            let safe = crown.safe_shot(vfov);
            prop_assert!(safe.height_m >= crown.top_m() + 3.0);
            prop_assert!(off_axis(safe).iter().all(|angle| angle.abs() <= vfov / 2.0 + 1e-6));
        }
    }
}
