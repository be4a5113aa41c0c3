use tracing::{Level, event, info_span};

use super::error_type;
use crate::breaker::Circuit;
use crate::observer::{Event, Observer};
use crate::report::StopReason;

/// An observer that emits `tracing` events with the target `retry`, inside the caller's span.
#[derive(Clone, Copy, Debug)]
pub struct Tracing {
    name: &'static str,
    http: bool,
    spans: bool,
}

impl Tracing {
    /// `name` says what is being called, as the field `retry.name`.
    pub const fn new(name: &'static str) -> Self {
        Self { name, http: false, spans: false }
    }

    /// The same, with OpenTelemetry's `http.request.resend_count` once a request is resent.
    pub const fn http(name: &'static str) -> Self {
        Self { name, http: true, spans: false }
    }

    /// Also runs each attempt in an INFO span named `attempt`, with `retry.name` and `retry.attempt`,
    /// so that the operation's own events carry its number.
    #[must_use]
    pub const fn with_spans(self) -> Self {
        Self { spans: true, ..self }
    }
}

impl<E> Observer<E> for Tracing {
    fn observe(&self, event: &Event<'_, E>) {
        let resent = |attempt: u32| (self.http && attempt > 1).then(|| attempt - 1);
        macro_rules! emit {
            ($level:ident, $($rest:tt)*) => {
                event!(target: "retry", Level::$level, retry.name = self.name, $($rest)*)
            };
        }
        match event {
            Event::Attempt { number, span } => {
                if self.spans {
                    span.0.get_or_init(|| {
                        info_span!(target: "retry", "attempt", retry.name = self.name, retry.attempt = number).into()
                    });
                }
                emit!(
                    TRACE,
                    retry.attempt = number,
                    http.request.resend_count = resent(*number),
                    "attempt"
                )
            }
            // A retry or a stop follows, with the same facts.
            Event::Failure { .. } => {}
            Event::Retry(retry) => emit!(
                WARN,
                retry.attempt = retry.attempt(),
                retry.delay = retry.delay().as_secs_f64(),
                http.request.resend_count = resent(retry.attempt()),
                "error.type" = retry.failure().kind().as_str(),
                "retrying"
            ),
            Event::NotYet(wait) => emit!(
                DEBUG,
                retry.attempt = wait.attempt(),
                retry.delay = wait.delay().as_secs_f64(),
                "not yet"
            ),
            Event::Postponed(wait) => emit!(
                DEBUG,
                retry.attempt = wait.attempt(),
                retry.delay = wait.delay().as_secs_f64(),
                "held back by the budget"
            ),
            Event::Circuit(Circuit::Open) => {
                emit!(WARN, retry.circuit = "open", "circuit breaker changed")
            }
            Event::Circuit(circuit) => {
                emit!(INFO, retry.circuit = circuit.as_str(), "circuit breaker changed")
            }
            Event::Stop { report, .. } => {
                macro_rules! stop {
                    ($level:ident) => {
                        emit!(
                            $level,
                            retry.attempts = report.attempts(),
                            retry.stop = report.reason().as_str(),
                            http.request.resend_count = resent(report.attempts()),
                            "error.type" = error_type(report),
                            "{report}"
                        )
                    };
                }
                match report.reason() {
                    StopReason::Succeeded | StopReason::Cancelled | StopReason::CircuitOpen => {
                        stop!(DEBUG)
                    }
                    _ if report.kind().is_some_and(|kind| kind.is_operational()) => stop!(ERROR),
                    _ => stop!(INFO),
                }
            }
        }
    }
}
