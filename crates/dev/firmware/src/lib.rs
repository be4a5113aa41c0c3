//! Board support for QEMU's mps2-an385 (Cortex-M3) and micro:bit (Cortex-M0).

#![no_std]

use core::cell::{Cell, RefCell};
use core::hint::black_box;
use core::task::Waker;

use cortex_m::peripheral::syst::SystClkSource;
use critical_section::Mutex;
use embassy_time_driver::{Driver, TICK_HZ};
use embassy_time_queue_utils::Queue;

const CORE_HZ: u64 = if cfg!(target_has_atomic = "32") { 25_000_000 } else { 16_000_000 };

struct SysTickDriver {
    ticks: Mutex<Cell<u64>>,
    queue: Mutex<RefCell<Queue>>,
}

embassy_time_driver::time_driver_impl!(static DRIVER: SysTickDriver = SysTickDriver {
    ticks: Mutex::new(Cell::new(0)),
    queue: Mutex::new(RefCell::new(Queue::new())),
});

impl Driver for SysTickDriver {
    fn now(&self) -> u64 {
        critical_section::with(|cs| self.ticks.borrow(cs).get())
    }

    fn schedule_wake(&self, at: u64, waker: &Waker) {
        critical_section::with(|cs| self.queue.borrow_ref_mut(cs).schedule_wake(at, waker));
    }
}

#[cortex_m_rt::exception]
fn SysTick() {
    critical_section::with(|cs| {
        let ticks = DRIVER.ticks.borrow(cs);
        ticks.set(ticks.get() + 1);
        DRIVER.queue.borrow_ref_mut(cs).next_expiration(ticks.get());
    });
}

/// Starts embassy's clock.
pub fn start_clock() {
    if let Some(mut core) = cortex_m::Peripherals::take() {
        core.SYST.set_clock_source(SystClkSource::Core);
        core.SYST.set_reload((CORE_HZ / TICK_HZ) as u32 - 1);
        core.SYST.clear_current();
        core.SYST.enable_interrupt();
        core.SYST.enable_counter();
    }
}

/// Stands in for a hardware random number generator or the chip's unique id.
pub fn device_seed() -> u64 {
    black_box(0x5EED)
}

/// An operation that the optimiser cannot see through, for the size probes.
pub async fn opaque_operation() -> Result<u8, Fault> {
    core::future::poll_fn(|_| black_box(core::task::Poll::Ready(Ok(0)))).await
}

/// The size probes' error.
pub struct Fault;

impl From<retry_embassy::Interrupted> for Fault {
    fn from(_: retry_embassy::Interrupted) -> Self {
        Self
    }
}

/// A firmware that awaits one timer and then `$result`. It has no panic messages, so any
/// formatting code in it was pulled in by `$result`.
#[macro_export]
macro_rules! size_probe {
    ($result:expr) => {
        #[embassy_executor::main]
        async fn main(_spawner: embassy_executor::Spawner) {
            $crate::start_clock();
            embassy_time::Timer::after_ticks(core::hint::black_box(1)).await;
            semihosting::process::exit(i32::from($result.is_err()));
        }

        #[panic_handler]
        fn panic(_: &core::panic::PanicInfo<'_>) -> ! {
            semihosting::process::exit(101)
        }
    };
}

/// A panic handler that prints the message and fails the run.
#[macro_export]
macro_rules! report_panics {
    () => {
        #[panic_handler]
        fn panic(info: &core::panic::PanicInfo<'_>) -> ! {
            semihosting::eprintln!("{info}");
            semihosting::process::exit(101)
        }
    };
}
