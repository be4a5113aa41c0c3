use super::budget::Budget;
use super::policy::{Limits, Policy};
use super::schedule::Schedule;

/// What a call's decisions depend on. The call borrows these, which keeps its future small.
pub trait Terms {
    /// [`Policy`], or [`Schedule`] to leave the code for time limits out.
    type Policy: Plan;

    /// The policy in effect.
    fn policy(&self) -> &Self::Policy;

    /// The seed of the call's jitter. It is asked for once, before the first wait.
    fn seed(&self) -> u64;

    /// The budget that governs retries.
    #[inline]
    fn budget(&self) -> Option<&Budget> {
        None
    }

    /// The budget to credit with a success. `None` saves the work when it would change nothing.
    #[inline]
    fn budget_to_refill(&self) -> Option<&Budget> {
        self.budget().filter(|budget| !budget.is_healthy())
    }
}

/// A [`Policy`] or a [`Schedule`].
pub trait Plan {
    /// The attempts and waits.
    fn schedule(&self) -> &Schedule;

    /// The whole policy, if this is one.
    fn timed(&self) -> Option<&Policy>;
}

impl Plan for Policy {
    #[inline]
    fn schedule(&self) -> &Schedule {
        &self.schedule
    }

    #[inline]
    fn timed(&self) -> Option<&Policy> {
        Some(self)
    }
}

impl Plan for Schedule {
    #[inline]
    fn schedule(&self) -> &Schedule {
        self
    }

    #[inline]
    fn timed(&self) -> Option<&Policy> {
        None
    }
}

#[inline]
pub(crate) fn limits(terms: &impl Terms) -> &Limits {
    terms.policy().timed().map_or(&Limits::NONE, |policy| &policy.limits)
}
