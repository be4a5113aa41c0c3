//! Redirects. reqwest follows them under the user's policy, and we note each one: its errors do not
//! show them, and it passes most secrets on to another origin.

use std::cell::RefCell;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use http::header::{self, HeaderName, HeaderValue};
use http::{Method, StatusCode};
use reqwest::redirect::Policy;
use reqwest::{Client, Request, Response, Url};

tokio::task_local! {
    /// The redirects of one request. Its scope is that request's future, and nothing else runs in it.
    static HOPS: RefCell<Vec<(StatusCode, Url)>>;
}

/// The secrets that reqwest itself keeps from another origin.
const REMOVED_BY_REQWEST: [HeaderName; 3] =
    [header::AUTHORIZATION, header::COOKIE, header::PROXY_AUTHORIZATION];

/// A header whose name has one of these in it is taken for a secret.
const SECRET_WORDS: [&str; 11] = [
    "auth",
    "cookie",
    "credential",
    "csrf",
    "jwt",
    "key",
    "pass",
    "secret",
    "session",
    "signature",
    "token",
];

pub(super) fn has_secret_name(name: &str) -> bool {
    !name.ends_with("idempotency-key") && SECRET_WORDS.iter().any(|word| name.contains(word))
}

/// `policy`, noting each redirect for [`follow`].
pub(super) fn noting_hops(policy: Policy) -> Policy {
    Policy::custom(move |attempt| {
        let _ =
            HOPS.try_with(|hops| hops.borrow_mut().push((attempt.status(), attempt.url().clone())));
        policy.redirect(attempt)
    })
}

/// Sends `request`, and says whether it met a redirect. No secret reaches another origin.
/// `secret_defaults` names the secrets among the client's default headers.
pub(super) async fn follow(
    client: &Client,
    mut request: Request,
    secret_defaults: &[HeaderName],
) -> (reqwest::Result<Response>, bool) {
    let would_leak =
        secrets(&request).chain(secret_defaults).any(|name| !REMOVED_BY_REQWEST.contains(name));
    let mut spare = would_leak.then(|| Box::new(copy(&mut request)));
    let mut sending = pin!(client.execute(request));
    // reqwest yields after its policy approves a redirect, before it sends anything to the new URL.
    // If that URL has another origin, its future is dropped there and we make the request.
    let sent = poll_fn(|cx| {
        let polled = sending.as_mut().poll(cx);
        HOPS.with(|hops| match (polled, hops.borrow().as_slice()) {
            (Poll::Ready(result), hops) => Poll::Ready(Ok((result, !hops.is_empty()))),
            (Poll::Pending, hops @ [.., (_, url)]) => {
                let leaving = spare.take_if(|spare| spare.url().origin() != url.origin());
                leaving.map_or(Poll::Pending, |spare| Poll::Ready(Err(redirected(spare, hops))))
            }
            (Poll::Pending, []) => Poll::Pending,
        })
    });
    match HOPS.scope(RefCell::default(), sent).await {
        Ok(done) => done,
        Err(mut request) => {
            for name in Vec::from_iter(secrets(&request).cloned()) {
                request.headers_mut().remove(name);
            }
            // A default header cannot be removed from a request, only replaced.
            for name in secret_defaults {
                request.headers_mut().insert(name, HeaderValue::from_static(""));
            }
            (HOPS.scope(RefCell::default(), client.execute(*request)).await, true)
        }
    }
}

fn secrets(request: &Request) -> impl Iterator<Item = &HeaderName> {
    let headers = request.headers().iter();
    let secrets =
        headers.filter(|(name, value)| value.is_sensitive() || has_secret_name(name.as_str()));
    secrets.map(|(name, _)| name)
}

/// A copy of `request`, less its body if that is a stream. No redirect that keeps a stream is followed.
fn copy(request: &mut Request) -> Request {
    request.try_clone().unwrap_or_else(|| {
        let stream = request.body_mut().take();
        let copy = request.try_clone().expect("a request with no body");
        *request.body_mut() = stream;
        copy
    })
}

/// What `request` has become after `hops` (RFC 9110, section 15.4).
fn redirected(mut request: Box<Request>, hops: &[(StatusCode, Url)]) -> Box<Request> {
    for (status, url) in hops {
        let drops_body = match *status {
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND => request.method() == Method::POST,
            status => status == StatusCode::SEE_OTHER,
        };
        if drops_body {
            if request.method() != Method::HEAD {
                *request.method_mut() = Method::GET;
            }
            *request.body_mut() = None;
            let about_body = [
                header::CONTENT_TYPE,
                header::CONTENT_LENGTH,
                header::CONTENT_ENCODING,
                header::TRANSFER_ENCODING,
            ];
            for name in about_body {
                request.headers_mut().remove(name);
            }
        }
        request.url_mut().clone_from(url);
    }
    request
}
