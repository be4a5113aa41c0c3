//! Ready-made observers. They record kinds and counts, never an error's text, which may hold a
//! secret. `docs/telemetry.md` lists what they emit.

#[cfg(feature = "metrics")]
pub(crate) mod metrics;
#[cfg(feature = "tracing")]
pub(crate) mod tracing;

use crate::failure::Kind;
use crate::report::Report;

/// OpenTelemetry's `error.type`. An abort is not an error.
fn error_type(report: &Report) -> Option<&'static str> {
    report.kind().filter(|&kind| kind != Kind::Aborted).map(Kind::as_str)
}
