//! A download's calls and time limits. A call ends when the download passes its furthest byte.

use std::time::Duration;

use bytes::Bytes;
use retry_core::{Attempt, Failure, Instant, StopReason, Timer as _};

use super::file::Destination;
use super::transfer::{Read, Transfer};
use crate::client::request::Prepared;
use crate::client::series::{Series, Source, end_of};
use crate::error::ApiError;
use crate::platform::Timer;

type Chunk = Option<Bytes>;

pub(super) struct Download<'a, C> {
    series: Series<'a, C>,
    pub transfer: Transfer<'a>,
}

impl<'a, C: Future> Download<'a, C> {
    pub fn new(
        prepared: Prepared<'a, C>,
        destination: Option<Destination>,
    ) -> Result<Self, ApiError> {
        let Prepared { target, sender, on_retry, cancel, .. } = prepared;
        let transfer = Transfer::new(sender, destination)?;
        Ok(Self { series: Series::new(target, on_retry, cancel), transfer })
    }

    /// The next bytes past the furthest so far.
    pub async fn next(&mut self) -> Result<Chunk, ApiError> {
        let (policy, began) = (self.series.target.policy(), Timer.now());
        let mut spell = Spell {
            transfer: &mut self.transfer,
            attempt_timeout: policy.get_attempt_timeout().unwrap_or(Duration::MAX),
            deadline: policy.get_deadline().map(|deadline| began + deadline),
            catching_up: Duration::ZERO,
        };
        let mut broke_off = None;
        if spell.transfer.is_open() {
            match self.series.read(spell.read_on(spell.stall_end())).await {
                Ok(Read::New(chunk)) => return Ok(Some(chunk)),
                Ok(Read::End) => return Ok(None),
                Ok(Read::Again | Read::PartEnd) => {}
                Err(error) => broke_off = Some((error, began)),
            }
        }
        self.series.call(&mut spell, broke_off).await
    }
}

/// A download's time since it last made progress.
struct Spell<'t, 'a> {
    transfer: &'t mut Transfer<'a>,
    attempt_timeout: Duration,
    deadline: Option<Instant>,
    /// Time spent receiving bytes again after starting over. That may take as long as it needs while
    /// it keeps moving, so it does not count unless there is a deadline.
    catching_up: Duration,
}

impl Spell<'_, '_> {
    /// Until when to wait for a chunk.
    fn stall_end(&self) -> Instant {
        self.deadline.unwrap_or(Instant::MAX).min(Timer.now() + self.attempt_timeout)
    }

    /// Reads until the download passes its furthest byte, or the response ends. `end` is for the
    /// first chunk.
    async fn read_on(&mut self, mut end: Instant) -> Result<Read, ApiError> {
        loop {
            let began = Timer.now();
            match self.transfer.read(end).await? {
                Read::Again => self.catching_up += Timer.now() - began,
                read => return Ok(read),
            }
            end = self.stall_end();
        }
    }
}

impl Source for Spell<'_, '_> {
    type Item = Chunk;

    /// The attempt's timeout covers everything up to the first byte.
    async fn reopen(&mut self, attempt: Attempt) -> Result<Chunk, ApiError> {
        let end = end_of(attempt);
        self.transfer.open(attempt, end).await?;
        match self.read_on(end).await? {
            Read::New(chunk) => Ok(Some(chunk)),
            Read::End => Ok(None),
            Read::Again | Read::PartEnd => Err(ApiError::cut("the response ended early")),
        }
    }

    fn take_uncounted(&mut self) -> Duration {
        std::mem::take(&mut self.catching_up)
    }

    fn is_under_deadline(&self) -> bool {
        self.deadline.is_some()
    }

    fn can_retry(&self, failure: &Failure, error: &ApiError) -> Result<(), StopReason> {
        self.transfer.can_retry(failure, error)
    }
}
