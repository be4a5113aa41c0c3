//! The forms of a call's result. The loop returns an [`Ended`], and each form wraps that.

use crate::error::{Failed, Interrupted};
use crate::report::Report;

/// How a call ended.
#[derive(Debug)]
pub struct Ended<T, E> {
    /// The last attempt's outcome, or `None` if the call was interrupted.
    pub outcome: Option<Result<T, E>>,
    /// The facts about the call.
    pub report: Report,
}

impl<T, E> Ended<T, E> {
    #[inline]
    fn or_else(self, convert: impl FnOnce(Interrupted) -> E) -> Result<T, E> {
        match self.outcome {
            Some(outcome) => outcome,
            None => Err(convert(Interrupted(self.report))),
        }
    }
}

/// A form of result.
pub trait ResultForm<T, E> {
    /// What the call returns.
    type Output;

    /// Makes the result.
    fn finish(&mut self, ended: Ended<T, E>) -> Self::Output;

    /// Makes the caller's error from an interruption, if this form can.
    #[inline]
    fn convert(&mut self, _interrupted: Interrupted) -> Option<E> {
        None
    }

    /// Whether a successful attempt's value ends the call.
    #[inline]
    fn is_done(&mut self, _value: &T) -> bool {
        true
    }
}

/// `From<Interrupted>`. It exists for its error message.
#[diagnostic::on_unimplemented(
    message = "this call can time out or be cancelled, but `{Self}` cannot express that",
    label = "needs `{Self}: From<Interrupted>`",
    note = "if the type is yours, add `impl From<Interrupted> for {Self}`,",
    note = "or convert in place with `.on_interrupt(|interrupted| ..)`,",
    note = "or call `.detailed()`, which wraps any error"
)]
pub trait FromInterrupted: From<Interrupted> {}

#[diagnostic::do_not_recommend]
impl<E: From<Interrupted>> FromInterrupted for E {}

/// The caller's own result, with no way to express an interruption. `retry(op)` has none.
#[derive(Debug)]
pub struct Uninterrupted(pub(super) ());

impl<T, E> ResultForm<T, E> for Uninterrupted {
    type Output = Result<T, E>;

    #[inline]
    fn finish(&mut self, ended: Ended<T, E>) -> Result<T, E> {
        ended.or_else(|_| unreachable!())
    }
}

/// The caller's own result, with an interruption converted by `From`.
#[derive(Debug)]
pub struct ByFrom;

impl<T, E: FromInterrupted> ResultForm<T, E> for ByFrom {
    type Output = Result<T, E>;

    #[inline]
    fn finish(&mut self, ended: Ended<T, E>) -> Result<T, E> {
        ended.or_else(E::from)
    }

    fn convert(&mut self, interrupted: Interrupted) -> Option<E> {
        Some(interrupted.into())
    }
}

/// From [`Call::on_interrupt`](crate::Call::on_interrupt).
#[derive(Debug)]
pub struct OnInterrupt<F>(pub(super) F);

impl<T, E, F: FnMut(Interrupted) -> E> ResultForm<T, E> for OnInterrupt<F> {
    type Output = Result<T, E>;

    #[inline]
    fn finish(&mut self, ended: Ended<T, E>) -> Result<T, E> {
        ended.or_else(&mut self.0)
    }

    fn convert(&mut self, interrupted: Interrupted) -> Option<E> {
        Some(self.0(interrupted))
    }
}

/// From [`Call::detailed`](crate::Call::detailed). `R` only converts timeouts for the classifier.
#[derive(Debug)]
pub struct Detailed<R>(pub(super) R);

impl<T, E, R: ResultForm<T, E>> ResultForm<T, E> for Detailed<R> {
    type Output = Result<T, Failed<E>>;

    #[inline]
    fn finish(&mut self, Ended { outcome, report }: Ended<T, E>) -> Self::Output {
        match outcome {
            Some(Ok(value)) => Ok(value),
            failed => Err(Failed { report, error: failed.and_then(Result::err) }),
        }
    }

    fn convert(&mut self, interrupted: Interrupted) -> Option<E> {
        self.0.convert(interrupted)
    }
}

/// From [`Call::with_report`](crate::Call::with_report).
#[derive(Debug)]
pub struct WithReport<R>(pub(super) R);

impl<T, E, R: ResultForm<T, E>> ResultForm<T, E> for WithReport<R> {
    type Output = (R::Output, Report);

    #[inline]
    fn finish(&mut self, ended: Ended<T, E>) -> Self::Output {
        let report = ended.report;
        (self.0.finish(ended), report)
    }

    fn convert(&mut self, interrupted: Interrupted) -> Option<E> {
        self.0.convert(interrupted)
    }

    fn is_done(&mut self, value: &T) -> bool {
        self.0.is_done(value)
    }
}

/// A form that is still the caller's own `Result`, so that replacing it loses nothing.
#[diagnostic::on_unimplemented(
    message = "this call's result is wrapped already",
    note = "call `on_interrupt` first, then one of `detailed` and `until`, and then `with_report`"
)]
pub trait Unwrapped {
    /// What is left of it inside a wrapper. That asks nothing of the error type.
    type Inner;

    /// Makes it ready to be wrapped.
    fn into_inner(self) -> Self::Inner;
}

impl Unwrapped for Uninterrupted {
    type Inner = Self;

    fn into_inner(self) -> Self {
        self
    }
}

impl Unwrapped for ByFrom {
    type Inner = Uninterrupted;

    fn into_inner(self) -> Uninterrupted {
        Uninterrupted(())
    }
}

impl<F> Unwrapped for OnInterrupt<F> {
    type Inner = Self;

    fn into_inner(self) -> Self {
        self
    }
}

/// A form that can express an interruption.
#[diagnostic::on_unimplemented(
    message = "`retry(op)` cannot be interrupted",
    note = "use `retrier(policy).run(op)` for timeouts and cancellation"
)]
pub trait Interruptible {}

impl Interruptible for ByFrom {}
impl<R> Interruptible for Detailed<R> {}
impl<F> Interruptible for OnInterrupt<F> {}
impl<R: Interruptible> Interruptible for WithReport<R> {}
