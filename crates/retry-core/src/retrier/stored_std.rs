//! A retrier's budget and hooks where there is an allocator: behind `Arc`s, so that any closure
//! fits and the retrier's type stays short.

use std::sync::Arc;
use std::vec::Vec;

use super::Retrier;
use crate::decide::atomic::Word;
use crate::decide::budget::Budget;
use crate::decide::failure::Failure;
use crate::decide::jitter::mix;
use crate::driver::Interest;
use crate::observer::{Event, Observer, Retrying};
use crate::seed::Seed;

/// What [`Retrier::budget`] takes: a `Budget`, a `&'static Budget` or an `Arc<Budget>`.
#[derive(Clone, Debug)]
pub struct SharedBudget {
    // At most one is set. As an enum, they would cost every success twice the instructions.
    counted: Option<Arc<Budget>>,
    borrowed: Option<&'static Budget>,
}

impl SharedBudget {
    pub(super) const NONE: Self = Self { counted: None, borrowed: None };

    #[inline]
    pub(super) fn to_refill(&self) -> Option<&Budget> {
        match &self.counted {
            Some(budget) if budget.is_healthy() => None,
            _ => self.get(),
        }
    }

    #[inline]
    pub(super) fn get(&self) -> Option<&Budget> {
        match &self.counted {
            Some(budget) => Some(budget),
            None => self.borrowed,
        }
    }
}

impl From<Budget> for SharedBudget {
    fn from(budget: Budget) -> Self {
        Arc::new(budget).into()
    }
}

impl From<Arc<Budget>> for SharedBudget {
    fn from(budget: Arc<Budget>) -> Self {
        Self { counted: Some(budget), borrowed: None }
    }
}

impl From<&'static Budget> for SharedBudget {
    fn from(budget: &'static Budget) -> Self {
        Self { counted: None, borrowed: Some(budget) }
    }
}

type Function<E, R> = Arc<dyn Fn(&E) -> R + Send + Sync>;

pub(super) struct Stored<E> {
    pub(super) classifier: Option<Function<E, Failure>>,
    pub(super) when: Option<Function<E, bool>>,
    observers: Vec<Arc<dyn Observer<E> + Send + Sync>>,
    interest: Interest,
}

impl<E> Stored<E> {
    pub(super) fn new() -> Self {
        Self { classifier: None, when: None, observers: Vec::new(), interest: Interest::None }
    }

    #[inline]
    pub(super) fn classifies(&self) -> bool {
        self.classifier.is_some() | self.when.is_some()
    }

    #[inline]
    pub(super) fn interest(&self) -> Interest {
        self.interest
    }

    #[inline]
    pub(super) fn observe(&self, event: &Event<'_, E>) {
        self.observers.iter().for_each(|observer| observer.observe(event));
    }
}

/// Without `std`, these take plain functions.
impl<T, E> Retrier<T, E> {
    /// Gives each error its kind, whether to retry it, and any hint.
    #[must_use]
    pub fn classify(mut self, classifier: impl Fn(&E) -> Failure + Send + Sync + 'static) -> Self {
        self.stored.classifier = Some(Arc::new(classifier));
        self
    }

    /// Retries an error only if `retryable` says so. Without a classifier, every error is retried.
    #[must_use]
    pub fn when(mut self, retryable: impl Fn(&E) -> bool + Send + Sync + 'static) -> Self {
        self.stored.when = Some(Arc::new(retryable));
        self
    }

    /// Calls `callback` for each failure that will be retried, before the wait.
    #[must_use]
    pub fn on_retry(mut self, callback: impl Fn(&Retrying<'_, E>) + Send + Sync + 'static) -> Self {
        self.stored.observers.push(Arc::new(RetriesOnly(callback)));
        self.stored.interest = self.stored.interest.max(Interest::Waits);
        self
    }

    /// Adds an observer of every [`Event`].
    #[must_use]
    pub fn observe(mut self, observer: impl Observer<E> + Send + Sync + 'static) -> Self {
        self.stored.observers.push(Arc::new(observer));
        self.stored.interest = Interest::All;
        self
    }
}

struct RetriesOnly<F>(F);

impl<E, F: Fn(&Retrying<'_, E>)> Observer<E> for RetriesOnly<F> {
    fn observe(&self, event: &Event<'_, E>) {
        if let Event::Retry(retrying) = event {
            self.0(retrying);
        }
    }
}

/// The clone shares the budget. A fixed seed is split, so the clone's waits differ.
impl<T: Clone, E> Clone for Retrier<T, E> {
    fn clone(&self) -> Self {
        let Stored { classifier, when, observers, interest } = &self.stored;
        Self {
            policy: self.policy,
            timer: self.timer.clone(),
            budget: self.budget.clone(),
            seed: match self.seed {
                Seed::Fixed(_) => Seed::Fixed(mix(!self.next_seed())),
                random => random,
            },
            draws: Word::new(),
            stored: Stored {
                classifier: classifier.clone(),
                when: when.clone(),
                observers: observers.clone(),
                interest: *interest,
            },
        }
    }
}
