//! No path allocates for a call.

use std::future::{pending, ready};

use futures_util::{FutureExt, StreamExt, stream};
use retry_tokio::*;

type Error = Option<Interrupted>;

struct Down;

impl Service<()> for Down {
    type Response = ();
    type Error = Error;

    async fn call(&mut self, (): ()) -> Result<(), Error> {
        Err(None)
    }
}

#[test]
fn no_path_allocates() {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_time()
        .start_paused(true)
        .build()
        .unwrap();
    let retrier = retrier(Policy::new().attempt_timeout(secs(1)).deadline(secs(9)))
        .observe(|_: &Event<Error>| ());
    let (breaker, mut spares) = (Breaker::new(), vec![retrier.clone(), retrier.clone()]);
    let mut every_path = async || {
        let down = || ready(Err::<(), Error>(None));
        assert!(retry(down).await.is_err() && retrier.run(down).detailed().await.is_err());
        assert!(retrier.run(|| ready(Ok(()))).await.is_ok());
        assert!(retrier.run(pending::<Result<(), Error>>).await.is_err());
        assert!(retrier.run(down).cancel_on(ready(())).await.is_err());
        assert!(retrier.run(|| ready(Ok(()))).until(|()| false, Limit::attempts(3)).await.is_err());
        let mut service =
            BreakerLayer::new(&breaker, &retrier).layer(RetryLayer::new(&retrier).layer(Down));
        assert!(service.call(Request::retryable(())).await.is_err());
        let items = spares
            .pop()
            .unwrap()
            .reconnect(|_| ready(Ok(stream::iter([Ok(1), Err(None)]))), |_| ());
        assert_eq!(items.take(4).count().await, 4);
    };
    // The first run pays for what tokio and the thread set up once.
    runtime.block_on(every_path());
    assert_eq!(allocation_counter::measure(|| runtime.block_on(every_path())).count_total, 0);
}

#[test]
fn the_observers_allocate_only_when_they_first_meet_a_series() {
    let retrier = retry_core::Retrier::new(Policy::new().max_attempts(1), TokioTimer, 1);
    let retrier = retrier.observe(Metrics::new("db")).observe(Tracing::new("db"));
    let calls = || {
        for outcome in [Ok(()), Err::<(), Error>(None)] {
            assert_eq!(retrier.run(|| ready(outcome)).now_or_never(), Some(outcome));
        }
    };
    let allocations = [(); 2].map(|()| allocation_counter::measure(calls).count_total);
    assert!(allocations[0] > 0 && allocations[1] == 0, "{allocations:?}");
}
