//! A retrier that knows how to make its error from an interruption.

use core::future::Pending;

use super::{Borrowed, Retrier};
use crate::attempt::Attempt;
use crate::call::blocking::Function;
use crate::call::operation::{Manual, WithAttempt};
use crate::call::result::OnInterrupt;
use crate::call::{Call, Repeating};
use crate::error::Interrupted;
use crate::timer::{Blocking, BlockingTimer, Timer};

impl<T, E> Retrier<T, E> {
    /// Does [`Call::on_interrupt`] for every call, so that an error type which is not yours needs no
    /// `From<Interrupted>`. It is the last step in building a retrier.
    pub fn on_interrupt(self, convert: fn(Interrupted) -> E) -> ConvertingRetrier<T, E> {
        ConvertingRetrier { retrier: self, convert }
    }
}

/// From [`Retrier::on_interrupt`]. Its methods are the retrier's. `T` is the adapter's timer, as in
/// `ConvertingRetrier<TokioTimer, MyError>`.
#[must_use]
pub struct ConvertingRetrier<T, E> {
    retrier: Retrier<T, E>,
    convert: fn(Interrupted) -> E,
}

type Converting<'r, T, E, Op> =
    Call<Borrowed<'r, T, E>, Op, (), (), Pending<()>, OnInterrupt<fn(Interrupted) -> E>>;

impl<T, E> ConvertingRetrier<T, E> {
    /// The retrier inside, for its settings.
    pub fn get_ref(&self) -> &Retrier<T, E> {
        &self.retrier
    }
}

impl<T: Timer, E> ConvertingRetrier<T, E> {
    /// As [`Retrier::run`].
    pub fn run<F, Fut, V>(&self, operation: F) -> Converting<'_, T, E, Repeating<T, F, Fut>>
    where
        F: FnMut() -> Fut,
        Fut: Future<Output = Result<V, E>>,
    {
        self.retrier.run(operation).on_interrupt(self.convert)
    }

    /// As [`Retrier::run_with`].
    pub fn run_with<F, Fut, V>(
        &self,
        operation: F,
    ) -> Converting<'_, T, E, Repeating<T, WithAttempt<F>, Fut>>
    where
        F: FnMut(Attempt) -> Fut,
        Fut: Future<Output = Result<V, E>>,
    {
        self.retrier.run_with(operation).on_interrupt(self.convert)
    }

    /// As [`Retrier::call`].
    pub fn call<V>(&self) -> Converting<'_, T, E, Manual<V, E>> {
        self.retrier.call().on_interrupt(self.convert)
    }

    /// As [`Retrier::batch`].
    #[cfg(feature = "std")]
    pub fn batch<'i, I: Clone, F, Fut>(
        &self,
        items: &'i mut std::vec::Vec<I>,
        send: F,
    ) -> Converting<
        '_,
        T,
        E,
        crate::call::future::Running<crate::batch::Batch<'i, I, F, Fut>, T::Sleep>,
    >
    where
        F: FnMut(std::vec::Vec<I>) -> Fut,
        Fut: Future<Output = Result<std::vec::Vec<I>, E>>,
    {
        self.retrier.batch(items, send).on_interrupt(self.convert)
    }
}

impl<T: BlockingTimer, E> ConvertingRetrier<Blocking<T>, E> {
    /// As the blocking [`Retrier::run`].
    pub fn run<F, V>(
        &self,
        operation: F,
    ) -> Converting<'_, Blocking<T>, E, Function<WithAttempt<F>, V, E>>
    where
        F: FnMut(Attempt) -> Result<V, E>,
    {
        self.retrier.run(operation).on_interrupt(self.convert)
    }
}

#[cfg(feature = "std")]
impl<T: Clone, E> Clone for ConvertingRetrier<T, E> {
    fn clone(&self) -> Self {
        self.retrier.clone().on_interrupt(self.convert)
    }
}

impl<T, E> core::fmt::Debug for ConvertingRetrier<T, E> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        self.retrier.fmt(f)
    }
}
