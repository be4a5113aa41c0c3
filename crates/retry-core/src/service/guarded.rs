use core::fmt;
use core::ops::Deref;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use crate::breaker::{Breaker, Circuit, Permit};
use crate::call::config::Config;
use crate::call::operation::poll_some;
use crate::classifier::{Classifier, default_failure};
use crate::error::Interrupted;
use crate::observer::Event;
use crate::report::Report;
use crate::retrier::config::{AsRetrier, RetrierConfig, SamePolicy};
use crate::timer::Clock;

pin_project_lite::pin_project! {
    /// A future under a [`Breaker`]. Every front end's breaker is this.
    #[must_use = "futures do nothing unless polled"]
    pub struct Guarded<B: Deref<Target = Breaker>, R: AsRetrier, K, Fut> {
        // The permit, or how long to stay away.
        admission: Result<Permit<B>, u64>,
        config: RetrierConfig<R, SamePolicy>,
        classifier: K,
        convert: fn(Interrupted) -> R::Error,
        #[pin]
        future: Option<Fut>,
    }
}

impl<B: Deref<Target = Breaker>, R: AsRetrier, K, Fut> Guarded<B, R, K, Fut> {
    /// Calls `start` now if the breaker admits the call. The retrier lends its clock and its
    /// observers, and its classifier revises `classifier`'s verdict. `convert` makes a rejection's error.
    #[inline]
    pub fn new(
        breaker: B,
        retrier: R,
        classifier: K,
        convert: fn(Interrupted) -> R::Error,
        start: impl FnOnce() -> Fut,
    ) -> Self {
        let mut config = RetrierConfig::new(retrier, SamePolicy);
        let admission = Permit::acquire(breaker, || config.clock().time());
        if let Ok((_, true)) = admission {
            config.observe(&Event::Circuit(Circuit::HalfOpen));
        }
        let admission = admission.map(|(permit, _)| permit);
        Self { future: admission.is_ok().then(start), admission, config, classifier, convert }
    }
}

impl<B, R, K, Fut, T, E> Future for Guarded<B, R, K, Fut>
where
    B: Deref<Target = Breaker>,
    R: AsRetrier<Error = E>,
    K: Classifier<T, E>,
    Fut: Future<Output = Result<T, E>>,
{
    type Output = Result<T, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T, E>> {
        let this = self.project();
        let permit = match this.admission {
            Ok(permit) => permit,
            Err(stay_away) => {
                let report = Report::rejected(*stay_away);
                this.config.observe(&Event::Stop { report, error: None });
                return Poll::Ready(Err((this.convert)(Interrupted(report))));
            }
        };
        let outcome = ready!(poll_some(this.future, cx));
        let failure = this.classifier.classify(&outcome, default_failure(&outcome));
        let failure = this.config.classify(&outcome, failure);
        if let Some(circuit) = permit.spend(failure, this.config.clock().time()) {
            this.config.observe(&Event::Circuit(circuit));
        }
        Poll::Ready(outcome)
    }
}

impl<B: Deref<Target = Breaker>, R: AsRetrier, K, Fut> fmt::Debug for Guarded<B, R, K, Fut> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guarded").field("admitted", &self.admission.is_ok()).finish_non_exhaustive()
    }
}
