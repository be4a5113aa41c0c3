use core::time::Duration;

use crate::decide::policy::Policy;
use crate::decide::report::StopReason;
use crate::decide::setting::{InvalidSetting, valid};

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
        let _valid = Policy::new().try_attempt_timeout(timeout)?;
        Ok(Self { attempt_timeout: Some(timeout), ..self })
    }

    /// The request itself.
    pub const fn get(&self) -> &R {
        &self.inner
    }

    /// For a front end: the policy for this request, if it differs from `base`.
    #[inline]
    pub fn policy(&self, base: &Policy) -> Option<Policy> {
        self.attempt_timeout.map(|timeout| base.attempt_timeout(timeout))
    }

    /// For a front end: why this request must not be repeated, if it must not.
    #[inline]
    pub fn veto(&self) -> Option<StopReason> {
        self.copy.is_none().then_some(StopReason::NotIdempotent)
    }

    /// For a front end: what to send now, and the request again if it may be repeated.
    #[inline]
    pub fn issue(self) -> (R, Option<Self>) {
        match self.copy {
            Some(copy) => (copy(&self.inner), Some(self)),
            None => (self.inner, None),
        }
    }
}

#[cfg(feature = "defmt")]
impl<R: defmt::Format> defmt::Format for Request<R> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Request({}, retryable: {})", self.inner, self.copy.is_some());
    }
}
