use core::fmt;
use core::time::Duration;
use std::sync::{Arc, OnceLock};
use std::vec::Vec;

use metrics::{Key, Label, Level, Metadata, Unit, describe_histogram, with_recorder};

use super::error_type;
use crate::breaker::Circuit;
use crate::failure::Kind;
use crate::observer::{Event, Observer};
use crate::report::StopReason;

/// An observer that records through the `metrics` crate. Every label has a small, fixed set of values.
#[derive(Clone)]
pub struct Metrics {
    name: &'static str,
    keys: Arc<Keys>,
}

// Each counts up to its enum's last variant.
const KINDS: usize = Kind::Unknown as usize + 1;
const REASONS: usize = StopReason::Cancelled as usize + 1;
const CIRCUITS: usize = Circuit::HalfOpen as usize + 1;

/// Each series' key is made once, since making one allocates and hashes. The recorder is still asked
/// for the series each time, because it may differ from thread to thread.
#[derive(Default)]
struct Keys {
    attempts: OnceLock<Key>,
    failures: [OnceLock<Key>; KINDS],
    waits: OnceLock<Key>,
    postponements: OnceLock<Key>,
    circuits: [OnceLock<Key>; CIRCUITS],
    /// The last of each row is for a call with no failure to name.
    calls: [[OnceLock<Key>; KINDS + 1]; REASONS],
    durations: OnceLock<Key>,
}

type Labels<'a> = &'a [(&'static str, Option<&'static str>)];

const METADATA: Metadata<'_> = Metadata::new(module_path!(), Level::INFO, Some(module_path!()));

impl Metrics {
    /// `name` says what is being called, as the label `retry.name`. It keeps a table of keys, so make
    /// it once and clone it.
    pub fn new(name: &'static str) -> Self {
        Self { name, keys: Arc::default() }
    }

    fn count(&self, key: &OnceLock<Key>, metric: &'static str, labels: Labels<'_>) {
        let key = key.get_or_init(|| self.key(metric, labels));
        with_recorder(|recorder| recorder.register_counter(key, &METADATA)).increment(1);
    }

    fn record(
        &self,
        key: &OnceLock<Key>,
        metric: &'static str,
        about: &'static str,
        time: Duration,
    ) {
        let key = key.get_or_init(|| {
            describe_histogram!(metric, Unit::Seconds, about);
            self.key(metric, &[])
        });
        with_recorder(|recorder| recorder.register_histogram(key, &METADATA)).record(time);
    }

    fn key(&self, metric: &'static str, labels: Labels<'_>) -> Key {
        let named = [("retry.name", Some(self.name))];
        let labels =
            named.iter().chain(labels).filter_map(|&(name, value)| Some(Label::new(name, value?)));
        Key::from_parts(metric, Vec::from_iter(labels))
    }
}

impl<E> Observer<E> for Metrics {
    fn observe(&self, event: &Event<'_, E>) {
        let keys = &*self.keys;
        match *event {
            Event::Attempt { .. } => self.count(&keys.attempts, "retry.attempts", &[]),
            Event::Failure { failure, .. } => {
                let labels = [("error.type", Some(failure.kind().as_str()))];
                self.count(&keys.failures[failure.kind() as usize], "retry.failures", &labels);
            }
            Event::Retry(ref retry) => self.record(
                &keys.waits,
                "retry.wait.duration",
                "The wait before a retry",
                retry.delay(),
            ),
            Event::NotYet(_) => {}
            Event::Postponed(_) => self.count(&keys.postponements, "retry.postponements", &[]),
            Event::Circuit(circuit) => {
                let labels = [("retry.circuit", Some(circuit.as_str()))];
                self.count(&keys.circuits[circuit as usize], "retry.circuit.changes", &labels);
            }
            Event::Stop { report, .. } => {
                let (reason, kind) =
                    (report.reason(), report.kind().map_or(KINDS, |kind| kind as usize));
                let labels =
                    [("retry.stop", Some(reason.as_str())), ("error.type", error_type(&report))];
                self.count(&keys.calls[reason as usize][kind], "retry.calls", &labels);
                self.record(
                    &keys.durations,
                    "retry.call.duration",
                    "A whole call, with its waits",
                    report.elapsed(),
                );
            }
        }
    }
}

impl fmt::Debug for Metrics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Metrics").field(&self.name).finish()
    }
}
