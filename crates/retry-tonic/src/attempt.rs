//! One attempt, with the transparent retries inside it.

use std::future::poll_fn;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, PoisonError};

use http::request::Parts;
use http::{Request, Response};
use retry_core::{Backoff, Instant, Policy, Retrier, Timer, millis, secs};
use retry_http::Eligibility;
use retry_tokio::TokioTimer;
use retry_tower::{Replay, ReplayBody};
use tonic::Status;
use tonic::body::Body;
use tower_service::Service;

use crate::plan::Plan;
use crate::status::{self, BoxError, Local, describe};
use crate::timeout::{self, GRPC_TIMEOUT};

pub(crate) const PREVIOUS_ATTEMPTS: &str = "grpc-previous-rpc-attempts";

/// How a call with `waitForReady` asks for a connection, until its deadline.
const UNTIL_READY: Policy = Policy::new()
    .unlimited_attempts()
    .backoff(Backoff::exponential(millis(50), 1.6))
    .max_delay(secs(5));

/// What the attempts of one call share.
pub(crate) struct Sender {
    pub plan: Plan,
    pub deadline: Option<Instant>,
    head: Parts,
    body: Mutex<Replay<Body>>,
    /// How many requests are not known to have missed the server.
    reached: AtomicU32,
    has_resent_at_once: AtomicBool,
}

impl Sender {
    pub fn new(plan: Plan, head: Parts, body: Replay<Body>) -> Self {
        let deadline = plan.policy.get_deadline().map(|deadline| TokioTimer.now() + deadline);
        let (reached, has_resent_at_once) = Default::default();
        Self { plan, deadline, head, body: body.into(), reached, has_resent_at_once }
    }

    pub fn may_have_applied(&self) -> bool {
        self.reached.load(Relaxed) > 0
    }

    /// Cuts off the last request's reading of the body, and says whether that can be sent again.
    pub fn rewind(&self) -> bool {
        let mut body = self.body();
        body.supersede();
        body.replay().is_some()
    }

    pub fn commit(self) {
        self.body.into_inner().unwrap_or_else(PoisonError::into_inner).commit();
    }

    /// A failure to connect costs a service config's policy no attempt: before the first, the call
    /// goes through `own_policy` to get a connection.
    pub async fn attempt<S, B>(
        &self,
        channel: &mut S,
        number: u32,
        own_policy: &Policy,
    ) -> Result<Response<B>, Status>
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>>,
    {
        let policy = match self.plan {
            Plan { eligibility: Eligibility::Never, .. } => return self.send(channel).await,
            Plan { wait_for_ready: true, .. } => UNTIL_READY,
            Plan { is_configured: true, .. } if number == 1 => own_policy.get_schedule().into(),
            _ => return self.send_and_resend(channel).await,
        };
        let outcome = self.send_and_resend(channel).await;
        if !outcome.as_ref().is_err_and(|status| self.awaits_connection(status)) {
            return outcome;
        }
        let retrier: Retrier<_, Status> = retry_tokio::retrier(policy).no_budget();
        let call = retrier.call().when(|status| self.awaits_connection(status));
        let mut call = call.on_interrupt(status::from_interrupted);
        let mut done = call.attempt(std::future::ready(outcome)).await;
        loop {
            match done {
                Some(outcome) => return outcome,
                None => done = call.attempt(self.send_and_resend(channel)).await,
            }
        }
    }

    fn awaits_connection(&self, status: &Status) -> bool {
        let may_pass = |local: &Local| local.is_connect && local.failure.is_retryable();
        Local::of(status).is_some_and(may_pass) && self.rewind()
    }

    /// Once in a call, a request that a connection turned away unprocessed goes again at once.
    async fn send_and_resend<S, B>(&self, channel: &mut S) -> Result<Response<B>, Status>
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>>,
    {
        let was_turned_away =
            |local: &Local| !local.is_connect && !local.failure.may_have_applied();
        loop {
            match self.send(channel).await {
                Err(status)
                    if Local::of(&status).is_some_and(was_turned_away)
                        && !self.has_resent_at_once.swap(true, Relaxed)
                        && self.rewind() => {}
                outcome => return outcome,
            }
        }
    }

    async fn send<S, B>(&self, channel: &mut S) -> Result<Response<B>, Status>
    where
        S: Service<Request<Body>, Response = Response<B>, Error: Into<BoxError>>,
    {
        poll_fn(|cx| channel.poll_ready(cx).map_err(|error| status::from_error(error.into())))
            .await?;
        let mut head = self.head.clone();
        if let Some(deadline) = self.deadline {
            let left = deadline - TokioTimer.now();
            if left.is_zero() {
                // The call's timer ends it, with nothing sent.
                return std::future::pending().await;
            }
            head.headers.insert(GRPC_TIMEOUT, timeout::write(left));
        }
        if let previous @ 1.. = self.reached.fetch_add(1, Relaxed) {
            head.headers.insert(PREVIOUS_ATTEMPTS, previous.into());
        }
        let request = Request::from_parts(head, Body::new(self.body().reader()));
        let status = match channel.call(request).await.map_err(Into::into) {
            Ok(mut response) => match status::from_head(&mut response) {
                None => return Ok(response),
                Some(status) => status,
            },
            Err(error) => status::from_error(error),
        };
        if !describe(&status).may_have_applied() {
            self.reached.fetch_sub(1, Relaxed);
        }
        Err(status)
    }

    fn body(&self) -> MutexGuard<'_, Replay<Body>> {
        self.body.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
