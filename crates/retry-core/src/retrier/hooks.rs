//! A retrier's classifiers and observers.

use super::Retrier;
use super::storage::{List, callback, store, stored};
use crate::classifier::judges_timeouts;
use crate::failure::Failure;
use crate::observer::{Event, Retrying};

pub(super) struct Hooks<E> {
    pub classifier: Option<stored!(&E => Failure)>,
    pub classifier_judges_timeouts: bool,
    pub whens: List<stored!(&E => bool)>,
    pub retries_timeouts: bool,
    pub on_retry: List<stored!(&Retrying<'_, E>)>,
    pub observers: List<stored!(&Event<'_, E>)>,
}

impl<E> Hooks<E> {
    pub fn new() -> Self {
        Self {
            classifier: None,
            classifier_judges_timeouts: false,
            whens: List::new(),
            retries_timeouts: false,
            on_retry: List::new(),
            observers: List::new(),
        }
    }
}

impl<E> Clone for Hooks<E> {
    fn clone(&self) -> Self {
        Self {
            classifier: Clone::clone(&self.classifier),
            whens: self.whens.clone(),
            on_retry: self.on_retry.clone(),
            observers: self.observers.clone(),
            ..*self
        }
    }
}

/// Without `std`, these take plain functions, and at most two of each. A closure that captures then
/// goes on the [`Call`](crate::Call).
impl<T, E> Retrier<T, E> {
    /// Gives each error its kind, whether to retry it, and any hint.
    #[must_use]
    pub fn classify(mut self, classifier: callback!(&E => Failure)) -> Self {
        self.hooks.classifier_judges_timeouts = judges_timeouts(&classifier);
        self.hooks.classifier = Some(store(classifier));
        self
    }

    /// Retries an error only if `retryable` says so. Without a classifier, every error is retried.
    ///
    /// It overrules any `classify`, even a call's. If there are several, all must agree.
    #[must_use]
    pub fn when(mut self, retryable: callback!(&E => bool)) -> Self {
        self.hooks.whens.push(store(retryable));
        self
    }

    /// Retries an attempt that times out without asking the retrier's classifiers. It may have
    /// been applied. A call's own classifiers are still asked.
    #[must_use]
    pub fn retry_timeouts(mut self) -> Self {
        self.hooks.retries_timeouts = true;
        self
    }

    /// Calls `callback` for each failure that will be retried, before the wait.
    #[must_use]
    pub fn on_retry(mut self, callback: callback!(&Retrying<'_, E>)) -> Self {
        self.hooks.on_retry.push(store(callback));
        self
    }

    /// Calls `callback` for every [`Event`].
    #[must_use]
    pub fn on_event(mut self, callback: callback!(&Event<'_, E>)) -> Self {
        self.hooks.observers.push(store(callback));
        self
    }

    /// Adds an observer of every [`Event`]. Without `std`, use [`on_event`](Self::on_event).
    #[cfg(feature = "std")]
    #[must_use]
    pub fn observe(self, observer: impl crate::Observer<E> + Send + Sync + 'static) -> Self {
        self.on_event(move |event| observer.observe(event))
    }
}
