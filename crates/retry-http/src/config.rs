//! Rules in files, and the one file that holds a client's policy, budget and rules.

use http::Method;
use retry_core::config::{Setting, Settings, Table, Value};
use retry_core::{Budget, Policy, serde_through_settings};

use crate::rules::{Rules, Statuses};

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

impl Settings for Config {
    fn read(table: &mut Table) -> Result<Self, String> {
        let policy = Policy::read(table)?;
        let budget = table.take("budget", |setting| match setting.value {
            Value::Table(_) => setting.table().map(Some),
            _ => Ok(setting.parse::<bool>("a table, true or false")?.then(Budget::new)),
        })?;
        let rules = table.take("http", Setting::table)?.unwrap_or_default();
        Ok(Self { policy, budget: budget.unwrap_or(Some(Budget::new())), rules })
    }

    fn write(&self) -> Vec<(&'static str, Value)> {
        let budget = self.budget.as_ref().map_or(Value::Bool(false), Budget::to_value);
        self.policy
            .write()
            .into_iter()
            .chain([("budget", budget), ("http", self.rules.to_value())])
            .collect()
    }
}

fn method(setting: Setting) -> Result<Method, String> {
    let method = match &setting.value {
        Value::Text(name) => name.trim().to_ascii_uppercase().parse().ok(),
        _ => None,
    };
    method.ok_or_else(|| setting.refuse("an HTTP method, such as \"GET\""))
}

fn statuses(setting: Setting) -> Result<Statuses, String> {
    let statuses =
        setting.list(|status| status.parse::<http::StatusCode>("a status from 100 to 999"))?;
    Ok(statuses.into_iter().map(u16::from).collect())
}

impl Settings for Rules {
    fn read(table: &mut Table) -> Result<Self, String> {
        let presets = [("standard", Self::standard as fn() -> Self), ("opt_in", Self::opt_in)];
        let preset =
            table.take("preset", |setting| setting.choice(&presets))?.unwrap_or(Self::standard)();
        let methods =
            table.take("methods", |setting| setting.list(method))?.unwrap_or(preset.methods);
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
        let mut flag = |key, default| {
            Ok::<_, String>(
                table.take(key, |setting| setting.parse("true or false"))?.unwrap_or(default),
            )
        };
        Ok(Self {
            methods,
            statuses: always,
            statuses_with_hint: hinted,
            hints: flag("hints", preset.hints)?,
            resend_unprocessed: flag("resend_unprocessed", preset.resend_unprocessed)?,
            idempotency_keys: flag("idempotency_keys", preset.idempotency_keys)?,
        })
    }

    fn write(&self) -> Vec<(&'static str, Value)> {
        let list = |statuses: &Statuses| {
            Value::List(statuses.iter().map(|status| Value::Integer(status.into())).collect())
        };
        vec![
            (
                "methods",
                Value::List(
                    self.methods.iter().map(|method| Value::Text(method.to_string())).collect(),
                ),
            ),
            ("statuses", list(&self.statuses)),
            ("statuses_with_hint", list(&self.statuses_with_hint)),
            ("hints", Value::Bool(self.hints)),
            ("resend_unprocessed", Value::Bool(self.resend_unprocessed)),
            ("idempotency_keys", Value::Bool(self.idempotency_keys)),
        ]
    }
}

impl Statuses {
    fn without(&self, other: &Self) -> Self {
        self.iter().filter(|&status| !other.contains(status)).collect()
    }
}

serde_through_settings!(Config);
serde_through_settings!(Rules);
