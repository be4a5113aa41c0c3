//! One attempt's way through the middleware to reqwest, and the evidence that it was never sent.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

use http::Extensions;
use reqwest::{Request, Response};
use reqwest_middleware::{ClientWithMiddleware, Middleware, Next};

use super::Inner;
use crate::error::ApiError;
use crate::platform::BoxFuture;
use crate::transport::{AlreadyRetried, classify};

/// How an attempt came by its response.
#[derive(Clone, Copy)]
pub(super) struct Route {
    pub was_redirected: bool,
    /// It is known to have been one request, so the response speaks of the whole attempt.
    pub is_single: bool,
}

/// Sends `request` as far as the response's head.
pub(super) async fn dispatch(
    client: &Arc<Inner>,
    request: Request,
) -> Result<(Response, Route), ApiError> {
    if client.middleware.is_empty() {
        let (result, redirected) = client.transport.execute(request).await;
        let single = !redirected && !client.transport.hides_requests;
        let response = result.map_err(|error| ApiError::transport(error.into(), single))?;
        return Ok((response, Route { was_redirected: redirected, is_single: single }));
    }
    Box::pin(through_middleware(client, request)).await
}

async fn through_middleware(
    client: &Arc<Inner>,
    request: Request,
) -> Result<(Response, Route), ApiError> {
    let witness = Arc::new(Witness {
        client: client.clone(),
        begun: 0.into(),
        unsent: 0.into(),
        redirected: false.into(),
    });
    let stack = client.middleware.iter().cloned().chain([witness.clone() as _]);
    let stack = ClientWithMiddleware::new(client.transport.client.clone(), Box::from_iter(stack));
    let mut extensions = Extensions::new();
    extensions.insert(AlreadyRetried);
    let result = stack.execute_with_extensions(request, &mut extensions).await;
    let response =
        result.map_err(|error| ApiError::transport(error, witness.saw_nothing_sent()))?;
    let was_redirected = witness.redirected.load(Relaxed);
    let sent = witness.begun.load(Relaxed) - witness.unsent.load(Relaxed);
    let is_single = sent == 1 && !was_redirected && !client.transport.hides_requests;
    Ok((response, Route { was_redirected, is_single }))
}

/// The innermost middleware of one attempt. Those above it may send the request several times, drop
/// it half way, or fail in a request of their own, so their error alone proves nothing.
struct Witness {
    client: Arc<Inner>,
    begun: AtomicU32,
    /// How many of those ended with the proof that they were never sent.
    unsent: AtomicU32,
    redirected: AtomicBool,
}

impl Witness {
    fn saw_nothing_sent(&self) -> bool {
        let begun = self.begun.load(Relaxed);
        begun > 0 && begun == self.unsent.load(Relaxed)
    }
}

impl Middleware for Witness {
    fn handle<'s, 'e, 'n, 'f>(
        &'s self,
        request: Request,
        _: &'e mut Extensions,
        _: Next<'n>,
    ) -> BoxFuture<'f, reqwest_middleware::Result<Response>>
    where
        's: 'f,
        'e: 'f,
        'n: 'f,
    {
        Box::pin(async move {
            self.begun.fetch_add(1, Relaxed);
            let (result, redirected) = self.client.transport.execute(request).await;
            self.redirected.fetch_or(redirected, Relaxed);
            let single = !redirected && !self.client.transport.hides_requests;
            let result = result.map_err(Into::into);
            if result.as_ref().is_err_and(|error| !classify(error, single).may_have_applied()) {
                self.unsent.fetch_add(1, Relaxed);
            }
            result
        })
    }
}
