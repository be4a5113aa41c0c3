use std::pin::Pin;
use std::task::{Context, Poll};

use http::{Extensions, StatusCode};
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next, Result};
use retry_core::driver::{Manual, Terms, Veto};
use retry_core::{Call, Failure, Policy, StopReason};
use retry_http::front_end::{HttpRetrier, HttpSettings};
use retry_http::{Eligibility, Rules};

use crate::options::retrier_options;
use crate::platform::{BoxFuture, Timer, retrier};
use crate::redact::{keep_path, redact};
use crate::transport::{AlreadyRetried, classify, is_one_shot, request_facts};

/// Retries in a `reqwest-middleware` stack, with a budget for each origin.
///
/// - `with_extension` gives a request a [`Mark`](crate::Mark), or a [`Policy`] of its own. The
///   time limits that this leaves unset stay the middleware's.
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
    /// [`Rules::resend_unprocessed`] needs this. A middleware cannot see a second request, whose
    /// refused connection would look like proof that the first did nothing.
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
        let judge = if self.single_hop { judge::<true> } else { judge::<false> };
        let (rules, base) = (&self.shared.rules, Terms::policy(&self.shared.retrier));
        let (mark, own) = (extensions.get().copied(), extensions.get().copied());
        let facts = request_facts(rules, base, &request, mark, own);
        let settings = HttpSettings::new(&self.shared, judge, facts);
        let eligibility = settings.eligibility();
        if eligibility == Eligibility::IfUnprocessed && !self.single_hop {
            let refusal = std::io::Error::other(
                "`resend_unprocessed` is on, but needs a client that follows no redirects: \
                 build one, and call `RetryMiddleware::single_hop`",
            );
            return Box::pin(std::future::ready(Err(Error::middleware(refusal))));
        }
        settings.add_key(request.headers_mut());
        let one_shot = is_one_shot(&request).then_some(StopReason::NotReplayable);
        let call = Call::<_, Manual<Response, Error>>::manual(settings);
        let mut call = call.hook(Veto(one_shot)).on_interrupt(Error::middleware);

        if eligibility == Eligibility::Never || one_shot.is_some() {
            let attempt = Redacted(next.run(request, extensions));
            return Box::pin(async move {
                call.attempt(attempt).await.expect("a vetoed call does not wait")
            });
        }
        Box::pin(async move {
            let original = extensions.clone();
            loop {
                let attempt =
                    next.clone().run(request.try_clone().expect("not a stream"), extensions);
                if let Some(result) = call.attempt(Redacted(attempt)).await {
                    return result;
                }
                extensions.clone_from(&original);
            }
        })
    }
}

fn judge<const SINGLE: bool>(
    rules: &Rules,
    outcome: &Result<Response>,
) -> Option<(Failure, Option<StatusCode>)> {
    match outcome {
        Ok(response) => {
            let status = response.status();
            Some((rules.classify_status(status, response.headers())?, Some(status)))
        }
        Err(error) => Some((classify(error, SINGLE), None)),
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
