//! The keys of a policy and of a budget.

use core::time::Duration;
use std::format;
use std::string::{String, ToString};
use std::vec::Vec;

use super::{Setting, Settings, Table, Value};
use crate::{Backoff, Budget, InvalidSetting, Policy, Schedule};

fn checked<T>(result: Result<T, InvalidSetting>) -> Result<T, String> {
    result.map_err(|error| error.to_string())
}

fn text(value: impl ToString) -> Value {
    Value::Text(value.to_string())
}

fn duration(duration: Duration) -> Value {
    text(humantime::format_duration(duration))
}

fn read_backoff(table: &mut Table) -> Result<Backoff, String> {
    let named: Option<Backoff> = table.take("backoff", Setting::name)?;
    let first = table.take("first_delay", Setting::duration)?;
    let factor = table.take("factor", |setting| setting.parse("a number from 1 to 1000000000"))?;
    let step = table.take("step", Setting::duration)?;
    if let Some(delays) = table.take("delays", |setting| setting.list(Setting::duration))? {
        return match (named, first, factor, step) {
            (None, None, None, None) => checked(Backoff::try_list(&delays)),
            _ => Err("delays replaces backoff, first_delay, factor and step: remove those".into()),
        };
    }
    let named = named.unwrap_or(Schedule::new().get_backoff());
    let first = first.unwrap_or(named.get_first_delay());
    match (named.name(), factor, step) {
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

/// The keys that have a value, less those that have the same one in `defaults`.
fn changed<const N: usize>(
    keys: [(&'static str, Option<Value>); N],
    defaults: [(&'static str, Option<Value>); N],
) -> Vec<(&'static str, Value)> {
    let changed = keys.into_iter().zip(defaults).filter(|(own, default)| own != default);
    changed.filter_map(|((key, value), _)| Some((key, value?))).collect()
}

impl Settings for Schedule {
    fn read(table: &mut Table) -> Result<Self, String> {
        let attempts = table.take("max_attempts", |setting| {
            if setting.is("unlimited") {
                return Ok(Self::new().unlimited_attempts());
            }
            let attempts = setting.parse("a whole number from 1 up, or \"unlimited\"")?;
            checked(Self::new().try_max_attempts(attempts))
        })?;
        let mut schedule = attempts.unwrap_or_default().backoff(read_backoff(table)?);
        if let Some(max_delay) = table.take("max_delay", Setting::duration)? {
            schedule = schedule.max_delay(max_delay);
        }
        if let Some(jitter) = table.take("jitter", Setting::name)? {
            schedule = schedule.jitter(jitter);
        }
        Ok(schedule)
    }

    fn write(&self) -> Vec<(&'static str, Value)> {
        let keys = |schedule: &Self| {
            let attempts = schedule.get_max_attempts().map(|most| Value::Integer(most.into()));
            let backoff = Some(schedule.get_backoff()).filter(|own| own.get_delays().is_empty());
            let delays = schedule.get_backoff().get_delays().iter().copied().map(duration);
            [
                ("max_attempts", attempts.or(Some(text("unlimited")))),
                ("backoff", backoff.map(|backoff| text(backoff.name()))),
                ("first_delay", backoff.map(|backoff| duration(backoff.get_first_delay()))),
                ("factor", backoff.and_then(|backoff| backoff.get_factor()).map(Value::Float)),
                ("step", backoff.and_then(|backoff| backoff.get_step()).map(duration)),
                ("delays", backoff.is_none().then(|| Value::List(delays.collect()))),
                (
                    "max_delay",
                    schedule.max_delay_is_set.then(|| duration(schedule.get_max_delay())),
                ),
                ("jitter", Some(text(schedule.get_jitter()))),
            ]
        };
        let mut defaults = keys(&Self::new());
        // A list of delays has its own defaults for the first key and the last.
        let [attempts, .., jitter] = keys(&Self::new().backoff(self.get_backoff()));
        let [first, .., last] = &mut defaults;
        (*first, *last) = (attempts, jitter);
        changed(keys(self), defaults)
    }
}

impl Settings for Policy {
    fn read(table: &mut Table) -> Result<Self, String> {
        let policy = Self::from(Schedule::read(table)?);
        let policy = match table.take("attempt_timeout", Setting::limit)? {
            Some(Some(timeout)) => checked(policy.try_attempt_timeout(timeout))?,
            Some(None) => policy.no_attempt_timeout(),
            None => policy,
        };
        match table.take("deadline", Setting::limit)? {
            Some(Some(deadline)) => checked(policy.try_deadline(deadline)),
            Some(None) => Ok(policy.no_deadline()),
            None => Ok(policy),
        }
    }

    fn write(&self) -> Vec<(&'static str, Value)> {
        let limit = |limit: Option<Duration>| limit.map_or(text("none"), duration);
        let mut keys = self.schedule.write();
        if self.attempt_timeout_is_set {
            keys.push(("attempt_timeout", limit(self.get_attempt_timeout())));
        }
        if self.deadline_is_set {
            keys.push(("deadline", limit(self.get_deadline())));
        }
        keys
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
        let keys = |budget: &Self| {
            [
                ("capacity", Some(Value::Integer(budget.get_capacity().into()))),
                ("refill", Some(Value::Float(budget.get_refill()))),
            ]
        };
        changed(keys(self), keys(&Self::new()))
    }
}

crate::serde_through_settings!(Schedule);
crate::serde_through_settings!(Policy);
crate::serde_through_settings!(Budget);
