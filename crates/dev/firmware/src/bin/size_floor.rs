//! Size probe: one attempt and no retry. The others are measured above this.

#![no_std]
#![no_main]

firmware::size_probe!(firmware::opaque_operation().await);
