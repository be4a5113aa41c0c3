//! Size probe: backon with jitter, a timeout for each attempt and a deadline.

#![no_std]
#![no_main]

use backon::{EmbassySleeper, ExponentialBuilder, Retryable};
use embassy_time::{Duration, with_timeout};
use firmware::{Fault, device_seed, opaque_operation};

firmware::size_probe!({
    let backoff = ExponentialBuilder::new().with_max_times(2).with_jitter();
    let attempt = || async {
        with_timeout(Duration::from_secs(1), opaque_operation()).await.unwrap_or(Err(Fault))
    };
    let call = attempt.retry(backoff.with_jitter_seed(device_seed())).sleep(EmbassySleeper);
    with_timeout(Duration::from_secs(5), call).await.unwrap_or(Err(Fault))
});
