//! Conversions between [`Instant`] and the standard library's, which has no public origin.

use core::time::Duration;
use std::sync::LazyLock;
use std::time::Instant as StdInstant;

use crate::time::{Instant, nanos};

static ANCHOR: LazyLock<StdInstant> = LazyLock::new(StdInstant::now);

/// Where the anchor falls, two years after the origin. A paused clock can be behind the anchor.
const ANCHOR_NANOS: u64 = 1 << 56;

impl From<StdInstant> for Instant {
    #[inline]
    fn from(instant: StdInstant) -> Self {
        // Every clock read comes through here, so the usual case does without saturation.
        match instant.checked_duration_since(*ANCHOR) {
            Some(after) if after.as_secs() < 1 << 33 => {
                Self::from_nanos(ANCHOR_NANOS + after.as_nanos() as u64)
            }
            _ => far_from_anchor(instant),
        }
    }
}

#[cold]
fn far_from_anchor(instant: StdInstant) -> Instant {
    let (after, before) = (instant.duration_since(*ANCHOR), ANCHOR.duration_since(instant));
    Instant::from_nanos(ANCHOR_NANOS.saturating_sub(nanos(before))) + after
}

impl Instant {
    /// The same moment on the standard library's clock.
    #[inline]
    pub fn to_std(self) -> StdInstant {
        let anchor = *ANCHOR;
        match self.as_nanos().checked_sub(ANCHOR_NANOS) {
            Some(after) => anchor + Duration::from_nanos(after),
            None => {
                let before = Duration::from_nanos(ANCHOR_NANOS - self.as_nanos());
                anchor.checked_sub(before).unwrap_or(anchor)
            }
        }
    }
}
