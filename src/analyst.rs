//! Counts photos, several at a time, and hands back the results in order.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::thread;

use anyhow::{Context, Result, anyhow};
use crossbeam_channel::{Sender, bounded};

use crate::photo::Photo;
use crate::vision::{Counter, Counts};

/// Photos in memory at once. Each is spread over the cores too, so more would gain little.
const MOST_AT_ONCE: usize = 8;

/// Turns a panic in a decoder or a back end into an error that costs one photo.
pub fn guarded<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    let outcome = catch_unwind(AssertUnwindSafe(work));
    outcome
        .unwrap_or_else(|_| Err(anyhow!("counting it crashed")))
        .with_context(|| path.display().to_string())
}

pub fn count_file(counter: &Counter, path: &Path) -> Result<Counts> {
    guarded(path, || Ok(counter.count(&Photo::read(path)?.decode()?)?.counts))
}

/// Overlaps one item's reading and decoding with another's inference. Stops if `deliver` fails.
pub fn in_order<Item: Send, Outcome: Send>(
    mut items: impl Iterator<Item = Item> + Send,
    work: impl Fn(Item) -> Outcome + Sync,
    mut deliver: impl FnMut(Outcome) -> Result<()>,
) -> Result<()> {
    let at_once = rayon::current_num_threads().min(MOST_AT_ONCE);
    thread::scope(|scope| {
        let (jobs, offered) = bounded::<(Item, Sender<Outcome>)>(0);
        for offered in std::iter::repeat_n(offered, at_once) {
            let work = &work;
            // Nobody waits for the outcome once delivery has failed.
            scope.spawn(move || offered.iter().for_each(|(item, done)| _ = done.send(work(item))));
        }
        // When this is full, no more work starts.
        let (started, in_turn) = bounded(at_once);
        let start = move |item| {
            let (done, outcome) = bounded(1);
            jobs.send((item, done)).ok()?;
            started.send(outcome).ok()
        };
        scope.spawn(move || items.try_for_each(start));
        in_turn
            .into_iter()
            .try_for_each(|outcome| deliver(outcome.recv().context("a worker crashed")?))
    })
}
