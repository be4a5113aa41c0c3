//! Reads a service config's JSON.

use std::collections::btree_map;
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, iter};

use retry_core::{Backoff, Jitter, Policy};
use serde_json::{Map, Value};
use tonic::Code;

use super::{Entry, JITTER_CEILING, ServiceConfig, Throttling};
use crate::codes::{Codes, NAMES};

/// A6's cap on `maxAttempts`.
const MOST_ATTEMPTS: usize = 5;
/// The longest `Duration` that protobuf allows.
const LONGEST: f64 = 315_576_000_000.0;

/// A service config that cannot be read. It names the field, its value and what is allowed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InvalidConfig(String);

impl fmt::Display for InvalidConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for InvalidConfig {}

type Result<T> = std::result::Result<T, InvalidConfig>;

impl FromStr for ServiceConfig {
    type Err = InvalidConfig;

    fn from_str(json: &str) -> Result<Self> {
        let value = serde_json::from_str(json.trim_start_matches('\u{feff}'))
            .map_err(|error| InvalidConfig(format!("the service config is not JSON: {error}")))?;
        let (mut config, mut root) =
            (Self::default(), Field { path: String::new(), value }.object()?);
        for entry in root.take("methodConfig").list()? {
            config.add(entry.object()?)?;
        }
        if let Some(throttling) = root.take("retryThrottling").given() {
            let mut throttling = throttling.object()?;
            let mut thousandths = |name| {
                let allowed = "a number from 0.001 to 1000";
                let amount = throttling.take(name).number(allowed, 0.001..=1000.0)?;
                Ok((amount * 1000.0 + 1e-6) as u32)
            };
            let (max_tokens, token_ratio) = (thousandths("maxTokens")?, thousandths("tokenRatio")?);
            config.throttling = Some(Throttling { max_tokens, token_ratio });
            config.ignored.extend(throttling.rest());
        }
        config.ignored.extend(root.rest());
        Ok(config)
    }
}

impl ServiceConfig {
    fn add(&mut self, mut entry: Object) -> Result<()> {
        let mut names = entry.take("name").list()?.peekable();
        if names.peek().is_none() {
            self.ignored.push(format!("{}, which has no name", entry.prefix.trim_end_matches('.')));
        }
        for name in names {
            let path = name.path.clone();
            match self.names.entry(read_name(name)?) {
                btree_map::Entry::Vacant(free) => _ = free.insert(self.entries.len()),
                _ => self.ignored.push(format!("{path}, which repeats an earlier name")),
            }
        }
        let timeout =
            entry.take("timeout").given().map(|timeout| timeout.seconds(0.0)).transpose()?;
        let wait_for_ready = match entry.take("waitForReady") {
            Field { value: Value::Null, .. } => false,
            flag => flag.value.as_bool().ok_or_else(|| flag.refuse("true or false"))?,
        };
        let mut retry = None;
        if let Some(policy) = entry.take("retryPolicy").given() {
            if let Some(hedging) = entry.take("hedgingPolicy").given() {
                return Err(hedging.refuse("left out where there is a retryPolicy"));
            }
            let mut policy = policy.object()?;
            retry = Some(read_retry_policy(&mut policy)?);
            self.ignored.extend(policy.rest());
        }
        let timeout = timeout.map(Duration::from_secs_f64).filter(|timeout| !timeout.is_zero());
        self.entries.push(Entry { timeout, wait_for_ready, retry });
        self.ignored.extend(entry.rest());
        Ok(())
    }
}

/// A key that is not known is an error here, since a name without it would match more methods.
fn read_name(name: Field) -> Result<String> {
    let error = name.refuse(r#"{"service": "a.B", "method": "C"}, {"service": "a.B"} or {}"#);
    let mut name = name.object()?;
    let parts = ["service", "method"].map(|key| match name.take(key).value {
        Value::Null => Some(String::new()),
        Value::String(part) if !part.contains('/') => Some(part),
        _ => None,
    });
    match (parts, name.rest().next()) {
        ([Some(service), Some(method)], None) if method.is_empty() => Ok(service),
        ([Some(service), Some(method)], None) if !service.is_empty() => {
            Ok(format!("{service}/{method}"))
        }
        _ => Err(error),
    }
}

fn read_retry_policy(policy: &mut Object) -> Result<(Policy, Codes)> {
    let attempts = read_attempts(policy)?;
    let first = policy.take("initialBackoff").seconds(f64::MIN_POSITIVE)?;
    let longest = policy.take("maxBackoff").seconds(f64::MIN_POSITIVE)?;
    let factor = policy.take("backoffMultiplier");
    let factor = factor.number("a number above 0", f64::MIN_POSITIVE..=f64::MAX)?;
    let codes =
        policy.take("retryableStatusCodes").list()?.map(read_code).collect::<Result<_>>()?;
    let delays = iter::successors(Some(first), |delay| Some(delay * factor)).take(attempts - 1);
    let ceilings = delays.map(|delay| Duration::from_secs_f64(delay.min(longest) * JITTER_CEILING));
    let backoff = Backoff::try_list(&Vec::from_iter(ceilings)).expect("from one to four delays");
    Ok((Policy::new().backoff(backoff).jitter(Jitter::Narrow), codes))
}

fn read_attempts(policy: &mut Object) -> Result<usize> {
    let Some(field) = policy.take("maxAttempts").given() else { return Ok(MOST_ATTEMPTS) };
    let allowed = "a whole number from 2 up";
    match field.number(allowed, 2.0..=f64::MAX)? {
        attempts if attempts.fract() == 0.0 => Ok(MOST_ATTEMPTS.min(attempts as usize)),
        _ => Err(field.refuse(allowed)),
    }
}

fn read_code(code: Field) -> Result<Code> {
    let is_it = |number: usize| match &code.value {
        Value::String(name) => name.eq_ignore_ascii_case(NAMES[number]),
        value => *value == number,
    };
    let number = (0..NAMES.len()).find(|&number| is_it(number));
    let allowed = || format!("a number from 0 to 16, or one of {}", NAMES.join(", "));
    Ok(Code::from_i32(number.ok_or_else(|| code.refuse(&allowed()))? as i32))
}

/// A value and where it is. One that is missing is `null`.
struct Field {
    path: String,
    value: Value,
}

struct Object {
    prefix: String,
    members: Map<String, Value>,
}

impl Field {
    fn refuse(&self, allowed: &str) -> InvalidConfig {
        let name = if self.path.is_empty() { "the service config" } else { &self.path };
        let value = if self.value.is_null() { "missing".into() } else { self.value.to_string() };
        InvalidConfig(format!("{name} is {}, but must be {allowed}", shown(&value)))
    }

    fn given(self) -> Option<Self> {
        (!self.value.is_null()).then_some(self)
    }

    fn object(self) -> Result<Object> {
        match self.value {
            Value::Object(members) if self.path.is_empty() => {
                Ok(Object { prefix: self.path, members })
            }
            Value::Object(members) => Ok(Object { prefix: self.path + ".", members }),
            _ => Err(self.refuse("an object")),
        }
    }

    fn list(self) -> Result<impl Iterator<Item = Self>> {
        let values = match self.value {
            Value::Array(values) => values,
            Value::Null => Vec::new(),
            _ => return Err(self.refuse("a list")),
        };
        let field = move |(index, value)| Self { path: format!("{}[{index}]", self.path), value };
        Ok(values.into_iter().enumerate().map(field))
    }

    /// Protobuf's JSON allows a number as text.
    fn number(&self, allowed: &str, range: std::ops::RangeInclusive<f64>) -> Result<f64> {
        let number = self.value.as_f64().or_else(|| self.value.as_str()?.parse().ok());
        number.filter(|number| range.contains(number)).ok_or_else(|| self.refuse(allowed))
    }

    fn seconds(&self, least: f64) -> Result<f64> {
        let seconds = self.value.as_str().and_then(|text| text.strip_suffix('s')?.parse().ok());
        let above = if least > 0.0 { " above zero" } else { "" };
        let refuse = || self.refuse(&format!(r#"a number of seconds{above}, such as "0.5s""#));
        seconds.filter(|seconds| (least..=LONGEST).contains(seconds)).ok_or_else(refuse)
    }
}

impl Object {
    /// Takes a member by its name in camel case or, as protobuf also allows, in snake case.
    fn take(&mut self, name: &str) -> Field {
        let is_it = |key: &&String| key.replace('_', "").eq_ignore_ascii_case(name);
        let key = self.members.keys().find(is_it).cloned();
        let value = key.and_then(|key| self.members.remove(&key)).unwrap_or_default();
        Field { path: format!("{}{name}", self.prefix), value }
    }

    /// The paths of the members that have not been taken.
    fn rest(self) -> impl Iterator<Item = String> {
        self.members.into_iter().map(move |(key, _)| format!("{}{}", self.prefix, shown(&key)))
    }
}

/// The start of a file's text, with nothing that could steer a terminal.
fn shown(text: &str) -> String {
    text.chars()
        .take(100)
        .map(|c| if c.is_control() { char::REPLACEMENT_CHARACTER } else { c })
        .collect()
}
