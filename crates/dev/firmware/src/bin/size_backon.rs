//! Size probe: backon with jitter and its embassy sleeper.

#![no_std]
#![no_main]

use backon::{EmbassySleeper, ExponentialBuilder, Retryable};

firmware::size_probe!({
    let backoff = ExponentialBuilder::new().with_max_times(2).with_jitter();
    let backoff = backoff.with_jitter_seed(firmware::device_seed());
    firmware::opaque_operation.retry(backoff).sleep(EmbassySleeper).await
});
