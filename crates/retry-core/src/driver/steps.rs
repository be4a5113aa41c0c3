use super::{Hooks, Terms, Verdict};
use crate::decide::progress::{Attempt, Progress};
use crate::observer::{Event, Retrying, Wait};
use crate::{Failure, Instant, Kind, Report, StopReason};

/// One call's decisions and events, for a front end that keeps its own time.
#[derive(Debug)]
pub struct Steps<S> {
    settings: S,
    progress: Progress,
    hint: Option<u64>,
}

impl<S: Terms> Steps<S> {
    /// A call that has not begun.
    pub fn new(settings: S) -> Self {
        Self { settings, progress: Progress::new(), hint: None }
    }

    /// Begins the next attempt.
    pub fn begin_attempt<T, E>(&mut self, now: Instant) -> Result<Attempt, StopReason>
    where
        S: Hooks<T, E>,
    {
        self.progress.start(|| now);
        self.progress.begin(&self.settings, || now)?;
        self.settings.observe(&Event::Attempt { number: self.progress.attempts });
        Ok(self.progress.attempt(&self.settings, || now))
    }

    /// Decides after an attempt, and returns when the wait ends.
    pub fn on_outcome<T, E>(
        &mut self,
        outcome: &Result<T, E>,
        veto: Option<StopReason>,
        now: Instant,
        on_retry: impl FnOnce(&Retrying<'_, E>),
    ) -> Result<Instant, StopReason>
    where
        S: Hooks<T, E>,
    {
        let Self { settings, progress, .. } = self;
        let Some(failure): Option<Failure> =
            settings.classify(outcome, Verdict::of(outcome)).failure()
        else {
            progress.on_success(settings);
            return Err(StopReason::Succeeded);
        };
        let (attempt, error) = (progress.attempts, outcome.as_ref().err());
        if failure.kind() != Kind::Aborted {
            settings.observe(&Event::Failure { attempt, failure, error });
        }
        let veto = settings.veto(&failure).or(veto);
        self.hint = failure.hint;
        let delay = progress.on_setback(settings, Some(failure), veto, now)?;
        self.hint = None;
        let retrying = Retrying { wait: Wait { attempt, delay }, failure, error };
        on_retry(&retrying);
        settings.observe(&Event::Retry(retrying));
        Ok(now.plus(delay))
    }

    /// A wait ended. `Some` is the end of a further wait.
    pub fn on_wait_end(&mut self, now: Instant) -> Result<Option<Instant>, StopReason> {
        Ok(self.progress.on_wait_end(&self.settings, now)?.map(|delay| now.plus(delay)))
    }

    /// Ends the call.
    pub fn stop<T, E>(&mut self, reason: StopReason, error: Option<&E>, now: Instant) -> Report
    where
        S: Hooks<T, E>,
    {
        if reason == StopReason::Cancelled {
            self.progress.on_cancel(false);
        }
        let report = self.progress.report(&self.settings, reason, self.hint, now);
        self.settings.observe(&Event::Stop { report, error });
        report
    }
}
