//! A scripted HTTP server on loopback, for tests, the demo and the benchmarks.

mod reply;
mod server;

pub use reply::{Ending, Reply};
pub use server::{Protocol, Seen, Server, closed_port};
