//! A retrier's budget and hooks where there is no allocator: inline, and as plain functions.

use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;

use super::Retrier;
use crate::decide::budget::Budget;
use crate::decide::failure::Failure;
use crate::driver::Interest;
use crate::observer::{Event, Retrying};

/// What [`Retrier::budget`] takes: a `Budget` or a `&'static Budget`.
#[derive(Debug)]
pub struct SharedBudget(Place);

#[derive(Debug)]
enum Place {
    None,
    Static(&'static Budget),
    Inline(Budget),
}

impl SharedBudget {
    pub(super) const NONE: Self = Self(Place::None);

    #[inline]
    pub(super) fn to_refill(&self) -> Option<&Budget> {
        self.get().filter(|budget| !budget.is_healthy())
    }

    #[inline]
    pub(super) fn get(&self) -> Option<&Budget> {
        match &self.0 {
            Place::None => None,
            Place::Static(budget) => Some(budget),
            Place::Inline(budget) => Some(budget),
        }
    }
}

impl From<Budget> for SharedBudget {
    fn from(budget: Budget) -> Self {
        Self(Place::Inline(budget))
    }
}

impl From<&'static Budget> for SharedBudget {
    fn from(budget: &'static Budget) -> Self {
        Self(Place::Static(budget))
    }
}

// Whether any retrier has such a hook. In firmware that never sets one, link-time optimisation
// sees a constant here and drops the code for hints and events: 1.3 KB of flash.
static ANY_CLASSIFIER: AtomicBool = AtomicBool::new(false);
static ANY_OBSERVER: AtomicBool = AtomicBool::new(false);

pub(super) struct Stored<E> {
    pub(super) classifier: Option<fn(&E) -> Failure>,
    pub(super) when: Option<fn(&E) -> bool>,
    on_retry: Option<fn(&Retrying<'_, E>)>,
    observer: Option<fn(&Event<'_, E>)>,
}

impl<E> Stored<E> {
    pub(super) fn new() -> Self {
        Self { classifier: None, when: None, on_retry: None, observer: None }
    }

    #[inline]
    pub(super) fn classifies(&self) -> bool {
        ANY_CLASSIFIER.load(Relaxed)
    }

    #[inline]
    pub(super) fn interest(&self) -> Interest {
        match (ANY_OBSERVER.load(Relaxed), self.observer) {
            (false, _) => Interest::None,
            (true, None) => Interest::Waits,
            (true, Some(_)) => Interest::All,
        }
    }

    #[inline]
    pub(super) fn observe(&self, event: &Event<'_, E>) {
        if !ANY_OBSERVER.load(Relaxed) {
            return;
        }
        if let (Some(callback), Event::Retry(retrying)) = (self.on_retry, event) {
            callback(retrying);
        }
        if let Some(observer) = self.observer {
            observer(event);
        }
    }
}

/// Each of these holds one plain function. A closure that captures goes on the [`Call`](crate::Call).
impl<T, E> Retrier<T, E> {
    /// Gives each error its kind, whether to retry it, and any hint.
    #[must_use]
    pub fn classify(mut self, classifier: fn(&E) -> Failure) -> Self {
        ANY_CLASSIFIER.store(true, Relaxed);
        self.stored.classifier = Some(classifier);
        self
    }

    /// Retries an error only if `retryable` says so. Without a classifier, every error is retried.
    #[must_use]
    pub fn when(mut self, retryable: fn(&E) -> bool) -> Self {
        ANY_CLASSIFIER.store(true, Relaxed);
        self.stored.when = Some(retryable);
        self
    }

    /// Sets the callback for each failure that will be retried, before the wait.
    #[must_use]
    pub fn on_retry(mut self, callback: fn(&Retrying<'_, E>)) -> Self {
        ANY_OBSERVER.store(true, Relaxed);
        self.stored.on_retry = Some(callback);
        self
    }

    /// Sets the observer of every [`Event`].
    #[must_use]
    pub fn observe(mut self, observer: fn(&Event<'_, E>)) -> Self {
        ANY_OBSERVER.store(true, Relaxed);
        self.stored.observer = Some(observer);
        self
    }
}
