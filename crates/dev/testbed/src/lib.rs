//! A scripted HTTP server on loopback, for tests, the demo and the benchmarks.

mod nginx;
mod raw;
mod reply;
mod server;

pub use nginx::Nginx;
pub use raw::{RawServer, relay};
pub use reply::{Ending, Reply};
pub use server::{Protocol, Seen, Server, closed_port};
