//! One call's dealings with a budget: what its attempts earn and cost, and whether a retry is sent
//! or held back. Spans of time are in nanoseconds.

use super::health::Health;
use super::tuning::share;
use super::{Budget, TOKEN};
use crate::failure::{Failure, Kind};
use crate::policy::limits::{Limits, PolicyRef};
use crate::time::{Instant, NEVER, coarse};

/// A policy whose `max_delay` is shorter than this has no room for a hold.
const SHORTEST_PAUSE: u64 = 1_000_000;

#[derive(Clone, Debug)]
pub(crate) struct Hold {
    pub retry: Retry,
    /// How much of the schedule's waiting the call has used. A hint's extra time does not count.
    waited: u64,
    /// How long the last attempt took.
    attempt_time: u64,
    /// The last failure's hint. Each later failure is expected to bring the same.
    hint_time: u64,
    /// When it last failed, by the lull's clock, unless another call failed during that attempt.
    failed_alone_at: Option<u32>,
    /// It was the first to fail on a full budget, or has been sent in a lull. It then follows its
    /// schedule, on behalf of the calls that are held.
    is_probe: bool,
    /// How many retries the budget has permitted since the server last answered this call.
    permitted: u8,
    /// Its last attempt timed out, and none that was sent later has been answered.
    met_silence: bool,
    /// The budget has held it back at least once.
    pub was_held: bool,
}

/// Where the call's next or current retry stands with the budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retry {
    /// There is none, or it follows a healthy answer or a throttle.
    Free,
    /// It needs a permit. If the call `keeps_outcome`, it can end without another attempt.
    Wanted { keeps_outcome: bool },
    /// It has a permit, which took a token if there was one.
    Permitted { has_token: bool },
}

/// The budget's answer to a call that wants to retry.
pub(crate) enum Verdict {
    Send,
    /// Ask again after a jittered pause of up to `longest`, and no later than `limit` from now.
    Pause {
        longest: u64,
        limit: u64,
    },
    /// The call's time is used up.
    Stop,
}

/// What a call has left.
#[derive(Clone, Copy)]
pub(crate) struct Remaining {
    pub retries: u32,
    /// Until the worst case, or [`NEVER`].
    pub time: u64,
}

impl Hold {
    pub const fn new() -> Self {
        Self {
            retry: Retry::Free,
            waited: 0,
            attempt_time: 0,
            hint_time: 0,
            failed_alone_at: None,
            is_probe: false,
            permitted: 0,
            met_silence: false,
            was_held: false,
        }
    }

    /// The server answered after `took`, with a success or with an error that shows it to be up.
    pub fn on_answer(&mut self, budget: &Budget, limits: &Limits, took: u64, now: Instant) {
        let time_limit = limits.attempt_timeout.min(limits.worst_case);
        let is_slow = took > share(time_limit, budget.tuning.slow_after);
        let sent = Instant::from_nanos(now.as_nanos() - took);
        budget.on_answer(core::mem::take(&mut self.permitted), is_slow, sent, now);
        self.retry = Retry::Free;
    }

    /// An attempt failed after `took`.
    pub fn on_failure(
        &mut self,
        budget: &Budget,
        limits: &Limits,
        failure: &Failure,
        took: u64,
        now: Instant,
    ) {
        self.attempt_time = took;
        match failure.kind() {
            Kind::Throttled | Kind::Aborted => return self.release(budget),
            // The caller's classifier has recognised this error as an answer.
            Kind::Unknown | Kind::InvalidResponse if !failure.is_retryable() => {
                return self.on_answer(budget, limits, took, now);
            }
            kind if !kind.is_operational() => return self.on_answer(budget, limits, took, now),
            _ => {}
        }
        let gap = budget.lull.interrupt(now, &budget.tuning);
        // A queue would have held up later requests too.
        let was_overtaken = u64::from(budget.lull.last_answered.age(now)) < coarse(took);
        self.met_silence = failure.kind() == Kind::Timeout && !was_overtaken;
        let is_alone = u64::from(gap) >= coarse(took);
        self.is_probe |= budget.on_failure(self.permitted, self.met_silence, is_alone, gap);
        self.failed_alone_at = is_alone.then(|| budget.lull.last_failure.get());
        self.retry = Retry::Wanted { keeps_outcome: !self.is_probe && budget.spent.get() > 0 };
    }

    /// Gives up the permit, if there is one, as if it had never been taken.
    pub fn release(&mut self, budget: &Budget) {
        if self.has_token() {
            budget.earn(TOKEN);
            self.permitted -= 1;
        }
        self.retry = Retry::Free;
    }

    #[inline]
    pub fn has_token(&self) -> bool {
        self.retry == Retry::Permitted { has_token: true }
    }

    /// Notes the schedule's wait of `delay`. It is cut so that the retry gets its last chance, if a
    /// hold has eaten into the schedule or if only a deadline limits the call. `None` means that the
    /// call's time is used up.
    pub fn begin_wait(
        &mut self,
        budget: &Budget,
        mut delay: u64,
        hint: Option<u64>,
        limits: &Limits,
        remaining: Remaining,
    ) -> Option<u64> {
        self.hint_time = hint.unwrap_or(0);
        let is_unlimited = self.retry != Retry::Free && limits.longest_waits == NEVER;
        if self.was_held || is_unlimited {
            match self.time_to_hold(budget, limits, remaining) {
                (0, _) if self.was_held => return None,
                (_, 0) => {}
                (_, until_last_chance) => delay = delay.min(until_last_chance),
            }
        }
        self.count_wait(delay);
        Some(delay)
    }

    pub fn count_wait(&mut self, delay: u64) {
        self.waited = self.waited.saturating_add(delay);
    }

    /// Asks for a permit to retry now.
    pub fn ask(
        &mut self,
        budget: &Budget,
        PolicyRef { schedule, limits }: PolicyRef<'_>,
        remaining: Remaining,
        now: Instant,
    ) -> Verdict {
        let Retry::Wanted { keeps_outcome } = self.retry else { return Verdict::Send };
        let (time_to_hold, until_last_chance) = self.time_to_hold(budget, limits, remaining);
        let is_last_chance = until_last_chance == 0;
        let can_pause = schedule.max_delay >= SHORTEST_PAUSE && now < Instant::MAX;
        let health = Health::unpack(budget.health.get());
        // A silent server may be queueing, so a crowd of calls waits for it to answer.
        let is_alone = self.failed_alone_at == Some(budget.lull.last_failure.get());
        let may_go = is_alone || !health.is_silent;
        let has_token = may_go && budget.take_token();
        // A backlog has to wait for tokens, or it would arrive all at once.
        let is_mostly_up = u32::from(health.failing) < budget.tuning.down_at && !self.was_held;
        // If calls need several retries, one that was refused needs half of its time for them.
        let is_due = !self.was_held || (!self.met_silence && self.waited >= time_to_hold);
        if has_token
            || (may_go && self.is_probe)
            || is_mostly_up
            || (self.permitted < health.retries_needed && is_due)
            || !can_pause
            || (is_last_chance && !keeps_outcome)
            || self.goes_in_lull(budget, health, schedule.backoff.first, is_last_chance, now)
            || budget.update_health(|health| health.claim_retry(&budget.tuning))
        {
            self.retry = Retry::Permitted { has_token };
            self.permitted = self.permitted.saturating_add(1);
            return Verdict::Send;
        }
        if time_to_hold == 0 {
            return Verdict::Stop;
        }
        self.was_held = true;
        let span = self.waited.max(schedule.backoff.first).min(schedule.max_delay);
        let longest = share(span.saturating_add(self.attempt_time), budget.tuning.look_after);
        Verdict::Pause {
            longest: longest.clamp(SHORTEST_PAUSE, schedule.max_delay),
            limit: if is_last_chance { time_to_hold } else { until_last_chance },
        }
    }

    /// Whether a lull lets the call become a probe, or take its last chance.
    fn goes_in_lull(
        &mut self,
        budget: &Budget,
        health: Health,
        first_delay: u64,
        is_last_chance: bool,
        now: Instant,
    ) -> bool {
        let Budget { lull, tuning, .. } = budget;
        // A brief call has had no time to get a token since the server came back.
        let is_brief = coarse(self.waited) < tuning.longest_lull.into();
        let is_up = health.is_flaky(tuning) || (is_last_chance && is_brief && !health.is_silent);
        let length = lull.length(is_up, now, tuning);
        let at_least =
            |time| coarse(time).clamp(1, tuning.longest_lull.into()).max(length.into()) as u32;
        let shortest = share(first_delay.saturating_add(self.attempt_time), tuning.look_after);
        let until_outcome = at_least(shortest.max(self.attempt_time));
        self.is_probe =
            lull.has_begun(at_least(shortest), now) && lull.claim_probe(until_outcome, now);
        self.is_probe || (is_last_chance && lull.has_begun(until_outcome, now))
    }

    /// How much longer the call could last with no budget: its schedule's longest waits, and each
    /// attempt that is left taking as long as the last one and its hint. The second value is the
    /// time until its last chance, which leaves an attempt some room before the worst case.
    fn time_to_hold(&self, budget: &Budget, limits: &Limits, remaining: Remaining) -> (u64, u64) {
        let attempts = self.attempt_time.saturating_add(self.hint_time);
        let attempts = attempts.saturating_mul(remaining.retries.into());
        let left = limits.longest_waits.saturating_add(attempts).saturating_sub(self.waited);
        let room = limits.attempt_timeout.min(share(limits.worst_case, budget.tuning.last_chance));
        (left.min(remaining.time), left.min(remaining.time.saturating_sub(room)))
    }
}
