//! How the driver reads a retrier, whether it is borrowed or behind an `Arc`.

use super::Retrier;
use super::stored::Stored;
use crate::decide::budget::Budget;
use crate::decide::policy::Policy;
use crate::driver::{Hooks, Interest, Settings, Terms, Verdict};
use crate::observer::Event;
use crate::timer::Clock;

/// A [`Retrier`], or a reference or `Arc` to one.
pub trait Held {
    /// The retrier's timer.
    type Timer: Clock;
    /// The error type of its operations.
    type Error;

    /// The retrier.
    fn retrier(&self) -> &Retrier<Self::Timer, Self::Error>;
}

impl<T: Clock, E> Held for Retrier<T, E> {
    type Timer = T;
    type Error = E;

    #[inline]
    fn retrier(&self) -> &Self {
        self
    }
}

impl<T: Clock, E> Held for &Retrier<T, E> {
    type Timer = T;
    type Error = E;

    #[inline]
    fn retrier(&self) -> &Retrier<T, E> {
        self
    }
}

#[cfg(feature = "std")]
impl<T: Clock, E> Held for std::sync::Arc<Retrier<T, E>> {
    type Timer = T;
    type Error = E;

    #[inline]
    fn retrier(&self) -> &Retrier<T, E> {
        self
    }
}

macro_rules! drive_through {
    ($holder:ty) => {
        impl<T, E> Terms for $holder {
            type Policy = Policy;

            #[inline]
            fn policy(&self) -> &Policy {
                &self.policy
            }

            #[inline]
            fn seed(&self) -> u64 {
                self.next_seed()
            }

            #[inline]
            fn budget(&self) -> Option<&Budget> {
                self.budget.get()
            }

            #[inline]
            fn budget_to_refill(&self) -> Option<&Budget> {
                self.budget.to_refill()
            }
        }

        impl<T: Clock, E> Settings for $holder {
            type Clock = T;

            #[inline]
            fn clock(&self) -> &T {
                &self.timer
            }
        }

        impl<V, T, E> Hooks<V, E> for $holder {
            #[inline]
            fn classify(&mut self, outcome: &Result<V, E>, verdict: Verdict) -> Verdict {
                match (outcome, verdict) {
                    (Err(error), Verdict::Failure(failure)) if self.stored.classifies() => {
                        let Stored { classifier, when, .. } = &self.stored;
                        let failure = classifier.as_ref().map_or(failure, |f| f(error));
                        Verdict::Failure(
                            when.as_ref().map_or(failure, |f| failure.retryable(f(error))),
                        )
                    }
                    _ => verdict,
                }
            }

            #[inline]
            fn interest(&self) -> Interest {
                self.stored.interest()
            }

            #[inline]
            fn observe(&mut self, event: &Event<'_, E>) {
                self.stored.observe(event);
            }
        }
    };
}

drive_through!(Retrier<T, E>);
drive_through!(&Retrier<T, E>);
#[cfg(feature = "std")]
drive_through!(std::sync::Arc<Retrier<T, E>>);
