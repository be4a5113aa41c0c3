use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use retry_core::driver::Hooks;

/// How long the latest attempt spent receiving bytes that it had had before, after starting over.
///
/// That takes as long as it needs while it keeps moving. So the transfer times its own stalls, and
/// the driver counts this time only towards an explicit deadline.
#[derive(Default)]
pub(super) struct Receiving(Mutex<Duration>);

impl Receiving {
    pub fn time(&self) -> MutexGuard<'_, Duration> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T, E> Hooks<T, E> for &Receiving {
    fn times_own_stalls(&self) -> bool {
        true
    }

    fn time_off(&self) -> Duration {
        *self.time()
    }
}
