use std::pin::Pin;
use std::task::{Context, Poll};

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next, Result};
use retry_core::integration::Single;
use retry_core::{Call, Failure, Policy, StopReason};
use retry_http::integration::{HttpConfig, HttpRetrier};
use retry_http::{Eligibility, Outcome, Rules};

use crate::options::retrier_options;
use crate::platform::{BoxFuture, Timer, retrier};
use crate::redact::{keep_path, redact};
use crate::transport::{AlreadyRetried, classify, request_facts, request_policy};

/// Retries in a `reqwest-middleware` stack, with a budget for each origin.
///
/// - `with_extension` gives a request a [`Mark`](crate::Mark), a [`PaceKey`](crate::PaceKey), or a
///   [`Policy`] of its own. The time limits that this leaves unset stay the middleware's.
/// - A stream or a multipart form cannot be copied, so it is sent once.
/// - Middleware added after this one runs again on each attempt, with the extensions as they were.
/// - An attempt ends when the response's head arrives. If our timeout ends the call, the error is
///   `Error::Middleware` holding an [`Interrupted`](crate::Interrupted).
/// - The last response or error comes back as it was, except that an error's URL loses its query
///   and credentials.
/// - reqwest resends an HTTP/2 refusal twice by itself. To count those as attempts, build its
///   client with `.retry(reqwest::retry::never())`.
#[derive(Debug)]
#[must_use]
pub struct RetryMiddleware {
    shared: HttpRetrier<Timer, Error>,
    single_hop: bool,
}

impl RetryMiddleware {
    /// Retries by `policy` and the standard rules.
    pub fn new(policy: Policy) -> Self {
        Self { shared: HttpRetrier::new(retrier(policy), Rules::standard()), single_hop: false }
    }

    #[cfg(feature = "serde")]
    fn policy(mut self, policy: Policy) -> Self {
        self.shared.retrier = self.shared.retrier.policy(policy);
        self
    }

    retrier_options!(Error);

    /// States that an attempt is a single request: the client was built with
    /// `redirect::Policy::none()`, and no middleware inside this one sends another after it.
    ///
    /// [`Rules::resend_unprocessed`] and [`Rules::web_api`] need this for mutations. A middleware
    /// cannot see a second request, whose refusal would look like proof that the first did nothing.
    pub fn single_hop(self) -> Self {
        Self { single_hop: true, ..self }
    }
}

impl Default for RetryMiddleware {
    fn default() -> Self {
        Self::new(Policy::new())
    }
}

// Written out, since `async_trait` would box a second future around ours.
impl Middleware for RetryMiddleware {
    fn handle<'s, 'e, 'n, 'f>(
        &'s self,
        mut request: Request,
        extensions: &'e mut Extensions,
        next: Next<'n>,
    ) -> BoxFuture<'f, Result<Response>>
    where
        's: 'f,
        'e: 'f,
        'n: 'f,
    {
        if extensions.get::<AlreadyRetried>().is_some() {
            return next.run(request, extensions);
        }
        let (mark, pace_key) = (extensions.get().copied(), extensions.get().copied());
        let facts = request_facts(&self.shared.rules, &mut request, mark, pace_key);
        let eligibility = facts.eligibility;
        let needs_proof =
            matches!(eligibility, Eligibility::IfUnprocessed | Eligibility::IfTurnedAway);
        if needs_proof && !self.single_hop {
            let refusal = std::io::Error::other(
                "the rules resend an unprocessed mutation (`resend_unprocessed`, `web_api` or \
                 `status_unprocessed`), which needs a client that follows no redirects: build one, \
                 and call `RetryMiddleware::single_hop`",
            );
            return Box::pin(std::future::ready(Err(Error::middleware(refusal))));
        }
        let policy =
            request_policy(self.shared.retrier.get_policy(), &request, extensions.get().copied());
        let describe = if self.single_hop { describe::<true> } else { describe::<false> };
        let config = HttpConfig::new(&self.shared, describe, facts, policy);
        let mut call = Call::manual(config).on_interrupt(Error::middleware);
        Box::pin(async move {
            let original = extensions.clone();
            loop {
                let spare =
                    if eligibility == Eligibility::Never { None } else { request.try_clone() };
                let has_spare = spare.as_ref().map(drop).ok_or(StopReason::NotReplayable);
                let can_retry = move |failure: &_| eligibility.can_retry(failure).and(has_spare);
                let attempt = Redacted(next.clone().run(request, extensions));
                match (call.round(Single::new(attempt, can_retry)).await, spare) {
                    (Some(result), _) => return result,
                    (None, Some(spare)) => request = spare,
                    (None, None) => unreachable!("a request with no spare has no wait"),
                }
                extensions.clone_from(&original);
            }
        })
    }
}

fn describe<'a, const SINGLE: bool>(
    rules: &Rules,
    outcome: &'a Result<Response>,
) -> (Option<Failure>, Outcome<'a>) {
    match outcome {
        Ok(response) => {
            let (status, headers) = (response.status(), response.headers());
            let failure = rules.classify_status(status, headers);
            let failure = if SINGLE { failure } else { failure.map(Failure::maybe_applied) };
            let mut head = Outcome::head(status, headers);
            head.url = Some(response.url().as_str());
            (failure, head)
        }
        Err(error) => (Some(classify(error, SINGLE)), Outcome::error(error)),
    }
}

/// An attempt whose error loses its URL's secrets. reqwest prints the whole URL, and observers log errors.
struct Redacted<'a>(BoxFuture<'a, Result<Response>>);

impl Future for Redacted<'_> {
    type Output = Result<Response>;

    #[inline]
    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        // In place, since each move of a response costs several nanoseconds.
        let mut polled = self.0.as_mut().poll(cx);
        if let Poll::Ready(Err(error)) = &mut polled {
            redact(error, keep_path);
        }
        polled
    }
}
