//! The operations being retried, and each library set up to do the same work: three attempts,
//! doubling from a second, with jitter. Every policy passes through `black_box`.

use std::cell::Cell;
use std::future::{Ready, ready};
use std::hint::black_box;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};
use std::time::Duration;

use backon::ExponentialBuilder;
use retry_core::{Instant, Interrupted, Policy, Retrier, Timer, secs};
use tower::retry::budget::{Budget, TpsBudget};
use tower::util::rng::{HasherRng, Rng};

pub const TIMEOUT: Duration = secs(10);
pub const DEADLINE: Duration = secs(30);
pub const GUARDED: Policy = Policy::new().attempt_timeout(TIMEOUT).deadline(DEADLINE);

#[derive(Clone, Copy, Debug)]
pub struct Error;

pub type Outcome = Result<u64, Error>;

impl From<Interrupted> for Error {
    fn from(_: Interrupted) -> Self {
        Self
    }
}

impl std::fmt::Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("failed")
    }
}

impl std::error::Error for Error {}

/// Succeeds, after being pending once if `PENDS`. The optimiser cannot tell.
pub struct Operation<const PENDS: bool>(bool);

pub fn operation<const PENDS: bool>() -> Operation<PENDS> {
    Operation(PENDS)
}

impl<const PENDS: bool> Future for Operation<PENDS> {
    type Output = Outcome;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Outcome> {
        if PENDS && std::mem::take(&mut self.0) {
            cx.waker().wake_by_ref();
            return black_box(Poll::Pending);
        }
        black_box(Poll::Ready(Ok(7)))
    }
}

/// Fails twice and succeeds, over and over.
pub fn flaky(count: &Cell<u8>) -> Ready<Outcome> {
    count.set(if count.get() == 2 { 0 } else { count.get() + 1 });
    ready(black_box(if count.get() == 0 { Ok(7) } else { Err(Error) }))
}

/// A sleep that takes no time. If `PENDS`, it is pending once, as a real one is.
pub struct NoSleep<const PENDS: bool>(bool);

impl<const PENDS: bool> Future for NoSleep<PENDS> {
    type Output = ();

    #[inline]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<()> {
        if PENDS && std::mem::take(&mut self.0) {
            black_box(Poll::Pending)
        } else {
            Poll::Ready(())
        }
    }
}

pub fn no_sleep<const PENDS: bool>(duration: Duration) -> NoSleep<PENDS> {
    black_box(duration);
    NoSleep(PENDS)
}

/// The peers read the clock inside the sleep that `no_sleep` replaces, so this reads none either.
#[derive(Clone, Copy)]
pub struct NoTimer<const PENDS: bool>;

impl<const PENDS: bool> Timer for NoTimer<PENDS> {
    type Sleep = NoSleep<PENDS>;

    fn now(&self) -> Instant {
        black_box(Instant::ZERO)
    }

    fn sleep_until(&self, end: Instant) -> NoSleep<PENDS> {
        black_box(end);
        NoSleep(PENDS)
    }
}

pub fn backon() -> ExponentialBuilder {
    *black_box(&const { ExponentialBuilder::new().with_max_times(2).with_jitter() })
}

pub fn tokio_retry() -> impl Iterator<Item = Duration> {
    use tokio_retry::strategy::{ExponentialBackoff, jitter};
    black_box(ExponentialBackoff::from_millis(2).factor(500)).map(jitter).take(black_box(2))
}

/// What a peer's users write for an attempt timeout or a deadline.
pub fn within<F: Future<Output = Outcome>>(
    limit: Duration,
    future: F,
) -> impl Future<Output = Outcome> {
    futures_util::FutureExt::map(tokio::time::timeout(black_box(limit), future), |result| {
        result.unwrap_or(Err(Error))
    })
}

/// Tower ships no policy. This is the one that its docs describe, with tower's own generator.
#[derive(Clone)]
pub struct TowerPolicy<F> {
    retries: u32,
    delay: Duration,
    rng: HasherRng,
    budget: Option<Arc<TpsBudget>>,
    sleep: F,
}

pub fn tower_policy<F>(budget: bool, sleep: F) -> TowerPolicy<F> {
    // Generous enough never to refuse, so that both sides make the same attempts.
    let budget = budget.then(|| Arc::new(TpsBudget::new(secs(10), 10, 10.0)));
    budget.iter().for_each(|budget| budget.deposit());
    black_box(TowerPolicy { retries: 2, delay: secs(1), rng: HasherRng::new(), budget, sleep })
}

impl<R: Clone, T, E, F: Fn(Duration) -> S, S: Future<Output = ()>> tower::retry::Policy<R, T, E>
    for TowerPolicy<F>
{
    type Future = S;

    fn retry(&mut self, _: &mut R, result: &mut Result<T, E>) -> Option<S> {
        if result.is_ok() {
            self.budget.iter().for_each(|budget| budget.deposit());
            return None;
        }
        self.retries = self
            .retries
            .checked_sub(1)
            .filter(|_| self.budget.iter().all(|budget| budget.withdraw()))?;
        let wait = self.delay.mul_f64(0.5 + self.rng.next_f64() / 2.0);
        self.delay *= 2;
        Some((self.sleep)(wait))
    }

    fn clone_request(&mut self, request: &R) -> Option<R> {
        Some(request.clone())
    }
}

/// The loop that a caller writes in order to lend `&mut` state.
#[inline(always)]
pub async fn own_loop<T: Timer, F: Future<Output = Outcome>>(
    retrier: &Retrier<T, Error>,
    op: impl Fn() -> F,
) -> Outcome {
    let mut call = retrier.call();
    loop {
        if let Some(done) = call.attempt(op()).await {
            break done;
        }
    }
}

/// A closure as one of the core's services.
pub struct CoreService<F>(pub F);

impl<F: FnMut() -> Fut, Fut: Future<Output = Outcome>> retry_core::Service<()> for CoreService<F> {
    type Response = u64;
    type Error = Error;

    fn call(&mut self, (): ()) -> impl Future<Output = Outcome> {
        self.0()
    }
}

/// A case that calls a tower service as its callers must: readiness, then the call.
pub fn tower_case<'a, R, S: tower::Service<R> + 'a>(
    name: &'static str,
    mut service: S,
    request: impl Fn() -> R + 'a,
) -> crate::harness::Case<'a> {
    crate::harness::Case::future(name, move || {
        let service = black_box(&mut service);
        assert!(service.poll_ready(&mut Context::from_waker(std::task::Waker::noop())).is_ready());
        service.call(request())
    })
}
