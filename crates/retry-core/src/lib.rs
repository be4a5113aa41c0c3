//! Retrying that never repeats a write by accident, always ends in bounded time, and says why it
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
//! | Poll, or keep a stream alive | [`Call::until`], [`Retrier::reconnect`] |
//! | Learn what happened | [`Report`], [`Interrupted`], [`Failed`], [`Observer`] |
//! | Protect a struggling server | [`Budget`], [`Breaker`] |
//! | Test without a runtime | [`Machine`], `MockTimer` |
//! | Support another runtime | [`Timer`] |
//!
//! The crate needs neither `std` nor an allocator. Its features are all off by default:
//!
//! | Feature | Adds |
//! |---|---|
//! | `std` | `classify_io`, `MockTimer`, seeds from the operating system, and a `Clone` retrier |
//! | `serde` | Policies and budgets in TOML, JSON or YAML |
//! | `tracing`, `metrics` | The observers `Tracing` and `Metrics` |
//! | `defmt` | `defmt::Format` |

#![no_std]

#[cfg(feature = "std")]
extern crate std;

mod call;
#[cfg(feature = "serde")]
pub mod config;
mod decide;
pub mod driver;
mod error;
mod guarded;
#[cfg(feature = "std")]
mod io;
#[cfg(feature = "std")]
mod mock;
mod observer;
mod reconnect;
mod request;
mod retrier;
mod seed;
mod service;
mod shells;
#[cfg(feature = "std")]
mod std_time;
#[cfg(any(feature = "tracing", feature = "metrics"))]
mod telemetry;
mod timer;
mod until;

pub use call::{BlockingCall, Call, RetryCall, retry_blocking_on, retry_on};
pub use decide::backoff::Backoff;
pub use decide::breaker::{Breaker, Circuit, Permit};
pub use decide::budget::Budget;
pub use decide::failure::{Failure, Kind};
pub use decide::jitter::{Jitter, SplitMix64};
pub use decide::machine::{Machine, Step};
pub use decide::policy::Policy;
pub use decide::progress::Attempt;
pub use decide::report::{Report, StopReason};
pub use decide::schedule::Schedule;
pub use decide::setting::{InvalidSetting, UnknownName};
pub use decide::time::{Instant, millis, secs};
pub use error::{Failed, Interrupted};
#[cfg(feature = "std")]
pub use io::classify_io;
#[cfg(feature = "std")]
pub use mock::{MockSleep, MockTimer};
pub use observer::{Event, Observer, Retrying, Wait};
pub use reconnect::Reconnect;
pub use request::Request;
pub use retrier::{Held, Retrier, SharedBudget};
pub use seed::Seed;
pub use service::{BreakerLayer, BreakerService, Layer, RetryLayer, RetryService, Service};
#[cfg(feature = "metrics")]
pub use telemetry::metrics::Metrics;
#[cfg(feature = "tracing")]
pub use telemetry::tracing::Tracing;
pub use timer::{Blocking, BlockingTimer, Timer};
pub use until::{Limit, Unfinished};
