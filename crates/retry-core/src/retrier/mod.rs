//! The long-lived half of retrying: a policy, a timer, a budget and hooks, shared by many calls.

#[cfg(not(feature = "std"))]
mod stored_bare;
#[cfg(feature = "std")]
mod stored_std;
mod terms;

use core::fmt;

pub use stored::SharedBudget;
use stored::Stored;
#[cfg(not(feature = "std"))]
use stored_bare as stored;
#[cfg(feature = "std")]
use stored_std as stored;
pub use terms::Held;

use crate::call::{Call, Repeating};
use crate::decide::atomic::Word;
use crate::decide::budget::Budget;
use crate::decide::jitter::mix;
use crate::decide::policy::Policy;
use crate::decide::progress::Attempt;
use crate::driver::turn::Engine;
use crate::driver::{Function, IntoError, Manual, Overridden, Repeat, TryFuture, WithAttempt};
use crate::seed::Seed;
use crate::timer::{Blocking, BlockingTimer, Clock, Timer};

/// Built once and shared: a policy, a timer, a budget, and optionally a classifier and observers.
///
/// Get one from an adapter's `retrier(policy)`, and name it in a struct by the adapter's alias:
/// `Retrier<MyError>`. Make one for each thing that you depend on, since each can fail by itself.
///
/// With `std` it is `Clone`, and clones share the budget. Without, share it by reference.
pub struct Retrier<T, E> {
    policy: Policy,
    timer: T,
    budget: SharedBudget,
    seed: Seed,
    /// How many seeds a fixed one has given out.
    draws: Word,
    stored: Stored<E>,
}

impl<T: Clock, E> Retrier<T, E> {
    /// A retrier with the default [`Budget`]. Each adapter's `retrier` is this, with the timer and
    /// the seed filled in.
    pub fn new(policy: Policy, timer: T, seed: impl Into<Seed>) -> Self {
        let budget = Budget::new().into();
        Self { policy, timer, budget, seed: seed.into(), draws: Word::new(), stored: Stored::new() }
    }
}

impl<T, E> Retrier<T, E> {
    /// Replaces the policy. On a clone, this gives a second policy under the same budget.
    #[must_use]
    pub fn policy(self, policy: Policy) -> Self {
        Self { policy, ..self }
    }

    /// Replaces the default budget. Pass a `&'static Budget` or an `Arc<Budget>` to share one
    /// with other retriers, or to watch it.
    #[must_use]
    pub fn budget(self, budget: impl Into<SharedBudget>) -> Self {
        Self { budget: budget.into(), ..self }
    }

    /// Removes the budget, so that every call gets its whole schedule even in an outage.
    #[must_use]
    pub fn no_budget(self) -> Self {
        Self { budget: SharedBudget::NONE, ..self }
    }

    /// Fixes the jitter. Calls still differ from each other, but the whole sequence repeats from
    /// run to run. The first call to fail uses `seed` itself, as [`Policy::start`] does.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Seed::Fixed(seed), draws: Word::new(), ..self }
    }

    #[inline]
    fn next_seed(&self) -> u64 {
        match self.seed {
            Seed::Fixed(seed) => {
                seed ^ mix(self.draws.update(|draws| (draws.wrapping_add(1), draws)).into())
            }
            random => random.draw(),
        }
    }
}

impl<T: Timer, E> Retrier<T, E> {
    /// Retries `operation`. Passing it here declares that it is safe to repeat.
    ///
    /// The call can time out, so its error needs `From<Interrupted>`; see [`Interrupted`](crate::Interrupted).
    /// A closure cannot lend `&mut` state to the future that it returns: use [`call`](Self::call).
    #[inline]
    pub fn run<F, Fut>(&self, operation: F) -> Call<&Self, Repeating<T, F, Fut>>
    where
        F: FnMut() -> Fut,
        Fut: TryFuture<Error = E>,
    {
        Call::new(self, Repeat::new(operation))
    }

    /// [`run`](Self::run) for an operation that wants to know about its [`Attempt`].
    #[inline]
    pub fn run_with<F, Fut>(&self, operation: F) -> Call<&Self, Repeating<T, WithAttempt<F>, Fut>>
    where
        F: FnMut(Attempt) -> Fut,
        Fut: TryFuture<Error = E>,
    {
        Call::new(self, Repeat::new(WithAttempt(operation)))
    }

    /// Begins a call whose attempts your own loop supplies, so that they can borrow `&mut` state.
    ///
    /// ```
    /// # use retry_core::{MockTimer, Policy, Retrier};
    /// # struct Transaction;
    /// # impl Transaction { async fn count(&mut self) -> std::io::Result<u32> { Ok(7) } }
    /// # pollster::block_on(async {
    /// # let (retrier, mut tx) = (Retrier::new(Policy::new(), MockTimer::auto(), 1), Transaction);
    /// let mut call = retrier.call();
    /// let rows = loop {
    ///     if let Some(done) = call.attempt(tx.count()).await {
    ///         break done?;
    ///     }
    /// };
    /// # assert_eq!(rows, 7); std::io::Result::Ok(()) }).unwrap();
    /// ```
    #[inline]
    pub fn call<V>(&self) -> Call<&Self, Manual<V, E>> {
        Call::manual(self)
    }
}

impl<T: BlockingTimer, E> Retrier<Blocking<T>, E> {
    /// Retries a blocking `operation`; finish with [`wait`](Call::wait).
    ///
    /// Nothing can interrupt it, so it must keep to [`Attempt::time_left`] by itself.
    #[inline]
    pub fn run<F, V>(&self, operation: F) -> Call<&Self, Function<WithAttempt<F>, V, E>>
    where
        F: FnMut(Attempt) -> Result<V, E>,
    {
        Call::from_parts(self, Function::new(WithAttempt(operation)), IntoError)
    }
}

/// Options of a [`Retrier`]'s calls alone.
impl<'r, T, E, Op, H, C, R> Call<&'r Retrier<T, E>, Op, H, C, R> {
    /// Replaces the retrier's policy for this call. The budget is still shared.
    #[inline]
    pub fn policy(self, policy: Policy) -> Call<Overridden<&'r Retrier<T, E>>, Op, H, C, R> {
        self.map(|Engine { settings, hooks, finish }| {
            let settings = Overridden { settings, policy: Some(policy) };
            Engine { settings, hooks, finish }
        })
    }
}

impl<T, E> fmt::Debug for Retrier<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("Retrier");
        f.field("policy", &self.policy).field("budget", &self.budget.get()).finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<T, E> defmt::Format for Retrier<T, E> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Retrier({}, {})", self.policy, self.budget.get());
    }
}
