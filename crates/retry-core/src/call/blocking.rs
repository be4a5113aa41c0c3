//! A call whose attempts block. It polls the same loop, on a timer that blocks too.

use core::pin::{Pin, pin};
use core::task::{Context, Poll};

use super::Call;
use super::config::{Config, OneOff};
use super::future::Running;
use super::operation::{Operation, Outcome, Start};
use super::result::{ResultForm, Uninterrupted};
use crate::attempt::Attempt;
use crate::classifier::Classifier;
use crate::observer::CallObserver;
use crate::seed::Seed;
use crate::timer::{Blocking, BlockingTimer};

/// What a blocking adapter's `retry` returns.
pub type BlockingCall<T, F, V, E> = Call<
    OneOff<Blocking<T>, E>,
    Function<F, V, E>,
    (),
    (),
    core::future::Pending<()>,
    Uninterrupted,
>;

/// [`retry_on`](crate::retry_on) for an operation that blocks.
#[inline]
pub fn retry_blocking_on<T, F, V, E>(
    timer: T,
    seed: impl Into<Seed>,
    operation: F,
) -> BlockingCall<T, F, V, E>
where
    T: BlockingTimer,
    F: FnMut() -> Result<V, E>,
{
    Call::one_off(Blocking(timer), seed.into(), Function::new(operation))
}

/// A closure that blocks for each attempt.
#[derive(Debug)]
pub struct Function<F, T, E> {
    start: F,
    outcome: Option<Result<T, E>>,
}

impl<F, T, E> Function<F, T, E> {
    #[inline]
    pub(crate) fn new(start: F) -> Self {
        Self { start, outcome: None }
    }
}

impl<F, T, E> Unpin for Function<F, T, E> {}

impl<F, T, E> Outcome for Function<F, T, E> {
    type Value = T;
    type Error = E;
}

impl<F: Start<Result<T, E>>, T, E> Operation for Function<F, T, E> {
    #[inline]
    fn start(mut self: Pin<&mut Self>, attempt: Attempt) {
        self.outcome = Some(self.start.start(attempt));
    }

    #[inline]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<T, E>> {
        self.outcome.take().map_or(Poll::Pending, Poll::Ready)
    }

    fn end(self: Pin<&mut Self>) {}
}

impl<C, B, F, T, E, K, O, X, R> Call<C, Function<F, T, E>, K, O, X, R>
where
    C: Config<Clock = Blocking<B>, Error = E> + Classifier<T, E>,
    B: BlockingTimer,
    F: Start<Result<T, E>>,
    K: Classifier<T, E>,
    O: CallObserver<E>,
    X: Future,
{
    /// Runs a blocking call to its end.
    ///
    /// Nothing can interrupt a blocking attempt, so one that succeeds late still succeeds. A
    /// cancellation is seen between attempts and during waits.
    pub fn wait(self) -> R::Output
    where
        R: ResultForm<T, E>,
    {
        let Self { mut driver, operation, cancel } = self;
        // An attempt is never pending, which is when the loop would time it for the budget.
        driver.flags.wants_details |= driver.call.config.has_budget();
        let waker = driver.call.config.clock().0.waker();
        let mut call = pin!(Call { driver, operation: Running::new(operation), cancel });
        loop {
            if let Poll::Ready(output) = call.as_mut().poll(&mut Context::from_waker(&waker)) {
                return output;
            }
        }
    }
}
