use core::time::Duration;

use crate::failure::Kind;
use crate::time::limit;

/// What an operation may want to know about the attempt that it is making.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct Attempt {
    pub(crate) number: u32,
    pub(crate) time_left: u64,
    pub(crate) previous: Option<Kind>,
}

impl Attempt {
    /// The attempt's number, from 1.
    pub const fn number(&self) -> u32 {
        self.number
    }

    /// The time until the attempt timeout or the deadline, whichever is nearer. It is never zero.
    pub const fn time_left(&self) -> Option<Duration> {
        limit(self.time_left)
    }

    /// How the attempt before this one failed: the cue to refresh a token or to reconnect.
    pub const fn previous_kind(&self) -> Option<Kind> {
        self.previous
    }
}
