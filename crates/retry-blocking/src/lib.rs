//! Retries for code that blocks. Everything in [`retry_core`] is re-exported.
//!
//! Nothing can interrupt a blocking attempt. So a [`Retrier`] hands the operation its time limit,
//! and an attempt that succeeds late still succeeds.
//!
//! ```no_run
//! use retry_blocking::{Policy, classify_io, retrier, retry, secs};
//! use std::net::{SocketAddr, TcpStream};
//!
//! let text = retry(|| std::fs::read_to_string("status.txt")).wait()?;
//!
//! let address = SocketAddr::from(([127, 0, 0, 1], 5432));
//! let retrier = retrier(Policy::new().attempt_timeout(secs(2))).classify(classify_io);
//! let stream = retrier
//!     .run(|attempt| TcpStream::connect_timeout(&address, attempt.time_left().unwrap()))
//!     .wait()?;
//! # std::io::Result::Ok(())
//! ```
//!
//! Firmware without an executor turns off `std`, turns on `embedded-hal`, and calls
//! `retry_with_delay`.

#![cfg_attr(not(feature = "std"), no_std)]

#[cfg(feature = "embedded-hal")]
mod delay;
#[cfg(feature = "std")]
mod thread;

#[cfg(feature = "embedded-hal")]
pub use delay::{DelayTimer, retry_with_delay};

retry_core::export_names!();

#[cfg(feature = "std")]
pub use thread::{Retrier, ThreadTimer, retrier, retry};
