//! The `grpc-timeout` header: at most eight digits, and a unit.

use std::time::Duration;

use http::{HeaderMap, HeaderName, HeaderValue};

pub(crate) const GRPC_TIMEOUT: HeaderName = HeaderName::from_static("grpc-timeout");

/// Each unit, in nanoseconds.
const UNITS: [(char, u64); 6] = [
    ('n', 1),
    ('u', 1_000),
    ('m', 1_000_000),
    ('S', 1_000_000_000),
    ('M', 60_000_000_000),
    ('H', 3_600_000_000_000),
];
const MOST: u64 = 99_999_999;

pub(crate) fn read(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get(GRPC_TIMEOUT)?.to_str().ok()?;
    UNITS.iter().find_map(|&(unit, nanos)| {
        Some(Duration::from_nanos(nanos).saturating_mul(text.strip_suffix(unit)?.parse().ok()?))
    })
}

/// It rounds up, so that the server gives up no sooner than we do.
pub(crate) fn write(timeout: Duration) -> HeaderValue {
    let total = u64::try_from(timeout.as_nanos()).unwrap_or(u64::MAX).max(1);
    let mut counts = UNITS.iter().map(|&(unit, nanos)| (total.div_ceil(nanos), unit));
    let (count, unit) = counts.find(|&(count, _)| count <= MOST).unwrap_or((MOST, 'H'));
    format!("{count}{unit}").try_into().expect("digits and a letter")
}
