use crate::decide::report::{Report, StopReason};
use crate::error::{Failed, Interrupted};

/// Turns the end of a call into its result.
pub trait Finish<T, E> {
    /// What the call returns.
    type Output;

    /// Whether every result carries the elapsed time, which costs two clock reads.
    const TIMED: bool = false;

    /// `outcome` is the last attempt's, or `None` if the call was interrupted. `report` reads the clock.
    fn finish(
        &mut self,
        outcome: Option<Result<T, E>>,
        reason: StopReason,
        report: impl FnOnce() -> Report,
    ) -> Self::Output;
}

/// An error type that can say "timed out" or "cancelled". Implement `From<Interrupted>` to get it.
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

/// The result of `retry(op)`, which nothing can interrupt.
#[derive(Debug)]
pub struct Uninterrupted(pub(crate) ());

impl<T, E> Finish<T, E> for Uninterrupted {
    type Output = Result<T, E>;

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn finish(
        &mut self,
        outcome: Option<Result<T, E>>,
        _: StopReason,
        _: impl FnOnce() -> Report,
    ) -> Self::Output {
        match outcome {
            Some(outcome) => outcome,
            None => unreachable!(),
        }
    }
}

/// The caller's own result, with an interruption converted by `From`.
#[derive(Debug)]
pub struct IntoError;

impl<T, E: FromInterrupted> Finish<T, E> for IntoError {
    type Output = Result<T, E>;

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn finish(
        &mut self,
        outcome: Option<Result<T, E>>,
        reason: StopReason,
        report: impl FnOnce() -> Report,
    ) -> Self::Output {
        OnInterrupt(E::from).finish(outcome, reason, report)
    }
}

/// From [`Call::on_interrupt`](crate::Call::on_interrupt).
#[derive(Debug)]
pub struct OnInterrupt<F>(pub(crate) F);

impl<T, E, F: FnMut(Interrupted) -> E> Finish<T, E> for OnInterrupt<F> {
    type Output = Result<T, E>;

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn finish(
        &mut self,
        outcome: Option<Result<T, E>>,
        _: StopReason,
        report: impl FnOnce() -> Report,
    ) -> Self::Output {
        match outcome {
            Some(outcome) => outcome,
            None => Err(self.0(Interrupted(report()))),
        }
    }
}

/// From [`Call::detailed`](crate::Call::detailed).
#[derive(Debug)]
pub struct Detailed;

impl<T, E> Finish<T, E> for Detailed {
    type Output = Result<T, Failed<E>>;
    const TIMED: bool = true;

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn finish(
        &mut self,
        outcome: Option<Result<T, E>>,
        _: StopReason,
        report: impl FnOnce() -> Report,
    ) -> Self::Output {
        match outcome {
            Some(Ok(value)) => Ok(value),
            failed => Err(Failed { report: report(), error: failed.and_then(Result::err) }),
        }
    }
}

/// From [`Call::with_report`](crate::Call::with_report).
#[derive(Debug)]
pub struct WithReport<R>(pub(crate) R);

impl<T, E, R: Finish<T, E>> Finish<T, E> for WithReport<R> {
    type Output = (R::Output, Report);
    const TIMED: bool = true;

    #[cfg_attr(not(target_os = "none"), inline(always))]
    fn finish(
        &mut self,
        outcome: Option<Result<T, E>>,
        reason: StopReason,
        report: impl FnOnce() -> Report,
    ) -> Self::Output {
        let report = report();
        (self.0.finish(outcome, reason, || report), report)
    }
}

/// A form of result that can express an interruption.
#[diagnostic::on_unimplemented(
    message = "`retry(op)` cannot be interrupted",
    note = "use `retrier(policy).run(op)` for timeouts and cancellation"
)]
pub trait Interruptible {}

impl Interruptible for IntoError {}
impl Interruptible for Detailed {}
impl<F> Interruptible for OnInterrupt<F> {}
impl<R: Interruptible> Interruptible for WithReport<R> {}
