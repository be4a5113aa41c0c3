//! A download as a series of calls. While bytes flow, no call is under way. A break begins one,
//! which ends when the download passes its furthest byte.
//!
//! A download times its own stalls, so it takes the steps of a call by itself.

use std::ops::ControlFlow::Break;
use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::Fuse;
use retry_core::integration::{Driver, Ended};
use retry_core::{Attempt, Failure, Instant, Kind, Policy, StopReason, Timer as _};

use super::file::Destination;
use super::transfer::{Read, Transfer};
use crate::client::request::{Prepared, notify};
use crate::client::target::Target;
use crate::error::ApiError;
use crate::platform::{OnRetry, Timer};

type Chunk = Option<Bytes>;

pub(super) struct Download<'a, C> {
    target: Target,
    io: Io<'a, C>,
}

struct Io<'a, C> {
    transfer: Transfer<'a>,
    on_retry: Option<OnRetry<'a>>,
    cancel: Pin<Box<Fuse<C>>>,
}

impl<'a, C: Future> Download<'a, C> {
    pub fn new(
        prepared: Prepared<'a, C>,
        destination: Option<Destination>,
    ) -> Result<Self, ApiError> {
        let Prepared { target, sender, on_retry, cancel } = prepared;
        let transfer = Transfer::new(sender, destination)?;
        Ok(Self { target, io: Io { transfer, on_retry, cancel: Box::pin(cancel.fuse()) } })
    }

    pub fn transfer(&mut self) -> &mut Transfer<'a> {
        &mut self.io.transfer
    }

    pub fn into_transfer(self) -> Transfer<'a> {
        self.io.transfer
    }

    /// The next bytes past the furthest so far.
    pub async fn next(&mut self) -> Result<Chunk, ApiError> {
        let Self { target, io } = self;
        let mut clock = Clock::new(target.policy());
        let mut broke_off = None;
        if io.transfer.is_open() {
            let reading = read_on(&mut io.transfer, clock.stall_limit(), &mut clock);
            match cancellable(&mut io.cancel, reading).await {
                Ok(Read::New(chunk)) => return Ok(Some(chunk)),
                Ok(Read::End) => return Ok(None),
                Ok(Read::Again | Read::PartEnd) => {}
                Err(error) => broke_off = Some(error),
            }
        }
        let begins_request = broke_off.is_none();
        let call =
            recover(target, io, clock, broke_off).map(|Ended { outcome, report }| match outcome {
                Some(Ok(chunk)) => Ok(chunk),
                failed => Err(ApiError::with_report(failed.and_then(Result::err), report)),
            });
        target.complete(begins_request, call).await
    }
}

/// One call. If a read `broke_off`, that is its first attempt.
async fn recover<C: Future>(
    target: &Target,
    Io { transfer, on_retry, cancel }: &mut Io<'_, C>,
    mut clock: Clock,
    mut broke_off: Option<ApiError>,
) -> Ended<Chunk, ApiError> {
    let mut call = Driver::timed(target.config::<Chunk>(), |retry| notify(on_retry, retry));
    let mut now = clock.began;
    loop {
        let attempt = match call.begin_attempt_at(Some(now)) {
            Ok(attempt) => attempt,
            Err(reason) => return call.stop(None, reason, None),
        };
        let outcome = match broke_off.take() {
            Some(error) => Err(error),
            None => cancellable(cancel, reopen(transfer, attempt, &mut clock)).await,
        };
        call.pause(std::mem::take(&mut clock.catching_up));
        let (Some(failure), Err(error)) = (call.classify(&outcome), &outcome) else {
            call.on_success();
            return call.stop(Some(outcome), StopReason::Succeeded, None);
        };
        let can_retry = transfer.can_retry(&failure, error);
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
        now = Timer.now();
    }
}

/// A download's time since it last made progress.
struct Clock {
    began: Instant,
    attempt_timeout: Duration,
    deadline: Option<Instant>,
    /// Time spent receiving bytes again after starting over. That may take as long as it needs while
    /// it keeps moving, so it does not count unless there is a deadline.
    catching_up: Duration,
}

impl Clock {
    fn new(policy: &Policy) -> Self {
        let began = Timer.now();
        Self {
            began,
            attempt_timeout: policy.get_attempt_timeout().unwrap_or(Duration::MAX),
            deadline: policy.get_deadline().map(|deadline| began + deadline),
            catching_up: Duration::ZERO,
        }
    }

    /// How long to wait for a chunk.
    fn stall_limit(&self) -> Duration {
        let left = self.deadline.map_or(Duration::MAX, |deadline| deadline - Timer.now());
        left.min(self.attempt_timeout)
    }
}

/// One attempt. Its timeout covers everything up to the first byte.
async fn reopen(
    transfer: &mut Transfer<'_>,
    attempt: Attempt,
    clock: &mut Clock,
) -> Result<Chunk, ApiError> {
    let end = Timer.now() + attempt.time_left().unwrap_or(Duration::MAX);
    transfer.open(attempt).await?;
    match read_on(transfer, end - Timer.now(), clock).await? {
        Read::New(chunk) => Ok(Some(chunk)),
        Read::End => Ok(None),
        Read::Again | Read::PartEnd => Err(ApiError::cut("the response ended early")),
    }
}

/// Reads until the download passes its furthest byte, or the response ends. `limit` is for the
/// first chunk.
async fn read_on(
    transfer: &mut Transfer<'_>,
    mut limit: Duration,
    clock: &mut Clock,
) -> Result<Read, ApiError> {
    loop {
        let began = Timer.now();
        match transfer.read(limit).await? {
            Read::Again if clock.deadline.is_none() => clock.catching_up += Timer.now() - began,
            Read::Again => {}
            read => return Ok(read),
        }
        limit = clock.stall_limit();
    }
}

async fn cancellable<T>(
    cancel: &mut (impl Future + Unpin),
    work: impl Future<Output = Result<T, ApiError>>,
) -> Result<T, ApiError> {
    tokio::select! {
        biased;
        _ = cancel => Err(ApiError::new(Failure::permanent(Kind::Aborted), None)),
        done = work => done,
    }
}
