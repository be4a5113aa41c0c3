//! Service configs. `parse.rs` reads them.

mod parse;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use retry_core::Policy;

use crate::codes::Codes;
pub use parse::InvalidConfig;

/// A wait is within 20% of its backoff, so its ceiling is this many times that.
const JITTER_CEILING: f64 = 1.2;

/// A gRPC service config, as other languages take it. `Display` says what it means.
///
/// ```
/// let config: retry_tonic::ServiceConfig = r#"{"methodConfig": [{
///     "name": [{"service": "shop.Catalog"}],
///     "timeout": "5s",
///     "retryPolicy": {
///         "maxAttempts": 4, "initialBackoff": "0.1s", "maxBackoff": "1s",
///         "backoffMultiplier": 2, "retryableStatusCodes": ["UNAVAILABLE"]
///     }
/// }]}"#.parse()?;
/// # Ok::<_, retry_tonic::InvalidConfig>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct ServiceConfig {
    /// Each name's index in `entries`. A name is `service/method`, `service`, or empty.
    names: BTreeMap<String, usize>,
    entries: Vec<Entry>,
    pub(crate) throttling: Option<Throttling>,
    /// What it has that is not acted on.
    ignored: Vec<String>,
}

/// One member of `methodConfig`.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub timeout: Option<Duration>,
    pub wait_for_ready: bool,
    pub retry: Option<(Policy, Codes)>,
}

/// In thousandths of a token.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Throttling {
    pub max_tokens: u32,
    pub token_ratio: u32,
}

/// The names that can stand for a request's path, the most specific first.
pub(crate) fn names_of(path: &str) -> [&str; 3] {
    let (before, _) = path.rsplit_once('/').unwrap_or_default();
    // A channel's origin may put a prefix before the service.
    let start = before.rfind('/').map_or(0, |slash| slash + 1);
    [&path[start..], &before[start..], ""]
}

impl ServiceConfig {
    /// The parts of it that are not acted on, such as a misspelt key.
    pub fn ignored(&self) -> impl Iterator<Item = &str> {
        self.ignored.iter().map(String::as_str)
    }

    pub(crate) fn entry(&self, path: &str) -> Option<&Entry> {
        names_of(path).iter().find_map(|&name| Some(&self.entries[*self.names.get(name)?]))
    }
}

impl fmt::Display for ServiceConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut names = vec![Vec::new(); self.entries.len()];
        for (name, &entry) in &self.names {
            names[entry].push(name);
        }
        for (entry, names) in self.entries.iter().zip(names).filter(|(_, names)| !names.is_empty())
        {
            for name in names {
                match name.escape_debug() {
                    _ if name.is_empty() => writeln!(f, "every other method")?,
                    method if name.contains('/') => writeln!(f, "{method}")?,
                    service => writeln!(f, "{service}/*")?,
                }
            }
            entry.fmt(f)?;
        }
        if !self.names.contains_key("") {
            writeln!(f, "every other method")?;
            Entry { timeout: None, wait_for_ready: false, retry: None }.fmt(f)?;
        }
        for ignored in &self.ignored {
            writeln!(f, "ignored: {ignored}")?;
        }
        let Some(throttling) = self.throttling else {
            return f.write_str("no retryThrottling, so the retry budget applies");
        };
        let [tokens, ratio] = [throttling.max_tokens, throttling.token_ratio]
            .map(|amount| f64::from(amount) / 1000.0);
        write!(
            f,
            "retryThrottling: {tokens} tokens, a success earns {ratio}, and retries need over half"
        )
    }
}

impl fmt::Display for Entry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.retry {
            Some((policy, codes)) if *codes != Codes::default() => {
                writeln!(f, "  {} attempts, on {codes}", policy.get_max_attempts().unwrap_or(0))?;
                let ceilings = policy.get_backoff().get_delays().iter();
                let waits =
                    ceilings.map(|ceiling| format!("{:.1?}", ceiling.div_f64(JITTER_CEILING)));
                writeln!(f, "  waits, each within 20%: {}", Vec::from_iter(waits).join(", "))?;
            }
            _ => writeln!(f, "  sent again only if it never reached the server")?,
        }
        if self.wait_for_ready {
            writeln!(f, "  waits for a connection")?;
        }
        match self.timeout {
            Some(timeout) => writeln!(f, "  timeout: {timeout:?}"),
            None => writeln!(f, "  no timeout"),
        }
    }
}
