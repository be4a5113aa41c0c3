//! All that differs between tokio and the browser.

use std::pin::Pin;

use futures_util::Stream;
use reqwest::RequestBuilder;
use retry_core::{Attempt, Retrying};

pub(crate) use imp::*;

use crate::error::{ApiError, BoxError};

macro_rules! boxes {
    ($($send:ident)?) => {
        pub(crate) type BoxFuture<'a, T> = Pin<Box<dyn Future<Output = T> $(+ $send)? + 'a>>;
        pub(crate) type BoxStream<T> = Pin<Box<dyn Stream<Item = T> $(+ $send)?>>;
        pub(crate) type OnRetry<'a> = Box<dyn FnMut(&Retrying<'_, ApiError>) $(+ $send)? + 'a>;
        pub(crate) type Rebuild<'a> = Box<dyn FnMut(RequestBuilder, Attempt) -> Rebuilding<'a> $(+ $send)? + 'a>;
    };
}

#[cfg(not(target_family = "wasm"))]
boxes!(Send);
#[cfg(target_family = "wasm")]
boxes!();

type Rebuilding<'a> = BoxFuture<'a, Result<RequestBuilder, BoxError>>;

#[cfg(not(target_family = "wasm"))]
mod imp {
    use std::cell::Cell;

    pub use Send as MaybeSend;
    use reqwest::{ClientBuilder, redirect};
    pub(crate) use retry_tokio::{TokioTimer as Timer, retrier};

    pub(crate) type Redirects = redirect::Policy;

    thread_local!(static REDIRECTED: Cell<bool> = const { Cell::new(false) });

    /// Turns off reqwest's own resending, which would multiply ours, and notes each redirect.
    pub(crate) fn prepare(builder: ClientBuilder, redirects: Redirects) -> ClientBuilder {
        builder.retry(reqwest::retry::never()).redirect(redirect::Policy::custom(move |attempt| {
            REDIRECTED.set(true);
            redirects.redirect(attempt)
        }))
    }

    /// Runs one poll of a request, and says whether it met a redirect. reqwest's errors do not
    /// tell: after a POST, a 303 and a refused connection, they look as if nothing was sent.
    pub(crate) fn noting_redirects<T>(poll: impl FnOnce() -> T) -> (T, bool) {
        REDIRECTED.set(false);
        (poll(), REDIRECTED.get())
    }
}

#[cfg(target_family = "wasm")]
mod imp {
    use reqwest::ClientBuilder;
    pub(crate) use retry_wasm::{WasmTimer as Timer, retrier};

    /// `Send`, except in a browser.
    pub trait MaybeSend {}
    impl<T> MaybeSend for T {}

    pub(crate) type Redirects = ();

    pub(crate) fn prepare(builder: ClientBuilder, (): Redirects) -> ClientBuilder {
        builder
    }

    /// A browser follows redirects unseen.
    pub(crate) fn noting_redirects<T>(poll: impl FnOnce() -> T) -> (T, bool) {
        (poll(), true)
    }
}
