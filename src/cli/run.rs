//! `panicle run`

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{Usage, exit_code, flags};
use crate::camera;
use crate::daemon::{self, Config};
use crate::link::Address;

#[derive(clap::Args)]
pub struct Arguments {
    /// A TOML config; flags take its place where both are given
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A V4L2 device, or a folder of photos to play once
    #[arg(long, value_name = "SOURCE")]
    camera: Option<PathBuf>,
    /// Such as udpin:127.0.0.1:14540, tcpout:HOST:PORT or serial:/dev/ttyTHS1:921600
    #[arg(long, value_name = "ADDRESS")]
    mavlink: Option<Address>,
    /// The folder that flights go under [default: flights]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Capture on a timer, armed or not; without it, the mission triggers captures
    #[arg(long, value_name = "SECONDS", allow_negative_numbers = true, value_parser = flags::within(0.001..=86_400.0, " seconds"))]
    interval: Option<f64>,
    #[command(flatten)]
    counting: flags::Counting,
}

pub fn run(arguments: Arguments) -> Result<ExitCode> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGTERM, SIGINT] {
        signal_hook::flag::register(signal, stop.clone())?;
    }
    let mut config = arguments.config.as_deref().map(Config::read).transpose()?.unwrap_or_default();
    config.camera.interval_s = arguments.interval.or(config.camera.interval_s);
    config.counting = arguments.counting.over(config.counting);
    let missing = |flag: &str, key: &str| Usage(format!("give {flag}, or {key} in the config"));
    let source = arguments.camera.or(config.camera.source.clone());
    let source = source.ok_or_else(|| missing("--camera", "`source` under [camera]"))?;
    let address = arguments.mavlink.or(config.mavlink.address.clone());
    let address = address.ok_or_else(|| missing("--mavlink", "`address` under [mavlink]"))?;
    let out = arguments.out.as_deref().or(config.out.as_deref()).unwrap_or(Path::new("flights"));

    let summary =
        daemon::run(&config, &address, out, camera::open(&source, config.camera.size)?, &stop)?;
    log::info!("stored {} frames and counted {}", summary.recorded, summary.counted);
    if stop.load(Ordering::Relaxed) {
        // All is on disk. The analyst may still be inside a library, whose destructors must not run.
        signal_hook::low_level::exit(0);
    }
    Ok(exit_code(summary.faults == 0))
}
