use core::fmt;
use core::ops::Deref;
use core::pin::Pin;
use core::task::{Context, Poll, ready};

use crate::decide::breaker::{Breaker, Circuit, Permit};
use crate::decide::report::Report;
use crate::driver::{Clock, FromInterrupted, Hooks, Settings, Verdict, poll_some};
use crate::error::Interrupted;
use crate::observer::Event;
use crate::retrier::{Held, Retrier};

/// A breaker, and the retrier that lends it a clock, a classifier and observers. A pair of the two
/// is one, and so is an `Arc` of that, which a future can own for the price of one clone.
pub trait Guard {
    /// How the retrier is held.
    type Retrier: Held;

    /// Both parts.
    fn parts(&self) -> (&Breaker, &Self::Retrier);
}

impl<B: Deref<Target = Breaker>, R: Held> Guard for (B, R) {
    type Retrier = R;

    #[inline]
    fn parts(&self) -> (&Breaker, &R) {
        (&self.0, &self.1)
    }
}

#[cfg(feature = "std")]
impl<G: Guard> Guard for std::sync::Arc<G> {
    type Retrier = G::Retrier;

    #[inline]
    fn parts(&self) -> (&Breaker, &G::Retrier) {
        G::parts(self)
    }
}

struct AsBreaker<G>(G);

impl<G: Guard<Retrier: Held<Timer = T, Error = E>>, T, E> AsBreaker<G> {
    #[inline]
    fn retrier(&self) -> &Retrier<T, E> {
        self.0.parts().1.retrier()
    }
}

impl<G: Guard> Deref for AsBreaker<G> {
    type Target = Breaker;

    #[inline]
    fn deref(&self) -> &Breaker {
        self.0.parts().0
    }
}

pin_project_lite::pin_project! {
    /// A future under a [`Breaker`]. Every front end's breaker is this.
    #[must_use = "futures do nothing unless polled"]
    pub struct Guarded<G: Guard, H, Fut> {
        permit: Permit<AsBreaker<G>>,
        hooks: H,
        // How long to stay away, if the call was rejected.
        rejection: Option<u64>,
        #[pin]
        future: Option<Fut>,
    }
}

impl<G: Guard, H, Fut> Guarded<G, H, Fut> {
    /// Calls `start` now if the breaker admits the call.
    #[inline]
    pub fn new<T, E>(guard: G, mut hooks: H, start: impl FnOnce() -> Fut) -> Self
    where
        G::Retrier: Held<Error = E>,
        H: Hooks<T, E>,
        Fut: Future<Output = Result<T, E>>,
    {
        let mut permit = Permit::empty(AsBreaker(guard));
        let admitted = permit.acquire(|guard| guard.retrier().clock().read());
        if admitted == Ok(true) {
            emit(&permit, &mut hooks, &Event::Circuit(Circuit::HalfOpen));
        }
        Self { future: admitted.is_ok().then(start), permit, hooks, rejection: admitted.err() }
    }
}

impl<G, H, Fut, T, E> Future for Guarded<G, H, Fut>
where
    G: Guard<Retrier: Held<Error = E>>,
    H: Hooks<T, E>,
    Fut: Future<Output = Result<T, E>>,
    E: FromInterrupted,
{
    type Output = Result<T, E>;

    #[inline]
    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Result<T, E>> {
        let this = self.project();
        if let Some(stay_away) = *this.rejection {
            let report = Report::rejected(stay_away);
            emit(this.permit, this.hooks, &Event::Stop { report, error: None });
            return Poll::Ready(Err(Interrupted(report).into()));
        }
        let outcome = ready!(poll_some(this.future, cx));
        let mut retrier = this.permit.holder().retrier();
        let verdict = Hooks::classify(&mut retrier, &outcome, Verdict::of(&outcome));
        let (failure, now) =
            (this.hooks.classify(&outcome, verdict).failure(), retrier.clock().read());
        if let Some(circuit) = this.permit.spend(failure, now) {
            emit(this.permit, this.hooks, &Event::Circuit(circuit));
        }
        Poll::Ready(outcome)
    }
}

fn emit<G, T, E>(permit: &Permit<AsBreaker<G>>, hooks: &mut impl Hooks<T, E>, event: &Event<'_, E>)
where
    G: Guard<Retrier: Held<Error = E>>,
{
    Hooks::<T, E>::observe(&mut permit.holder().retrier(), event);
    hooks.observe(event);
}

impl<G: Guard, H, Fut> fmt::Debug for Guarded<G, H, Fut> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Guarded")
            .field("admitted", &self.rejection.is_none())
            .finish_non_exhaustive()
    }
}
