//! What a call repeats.

use core::marker::PhantomData;
use core::pin::Pin;
use core::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::attempt::Attempt;
use crate::failure::Failure;
use crate::report::StopReason;

/// The types of an attempt's result.
pub trait Outcome {
    /// What a successful attempt gives.
    type Value;
    /// What a failed attempt gives.
    type Error;
}

/// Starts and polls attempts. This is the one thing in which front ends differ.
pub trait Operation: Outcome {
    /// Called once for each attempt, before its first poll.
    #[inline]
    fn start(self: Pin<&mut Self>, _attempt: Attempt) {}

    /// Polls the attempt under way.
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<Self::Value, Self::Error>>;

    /// The outcome of an attempt that has just timed out, if enough of one had arrived.
    #[inline]
    fn on_timeout(self: Pin<&mut Self>) -> Option<Result<Self::Value, Self::Error>> {
        None
    }

    /// Drops whatever the attempt holds. It is called when each attempt ends, however it ends.
    fn end(self: Pin<&mut Self>);

    /// Whether the operation can run again after `failure`, and if not, why.
    #[inline]
    fn can_retry(&self, _failure: &Failure) -> Result<(), StopReason> {
        Ok(())
    }

    /// Whether the attempt under way, or the last one, has come far enough to have an effect.
    #[inline]
    fn may_have_applied(&self) -> bool {
        true
    }

    /// What the last attempt got done, if it gave `Ok` but left some of its work undone.
    #[inline]
    fn shortfall(&self) -> Option<Shortfall> {
        None
    }

    /// Called when a wait begins, once the last attempt has been given up.
    #[inline]
    fn on_wait(self: Pin<&mut Self>) {}
}

/// How much of its work an attempt left undone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortfall {
    /// It made progress.
    Part,
    /// It made none.
    All,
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

/// A closure that starts an attempt, with or without taking the [`Attempt`].
pub trait Start<O> {
    /// Calls the closure.
    fn start(&mut self, attempt: Attempt) -> O;
}

impl<O, F: FnMut() -> O> Start<O> for F {
    #[inline]
    fn start(&mut self, _: Attempt) -> O {
        self()
    }
}

/// A closure that takes the [`Attempt`].
#[derive(Debug)]
pub struct WithAttempt<F>(pub(crate) F);

impl<O, F: FnMut(Attempt) -> O> Start<O> for WithAttempt<F> {
    #[inline]
    fn start(&mut self, attempt: Attempt) -> O {
        self.0(attempt)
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
    pub(crate) fn closure(self: Pin<&mut Self>) -> &mut F {
        self.project().start
    }
}

impl<F, Fut: Future<Output = Result<T, E>>, T, E> Outcome for Repeat<F, Fut> {
    type Value = T;
    type Error = E;
}

impl<F: Start<Fut>, Fut: Future<Output = Result<T, E>>, T, E> Operation for Repeat<F, Fut> {
    #[inline]
    fn start(self: Pin<&mut Self>, attempt: Attempt) {
        let mut this = self.project();
        this.future.set(Some(this.start.start(attempt)));
    }

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T, E>> {
        poll_some(self.project().future, cx)
    }

    #[inline]
    fn end(self: Pin<&mut Self>) {
        self.project().future.set(None);
    }
}

/// No operation: the caller's own loop supplies each attempt.
#[derive(Debug)]
pub struct Manual<T, E>(pub(super) PhantomData<fn() -> (T, E)>);

impl<T, E> Outcome for Manual<T, E> {
    type Value = T;
    type Error = E;
}

pin_project! {
    /// One attempt of a loop that the caller or a front end runs.
    #[derive(Debug)]
    pub struct Single<Fut, F> {
        #[pin]
        future: Option<Fut>,
        can_retry: F,
    }
}

impl<Fut, F: Fn(&Failure) -> Result<(), StopReason>> Single<Fut, F> {
    /// `can_retry` is as in [`Operation::can_retry`].
    #[inline]
    pub fn new(future: Fut, can_retry: F) -> Self {
        Self { future: Some(future), can_retry }
    }
}

impl<Fut: Future<Output = Result<T, E>>, F, T, E> Outcome for Single<Fut, F> {
    type Value = T;
    type Error = E;
}

impl<Fut, F, T, E> Operation for Single<Fut, F>
where
    Fut: Future<Output = Result<T, E>>,
    F: Fn(&Failure) -> Result<(), StopReason>,
{
    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T, E>> {
        poll_some(self.project().future, cx)
    }

    #[inline]
    fn end(self: Pin<&mut Self>) {
        self.project().future.set(None);
    }

    fn can_retry(&self, failure: &Failure) -> Result<(), StopReason> {
        (self.can_retry)(failure)
    }
}

/// Polls `future` if there is one.
#[inline]
pub(crate) fn poll_some<F: Future>(
    future: Pin<&mut Option<F>>,
    cx: &mut Context<'_>,
) -> Poll<F::Output> {
    match future.as_pin_mut() {
        Some(future) => future.poll(cx),
        None => Poll::Pending,
    }
}
