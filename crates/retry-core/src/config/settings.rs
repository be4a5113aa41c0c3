//! The keys of a policy and of a budget.

use core::time::Duration;
use std::string::{String, ToString};
use std::vec::Vec;
use std::{format, vec};

use super::{Setting, Settings, Table, Value};
use crate::decide::backoff::{Backoff, FACTOR_ONE, Growth};
use crate::decide::budget::Budget;
use crate::decide::jitter::Jitter;
use crate::decide::policy::Policy;
use crate::decide::schedule::Schedule;
use crate::decide::setting::InvalidSetting;
use crate::decide::time::NEVER;

const JITTERS: [(&str, Jitter); 4] = [
    ("none", Jitter::None),
    ("full", Jitter::Full),
    ("equal", Jitter::Equal),
    ("decorrelated", Jitter::Decorrelated),
];
const BACKOFFS: [&str; 4] = ["exponential", "constant", "linear", "fibonacci"];

fn checked<T>(result: Result<T, InvalidSetting>) -> Result<T, String> {
    result.map_err(|error| error.to_string())
}

fn duration(nanos: u64) -> Value {
    Value::Text(humantime::format_duration(Duration::from_nanos(nanos)).to_string())
}

fn read_backoff(table: &mut Table) -> Result<Backoff, String> {
    let name =
        table.take("backoff", |setting| setting.choice(&BACKOFFS.map(|name| (name, name))))?;
    let first = table.take("first_delay", Setting::duration)?;
    let first = first.unwrap_or(Duration::from_nanos(Schedule::new().backoff.first));
    let factor = table.take("factor", |setting| setting.parse("a number from 1 to 1000000000"))?;
    let step = table.take("step", Setting::duration)?;
    match (name.unwrap_or("exponential"), factor, step) {
        ("exponential", factor, None) => {
            checked(Backoff::try_exponential(first, factor.unwrap_or(2.0)))
        }
        ("linear", None, step) => Ok(Backoff::linear(first, step.unwrap_or(first))),
        ("constant", None, None) => Ok(Backoff::constant(first)),
        ("fibonacci", None, None) => Ok(Backoff::fibonacci(first)),
        (name @ "exponential", ..) | (name, None, _) => {
            Err(format!("step is for linear backoff, but backoff is {name}"))
        }
        (name, ..) => Err(format!("factor is for exponential backoff, but backoff is {name}")),
    }
}

/// The shortest decimal that is stored as `fixed`.
fn factor(fixed: u64) -> f64 {
    let exact = fixed as f64 / FACTOR_ONE as f64;
    let mut rounded =
        (0..10).map(|digits| 10f64.powi(digits)).map(|scale| (exact * scale).round() / scale);
    rounded.find(|factor| (factor * FACTOR_ONE as f64) as u64 == fixed).unwrap_or(exact)
}

impl Settings for Schedule {
    fn read(table: &mut Table) -> Result<Self, String> {
        let attempts = table.take("max_attempts", |setting| match setting.is("unlimited") {
            true => Ok(Self::new().unlimited_attempts()),
            false => checked(
                Self::new()
                    .try_max_attempts(setting.parse("a whole number from 1 up, or \"unlimited\"")?),
            ),
        })?;
        let schedule = attempts.unwrap_or_default().backoff(read_backoff(table)?);
        let schedule = table
            .take("max_delay", Setting::duration)?
            .map_or(schedule, |max| schedule.max_delay(max));
        let jitter = table.take("jitter", |setting| setting.choice(&JITTERS))?;
        Ok(schedule.jitter(jitter.unwrap_or(schedule.jitter)))
    }

    fn write(&self) -> Vec<(&'static str, Value)> {
        let text = |text: &str| Value::Text(text.into());
        let attempts = if self.max_attempts == 0 {
            text("unlimited")
        } else {
            Value::Integer(self.max_attempts.into())
        };
        let (name, growth) = match self.backoff.growth {
            Growth::Factor(fixed) => ("exponential", Some(("factor", Value::Float(factor(fixed))))),
            Growth::Step(0) => ("constant", None),
            Growth::Step(step) => ("linear", Some(("step", duration(step)))),
            Growth::Fibonacci => ("fibonacci", None),
        };
        let mut keys = vec![
            ("max_attempts", attempts),
            ("backoff", text(name)),
            ("first_delay", duration(self.backoff.first)),
        ];
        keys.extend(growth);
        keys.push(("max_delay", duration(self.max_delay)));
        keys.extend(
            JITTERS
                .iter()
                .filter(|jitter| jitter.1 == self.jitter)
                .map(|jitter| ("jitter", text(jitter.0))),
        );
        keys
    }
}

impl Settings for Policy {
    fn read(table: &mut Table) -> Result<Self, String> {
        let mut policy = Self::from(Schedule::read(table)?);
        if let Some(timeout) = table.take("attempt_timeout", Setting::duration)? {
            policy = checked(policy.try_attempt_timeout(timeout))?;
        }
        table
            .take("deadline", Setting::duration)?
            .map_or(Ok(policy), |deadline| checked(policy.try_deadline(deadline)))
    }

    fn write(&self) -> Vec<(&'static str, Value)> {
        let limits =
            [("attempt_timeout", self.limits.attempt_timeout), ("deadline", self.limits.deadline)];
        let limits = limits
            .into_iter()
            .filter(|limit| limit.1 != NEVER)
            .map(|(key, nanos)| (key, duration(nanos)));
        self.schedule.write().into_iter().chain(limits).collect()
    }
}

impl Settings for Budget {
    fn read(table: &mut Table) -> Result<Self, String> {
        let capacity = table.take("capacity", |setting| {
            checked(Self::new().try_capacity(setting.parse("a whole number from 4 to 100000")?))
        })?;
        let budget = capacity.unwrap_or_default();
        let refill = table.take("refill", |setting| {
            checked(budget.fresh().try_refill(setting.parse("a number from 0.001 to 1000")?))
        })?;
        Ok(refill.unwrap_or(budget))
    }

    fn write(&self) -> Vec<(&'static str, Value)> {
        let (capacity, refill) = (i64::from(self.capacity) / 1000, f64::from(self.refill) / 1000.0);
        vec![("capacity", Value::Integer(capacity)), ("refill", Value::Float(refill))]
    }
}

crate::serde_through_settings!(Schedule);
crate::serde_through_settings!(Policy);
crate::serde_through_settings!(Budget);
