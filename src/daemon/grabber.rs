//! The camera's thread.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use crate::camera::{Camera, Capture};

const RETRY_AFTER: Duration = Duration::from_millis(250);

pub enum Grabbed {
    /// Exactly one for each trigger, until the camera is finished.
    Capture(Result<Capture>),
    /// A new fault between captures.
    Fault(anyhow::Error),
}

/// Ends, and so closes `grabbed`, when the camera is finished or the triggers end.
pub fn grab(mut camera: Box<dyn Camera>, triggers: &Receiver<()>, grabbed: &Sender<Grabbed>) {
    let mut is_faulty = false;
    while !camera.is_finished() {
        let news = match triggers.recv_timeout(Duration::from_millis(2)) {
            Ok(()) => Some(Grabbed::Capture(camera.capture())),
            Err(RecvTimeoutError::Disconnected) => return,
            Err(RecvTimeoutError::Timeout) => {
                let fault = camera.idle().err();
                let was_faulty = std::mem::replace(&mut is_faulty, fault.is_some());
                if was_faulty && is_faulty {
                    thread::sleep(RETRY_AFTER);
                }
                fault.filter(|_| !was_faulty).map(Grabbed::Fault)
            }
        };
        if news.is_some_and(|news| grabbed.send(news).is_err()) {
            return;
        }
    }
}
