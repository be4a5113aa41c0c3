use futures_util::TryFutureExt;
use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{Error, Middleware, Next, Result};
use retry_core::driver::{Manual, Veto};
use retry_core::{Call, Failure, Policy, StopReason};
use retry_http::front_end::{HttpRetrier, HttpSettings};
use retry_http::{Eligibility, Rules};

use crate::options::retrier_options;
use crate::platform::{BoxFuture, Timer, retrier};
use crate::transport::{AlreadyRetried, classify, origin};

/// Retries in a `reqwest-middleware` stack, with a budget for each origin.
///
/// - `with_extension` gives a request a [`Mark`](crate::Mark), or a [`Policy`] of its own.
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
    no_redirects: bool,
}

impl RetryMiddleware {
    /// Retries by `policy` and the standard rules.
    pub fn new(policy: Policy) -> Self {
        Self { shared: HttpRetrier::new(retrier(policy), Rules::standard()), no_redirects: false }
    }

    #[cfg(feature = "serde")]
    fn policy(mut self, policy: Policy) -> Self {
        self.shared.retrier = self.shared.retrier.policy(policy);
        self
    }

    retrier_options!(Error);

    /// States that the client was built with `redirect::Policy::none()`.
    ///
    /// [`Rules::resend_unprocessed`] needs this. A middleware cannot see redirects, and after one,
    /// a refused connection does not prove that the first server did nothing.
    pub fn client_follows_no_redirects(self) -> Self {
        Self { no_redirects: true, ..self }
    }

    async fn send(
        &self,
        mut request: Request,
        extensions: &mut Extensions,
        next: Next<'_>,
    ) -> Result<Response> {
        let judge = if self.no_redirects { judge::<true> } else { judge::<false> };
        let settings = HttpSettings::new(
            &self.shared,
            judge,
            request.method(),
            origin(request.url()),
            extensions,
        );
        if settings.eligibility() == Eligibility::IfUnprocessed && !self.no_redirects {
            return Err(Error::middleware(std::io::Error::other(
                "`resend_unprocessed` is on, but needs a client that follows no redirects: \
                 build one, and call `RetryMiddleware::client_follows_no_redirects`",
            )));
        }
        settings.add_key(request.headers_mut());
        let repeats = settings.eligibility() != Eligibility::Never;
        let mut spare =
            repeats.then(|| request.try_clone()).flatten().map(|copy| (copy, extensions.clone()));
        let call = Call::<_, Manual<Response, Error>>::manual(settings);
        let veto = Veto(spare.is_none().then_some(StopReason::NotReplayable));
        let mut call = call.hook(veto).on_interrupt(Error::middleware);
        loop {
            let attempt = next.clone().run(request, extensions).map_err(redact);
            if let Some(result) = call.attempt(attempt).await {
                return result;
            }
            let (copy, original) = spare.expect("a vetoed call does not wait");
            spare = copy.try_clone().map(|copy| (copy, original.clone()));
            (request, *extensions) = (copy, original);
        }
    }
}

impl Default for RetryMiddleware {
    fn default() -> Self {
        Self::new(Policy::new())
    }
}

// Written out, since `async_trait` would box a second future around `send`.
impl Middleware for RetryMiddleware {
    fn handle<'s, 'e, 'n, 'f>(
        &'s self,
        request: Request,
        extensions: &'e mut Extensions,
        next: Next<'n>,
    ) -> BoxFuture<'f, Result<Response>>
    where
        's: 'f,
        'e: 'f,
        'n: 'f,
    {
        match extensions.get::<AlreadyRetried>() {
            Some(_) => next.run(request, extensions),
            None => Box::pin(self.send(request, extensions, next)),
        }
    }
}

fn judge<const FIRST_HOP: bool>(rules: &Rules, outcome: &Result<Response>) -> Option<Failure> {
    match outcome {
        Ok(response) => rules.classify_status(response.status(), response.headers()),
        Err(error) => Some(classify(error, FIRST_HOP)),
    }
}

/// reqwest prints an error's whole URL, and observers log errors.
fn redact(mut error: Error) -> Error {
    if let Some(url) = error.url_mut() {
        url.set_query(None);
        url.set_fragment(None);
        let _ = (url.set_username(""), url.set_password(None));
    }
    error
}
