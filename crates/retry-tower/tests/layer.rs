//! The layer for any request, in invented time.

use std::future::{Ready, ready};
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll};

use retry_tokio::{Backoff, Failure, Jitter, Kind, Policy, millis, retrier, secs};
use retry_tower::{Request, RetryLayer};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, service_fn};

const EXACT: Policy = Policy::new().jitter(Jitter::None);

type Readiness = Poll<Result<(), BoxError>>;

/// Fails every call, and panics at one that its own `poll_ready` did not precede.
#[derive(Default)]
struct Strict {
    ready: bool,
    calls: Arc<Mutex<u32>>,
    /// What readiness says once there has been a call.
    later: Option<fn() -> Readiness>,
}

impl Clone for Strict {
    fn clone(&self) -> Self {
        Self { ready: false, calls: self.calls.clone(), later: self.later }
    }
}

impl<R> Service<R> for Strict {
    type Response = ();
    type Error = BoxError;
    type Future = Ready<Result<(), BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        let later = self.later.filter(|_| *self.calls.lock().unwrap() > 0);
        later.map_or(Poll::Ready(Ok(())), |later| later()).map_ok(|()| self.ready = true)
    }

    fn call(&mut self, _: R) -> Self::Future {
        assert!(std::mem::take(&mut self.ready), "called without readiness");
        *self.calls.lock().unwrap() += 1;
        ready(Err("down".into()))
    }
}

async fn run<R>(strict: Strict, request: Request<R>) -> (u32, String) {
    let (calls, layer) =
        (strict.calls.clone(), RetryLayer::new(retrier(EXACT.attempt_timeout(secs(10)))));
    let error = layer.layer(strict).clone().oneshot(request).await.unwrap_err();
    (*calls.lock().unwrap(), error.to_string())
}

#[tokio::test(start_paused = true)]
async fn readiness_precedes_each_attempt_and_only_a_marked_request_repeats() {
    struct NotClone;
    assert_eq!(run(Strict::default(), Request::retryable(())).await, (3, "down".into()));
    assert_eq!(run(Strict::default(), Request::once(NotClone)).await, (1, "down".into()));
}

#[tokio::test(start_paused = true)]
async fn waiting_for_readiness_is_under_the_timeout_and_its_failure_is_final() {
    let never = Strict { later: Some(|| Poll::Pending), ..Strict::default() };
    let expected =
        "timed out after 3 attempts in 7.0s (`attempt_timeout` is 2s): no attempts are left";
    assert_eq!(
        run(never, Request::retryable(()).attempt_timeout(secs(2))).await,
        (1, expected.into())
    );
    let broken = Strict { later: Some(|| Poll::Ready(Err("broken".into()))), ..Strict::default() };
    assert_eq!(run(broken, Request::retryable(())).await, (1, "broken".into()));
}

#[tokio::test(start_paused = true)]
async fn no_permit_is_held_during_a_wait() {
    let connections = Arc::new(Semaphore::new(1));
    let layer = RetryLayer::new(retrier(EXACT));
    let service =
        ServiceBuilder::new()
            .layer(layer.classify_ok(|(busy, _): &(bool, _)| {
                busy.then_some(Failure::transient(Kind::Server))
            }))
            .concurrency_limit(1)
            .service_fn(move |busy: bool| {
                let connections = connections.clone();
                async move { Ok::<_, BoxError>((busy, connections.acquire_owned().await?)) }
            });
    let start = Instant::now();
    let retrying = tokio::spawn(service.clone().oneshot(Request::retryable(true)));
    sleep(millis(500)).await;
    drop(service.oneshot(Request::once(false)).await.unwrap());
    assert_eq!(start.elapsed(), millis(500));
    assert!(retrying.await.unwrap().unwrap().0);
}

#[tokio::test(start_paused = true)]
async fn a_request_is_signed_after_the_wait() {
    let (start, policy) =
        (Instant::now(), EXACT.max_delay(secs(90)).backoff(Backoff::constant(secs(90))));
    let service = ServiceBuilder::new()
        .layer(RetryLayer::new(retrier(policy)))
        .map_request(|tokens: Vec<Instant>| [tokens, vec![Instant::now()]].concat())
        .service_fn(async |tokens: Vec<Instant>| match start.elapsed().is_zero() {
            true => Err(BoxError::from("down")),
            false => Ok(tokens),
        });
    assert_eq!(service.oneshot(Request::retryable(vec![])).await.unwrap(), [start + secs(90)]);
}

#[test]
fn it_runs_on_smol_and_allocates_nothing() {
    let policy = EXACT.backoff(Backoff::constant(millis(1))).attempt_timeout(secs(9));
    let inner = service_fn(|fail: bool| ready(if fail { Err(None) } else { Ok(()) }));
    let mut service =
        RetryLayer::<_, Option<retry_smol::Interrupted>>::new(retry_smol::retrier(policy))
            .layer(inner);
    assert_eq!(smol::block_on(service.call(Request::retryable(true))), Err(None));

    // async-io allocates for its timers, so the count is taken on tokio, which does not.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let mut service = RetryLayer::new(retrier(policy)).layer(inner);
    let mut calls =
        || [true, false].map(|fail| runtime.block_on(service.call(Request::retryable(fail))));
    assert_eq!(calls(), [Err(None), Ok(())]);
    assert_eq!(allocation_counter::measure(|| _ = calls()).count_total, 0);
}

#[tokio::test(start_paused = true)]
async fn a_breaker_outside_counts_final_outcomes_and_its_rejection_is_not_retried() {
    let (inner, retrier) = (Strict::default(), retrier(EXACT).no_budget());
    let calls = inner.calls.clone();
    let breaker = retry_tower::BreakerLayer::new(
        retry_tokio::Breaker::new().min_calls(2).window(secs(1 << 30)),
        retrier.clone(),
    );
    let service = breaker.classify_ok(|_: &()| None).layer(RetryLayer::new(retrier).layer(inner));
    let call = async || {
        tokio::spawn(service.clone().oneshot(Request::retryable(())))
            .await
            .unwrap()
            .unwrap_err()
            .to_string()
    };
    assert_eq!([call().await, call().await], ["down"; 2]);
    assert_eq!(call().await, "rejected by an open circuit breaker: try again in 5.0s");
    assert_eq!(*calls.lock().unwrap(), 6);
    sleep(millis(5001)).await;
    assert_eq!(call().await, "down");
}
