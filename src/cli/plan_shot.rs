//! `panicle plan shot`

use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::console::say;
use super::flags::within;
use crate::lens::{FRUIT_M, LEAST_FRUIT_PX, Lens};
use crate::orchard::{self, Crown};
use crate::plan::shot::{CLEARANCE_M, Shot, VERTICAL_SHOT_M};

#[derive(clap::Args)]
#[command(allow_negative_numbers = true)]
pub struct Arguments {
    /// The crown's own height, from the top of the trunk
    #[arg(long, value_name = "M", value_parser = within(orchard::CROWN_HEIGHT_M, " metres"))]
    canopy_height: f64,
    /// The crown's radius
    #[arg(long, value_name = "M", value_parser = within(orchard::CROWN_RADIUS_M, " metres"))]
    canopy_radius: f64,
    /// The trunk's length, from the ground to the crown
    #[arg(long, value_name = "M", value_parser = within(orchard::TRUNK_M, " metres"))]
    trunk: f64,
    /// The camera's vertical field of view
    #[arg(long, value_name = "DEG", value_parser = within(1.0..=170.0, " degrees"))]
    vfov: f64,
    /// The picture's height
    #[arg(long, value_name = "PX", default_value_t = Lens::planning_default().height_px, value_parser = clap::value_parser!(u32).range(1..))]
    image_height: u32,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Oblique {
    #[serde(flatten)]
    shot: Shot,
    clearance_m: f64,
    pixels_per_fruit: f64,
}

#[derive(Serialize)]
struct Vertical {
    height_m: f64,
    pixels_per_fruit: f64,
}

#[derive(Serialize)]
struct Shots {
    safe: Oblique,
    tight: Oblique,
    vertical: [Vertical; 2],
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let crown = Crown {
        height_m: arguments.canopy_height,
        radius_m: arguments.canopy_radius,
        trunk_m: arguments.trunk,
    };
    let lens = Lens::with_vfov(arguments.image_height, arguments.image_height, arguments.vfov);
    let oblique = |shot: Shot| Oblique {
        shot,
        clearance_m: shot.height_m - crown.top_m(),
        pixels_per_fruit: lens.fruit_px(crown.range_m(&shot)),
    };
    let shots = Shots {
        safe: oblique(crown.safe_shot(arguments.vfov)),
        tight: oblique(crown.tight_shot(arguments.vfov)),
        vertical: VERTICAL_SHOT_M.map(|above_m| Vertical {
            height_m: crown.top_m() + above_m,
            pixels_per_fruit: lens.fruit_px(above_m),
        }),
    };
    if shots.safe.pixels_per_fruit < LEAST_FRUIT_PX {
        log::warn!(
            "counts need {LEAST_FRUIT_PX} px a fruit; use more pixels, or shoot parts of the crown from closer"
        );
    }
    if arguments.json {
        say(serde_json::to_string(&shots)?)?;
        return Ok(ExitCode::SUCCESS);
    }

    say("          tilt  stand-off    height  over the top  px a fruit")?;
    for (name, Oblique { shot, clearance_m, pixels_per_fruit }) in
        [("safe", &shots.safe), ("tight", &shots.tight)]
    {
        let Shot { tilt_deg, standoff_m, height_m } = shot;
        say(format_args!(
            "{name:6} {tilt_deg:6.2}° {standoff_m:8.2} m {height_m:7.2} m {clearance_m:11.2} m {pixels_per_fruit:11.1}"
        ))?;
    }
    say("")?;
    if shots.tight.clearance_m < CLEARANCE_M {
        say(format_args!(
            "Fly the safe pose: downwash needs {CLEARANCE_M} m over the top, and the tight one has less."
        ))?;
    }
    let [low, high] = &shots.vertical;
    say(format_args!(
        "Vertical shot: {:.2} to {:.2} m above the ground, for {:.1} to {:.1} px a fruit at the top.",
        low.height_m, high.height_m, low.pixels_per_fruit, high.pixels_per_fruit
    ))?;
    say(format_args!(
        "Pixels are for a {} mm fruit in a picture {} px high. Neighbouring trees are not considered.",
        FRUIT_M * 1e3,
        lens.height_px
    ))?;
    Ok(ExitCode::SUCCESS)
}
