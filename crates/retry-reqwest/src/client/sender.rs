//! Sends one request, as often as it is asked to, as far as the response's head.

use std::sync::Arc;

use http::header::{IF_MODIFIED_SINCE, IF_NONE_MATCH, RANGE};
use http::{HeaderMap, Method};
use reqwest::{Request, RequestBuilder, Response};
use retry_core::{Attempt, Failure, StopReason};
use retry_http::Mark;
use retry_http::integration::RequestFacts;

use super::Inner;
use super::dispatch::{Route, dispatch};
use crate::error::{ApiError, BoxError};
use crate::platform::{BoxFuture, Rebuild};

pub(super) struct Sender<'a> {
    pub client: Arc<Inner>,
    /// What the next attempt sends. `None` once the only copy has gone.
    pub request: Option<Request>,
    pub facts: RequestFacts,
    is_marked_once: bool,
    rebuild: Option<Rebuild<'a>>,
}

/// What an attempt asked for, which decides what counts as its answer.
#[derive(Clone, Copy)]
pub(super) struct Asked {
    pub head_only: bool,
    pub range: bool,
    /// A 304 answers it.
    pub conditional: bool,
    pub route: Route,
}

impl<'a> Sender<'a> {
    pub fn new(
        client: Arc<Inner>,
        request: Request,
        facts: RequestFacts,
        mark: Option<Mark>,
        rebuild: Option<Rebuild<'a>>,
    ) -> Self {
        let is_marked_once = mark == Some(Mark::Once);
        Self { client, request: Some(request), facts, is_marked_once, rebuild }
    }

    /// Whether the request can be sent again after `failure`. Like reqwest, we resend any method if
    /// HTTP/2 `refused` its stream, since a server does that whenever it closes a busy connection.
    pub fn can_retry(&self, failure: &Failure, refused: bool) -> Result<(), StopReason> {
        if !refused || self.is_marked_once {
            self.facts.eligibility.can_retry(failure)?;
        }
        self.request.as_ref().map(drop).ok_or(StopReason::NotReplayable)
    }

    /// `extra` replaces any headers of the same names, in this attempt only.
    pub fn send(
        &mut self,
        attempt: Attempt,
        extra: HeaderMap,
    ) -> BoxFuture<'a, Result<(Response, Asked), ApiError>> {
        let repeatable = self.request.as_ref().filter(|_| !self.is_marked_once);
        let spare = repeatable.and_then(Request::try_clone);
        let mut request = std::mem::replace(&mut self.request, spare).expect("a request to send");
        request.headers_mut().extend(extra);
        let (client, facts) = (self.client.clone(), self.facts);
        let Some(rebuild) = &mut self.rebuild else {
            return Box::pin(send(client, facts, request));
        };
        let builder = RequestBuilder::from_parts(client.transport.client.clone(), request);
        let finishing = rebuild(builder, attempt);
        Box::pin(async move {
            let request = finishing.await.map_err(unfinished)?.build().map_err(ApiError::unsent)?;
            send(client, facts, request).await
        })
    }
}

async fn send(
    client: Arc<Inner>,
    facts: RequestFacts,
    mut request: Request,
) -> Result<(Response, Asked), ApiError> {
    client.defaults.add_headers(&mut request);
    // A middleware may add any header.
    let has = |name| !client.middleware.is_empty() || client.sends_header(&request, name);
    let (range, conditional) = (has(&RANGE), has(&IF_NONE_MATCH) || has(&IF_MODIFIED_SINCE));
    let head_only = request.method() == Method::HEAD;
    let (response, route) = dispatch(&client, request).await?;
    client.shared.note_quota(&facts, response.headers());
    Ok((response, Asked { head_only, range, conditional, route }))
}

/// An inner call has done its own retrying, so its failure is final here.
fn unfinished(error: BoxError) -> ApiError {
    match error.downcast_ref::<ApiError>().map(ApiError::kind) {
        Some(kind) => ApiError::new(Failure::permanent(kind).not_applied(), Some(error)),
        None => ApiError::unsent(error),
    }
}
