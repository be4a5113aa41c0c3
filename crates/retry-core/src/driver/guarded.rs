use core::fmt;
use core::ops::Deref;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use super::operation::poll_some;
use super::{Clock, FromInterrupted, Hooks, Settings, Verdict};
use crate::decide::breaker::{Breaker, Circuit, Permit};
use crate::decide::report::Report;
use crate::error::Interrupted;
use crate::observer::Event;

pin_project_lite::pin_project! {
    /// A future under a [`Breaker`]. Every front end's breaker is this.
    ///
    /// The settings supply the clock, the classifier of errors and the observers.
    #[must_use = "futures do nothing unless polled"]
    pub struct Guarded<B, S, H, Fut> where B: Deref<Target = Breaker> {
        hooks: (S, H),
        // A rejection holds the time to stay away.
        permit: Result<Option<Permit<B>>, u64>,
        #[pin]
        future: Option<Fut>,
    }
}

impl<B: Deref<Target = Breaker>, S: Settings, H, Fut> Guarded<B, S, H, Fut> {
    /// Calls `start` now if the breaker admits the call.
    #[inline]
    pub fn new<T, E>(breaker: B, settings: S, hooks: H, start: impl FnOnce() -> Fut) -> Self
    where
        Fut: Future<Output = Result<T, E>>,
        (S, H): Hooks<T, E>,
    {
        let admitted = Permit::acquire(breaker, || settings.clock().read());
        let mut hooks = (settings, hooks);
        if let Ok((_, true)) = admitted {
            hooks.observe(&Event::Circuit(Circuit::HalfOpen));
        }
        Self {
            hooks,
            future: admitted.is_ok().then(start),
            permit: admitted.map(|(permit, _)| Some(permit)),
        }
    }
}

impl<B, S, H, Fut, T, E> Future for Guarded<B, S, H, Fut>
where
    B: Deref<Target = Breaker>,
    S: Settings,
    (S, H): Hooks<T, E>,
    Fut: Future<Output = Result<T, E>>,
    E: FromInterrupted,
{
    type Output = Result<T, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T, E>> {
        let this = self.project();
        let permit = match this.permit {
            Ok(permit) => permit,
            Err(stay_away) => {
                let report = Report::rejected(*stay_away);
                this.hooks.observe(&Event::Stop { report, error: None });
                return Poll::Ready(Err(Interrupted(report).into()));
            }
        };
        let outcome = ready!(poll_some(this.future, cx));
        let failure = this.hooks.classify(&outcome, Verdict::of(&outcome)).failure();
        if let Some(circuit) =
            permit.take().and_then(|permit| permit.record(failure, this.hooks.0.clock().read()))
        {
            this.hooks.observe(&Event::Circuit(circuit));
        }
        Poll::Ready(outcome)
    }
}

impl<B: Deref<Target = Breaker>, S, H, Fut> fmt::Debug for Guarded<B, S, H, Fut> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guarded").field("admitted", &self.permit.is_ok()).finish_non_exhaustive()
    }
}
