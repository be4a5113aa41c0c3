//! Size probe: a jittered retry.

#![no_std]
#![no_main]

firmware::size_probe!(
    retry_embassy::retry(firmware::opaque_operation, firmware::device_seed()).await
);
