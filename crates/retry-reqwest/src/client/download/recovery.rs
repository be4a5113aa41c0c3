//! A download as a series of calls. While bytes flow, no call is under way. A break begins one,
//! which ends when the download passes its furthest byte.

use std::pin::Pin;
use std::time::Duration;

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::Fuse;
use retry_core::driver::{Steps, Terms};
use retry_core::{Attempt, Failure, Instant, Kind, Policy, StopReason, Timer as _};

use super::file::Destination;
use super::transfer::{Read, Transfer};
use crate::client::request::Prepared;
use crate::client::target::Target;
use crate::error::ApiError;
use crate::platform::{OnRetry, Timer};

type Chunk = Result<Option<Bytes>, ApiError>;

pub(super) struct Download<'a, C> {
    target: Target,
    policy: Policy,
    pub transfer: Transfer<'a>,
    on_retry: Option<OnRetry<'a>>,
    cancel: Pin<Box<Fuse<C>>>,
}

impl<'a, C: Future> Download<'a, C> {
    pub fn new(
        prepared: Prepared<'a, C>,
        destination: Option<Destination>,
    ) -> Result<Self, ApiError> {
        let Prepared { target, sender, on_retry, cancel } = prepared;
        let policy = *target.settings::<()>().policy();
        let transfer = Transfer::new(sender, destination)?;
        Ok(Self { target, policy, transfer, on_retry, cancel: Box::pin(cancel.fuse()) })
    }

    /// The next bytes past the furthest so far.
    pub async fn next(&mut self) -> Chunk {
        let Self { target, policy, transfer, on_retry, cancel } = self;
        let mut clock = Clock::new(policy);
        let mut broke_off = None;
        if transfer.is_open() {
            match cancellable(cancel, read_on(transfer, clock.stall_limit(), &mut clock)).await {
                Ok(Read::New(chunk)) => return Ok(Some(chunk)),
                Ok(Read::End) => return Ok(None),
                Ok(_) => {}
                Err(error) => broke_off = Some(error),
            }
        }
        let begins = broke_off.is_none();
        let mut call = Steps::new(target.settings::<Option<Bytes>>());
        let recover = async {
            let mut begin = clock.began;
            let (reason, outcome) = loop {
                let attempt = match call.begin_attempt(begin) {
                    Ok(attempt) => attempt,
                    Err(reason) => break (reason, None),
                };
                // The read that broke off is the call's first attempt.
                let outcome = match broke_off.take() {
                    Some(error) => Err(error),
                    None => cancellable(cancel, reopen(transfer, attempt, &mut clock)).await,
                };
                let veto = outcome.as_ref().err().and_then(|error| transfer.obstacle(error));
                let notify = |retry: &retry_core::Retrying<'_, _>| {
                    on_retry.iter_mut().for_each(|callback| callback(retry))
                };
                let mut wait_end = match call.on_outcome(&outcome, veto, clock.now(), notify) {
                    Ok(end) => Ok(Some(end)),
                    Err(reason) => break (reason, Some(outcome)),
                };
                drop(outcome);
                while let Ok(Some(end)) = wait_end {
                    let wait = Timer.sleep_until(end + clock.time_off).map(Ok);
                    wait_end = match cancellable(cancel, wait).await {
                        Ok(_) => call.on_wait_end(clock.now()),
                        Err(_) => Err(StopReason::Cancelled),
                    };
                }
                if let Err(reason) = wait_end {
                    break (reason, None);
                }
                begin = clock.now();
            };
            let error = outcome.as_ref().and_then(|outcome| outcome.as_ref().err());
            let report = call.stop(reason, error, Timer.now());
            match outcome {
                Some(Ok(chunk)) => Ok(chunk),
                failed => Err(ApiError::with_report(failed.and_then(Result::err), report)),
            }
        };
        target.complete(begins, recover).await
    }
}

/// A call's clock. After starting over, a download may take as long as it needs to catch up while it
/// keeps moving. So unless there is a deadline, that time does not count.
struct Clock {
    began: Instant,
    attempt_timeout: Duration,
    deadline: Option<Instant>,
    time_off: Duration,
}

impl Clock {
    fn new(policy: &Policy) -> Self {
        let began = Timer.now();
        Self {
            began,
            attempt_timeout: policy.get_attempt_timeout().unwrap_or(Duration::MAX),
            deadline: policy.get_deadline().map(|deadline| began + deadline),
            time_off: Duration::ZERO,
        }
    }

    fn now(&self) -> Instant {
        self.began + (Timer.now() - (self.began + self.time_off))
    }

    /// How long to wait for a chunk.
    fn stall_limit(&self) -> Duration {
        let left = self.deadline.map_or(Duration::MAX, |deadline| deadline - Timer.now());
        left.min(self.attempt_timeout)
    }
}

/// One attempt. Its timeout covers everything up to the first byte.
async fn reopen(transfer: &mut Transfer<'_>, attempt: Attempt, clock: &mut Clock) -> Chunk {
    let end = Timer.now() + attempt.time_left().unwrap_or(Duration::MAX);
    transfer.open(attempt).await?;
    match read_on(transfer, end - Timer.now(), clock).await? {
        Read::New(chunk) => Ok(Some(chunk)),
        Read::End => Ok(None),
        _ => Err(ApiError::cut("the response ended early")),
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
            Read::Again if clock.deadline.is_none() => clock.time_off += Timer.now() - began,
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
