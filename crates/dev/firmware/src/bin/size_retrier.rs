//! Size probe: a jittered retry with a timeout, a deadline and a budget.

#![no_std]
#![no_main]

use retry_embassy::{Policy, retrier, secs};

const POLICY: Policy = Policy::new().attempt_timeout(secs(1)).deadline(secs(5));

firmware::size_probe!(
    retrier(POLICY, firmware::device_seed()).run(firmware::opaque_operation).await
);
