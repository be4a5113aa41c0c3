use core::cell::{Cell, RefCell};

use embedded_hal::delay::DelayNs;
use retry_core::integration::BlockingCall;
use retry_core::{BlockingTimer, Instant, retry_blocking_on};

/// Waits with a [`DelayNs`]. Having no clock, it counts only the time that it has waited.
#[derive(Debug)]
pub struct DelayTimer<D> {
    delay: RefCell<D>,
    waited: Cell<Instant>,
}

impl<D: DelayNs> BlockingTimer for DelayTimer<D> {
    fn now(&self) -> Instant {
        self.waited.get()
    }

    fn block_until(&self, end: Instant) {
        while self.now() < end {
            let now = self.now().as_nanos();
            let piece = u32::try_from(end.as_nanos() - now).unwrap_or(u32::MAX);
            self.delay.borrow_mut().delay_ns(piece);
            self.waited.set(Instant::from_nanos(now + u64::from(piece)));
        }
    }
}

/// Retries `operation` on firmware that has no executor; finish with [`wait`](crate::Call::wait).
///
/// With no clock there can be no time limits, so this takes a [`Schedule`](crate::Schedule) only,
/// and a report's elapsed time covers the waits alone. Give each device its own `seed`.
#[inline]
pub fn retry_with_delay<F, T, E, D>(
    operation: F,
    delay: D,
    seed: u64,
) -> BlockingCall<DelayTimer<D>, F, T, E>
where
    F: FnMut() -> Result<T, E>,
    D: DelayNs,
{
    let timer = DelayTimer { delay: RefCell::new(delay), waited: Cell::new(Instant::ZERO) };
    retry_blocking_on(timer, seed, operation)
}

#[cfg(feature = "defmt")]
impl<D> defmt::Format for DelayTimer<D> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "DelayTimer({})", self.waited.get());
    }
}
