//! The parts of a [`Call`](crate::Call), for those who write a front end such as a middleware.
//!
//! A front end supplies an [`Operation`], which starts attempts, and passes it to
//! [`Call::new`](crate::Call::new). Everything else here appears only in a call's type.

mod cancel;
mod engine;
mod finish;
mod hooks;
mod operation;
mod settings;
mod settle;
mod steps;
pub(crate) mod turn;

pub use cancel::{Cancel, CancelOn, NoCancel};
pub use finish::{
    Detailed, Finish, FromInterrupted, Interruptible, IntoError, OnInterrupt, Uninterrupted,
    WithReport,
};
pub use hooks::{
    Classify, ClassifyOk, Hooks, Interest, Observe, OnRetry, Verdict, Veto, When, WhenOk,
};
pub use operation::{
    Function, Manual, Operation, Outcome, Repeat, Running, Start, TryFuture, WithAttempt,
};
pub use settings::{OneOff, Overridden, Settings};
pub use steps::Steps;

pub use crate::decide::terms::{Plan, Terms};
pub use crate::guarded::{Guard, Guarded};
pub use crate::timer::Clock;

pub(crate) use operation::{Single, poll_some};
