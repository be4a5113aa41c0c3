//! Rules in files, and the one file that holds a client's policy, budget and rules.

use std::fmt;
use std::ops::RangeInclusive;

use http::Method;
use retry_core::integration::config::{Setting, Settings, Table, Value};
use retry_core::{Budget, Policy, serde_through_settings};

use crate::rules::Rules;
use crate::sets::{Methods, Statuses};

/// A policy file: a policy's keys at the top, then a `budget` table and an `http` table.
///
/// ```
/// let config: retry_http::Config = toml::from_str(r#"
///     max_attempts = 5
///     attempt_timeout = "1.5s"
///
///     [http]
///     statuses = [502, 503]
/// "#)?;
/// assert_eq!(config.policy.get_attempt_timeout(), Some(retry_core::millis(1500)));
/// # Ok::<_, toml::de::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
pub struct Config {
    /// The keys at the top of the file.
    pub policy: Policy,
    /// The `budget` table. `budget = false` gives `None`.
    pub budget: Option<Budget>,
    /// The `http` table.
    pub rules: Rules,
}

impl Default for Config {
    fn default() -> Self {
        Self { policy: Policy::new(), budget: Some(Budget::new()), rules: Rules::standard() }
    }
}

/// What the file means: the policy's schedule, the budget and the rules.
impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{}", self.policy)?;
        match &self.budget {
            Some(budget) => {
                let (capacity, refill) = (budget.get_capacity(), budget.get_refill());
                writeln!(f, "budget: {capacity} tokens, and a success earns {refill}")?;
            }
            None => writeln!(f, "budget: none")?,
        }
        self.rules.fmt(f)
    }
}

impl Settings for Config {
    fn read(table: &mut Table) -> Result<Self, String> {
        let policy = Policy::read(table)?;
        let budget = table.take("budget", |setting| match setting.value {
            Value::Table(_) => setting.table().map(Some),
            _ => Ok(setting.flag("a table, true or false")?.then(Budget::new)),
        })?;
        let rules = table.take("http", Setting::table)?.unwrap_or_default();
        Ok(Self { policy, budget: budget.unwrap_or(Some(Budget::new())), rules })
    }

    fn write(&self) -> Vec<(&'static str, Value)> {
        let budget = self.budget.as_ref().map_or(Value::Bool(false), Budget::to_value);
        let tables = [("budget", budget), ("http", self.rules.to_value())];
        let tables = tables.into_iter().filter(|(_, table)| *table != Value::Table(Vec::new()));
        self.policy.write().into_iter().chain(tables).collect()
    }
}

/// Reads a list such as `["GET", "PUT"]`, `["*"]` or `["*", "!POST"]`.
fn methods(setting: Setting) -> Result<Methods, String> {
    let names = setting.list(|method| {
        let name = match &method.value {
            Value::Text(name) => name.to_ascii_uppercase().parse::<Method>().ok(),
            _ => None,
        };
        name.ok_or_else(|| method.refuse("an HTTP method, such as \"GET\", or \"*\""))
    })?;
    if !names.iter().any(|name| matches!(name.as_str(), "*" | "ALL" | "ANY")) {
        return Ok(names.into_iter().collect());
    }
    let excepted = names.iter().filter_map(|name| name.as_str().strip_prefix('!')?.parse().ok());
    Ok(Methods { all_but_listed: true, listed: excepted.collect() })
}

/// Reads `503`, `5xx` or `500-599`.
fn status_range(text: &str) -> Option<RangeInclusive<u16>> {
    let status = |text: &str| text.trim().parse::<http::StatusCode>().ok().map(u16::from);
    let range = match text.split_once(['-', '–']) {
        Some((first, last)) => status(first)?..=status(last)?,
        None if text.trim_end_matches('x').contains('x') => return None,
        None => status(&text.replace('x', "0"))?..=status(&text.replace('x', "9"))?,
    };
    (!range.is_empty()).then_some(range)
}

fn statuses(setting: Setting) -> Result<Statuses, String> {
    let allowed = "a status from 100 to 999, or a range such as \"5xx\" or \"500-504\"";
    let ranges = setting.list(|status| {
        status_range(&status.parse::<String>(allowed)?).ok_or_else(|| status.refuse(allowed))
    })?;
    Ok(ranges.into_iter().flatten().collect())
}

impl Settings for Rules {
    fn read(table: &mut Table) -> Result<Self, String> {
        let preset: Self = table.take("preset", Setting::name)?.unwrap_or_default();
        let methods = table.take("methods", methods)?.unwrap_or(preset.methods);
        // What the file lists takes a status out of the preset's other list.
        let (always, hinted) = match (
            table.take("statuses", statuses)?,
            table.take("statuses_with_hint", statuses)?,
        ) {
            (Some(always), Some(hinted)) => {
                match always.iter().find(|&status| hinted.contains(status)) {
                    Some(status) => {
                        return Err(format!("{status} is in both statuses and statuses_with_hint"));
                    }
                    None => (always.clone(), hinted),
                }
            }
            (Some(always), None) => (always.clone(), preset.statuses_with_hint.without(&always)),
            (None, Some(hinted)) => (preset.statuses.without(&hinted), hinted),
            (None, None) => (preset.statuses, preset.statuses_with_hint),
        };
        let unprocessed = table.take("statuses_unprocessed", statuses)?;
        let mut flag = |key, default| {
            Ok::<_, String>(
                table.take(key, |setting| setting.flag("true or false"))?.unwrap_or(default),
            )
        };
        Ok(Self {
            methods,
            statuses: always,
            statuses_with_hint: hinted,
            statuses_unprocessed: unprocessed.unwrap_or(preset.statuses_unprocessed),
            hints: flag("hints", preset.hints)?,
            resend_unprocessed: flag("resend_unprocessed", preset.resend_unprocessed)?,
            idempotency_keys: flag("idempotency_keys", preset.idempotency_keys)?,
            pacing: flag("pacing", preset.pacing)?,
        })
    }

    /// Names the nearest preset, and then only what differs from it.
    fn write(&self) -> Vec<(&'static str, Value)> {
        let written = Self::PRESETS.map(|name| self.write_over(name));
        written.into_iter().min_by_key(Vec::len).unwrap_or_default()
    }
}

impl Rules {
    fn write_over(&self, preset_name: &str) -> Vec<(&'static str, Value)> {
        let preset: Self = preset_name.parse().unwrap_or_default();
        let statuses = |set: &Statuses| {
            Value::List(set.iter().map(|status| Value::Integer(status.into())).collect())
        };
        let methods = |Methods { all_but_listed, listed }: &Methods| {
            let not = if *all_but_listed { "!" } else { "" };
            let names = listed.iter().map(|method| format!("{not}{method}"));
            let all = all_but_listed.then(|| "*".to_owned());
            Value::List(all.into_iter().chain(names).map(Value::Text).collect())
        };
        let keys = |rules: &Self, preset_name: &str| {
            [
                ("preset", Value::Text(preset_name.into())),
                ("methods", methods(&rules.methods)),
                ("statuses", statuses(&rules.statuses)),
                ("statuses_with_hint", statuses(&rules.statuses_with_hint)),
                ("statuses_unprocessed", statuses(&rules.statuses_unprocessed)),
                ("hints", Value::Bool(rules.hints)),
                ("resend_unprocessed", Value::Bool(rules.resend_unprocessed)),
                ("idempotency_keys", Value::Bool(rules.idempotency_keys)),
                ("pacing", Value::Bool(rules.pacing)),
            ]
        };
        let defaults = keys(&preset, Self::PRESETS[0]);
        keys(self, preset_name).into_iter().filter(|key| !defaults.contains(key)).collect()
    }
}

impl Statuses {
    fn without(&self, other: &Self) -> Self {
        self.iter().filter(|&status| !other.contains(status)).collect()
    }
}

serde_through_settings!(Config);
serde_through_settings!(Rules);
