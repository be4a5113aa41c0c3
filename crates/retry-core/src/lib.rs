//! Retrying that never repeats a write by accident, keeps to its time limits, and says why it
//! stopped. This crate decides and drives; an adapter such as `retry-tokio` supplies the timer and
//! re-exports everything here.
//!
//! ```
//! use retry_core::{MockTimer, Policy, Retrier, classify_io, secs};
//! use std::io;
//!
//! const POLICY: Policy = Policy::new().attempt_timeout(secs(10));
//!
//! // In a program, this is `retry_tokio::retrier(POLICY)`.
//! let retrier = Retrier::new(POLICY, MockTimer::auto(), 7).classify(classify_io);
//! let call = retrier.run_with(|attempt| async move {
//!     match attempt.number() {
//!         1 => Err(io::Error::from(io::ErrorKind::ConnectionRefused)),
//!         _ => Ok("hello"),
//!     }
//! });
//! assert_eq!(pollster::block_on(call)?, "hello");
//! # io::Result::Ok(())
//! ```
//!
//! | To | See |
//! |---|---|
//! | Say how often and how long | [`Policy`], [`Schedule`], [`Backoff`], [`Jitter`] |
//! | Say what is worth retrying | [`Failure`], [`Kind`] |
//! | Run an operation | [`Retrier`], [`Call`], [`RetryLayer`] |
//! | Write safely | [`Call::write`], [`Call::transaction`], [`classify_sqlstate`], `Retrier::batch` |
//! | Poll, or keep a stream alive | [`Call::until`], [`Retrier::reconnect`] |
//! | Learn what happened | [`Report`], [`Interrupted`], [`Failed`], [`Observer`] |
//! | Protect a struggling server | [`Budget`], [`Breaker`], `Pacer` |
//! | Test without a runtime | [`Machine`], `MockTimer` |
//! | Support another runtime | [`Timer`] |
//!
//! The crate needs neither `std` nor an allocator. Its features are all off by default:
//!
//! | Feature | Adds |
//! |---|---|
//! | `std` | `classify_io`, `Pacer`, `MockTimer`, seeds from the operating system, and a `Clone` retrier |
//! | `serde` | Policies and budgets in TOML, JSON or YAML |
//! | `tracing`, `metrics` | The observers `Tracing` and `Metrics` |
//! | `defmt` | `defmt::Format` |

#![no_std]
#![allow(clippy::type_complexity, reason = "a call's type lists its options")]

#[cfg(feature = "std")]
extern crate std;

// These decide. Time, seeds and outcomes arrive as arguments.
mod atomic;
mod attempt;
mod breaker;
mod budget;
mod failure;
mod machine;
#[cfg(feature = "std")]
mod pace;
mod policy;
mod report;
mod sqlstate;
mod state;
mod time;

// These drive calls, and nothing above imports them.
#[cfg(feature = "std")]
mod batch;
mod call;
mod classifier;
mod error;
#[doc(hidden)]
pub mod integration;
#[cfg(feature = "std")]
mod io;
#[cfg(feature = "std")]
mod mock;
mod observer;
mod poll;
mod reconnect;
mod retrier;
mod seed;
mod service;
mod span;
#[cfg(feature = "std")]
mod std_time;
#[cfg(any(feature = "tracing", feature = "metrics"))]
mod telemetry;
mod timer;

pub use attempt::Attempt;
pub use breaker::{Breaker, Circuit, Permit};
pub use budget::Budget;
pub use call::blocking::retry_blocking_on;
pub use call::{Call, retry_on};
pub use error::{Failed, Interrupted};
pub use failure::{Failure, Kind};
#[cfg(feature = "std")]
pub use io::classify_io;
pub use machine::{Machine, Step};
#[cfg(feature = "std")]
pub use mock::{MockSleep, MockTimer};
pub use observer::{Event, Observer, Retrying, Wait};
#[cfg(feature = "std")]
pub use pace::{Pacer, Ticket};
pub use policy::Policy;
pub use policy::backoff::Backoff;
pub use policy::jitter::{Jitter, SplitMix64};
pub use policy::schedule::Schedule;
pub use policy::setting::{InvalidSetting, UnknownName};
pub use poll::{Limit, Unfinished};
pub use reconnect::Reconnect;
pub use report::{Report, StopReason};
pub use retrier::Retrier;
pub use retrier::any_error::AnyError;
pub use retrier::converting::ConvertingRetrier;
pub use seed::Seed;
pub use service::{
    BreakerLayer, BreakerService, Layer, Request, RetryLayer, RetryService, Service,
};
pub use sqlstate::classify_sqlstate;
#[cfg(feature = "metrics")]
pub use telemetry::metrics::Metrics;
#[cfg(feature = "tracing")]
pub use telemetry::tracing::Tracing;
pub use time::{Instant, millis, secs};
pub use timer::{Blocking, BlockingTimer, Timer};
