//! The types that differ between tokio and the browser.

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
    pub use Send as MaybeSend;
    pub(crate) use retry_tokio::{TokioTimer as Timer, retrier};
}

#[cfg(target_family = "wasm")]
mod imp {
    pub(crate) use retry_wasm::{WasmTimer as Timer, retrier};

    /// `Send`, except in a browser.
    pub trait MaybeSend {}
    impl<T> MaybeSend for T {}
}
