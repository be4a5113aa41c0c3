use core::time::Duration;

use crate::policy::Policy;
use crate::policy::setting::{InvalidSetting, valid};
use crate::retrier::config::{AsRetrier, RetrierConfig};

/// A request to a retrying service, marked with whether it is safe to send twice.
///
/// The inner service receives the bare `R`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request<R> {
    inner: R,
    copy: Option<fn(&R) -> R>,
    attempt_timeout: Option<Duration>,
}

impl<R> Request<R> {
    /// A request that is sent once and never cloned. The time limits still apply.
    #[inline]
    pub const fn once(inner: R) -> Self {
        Self { inner, copy: None, attempt_timeout: None }
    }

    /// A request that is safe to repeat.
    #[inline]
    pub const fn retryable(inner: R) -> Self
    where
        R: Clone,
    {
        Self { inner, copy: Some(R::clone), attempt_timeout: None }
    }

    /// Replaces the policy's attempt timeout for this request. The worst case follows it.
    ///
    /// # Panics
    /// If `timeout` is zero.
    #[track_caller]
    pub fn attempt_timeout(self, timeout: Duration) -> Self {
        valid!(self.try_attempt_timeout(timeout))
    }

    /// [`attempt_timeout`](Self::attempt_timeout) for a value known only at run time.
    pub fn try_attempt_timeout(self, timeout: Duration) -> Result<Self, InvalidSetting> {
        let attempt_timeout = Policy::new().try_attempt_timeout(timeout)?.get_attempt_timeout();
        Ok(Self { attempt_timeout, ..self })
    }

    /// The request itself.
    pub const fn get(&self) -> &R {
        &self.inner
    }

    /// The configuration of this request's call.
    pub(super) fn config<A: AsRetrier>(&self, retrier: A) -> RetrierConfig<A> {
        let base = retrier.as_retrier().get_policy();
        let policy = self.attempt_timeout.map(|timeout| base.attempt_timeout(timeout));
        RetrierConfig::new(retrier, policy)
    }

    /// Returns the request to send now, and what is kept for a retry if it may be repeated.
    #[doc(hidden)]
    #[inline]
    pub fn split(self) -> (R, Option<Self>) {
        match self.copy {
            Some(copy) => (copy(&self.inner), Some(self)),
            None => (self.inner, None),
        }
    }

    /// Takes the request itself.
    #[inline]
    pub fn into_inner(self) -> R {
        self.inner
    }
}

#[cfg(feature = "defmt")]
impl<R: defmt::Format> defmt::Format for Request<R> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Request({}, retryable: {})", self.inner, self.copy.is_some());
    }
}
