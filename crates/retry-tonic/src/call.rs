//! One call: its attempts on the core's loop, under the breaker.

use std::sync::Arc;

use http::{Request, Response};
use retry_core::integration::{Classify, Guarded, Single};
use retry_core::{Failure, StopReason};
use retry_http::integration::add_idempotency_key;
use retry_http::{Eligibility, Mark};
use retry_tower::Replay;
use tonic::body::Body;
use tonic::{Code, Status};
use tower_service::Service;

use crate::attempt::{PREVIOUS_ATTEMPTS, Sender};
use crate::body::ResponseBody;
use crate::ending::{end, is_due};
use crate::layer::Shared;
use crate::plan::Plan;
use crate::status::{self, BoxError, describe};

pub(crate) async fn call<S, B>(
    shared: Arc<Shared>,
    channel: S,
    request: Request<Body>,
) -> Result<Response<ResponseBody<B>>, Status>
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>> + Clone,
{
    let start = || retry(&shared, channel, request);
    let Some(breaker) = &shared.layer.breaker else { return start().await };
    let (retrier, convert) = (&shared.layer.retrier, status::from_interrupted);
    // Boxed, so that a call with no breaker has a future of half the size.
    Box::pin(Guarded::new(&**breaker, retrier, Classify(describe), convert, start)).await
}

async fn retry<S, B>(
    shared: &Arc<Shared>,
    channel: S,
    request: Request<Body>,
) -> Result<Response<ResponseBody<B>>, Status>
where
    S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>> + Clone,
{
    let (layer, plan) = (&shared.layer, Plan::new(&shared.layer, &request));
    let (mut head, body) = request.into_parts();
    if head.extensions.get() == Some(&Mark::IdempotencyKey) {
        add_idempotency_key(&mut head.headers);
    }
    let limit = if plan.eligibility == Eligibility::Never { 0 } else { layer.replay_per_call };
    let sender =
        Sender::new(plan, head, Replay::new(body, limit).sharing(shared.replay_room.clone()));

    let can_retry = |failure: &Failure| {
        if is_due(sender.deadline) {
            return Err(StopReason::Deadline);
        }
        plan.eligibility.can_retry(failure)?;
        let throttle = shared.throttle.as_ref().filter(|_| failure.may_have_applied());
        if throttle.is_some_and(|throttle| !throttle.allows_retry()) {
            return Err(StopReason::RetryThrottling);
        }
        if sender.rewind() { Ok(()) } else { Err(StopReason::NotReplayable) }
    };
    // tonic's server calls its own timeout CANCELLED.
    let is_timeout =
        |status: &Status| matches!(status.code(), Code::DeadlineExceeded | Code::Cancelled);
    // A timeout at the deadline goes on to `can_retry`, which names the real reason to stop.
    let classify = |status: &Status| match plan.classify(status) {
        failure if is_timeout(status) && is_due(sender.deadline) => failure.retryable(true),
        failure => failure,
    };
    let call = layer.retrier.call().policy(plan.policy).classify(classify);
    let mut call = call.on_interrupt(status::from_interrupted).with_report();
    let mut number = 0;
    let (outcome, report) = loop {
        number += 1;
        // An attempt that times out must not keep its place in the channel's queue.
        let mut channel = channel.clone();
        let sender = &sender;
        let attempt = async move {
            let outcome = sender.attempt(&mut channel, number, layer.retrier.get_policy()).await;
            outcome.inspect_err(|status| shared.on_status(&plan, Some(status)))
        };
        if let Some(done) = call.round(Single::new(attempt, can_retry)).await {
            break done;
        }
    };
    drop(call);
    let (deadline, may_have_applied) = (sender.deadline, sender.may_have_applied());
    sender.commit();
    let mut response = outcome.map_err(|status| end(status, report, may_have_applied, deadline))?;
    let previous = report.attempts() - 1;
    if previous > 0 {
        response.headers_mut().insert(PREVIOUS_ATTEMPTS, previous.into());
    }
    let mut throttled = shared.throttle.as_ref().map(|_| Box::new((shared.clone(), plan)));
    if response.headers().contains_key(Status::GRPC_STATUS) && throttled.take().is_some() {
        shared.on_status(&plan, None);
    }
    Ok(response.map(|body| ResponseBody::new(body, deadline, previous, throttled)))
}
