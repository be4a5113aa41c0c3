use metrics::{counter, histogram};

use super::error_type;
use crate::observer::{Event, Observer};

/// An observer that records through the `metrics` crate. Every label has a small, fixed set of values.
#[derive(Clone, Copy, Debug)]
pub struct Metrics {
    name: &'static str,
}

impl Metrics {
    /// `name` says what is being called, as the label `retry.name`.
    pub const fn new(name: &'static str) -> Self {
        Self { name }
    }
}

impl<E> Observer<E> for Metrics {
    fn observe(&self, event: &Event<'_, E>) {
        let name = ("retry.name", self.name);
        match event {
            Event::Attempt { .. } => counter!("retry.attempts", &[name]).increment(1),
            Event::Failure { failure, .. } => {
                counter!("retry.failures", &[name, ("error.type", failure.kind().as_str())])
                    .increment(1);
            }
            Event::Retry(retry) => histogram!("retry.wait.duration", &[name]).record(retry.delay()),
            Event::NotYet(_) => {}
            Event::Postponed(_) => counter!("retry.postponements", &[name]).increment(1),
            Event::Circuit(circuit) => {
                counter!("retry.circuit.changes", &[name, ("retry.circuit", circuit.as_str())])
                    .increment(1);
            }
            Event::Stop { report, .. } => {
                let stop = ("retry.stop", report.reason().as_str());
                match error_type(report) {
                    Some(kind) => counter!("retry.calls", &[name, stop, ("error.type", kind)]),
                    None => counter!("retry.calls", &[name, stop]),
                }
                .increment(1);
                histogram!("retry.call.duration", &[name]).record(report.elapsed());
            }
        }
    }
}
