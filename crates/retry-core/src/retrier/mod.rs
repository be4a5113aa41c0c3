//! The long-lived half of retrying: a policy, a timer, a budget and hooks, shared by many calls.

pub(crate) mod any_error;
pub(crate) mod config;
pub(crate) mod converting;
mod hooks;
pub(crate) mod storage;

use core::borrow::Borrow;
use core::{fmt, mem};

use crate::atomic::Word32;
use crate::attempt::Attempt;
use crate::budget::Budget;
use crate::call::blocking::Function;
use crate::call::driver::{CallGuard, Driver};
use crate::call::future::Running;
use crate::call::operation::{Manual, Repeat, WithAttempt};
use crate::call::{Call, Repeating};
use crate::policy::Policy;
use crate::policy::jitter::mix;
use crate::seed::Seed;
use crate::state::CallState;
use crate::timer::{Blocking, BlockingTimer, Clock, Timer};
use config::{RetrierConfig, SamePolicy};
use hooks::Hooks;
use storage::SharedBudget;

/// The configuration of a call that borrows its retrier.
pub(crate) type Borrowed<'r, T, E, P = SamePolicy> = RetrierConfig<&'r Retrier<T, E>, P>;

/// Built once and shared: a policy, a timer, a budget, and optionally a classifier and observers.
///
/// Get one from an adapter's `retrier(policy)`, and name it in a struct by the adapter's alias:
/// `Retrier<MyError>`. Make one for each thing that you depend on, since each can fail by itself.
///
/// With `std` it is `Clone`, and clones share the budget. Without, share it by reference.
pub struct Retrier<T, E> {
    policy: Policy,
    timer: T,
    budget: Option<SharedBudget>,
    seed: Seed,
    /// How many seeds a fixed one has given out.
    draws: Word32,
    hooks: Hooks<E>,
    #[cfg(feature = "std")]
    pacer: Option<crate::Pacer>,
}

impl<T: Clock, E> Retrier<T, E> {
    /// A retrier with the default [`Budget`]. Each adapter's `retrier` is this, with the timer and
    /// the seed filled in.
    pub fn new(policy: Policy, timer: T, seed: impl Into<Seed>) -> Self {
        Self {
            policy,
            timer,
            budget: Some(Budget::new().into()),
            seed: seed.into(),
            draws: Word32::new(),
            hooks: Hooks::new(),
            #[cfg(feature = "std")]
            pacer: None,
        }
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
        Self { budget: Some(budget.into()), ..self }
    }

    /// Removes the budget, so that every call gets its whole schedule even in an outage.
    #[must_use]
    pub fn no_budget(self) -> Self {
        Self { budget: None, ..self }
    }

    /// Makes each attempt wait for its turn once any has been throttled, so a classifier must give
    /// those failures the kind `Throttled`. Retriers with clones of one pacer share its queue.
    #[cfg(feature = "std")]
    #[must_use]
    pub fn pacer(self, pacer: crate::Pacer) -> Self {
        Self { pacer: Some(pacer), ..self }
    }

    /// Fixes the jitter. Calls still differ from each other, but the whole sequence repeats from
    /// run to run. The first call to fail uses `seed` itself, as [`Policy::start`] does.
    #[must_use]
    pub fn seed(self, seed: u64) -> Self {
        Self { seed: Seed::Fixed(seed), draws: Word32::new(), ..self }
    }

    /// The policy.
    pub fn get_policy(&self) -> &Policy {
        &self.policy
    }

    /// The timer.
    pub fn get_timer(&self) -> &T {
        &self.timer
    }

    /// The budget, unless it was removed.
    pub fn get_budget(&self) -> Option<&Budget> {
        self.budget.as_deref()
    }

    pub(crate) fn config(&self) -> Borrowed<'_, T, E>
    where
        T: Clock,
    {
        RetrierConfig::new(self, SamePolicy)
    }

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
    pub fn run<F, Fut, V>(&self, operation: F) -> Call<Borrowed<'_, T, E>, Repeating<T, F, Fut>>
    where
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<V, E>>,
    {
        Call::from_parts(self.config(), Running::new(Repeat::new(operation)))
    }

    /// [`run`](Self::run) for an operation that wants to know about its [`Attempt`].
    #[inline]
    pub fn run_with<F, Fut, V>(
        &self,
        operation: F,
    ) -> Call<Borrowed<'_, T, E>, Repeating<T, WithAttempt<F>, Fut>>
    where
        F: FnMut(Attempt) -> Fut,
        Fut: Future<Output = Result<V, E>>,
    {
        Call::from_parts(self.config(), Running::new(Repeat::new(WithAttempt(operation))))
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
    pub fn call<V>(&self) -> Call<Borrowed<'_, T, E>, Manual<V, E>> {
        Call::manual(self.config())
    }
}

impl<T: BlockingTimer, E> Retrier<Blocking<T>, E> {
    /// Retries a blocking `operation`; finish with [`wait`](Call::wait).
    ///
    /// Nothing can interrupt it, so it must keep to [`Attempt::time_left`] by itself.
    #[inline]
    pub fn run<F, V>(
        &self,
        operation: F,
    ) -> Call<Borrowed<'_, Blocking<T>, E>, Function<WithAttempt<F>, V, E>>
    where
        F: FnMut(Attempt) -> Result<V, E>,
    {
        Call::from_parts(self.config(), Function::new(WithAttempt(operation)))
    }
}

/// Options of a [`Retrier`]'s calls alone.
impl<'r, T: Clock, E, Op, K, O, X, R> Call<Borrowed<'r, T, E>, Op, K, O, X, R> {
    /// Replaces the retrier's policy for this call. The budget is still shared. It goes before `until`.
    #[inline]
    pub fn policy(
        self,
        policy: Policy,
    ) -> Call<Borrowed<'r, T, E, Option<Policy>>, Op, K, O, X, R> {
        self.replace_policy(policy)
    }
}

impl<'r, T: Clock, E, P, Op, K, O, X, R> Call<Borrowed<'r, T, E, P>, Op, K, O, X, R>
where
    P: Borrow<Option<Policy>>,
{
    #[inline]
    pub(crate) fn replace_policy(
        self,
        policy: Policy,
    ) -> Call<Borrowed<'r, T, E, Option<Policy>>, Op, K, O, X, R> {
        let Driver { mut call, classifier, observer, form, flags } = self.driver;
        let config = RetrierConfig::new(call.config.retrier, Some(policy));
        let call = CallGuard::new(config, mem::replace(&mut call.state, CallState::new()));
        let driver = Driver { call, classifier, observer, form, flags };
        Call { driver, operation: self.operation, cancel: self.cancel }
    }
}

/// The clone shares the budget. A fixed seed is split, so the clone's waits differ.
#[cfg(feature = "std")]
impl<T: Clone, E> Clone for Retrier<T, E> {
    fn clone(&self) -> Self {
        Self {
            policy: self.policy,
            timer: self.timer.clone(),
            budget: self.budget.clone(),
            seed: match self.seed {
                Seed::Fixed(_) => Seed::Fixed(mix(!self.next_seed())),
                random => random,
            },
            draws: Word32::new(),
            hooks: self.hooks.clone(),
            pacer: self.pacer.clone(),
        }
    }
}

impl<T, E> fmt::Debug for Retrier<T, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut f = f.debug_struct("Retrier");
        f.field("policy", &self.policy).field("budget", &self.get_budget()).finish_non_exhaustive()
    }
}

#[cfg(feature = "defmt")]
impl<T, E> defmt::Format for Retrier<T, E> {
    fn format(&self, f: defmt::Formatter<'_>) {
        defmt::write!(f, "Retrier({}, {})", self.policy, self.get_budget());
    }
}
