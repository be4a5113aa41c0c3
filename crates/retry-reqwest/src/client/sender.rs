//! Sends one request, as often as it is asked to, as far as the response's head.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use futures_util::FutureExt;
use http::{Extensions, HeaderMap};
use reqwest::{Request, RequestBuilder, Response};
use reqwest_middleware::Next;
use retry_core::{Attempt, Failure};
use retry_http::Eligibility;

use super::Inner;
use crate::error::{ApiError, BoxError};
use crate::platform::{BoxFuture, Rebuild, noting_redirects};
use crate::transport::{AlreadyRetried, classify};

pub(super) struct Sender<'a> {
    pub client: Arc<Inner>,
    /// What the next attempt sends. `None` once the only copy has gone.
    pub request: Option<Request>,
    repeats: bool,
    rebuild: Option<Rebuild<'a>>,
}

impl<'a> Sender<'a> {
    pub fn new(
        client: Arc<Inner>,
        request: Request,
        eligibility: Eligibility,
        rebuild: Option<Rebuild<'a>>,
    ) -> Self {
        Self { client, request: Some(request), repeats: eligibility != Eligibility::Never, rebuild }
    }

    /// Whether the request has a body that can be sent only once.
    #[cfg(not(target_family = "wasm"))]
    pub fn is_one_shot(&self) -> bool {
        self.request.as_ref().is_none_or(crate::transport::is_one_shot)
    }

    /// `extra` replaces any headers of the same names, in this attempt only.
    pub fn send(
        &mut self,
        attempt: impl FnOnce() -> Attempt,
        extra: HeaderMap,
    ) -> BoxFuture<'a, Result<Response, ApiError>> {
        let spare = self.request.as_ref().filter(|_| self.repeats).and_then(Request::try_clone);
        let mut request = std::mem::replace(&mut self.request, spare).expect("a request to send");
        request.headers_mut().extend(extra);
        let Some(rebuild) = &mut self.rebuild else { return execute(&self.client, request) };
        let client = self.client.clone();
        let builder = RequestBuilder::from_parts(client.http.as_ref().clone(), request);
        let finishing = rebuild(builder, attempt());
        Box::pin(async move {
            let request = finishing.await.map_err(unfinished)?.build().map_err(ApiError::unsent)?;
            execute(&client, request).await
        })
    }
}

/// An inner call has done its own retrying, so its failure is final here.
fn unfinished(error: BoxError) -> ApiError {
    match error.downcast_ref::<ApiError>().map(ApiError::kind) {
        Some(kind) => ApiError::new(Failure::permanent(kind).not_applied(), Some(error)),
        None => ApiError::unsent(error),
    }
}

/// Without middleware the future is far smaller, and holds neither the client nor the request.
fn execute(
    client: &Arc<Inner>,
    request: Request,
) -> BoxFuture<'static, Result<Response, ApiError>> {
    if !client.has_middleware {
        return Box::pin(watch(client.http.as_ref().execute(request)).map(
            |(response, redirected)| {
                response.map_err(|error| ApiError::transport(error.into(), !redirected))
            },
        ));
    }
    let client = client.clone();
    Box::pin(async move {
        let mut extensions = Extensions::new();
        extensions.insert(AlreadyRetried);
        let (response, redirected) =
            watch(client.http.execute_with_extensions(request, &mut extensions)).await;
        let first_hop = !redirected && extensions.get::<Reached>().is_none();
        response.map_err(|error| ApiError::transport(error, first_hop))
    })
}

/// Also says whether the request was redirected.
async fn watch<F: Future>(request: F) -> (F::Output, bool) {
    let (mut request, mut redirected) = (pin!(request), false);
    poll_fn(|cx| {
        let (poll, now) = noting_redirects(|| request.as_mut().poll(cx));
        redirected |= now;
        poll.map(|output| (output, redirected))
    })
    .await
}

/// An extension which says that a request of this attempt may have reached the server.
#[derive(Clone)]
struct Reached;

/// The innermost middleware. One above it may fail in a request of its own after ours went
/// through, with an error that looks as if ours was never sent.
pub(super) fn witness<'a>(
    request: Request,
    extensions: &'a mut Extensions,
    next: Next<'a>,
) -> BoxFuture<'a, reqwest_middleware::Result<Response>> {
    Box::pin(async move {
        let result = next.run(request, extensions).await;
        if result.as_ref().err().is_none_or(|error| classify(error, true).may_have_applied()) {
            extensions.insert(Reached);
        }
        result
    })
}
