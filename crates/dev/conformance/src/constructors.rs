//! An adapter's `retry` and `layer`. The rest of the suite goes through its `retrier`.

use core::future::{Ready, ready};

use retry_core::{Backoff, Layer, Policy, Request, Service, millis};

use crate::{FAULT, Fault};

pub const QUICK: Policy = Policy::new().backoff(Backoff::constant(millis(2)));

/// An operation whose second attempt succeeds with the number 2.
pub fn fails_once() -> impl FnMut() -> Ready<Result<u32, Fault>> {
    let mut attempts = 0;
    move || {
        attempts += 1;
        ready(if attempts == 1 { Err(FAULT) } else { Ok(attempts) })
    }
}

/// Takes the adapter's `retry(fails_once())` and its `layer(QUICK)`.
pub async fn check_constructors<L>(retry: impl Future<Output = Result<u32, Fault>>, layer: L)
where
    L: Layer<Down, Service: Service<Request<()>, Response = u32>>,
{
    assert_eq!(retry.await.ok(), Some(2));
    check_layer(layer).await;
}

pub(crate) async fn check_layer(
    layer: impl Layer<Down, Service: Service<Request<()>, Response = u32>>,
) {
    assert_eq!(layer.layer(Down(0)).call(Request::retryable(())).await.ok(), Some(3));
    assert_eq!(layer.layer(Down(0)).call(Request::once(())).await.ok(), None);
}

/// A service whose third call succeeds with the number 3.
pub struct Down(u32);

impl Service<()> for Down {
    type Response = u32;
    type Error = Fault;

    async fn call(&mut self, (): ()) -> Result<u32, Fault> {
        self.0 += 1;
        if self.0 < 3 { Err(FAULT) } else { Ok(self.0) }
    }
}
