use std::future::ready;
use std::io;
use std::sync::{Arc, Mutex};

use metrics_util::debugging::{DebugValue, DebuggingRecorder};
use pollster::block_on;

use super::*;

struct Down;

impl Service<()> for Down {
    type Response = ();
    type Error = io::Error;

    async fn call(&mut self, (): ()) -> io::Result<()> {
        Err(io::ErrorKind::ConnectionReset.into())
    }
}

/// An abort, a miss, a poll, an outage that drains the budget, and a breaker that opens and probes.
fn eventful(observer: impl Observer<io::Error> + Send + Sync + 'static) {
    let (retrier, timer) = mock(EXACT);
    let retrier = retrier.classify(classify_io).budget(Budget::new().capacity(4)).observe(observer);
    let fail = |kind: io::ErrorKind| move || ready(Err::<(), _>(io::Error::new(kind, "SECRET")));
    let _ = block_on(
        retrier.run(std::future::pending::<io::Result<()>>).cancel_on(timer.sleep(secs(1))),
    );
    let _ = block_on(retrier.run(fail(io::ErrorKind::NotFound)));
    let _ = block_on(
        retrier
            .run_with(|attempt| ready(Ok(attempt.number())))
            .until(|&n| n == 2, Limit::attempts(2)),
    );
    let down = || retrier.run(fail(io::ErrorKind::ConnectionReset));
    let _ = block_on(futures_util::future::join_all([down(), down(), down(), down(), down()]));
    let _ = block_on(down());
    let breaker = Breaker::new().min_calls(1);
    let mut service = BreakerLayer::new(&breaker, &retrier).layer(Down);
    for wait in [0, 0, 5] {
        timer.advance(secs(wait));
        let _ = block_on(service.call(()));
    }
}

#[derive(Clone, Default)]
struct Log(Arc<Mutex<Vec<u8>>>);

impl io::Write for Log {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().unwrap().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

fn traced(observer: Tracing) -> String {
    logged(|| eventful(observer)).replace(" retry.name=\"db\"", "")
}

fn logged(work: impl FnOnce()) -> String {
    let log = Log::default();
    let writer = log.clone();
    let subscriber = tracing_subscriber::fmt().without_time().with_max_level(tracing::Level::TRACE);
    tracing::subscriber::with_default(
        subscriber.with_writer(move || writer.clone()).finish(),
        work,
    );
    String::from_utf8(log.0.lock().unwrap().clone()).unwrap()
}

#[test]
fn tracing_tells_the_story_at_the_right_levels() {
    let log = traced(Tracing::http("db"));
    for line in [
        "DEBUG retry: cancelled after 1 attempt in 1.0s retry.attempts=1 retry.stop=\"cancelled\"\n",
        " INFO retry: failed (not_found) after 1 attempt",
        "DEBUG retry: not yet retry.attempt=1 retry.delay=1.0\n",
        "TRACE retry: attempt retry.attempt=1\n",
        "TRACE retry: attempt retry.attempt=2 http.request.resend_count=1\n",
        " WARN retry: retrying retry.attempt=1 retry.delay=1.0 error.type=\"network\"\n",
        "DEBUG retry: held back by the budget retry.attempt=1 retry.delay=0.",
        "ERROR retry: failed (network) after 2 attempts in 3.0s: its time ran out while the retry budget held it back retry.attempts=2 retry.stop=\"budget\"",
        " WARN retry: circuit breaker changed retry.circuit=\"open\"\n",
        "DEBUG retry: rejected by an open circuit breaker",
        " INFO retry: circuit breaker changed retry.circuit=\"half_open\"\n",
    ] {
        assert!(log.contains(line), "{line:?} is not in:\n{log}");
    }
    assert!(!log.contains("SECRET") && !traced(Tracing::new("db")).contains("resend_count"));
}

/// Each series that `work` records, with its labels and its count, in order.
fn series(work: impl FnOnce()) -> Vec<String> {
    let recorder = DebuggingRecorder::new();
    metrics::with_local_recorder(&recorder, work);
    let recorded =
        recorder.snapshotter().snapshot().into_vec().into_iter().map(|(key, _, _, value)| {
            let labels = Vec::from_iter(key.key().labels().map(metrics::Label::value)).join(",");
            let count = match value {
                DebugValue::Counter(count) => count,
                DebugValue::Histogram(values) => values.len() as u64,
                DebugValue::Gauge(_) => unreachable!(),
            };
            format!("{} {labels} {count}", key.key().name())
        });
    Vec::from_iter(std::collections::BTreeSet::from_iter(recorded))
}

#[test]
fn metrics_count_each_event() {
    // The trace of the same calls has a line for each hold.
    let holds = traced(Tracing::new("db")).matches("held back by the budget").count();
    let expected = [
        "retry.attempts db 19",
        "retry.call.duration db 10",
        "retry.calls db,attempts,network 3",
        "retry.calls db,budget,network 3",
        "retry.calls db,cancelled 1",
        "retry.calls db,circuit_open,throttled 1",
        "retry.calls db,permanent,not_found 1",
        "retry.calls db,succeeded 1",
        "retry.circuit.changes db,half_open 1",
        "retry.circuit.changes db,open 2",
        "retry.failures db,network 15",
        "retry.failures db,not_found 1",
        &format!("retry.postponements db {holds}"),
        "retry.wait.duration db 12",
    ];
    assert_eq!(series(|| eventful(Metrics::new("db"))), expected);
}

#[test]
fn metrics_count_an_error_that_no_classifier_knows() {
    let (retrier, metrics) = (mock(EXACT).0, Metrics::new("db"));
    assert_eq!(format!("{metrics:?}"), "Metrics(\"db\")");
    let recorded = series(|| _ = block_on(retrier.run(down).observe(metrics).detailed()));
    for line in ["retry.calls db,attempts,unknown 1", "retry.failures db,unknown 3"] {
        assert!(recorded.contains(&line.into()), "{line:?} is not in {recorded:?}");
    }
}

#[test]
fn histograms_declare_their_unit() {
    let recorder = DebuggingRecorder::new();
    metrics::with_local_recorder(&recorder, || eventful(Metrics::new("db")));
    let series = recorder.snapshotter().snapshot().into_vec();
    let histograms = series.iter().filter(|series| matches!(series.3, DebugValue::Histogram(_)));
    assert_eq!(
        Vec::from_iter(histograms.map(|series| series.1)),
        [Some(metrics::Unit::Seconds); 2]
    );
}

#[test]
fn an_operations_own_events_carry_its_attempt() {
    let run = |tracing: Tracing| {
        let (retrier, timer) = mock(EXACT.max_attempts(2));
        let operation = || async {
            timer.sleep(secs(1)).await;
            tracing::info!("inside");
            down().await
        };
        logged(|| _ = block_on(retrier.observe(tracing).run(operation).detailed()))
    };
    let log = run(Tracing::new("db").with_spans());
    let spans = Vec::from_iter(log.lines().filter(|line| line.contains("attempt{")));
    assert!(spans.len() == 2 && spans.iter().all(|line| line.ends_with("inside")), "{log}");
    assert!(spans[1].contains(r#"attempt{retry.name="db" retry.attempt=2}"#), "{log}");
    assert!(!run(Tracing::new("db")).contains("attempt{"));
}
