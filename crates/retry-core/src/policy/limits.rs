use super::schedule::Schedule;
use crate::time::{NEVER, min};

/// A policy's time limits, in nanoseconds. A limit that is absent is [`NEVER`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub(crate) struct Limits {
    pub attempt_timeout: u64,
    pub deadline: u64,
    /// This and the next follow from the rest. They are kept so that no call has to work them out.
    pub worst_case: u64,
    /// The sum of the schedule's longest waits.
    pub longest_waits: u64,
}

impl Limits {
    const NONE: Self =
        Self { attempt_timeout: NEVER, deadline: NEVER, worst_case: NEVER, longest_waits: NEVER };

    pub const fn new(attempt_timeout: u64, deadline: u64, schedule: &Schedule) -> Self {
        let Some(attempts) = schedule.get_max_attempts() else {
            return Self { attempt_timeout, deadline, worst_case: deadline, ..Self::NONE };
        };
        let longest_waits = schedule.longest_waits();
        let worst_case = if deadline == NEVER && attempt_timeout != NEVER {
            let attempts = attempt_timeout.saturating_mul(attempts as u64);
            min(attempts.saturating_add(longest_waits), NEVER - 1)
        } else {
            deadline
        };
        Self { attempt_timeout, deadline, worst_case, longest_waits }
    }

    /// Whether there is an attempt timeout or a deadline.
    #[inline]
    pub const fn any(&self) -> bool {
        self.attempt_timeout != NEVER || self.deadline != NEVER
    }
}

/// A borrowed [`Policy`](crate::Policy), or a borrowed [`Schedule`] with no limits.
#[derive(Clone, Copy, Debug)]
pub struct PolicyRef<'a> {
    pub(crate) schedule: &'a Schedule,
    pub(crate) limits: &'a Limits,
}

impl<'a> From<&'a crate::Policy> for PolicyRef<'a> {
    #[inline]
    fn from(policy: &'a crate::Policy) -> Self {
        Self { schedule: &policy.schedule, limits: &policy.limits }
    }
}

impl<'a> From<&'a Schedule> for PolicyRef<'a> {
    #[inline]
    fn from(schedule: &'a Schedule) -> Self {
        Self { schedule, limits: &Limits::NONE }
    }
}
