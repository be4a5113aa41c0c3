//! The HTTP crates against real servers on loopback.

mod api;
mod connecting;
mod download;
mod download_files;
mod download_later;
mod download_replies;
mod front_ends;
mod ledger;
mod middleware;
mod redirects;
mod settings;
mod streams;
mod table;
mod tower_layer;
mod transport;
mod web_apis;

use retry_core::{Backoff, Policy, millis, secs};

/// Short waits. The deadline is far off, so that a noisy machine cannot cost a call an attempt.
const QUICK: Policy = Policy::new().backoff(Backoff::constant(millis(2))).deadline(secs(60));
/// For cases that stall.
const IMPATIENT: Policy = QUICK.attempt_timeout(millis(400));
