//! Reads a temperature sensor over an I2C bus that sometimes refuses and sometimes hangs.
//!
//! `Sensor` is the part to copy. `FlakyBus` stands in for your HAL's I2C driver.

#![no_std]
#![no_main]

use embedded_hal_async::i2c::{self, Error as _, ErrorKind, I2c, NoAcknowledgeSource, Operation};
use retry_embassy::{Backoff, Interrupted, Policy, Retrier, millis, retrier};
use semihosting::println;

const ADDRESS: u8 = 0x48;
const TEMPERATURE: u8 = 0x00;
const POLICY: Policy = Policy::new()
    .max_attempts(4)
    .backoff(Backoff::exponential(millis(10), 2.0))
    .attempt_timeout(millis(25));

#[derive(Debug, PartialEq)]
enum SensorError {
    Bus(ErrorKind),
    TimedOut,
}

impl From<Interrupted> for SensorError {
    fn from(_: Interrupted) -> Self {
        Self::TimedOut
    }
}

struct Sensor<B> {
    bus: B,
    retrier: Retrier<SensorError>,
}

impl<B: I2c> Sensor<B> {
    /// `seed` should differ from device to device: use a hardware generator or the chip's id.
    fn new(bus: B, seed: u64) -> Self {
        // A bus fault is worth a retry; an overrun is a bug in the firmware.
        let retrier = retrier(POLICY, seed)
            .when(|error| *error != SensorError::Bus(ErrorKind::Overrun))
            .on_retry(|retry| {
                println!("attempt {} failed: {}", retry.attempt(), retry.failure().kind())
            });
        Self { bus, retrier }
    }

    async fn millicelsius(&mut self) -> Result<i32, SensorError> {
        // The loop is ours, so each attempt can borrow the bus mutably.
        let mut call = self.retrier.call();
        loop {
            if let Some(done) = call.attempt(read_once(&mut self.bus)).await {
                return done;
            }
        }
    }
}

async fn read_once(bus: &mut impl I2c) -> Result<i32, SensorError> {
    let mut raw = [0; 2];
    let read = bus.write_read(ADDRESS, &[TEMPERATURE], &mut raw);
    read.await.map_err(|error| SensorError::Bus(error.kind()))?;
    Ok(i32::from(i16::from_be_bytes(raw)) * 1000 / 256)
}

#[embassy_executor::main]
async fn main(_spawner: embassy_executor::Spawner) {
    firmware::start_clock();
    let mut sensor = Sensor::new(FlakyBus { transactions: 0 }, firmware::device_seed());
    let reading = sensor.millicelsius().await;
    println!("{reading:?} m°C after {} transactions", sensor.bus.transactions);
    assert_eq!(reading, Ok(21_500));
    semihosting::process::exit(0);
}

firmware::report_panics!();

/// Refuses, then hangs, then answers.
struct FlakyBus {
    transactions: u32,
}

impl i2c::ErrorType for FlakyBus {
    type Error = ErrorKind;
}

impl I2c for FlakyBus {
    async fn transaction(&mut self, _: u8, steps: &mut [Operation<'_>]) -> Result<(), ErrorKind> {
        self.transactions += 1;
        match (self.transactions, steps) {
            (1, _) => Err(ErrorKind::NoAcknowledge(NoAcknowledgeSource::Address)),
            (2, _) => core::future::pending().await,
            (_, [_, Operation::Read(buffer)]) => {
                buffer.copy_from_slice(&[21, 128]);
                Ok(())
            }
            _ => Err(ErrorKind::Other),
        }
    }
}
