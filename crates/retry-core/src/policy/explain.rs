//! A policy in words.

use core::fmt::{Display, Formatter, Result};
use core::time::Duration;

use super::Policy;
use super::jitter::Jitter;
use super::schedule::Schedule;

/// Waits after this many are summed up in one line.
const LISTED: u32 = 8;

/// The schedule in a few lines: the attempts, each wait's range, the time limits and the worst case.
///
/// ```
/// # use retry_core::{Policy, secs};
/// let text = "\
/// 3 attempts, each of at most 10s
/// wait 1: 500ms to 1s
/// wait 2: 1s to 2s
/// a server's hint can lengthen a wait, up to what is left of the worst case
/// worst case: 33s";
/// assert_eq!(Policy::new().attempt_timeout(secs(10)).to_string(), text);
/// ```
impl Display for Policy {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        match self.schedule.max_attempts {
            0 => f.write_str("unlimited attempts, each")?,
            1 => f.write_str("1 attempt")?,
            attempts => write!(f, "{attempts} attempts, each")?,
        }
        match self.get_attempt_timeout() {
            Some(timeout) => writeln!(f, " of at most {timeout:?}")?,
            None => writeln!(f, " with no timeout")?,
        }
        if self.schedule.has_retry(1) {
            waits(&self.schedule, f)?;
            f.write_str("a server's hint can lengthen a wait, up to ")?;
            match self.get_max_delay() {
                longest if self.worst_case().is_none_or(|worst| longest < worst) => {
                    writeln!(f, "{longest:?}")?;
                }
                _ => writeln!(f, "what is left of the worst case")?,
            }
        }
        match self.worst_case() {
            Some(worst) if self.get_deadline().is_some() => {
                write!(f, "worst case: {worst:?}, the deadline")
            }
            Some(worst) => write!(f, "worst case: {worst:?}"),
            None => f.write_str("worst case: no limit"),
        }
    }
}

impl Display for Schedule {
    fn fmt(&self, f: &mut Formatter<'_>) -> Result {
        Policy::from(*self).fmt(f)
    }
}

fn waits(schedule: &Schedule, f: &mut Formatter<'_>) -> Result {
    let time = Duration::from_nanos;
    let mut ceiling = 0;
    for retry in (1..).take_while(|&retry| schedule.has_retry(retry)) {
        ceiling = schedule.ceiling(ceiling, retry);
        let next = schedule.ceiling(ceiling, retry + 1);
        let settled = next == ceiling && schedule.ceiling(next, retry + 2) == ceiling;
        let is_named = (retry as usize) < schedule.backoff.get_delays().len();
        let sums_up = schedule.has_retry(retry + 1) && !is_named && (settled || retry > LISTED);
        match schedule.max_attempts {
            _ if !sums_up => write!(f, "wait {retry}: ")?,
            0 => write!(f, "waits from {retry} on: ")?,
            attempts => write!(f, "waits {retry} to {}: ", attempts - 1)?,
        }
        if schedule.jitter != Jitter::None {
            write!(f, "{:?} to ", time(schedule.range(ceiling).0))?;
        }
        let growing = if sums_up && !settled { ", and growing" } else { "" };
        writeln!(f, "{:?}{growing}", time(ceiling))?;
        if sums_up {
            break;
        }
    }
    Ok(())
}
