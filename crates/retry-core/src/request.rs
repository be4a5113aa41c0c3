use core::time::Duration;

use crate::decide::policy::Policy;
use crate::decide::report::StopReason;
use crate::decide::setting::{InvalidSetting, valid};
use crate::decide::time::{NEVER, limit};

/// A request to a retrying service, marked with whether it is safe to send twice.
///
/// The inner service receives the bare `R`.
#[derive(Clone, Debug)]
#[must_use]
pub struct Request<R> {
    inner: R,
    copy: Option<fn(&R) -> R>,
    /// In nanoseconds, or [`NEVER`] for the policy's own.
    attempt_timeout: u64,
}

impl<R> Request<R> {
    /// A request that is sent once and never cloned. The time limits still apply.
    #[inline]
    pub const fn once(inner: R) -> Self {
        Self { inner, copy: None, attempt_timeout: NEVER }
    }

    /// A request that is safe to repeat.
    #[inline]
    pub const fn retryable(inner: R) -> Self
    where
        R: Clone,
    {
        Self { inner, copy: Some(R::clone), attempt_timeout: NEVER }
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
        let attempt_timeout = Policy::new().try_attempt_timeout(timeout)?.limits.attempt_timeout;
        Ok(Self { attempt_timeout, ..self })
    }

    /// The request itself.
    pub const fn get(&self) -> &R {
        &self.inner
    }

    /// For a front end: the policy for this request, if it differs from `base`.
    #[inline]
    pub fn policy(&self, base: &Policy) -> Option<Policy> {
        limit(self.attempt_timeout).map(|timeout| base.attempt_timeout(timeout))
    }

    /// For a front end: why this request must not be repeated, if it must not.
    #[inline]
    pub fn veto(&self) -> Option<StopReason> {
        self.copy.is_none().then_some(StopReason::NotIdempotent)
    }

    /// For a front end: a copy to send, if the request may be repeated.
    #[inline]
    pub fn copy(&self) -> Option<R> {
        self.copy.map(|copy| copy(&self.inner))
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
