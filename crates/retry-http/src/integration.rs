//! What this project's HTTP front ends share. It has no promise of stability.

pub use crate::call::{
    Describe, HttpConfig, HttpRetrier, RequestFacts, Revise, add_idempotency_key,
};
pub use crate::collect::Collector;
pub use crate::download::{ContentRange, Decision, Download, DownloadOptions, Head, is_partial};
pub use crate::origins::{Origin, PerOrigin};
pub use crate::transport::{causes, classify_connect_error, is_refused_stream};
