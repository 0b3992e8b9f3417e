//! Lends out workers that only one thread can use at a time.

use std::sync::{Mutex, PoisonError};

use anyhow::Result;

/// Grows to the number of threads that use it at once, and no further.
pub struct Pool<Worker> {
    idle: Mutex<Vec<Worker>>,
}

impl<Worker> Pool<Worker> {
    pub fn new(first: Worker) -> Self {
        Self { idle: Mutex::new(vec![first]) }
    }

    /// A worker whose job fails is dropped, since its state is unknown.
    pub fn with<T>(
        &self,
        hire: impl FnOnce() -> Result<Worker>,
        job: impl FnOnce(&mut Worker) -> Result<T>,
    ) -> Result<T> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = idle().pop();
        let mut worker = spare.map_or_else(hire, Ok)?;
        let outcome = job(&mut worker)?;
        idle().push(worker);
        Ok(outcome)
    }
}
