//! Everything that decides. Time, seeds and outcomes arrive as arguments; nothing here reads a
//! clock, waits, or imports the driver.

pub(crate) mod atomic;
pub(crate) mod backoff;
pub(crate) mod breaker;
pub(crate) mod budget;
mod explain;
pub(crate) mod failure;
pub(crate) mod jitter;
pub(crate) mod machine;
pub(crate) mod policy;
pub(crate) mod progress;
pub(crate) mod report;
pub(crate) mod schedule;
pub(crate) mod setting;
mod streak;
pub(crate) mod terms;
pub(crate) mod time;
