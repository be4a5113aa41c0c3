//! A scripted HTTP server on loopback, for tests, the demo and the benchmarks.

mod raw;
mod reply;
mod server;

pub use raw::{RawServer, relay};
pub use reply::{Ending, Reply};
pub use server::{Protocol, Seen, Server, closed_port};
