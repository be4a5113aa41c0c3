use backon::{ExponentialBuilder, Retryable, Sleeper};
use futures_util::future::{Either, select};
use std::{pin::pin, time::Duration};

pub struct Sdk<T>(pub T);

impl<T: Sleeper<Sleep: Send> + Clone + Sync> Sdk<T> {
    /// `None` is a timeout.
    pub async fn send<V, E, F: Future<Output = Result<V, E>>>(
        &self,
        request: impl Fn() -> F,
    ) -> Result<V, Option<E>> {
        let timed = || async {
            match select(pin!(request()), pin!(self.0.sleep(Duration::from_secs(10)))).await {
                Either::Left((result, _)) => result.map_err(Some),
                Either::Right(_) => Err(None),
            }
        };
        timed.retry(ExponentialBuilder::new()).sleep(self.0.clone()).await
    }
}
