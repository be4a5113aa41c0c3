use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::decide::progress::Attempt;
use crate::decide::report::StopReason;

/// The types of an attempt's result.
pub trait Outcome {
    /// What a successful attempt gives.
    type Value;
    /// What a failed attempt gives.
    type Error;
}

/// Starts and polls attempts. This is the one thing in which front ends differ.
pub trait Operation: Outcome {
    /// Called once for each attempt, before its first poll. Asking about it may read the clock.
    #[inline]
    fn begin_attempt(self: Pin<&mut Self>, _attempt: impl FnOnce() -> Attempt) {}

    /// Polls the attempt under way.
    fn poll_attempt(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Self::Value, Self::Error>>;

    /// Drops whatever the attempt holds. It is called when each attempt ends, however it ends.
    fn end_attempt(self: Pin<&mut Self>);

    /// The outcome of an attempt that has just timed out, if enough of one had arrived.
    #[inline]
    fn salvage(self: Pin<&mut Self>) -> Option<Result<Self::Value, Self::Error>> {
        None
    }

    /// Why the operation cannot run again, if it cannot.
    #[inline]
    fn obstacle(&self) -> Option<StopReason> {
        None
    }

    /// Called once a retry is decided, before the wait.
    #[inline]
    fn supersede(self: Pin<&mut Self>) {}
}

/// A future of a `Result`.
#[diagnostic::on_unimplemented(
    message = "the operation gives `{Self}`, which is not a future of a `Result`",
    label = "this must give a future whose output is a `Result`",
    note = "write `|| async {{ .. }}`, or `|| fetch(url)` for an `async fn`",
    note = "to retry a plain function, use the `retry-blocking` crate"
)]
pub trait TryFuture: Future<Output = Result<Self::Value, Self::Error>> {
    /// The `Ok` type.
    type Value;
    /// The `Err` type.
    type Error;
}

#[diagnostic::do_not_recommend]
impl<T, E, F: Future<Output = Result<T, E>>> TryFuture for F {
    type Value = T;
    type Error = E;
}

/// A closure that starts an attempt, with or without asking about it.
pub trait Start<O> {
    /// Calls the closure.
    fn start(&mut self, attempt: impl FnOnce() -> Attempt) -> O;
}

impl<O, F: FnMut() -> O> Start<O> for F {
    #[inline]
    fn start(&mut self, _: impl FnOnce() -> Attempt) -> O {
        self()
    }
}

/// A closure that takes the [`Attempt`].
#[derive(Debug)]
pub struct WithAttempt<F>(pub(crate) F);

impl<O, F: FnMut(Attempt) -> O> Start<O> for WithAttempt<F> {
    #[inline]
    fn start(&mut self, attempt: impl FnOnce() -> Attempt) -> O {
        self.0(attempt())
    }
}

pin_project! {
    /// A closure that makes a future for each attempt.
    #[derive(Debug)]
    pub struct Repeat<F, Fut> {
        start: F,
        #[pin]
        future: Option<Fut>,
    }
}

impl<F, Fut> Repeat<F, Fut> {
    #[inline]
    pub(crate) fn new(start: F) -> Self {
        Self { start, future: None }
    }

    #[inline]
    pub(crate) fn start_mut(self: Pin<&mut Self>) -> &mut F {
        self.project().start
    }
}

impl<F, Fut: TryFuture> Outcome for Repeat<F, Fut> {
    type Value = Fut::Value;
    type Error = Fut::Error;
}

impl<F: Start<Fut>, Fut: TryFuture> Operation for Repeat<F, Fut> {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn begin_attempt(self: Pin<&mut Self>, attempt: impl FnOnce() -> Attempt) {
        let mut this = self.project();
        this.future.set(Some(this.start.start(attempt)));
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn poll_attempt(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Fut::Output> {
        poll_some(self.project().future, cx)
    }

    #[inline]
    fn end_attempt(self: Pin<&mut Self>) {
        self.project().future.set(None);
    }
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
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn begin_attempt(mut self: Pin<&mut Self>, attempt: impl FnOnce() -> Attempt) {
        self.outcome = Some(self.start.start(attempt));
    }

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn poll_attempt(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<T, E>> {
        self.outcome.take().map_or(Poll::Pending, Poll::Ready)
    }

    #[inline]
    fn end_attempt(self: Pin<&mut Self>) {}
}

/// No operation: the caller's own loop supplies each attempt.
#[derive(Debug)]
pub struct Manual<T, E>(pub(crate) PhantomData<fn() -> (T, E)>);

impl<T, E> Outcome for Manual<T, E> {
    type Value = T;
    type Error = E;
}

pin_project! {
    /// One attempt of the caller's own loop.
    pub(crate) struct Single<Fut> {
        #[pin]
        pub future: Option<Fut>,
    }
}

impl<Fut: TryFuture> Outcome for Single<Fut> {
    type Value = Fut::Value;
    type Error = Fut::Error;
}

impl<Fut: TryFuture> Operation for Single<Fut> {
    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn poll_attempt(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Fut::Output> {
        poll_some(self.project().future, cx)
    }

    #[inline]
    fn end_attempt(self: Pin<&mut Self>) {
        self.project().future.set(None);
    }
}

pin_project! {
    /// An operation beside the one timer slot that serves its timeouts and its waits.
    #[derive(Debug)]
    #[project = RunningParts]
    pub struct Running<Op, Alarm> {
        #[pin]
        operation: Op,
        #[pin]
        alarm: Option<Alarm>,
    }
}

impl<Op, Alarm> Running<Op, Alarm> {
    #[inline]
    pub(crate) fn new(operation: Op) -> Self {
        Self { operation, alarm: None }
    }

    #[inline]
    pub(crate) fn parts(self: Pin<&mut Self>) -> (Pin<&mut Op>, Pin<&mut Option<Alarm>>) {
        let RunningParts { operation, alarm } = self.project();
        (operation, alarm)
    }
}

impl<Op: Outcome, Alarm> Outcome for Running<Op, Alarm> {
    type Value = Op::Value;
    type Error = Op::Error;
}

/// Polls `future` if there is one. Unlike `map_or`, this is always inlined, so a large output is not copied.
#[cfg_attr(not(target_os = "none"), inline(always))]
pub(crate) fn poll_some<F: Future>(
    future: Pin<&mut Option<F>>,
    cx: &mut Context<'_>,
) -> Poll<F::Output> {
    match future.as_pin_mut() {
        Some(future) => future.poll(cx),
        None => Poll::Pending,
    }
}
