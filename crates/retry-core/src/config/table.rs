use core::str::FromStr;
use core::time::Duration;
use std::format;
use std::string::{String, ToString};
use std::vec::Vec;

use super::value::Value;

/// Something that a file holds as a table. An error is a message that names the key.
pub trait Settings: Sized {
    /// Takes this type's keys from `table`.
    fn read(table: &mut Table) -> Result<Self, String>;

    /// The keys and values from which [`read`](Self::read) makes the same again.
    fn write(&self) -> Vec<(&'static str, Value)>;

    /// Reads a whole table, and refuses any key that is left over.
    fn from_value(value: Value) -> Result<Self, String> {
        let entries = match value {
            Value::Table(entries) => entries,
            Value::Null => Vec::new(),
            other => return Err(format!("expected a table of settings, but found {other}")),
        };
        let mut table = Table { entries, known: Vec::new() };
        let settings = Self::read(&mut table)?;
        let Some((key, _)) = table.entries.pop() else { return Ok(settings) };
        Err(format!("unknown key {}: the keys are {}", Value::Text(key), table.known.join(", ")))
    }

    /// A whole table.
    fn to_value(&self) -> Value {
        Value::Table(self.write().into_iter().map(|(key, value)| (key.into(), value)).collect())
    }
}

/// Implements serde's traits for a type that has [`Settings`](crate::config::Settings).
#[doc(hidden)]
#[macro_export]
macro_rules! serde_through_settings {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serde::Serialize::serialize(&$crate::config::Settings::to_value(self), serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let value = serde::Deserialize::deserialize(deserializer)?;
                $crate::config::Settings::from_value(value).map_err(serde::de::Error::custom)
            }
        }
    };
}

/// The keys of a table that have not been read yet.
#[derive(Debug)]
pub struct Table {
    entries: Vec<(String, Value)>,
    known: Vec<&'static str>,
}

impl Table {
    /// Takes `key` and reads it with `read`. A key that is missing or empty gives `None`.
    pub fn take<T>(
        &mut self,
        key: &'static str,
        read: impl FnOnce(Setting) -> Result<T, String>,
    ) -> Result<Option<T>, String> {
        self.known.push(key);
        let mut found = self.entries.extract_if(.., |(name, _)| same_name(name, key));
        match (found.next(), found.next()) {
            (None | Some((_, Value::Null)), None) => Ok(None),
            (Some((_, value)), None) => read(Setting { key, value }).map(Some),
            _ => Err(format!("{key} is given twice")),
        }
    }
}

/// Letter case makes no difference, nor does `-` for `_`.
fn same_name(written: &str, name: &str) -> bool {
    written.trim().replace('-', "_").eq_ignore_ascii_case(name)
}

/// One key and its value.
#[derive(Debug)]
#[non_exhaustive]
pub struct Setting {
    /// The key.
    pub key: &'static str,
    /// The value.
    pub value: Value,
}

impl Setting {
    /// The message for a value that is not `allowed`.
    pub fn refuse(&self, allowed: &str) -> String {
        format!("{} is {}, but must be {allowed}", self.key, self.value)
    }

    /// Whether the value is this word.
    pub fn is(&self, word: &str) -> bool {
        matches!(&self.value, Value::Text(text) if same_name(text, word))
    }

    /// A number or a boolean, quoted or not.
    pub fn parse<T: FromStr>(&self, allowed: &str) -> Result<T, String> {
        let text = match &self.value {
            Value::Text(text) => text.trim().to_lowercase(),
            other => other.to_string(),
        };
        text.parse().map_err(|_| self.refuse(allowed))
    }

    /// A duration with its unit.
    pub fn duration(self) -> Result<Duration, String> {
        let allowed = "a duration with a unit, such as \"500ms\", \"1.5s\" or \"2 min\"";
        match &self.value {
            Value::Text(_) => self.parse::<humantime::Duration>(allowed).map(Into::into),
            _ => Err(self.refuse(allowed)),
        }
    }

    /// One of several names.
    pub fn choice<T: Copy>(self, choices: &[(&str, T)]) -> Result<T, String> {
        let names = || Vec::from_iter(choices.iter().map(|choice| choice.0)).join(", ");
        let chosen = choices.iter().find(|choice| self.is(choice.0));
        chosen.map(|choice| choice.1).ok_or_else(|| self.refuse(&format!("one of {}", names())))
    }

    /// A list, each of whose members `read` reads.
    pub fn list<T>(self, read: impl Fn(Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        let Value::List(values) = self.value else { return Err(self.refuse("a list")) };
        let member =
            |value| read(Self { key: self.key, value }).map_err(|error| format!("one of {error}"));
        values.into_iter().map(member).collect()
    }

    /// A table within the table.
    pub fn table<T: Settings>(self) -> Result<T, String> {
        T::from_value(self.value).map_err(|error| format!("in {}: {error}", self.key))
    }
}
