//! A download or a stream as a series of calls. While data flows, no call is under way. A break
//! begins one, which ends when data flows again.
//!
//! These time their own stalls, so they take the steps of a call by themselves.

use std::ops::ControlFlow::Break;
use std::pin::{Pin, pin};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{Either, Fuse, select};
use retry_core::integration::{Driver, Ended};
use retry_core::{Attempt, Failure, Instant, Kind, StopReason, Timer as _};

use super::request::notify;
use super::target::Target;
use crate::error::ApiError;
use crate::platform::{OnRetry, Timer};

/// What a series reads from.
pub(super) trait Source {
    type Item;

    /// One attempt: sends the request, and reads until there is progress.
    async fn reopen(&mut self, attempt: Attempt) -> Result<Self::Item, ApiError>;

    /// How much of the last attempt its timeout did not cover.
    fn take_uncounted(&mut self) -> Duration;

    /// Whether that time counts towards a deadline. It never counts towards a computed worst case.
    fn is_under_deadline(&self) -> bool;

    /// Whether there can be a further request after `error`, and if not, why.
    fn can_retry(&self, failure: &Failure, error: &ApiError) -> Result<(), StopReason>;
}

pub(super) struct Series<'a, C> {
    pub target: Target,
    on_retry: Option<OnRetry<'a>>,
    cancel: Pin<Box<Fuse<C>>>,
}

impl<'a, C: Future> Series<'a, C> {
    pub fn new(target: Target, on_retry: Option<OnRetry<'a>>, cancel: C) -> Self {
        Self { target, on_retry, cancel: Box::pin(cancel.fuse()) }
    }

    /// Reads between calls.
    pub async fn read<T>(
        &mut self,
        work: impl Future<Output = Result<T, ApiError>>,
    ) -> Result<T, ApiError> {
        cancellable(&mut self.cancel, work).await
    }

    /// One call. If a read `broke_off`, with its error and when it began, that is the first attempt.
    pub async fn call<S: Source>(
        &mut self,
        source: &mut S,
        broke_off: Option<(ApiError, Instant)>,
    ) -> Result<S::Item, ApiError> {
        let Self { target, on_retry, cancel } = self;
        let begins_request = broke_off.is_none();
        let call = run(target, on_retry, cancel, source, broke_off);
        let call = call.map(|Ended { outcome, report }| match outcome {
            Some(Ok(item)) => Ok(item),
            failed => Err(ApiError::with_report(failed.and_then(Result::err), report)),
        });
        target.complete(begins_request, call).await
    }
}

async fn run<S: Source>(
    target: &Target,
    on_retry: &mut Option<OnRetry<'_>>,
    cancel: &mut (impl Future + Unpin),
    source: &mut S,
    mut broke_off: Option<(ApiError, Instant)>,
) -> Ended<S::Item, ApiError> {
    let mut call = Driver::timed(target.config::<S::Item>(), |retry| notify(on_retry, retry));
    loop {
        if broke_off.is_none() {
            match cancellable(cancel, call.wait_for_turn().map(Ok)).await {
                Ok(Break(ended)) => return ended,
                Err(_) => return call.cancel(false),
                Ok(_) => {}
            }
        }
        let began = broke_off.as_ref().map_or_else(|| Timer.now(), |&(_, began)| began);
        let attempt = match call.begin_attempt_at(Some(began)) {
            Ok(attempt) => attempt,
            Err(reason) => return call.stop(None, reason, None),
        };
        let outcome = match broke_off.take() {
            Some((error, _)) => Err(error),
            None => call.in_span(cancellable(cancel, source.reopen(attempt))).await,
        };
        let uncounted = source.take_uncounted();
        call.extend_attempt(uncounted);
        if !source.is_under_deadline() {
            call.pause(uncounted);
        }
        if outcome.as_ref().is_err_and(|error| error.kind() == Kind::Aborted) {
            return call.cancel(true);
        }
        let (Some(failure), Err(error)) = (call.classify(&outcome), &outcome) else {
            call.on_success();
            return call.stop(Some(outcome), StopReason::Succeeded, None);
        };
        let can_retry = source.can_retry(&failure, error);
        if let Break(ended) = call.after_failure(Some(outcome), failure, can_retry) {
            return ended;
        }
        while let Some(end) = call.wait_end() {
            if cancellable(cancel, Timer.sleep_until(end).map(Ok)).await.is_err() {
                return call.cancel(false);
            }
            if let Break(ended) = call.on_wait_end() {
                return ended;
            }
        }
    }
}

async fn cancellable<T>(
    cancel: &mut (impl Future + Unpin),
    work: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    match select(cancel, pin!(work)).await {
        Either::Left(_) => Err(ApiError::new(Failure::permanent(Kind::Aborted), None)),
        Either::Right((done, _)) => done,
    }
}

/// `work`'s output, unless `end` comes first. Work that is ready at once arms no timer.
pub(super) async fn until<T>(end: Instant, work: impl Future<Output = T>) -> Option<T> {
    match select(pin!(work), pin!(async { _ = Timer.sleep_until(end).await })).await {
        Either::Left((done, _)) => Some(done),
        Either::Right(_) => None,
    }
}

/// When `attempt`, which begins now, times out.
pub(super) fn end_of(attempt: Attempt) -> Instant {
    attempt.time_left().map_or(Instant::MAX, |left| Timer.now() + left)
}

pub(super) fn stalled() -> ApiError {
    ApiError::new(Failure::timeout(), None)
}
