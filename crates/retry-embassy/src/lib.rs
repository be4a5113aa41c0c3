//! Retries on embassy, with no allocator. Everything in [`retry_core`] is re-exported.
//!
//! A microcontroller has no operating system to ask for randomness, so the constructors take a
//! seed. Give each device its own, from a hardware generator or its unique id. Devices that share
//! a seed retry in step.
//!
//! ```
//! # async fn read_sensor() -> Result<u16, ()> { Ok(7) }
//! # embassy_futures::block_on(async {
//! # let seed = 1;
//! let reading = retry_embassy::retry(|| read_sensor(), seed).await?;
//! # Ok::<_, ()>(()) }).unwrap();
//! ```

#![no_std]

use embassy_time::TICK_HZ;

use retry_core::integration::{RetryCall, TryFuture};

retry_core::export_names!();

/// The timer of embassy-time. It rounds waits up to a whole tick.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct EmbassyTimer;

impl Timer for EmbassyTimer {
    type Sleep = embassy_time::Timer;

    #[inline]
    fn now(&self) -> Instant {
        Instant::from_ticks::<TICK_HZ>(embassy_time::Instant::now().as_ticks())
    }

    #[inline]
    fn sleep_until(&self, end: Instant) -> Self::Sleep {
        embassy_time::Timer::at(embassy_time::Instant::from_ticks(end.to_ticks::<TICK_HZ>()))
    }
}

/// A [`retry_core::Retrier`] on this timer, for operations that fail with `E`.
pub type Retrier<E> = retry_core::Retrier<EmbassyTimer, E>;

/// Retries `operation` on the default [`Schedule`]. Passing it here declares that it is safe to
/// repeat. It has no timeout and no budget; a [`retrier`] has both.
#[inline]
pub fn retry<F, Fut>(operation: F, seed: u64) -> RetryCall<EmbassyTimer, F, Fut>
where
    F: FnMut() -> Fut,
    Fut: TryFuture,
{
    retry_on(EmbassyTimer, seed, operation)
}

/// A retrier with the default [`Budget`]. Build it once and share it by reference.
#[inline]
pub fn retrier<E>(policy: Policy, seed: u64) -> Retrier<E> {
    Retrier::new(policy, EmbassyTimer, seed)
}

/// A [`Layer`] over `retrier`, which it borrows so that its services can share the budget.
pub fn layer<E>(retrier: &Retrier<E>) -> RetryLayer<&Retrier<E>> {
    RetryLayer::new(retrier)
}
