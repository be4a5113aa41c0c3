//! Size probe: a hand-written loop with integer jitter.

#![no_std]
#![no_main]

firmware::size_probe!({
    let (mut random, mut ceiling) = (firmware::device_seed() as u32, embassy_time::TICK_HZ as u32);
    let mut attempts_left = 3;
    loop {
        let result = firmware::opaque_operation().await;
        attempts_left -= 1;
        if result.is_ok() || attempts_left == 0 {
            break result;
        }
        random = random.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        let wait = ceiling / 2 + (((random >> 16) * (ceiling / 2)) >> 16);
        embassy_time::Timer::after_ticks(wait.into()).await;
        ceiling *= 2;
    }
});
