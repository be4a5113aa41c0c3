use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use retry_core::driver::Hooks;
use retry_core::{Failure, StopReason};
use tokio::time::Instant;

/// Holds one call of a download to its policy's worst case, not counting time spent receiving.
pub(super) struct Allowance {
    start: Instant,
    length: Mutex<Duration>,
}

impl Allowance {
    pub fn new(worst_case: Option<Duration>) -> Self {
        Self { start: Instant::now(), length: worst_case.unwrap_or(Duration::MAX).into() }
    }

    pub fn left(&self) -> Duration {
        self.length
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .saturating_sub(self.start.elapsed())
    }

    pub fn extend(&self, receiving: Duration) {
        let mut length = self.length.lock().unwrap_or_else(PoisonError::into_inner);
        *length = length.saturating_add(receiving);
    }
}

impl<T, E> Hooks<T, E> for &Allowance {
    fn veto(&self, failure: &Failure) -> Option<StopReason> {
        match (failure.hint(), self.left()) {
            (Some(hint), left) if hint >= left => Some(StopReason::Hint),
            (_, left) => left.is_zero().then_some(StopReason::Deadline),
        }
    }
}
