use core::str::FromStr;
use core::time::Duration;
use std::string::{String, ToString};
use std::vec::Vec;
use std::{format, vec};

use super::value::Value;
use crate::policy::setting::{UnknownName, same_name};

/// Something that a file holds as a table. An error is a message that names the key.
pub trait Settings: Sized {
    /// Takes this type's keys from `table`.
    fn read(table: &mut Table) -> Result<Self, String>;

    /// The keys and values from which [`read`](Self::read) makes the same again.
    ///
    /// Defaults are left out. They would otherwise override a later layer's `preset`, or clash with
    /// its `backoff`, when this is the base layer of a layered configuration.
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

/// Implements serde's traits for a type that has [`Settings`](crate::integration::config::Settings).
#[doc(hidden)]
#[macro_export]
macro_rules! serde_through_settings {
    ($type:ty) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serde::Serialize::serialize(
                    &$crate::integration::config::Settings::to_value(self),
                    serializer,
                )
            }
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                let value = serde::Deserialize::deserialize(deserializer)?;
                $crate::integration::config::Settings::from_value(value)
                    .map_err(serde::de::Error::custom)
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

    /// A number, quoted or not.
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

    /// A duration, or `None` for a word such as "none".
    pub fn limit(self) -> Result<Option<Duration>, String> {
        let is_off = ["none", "off", "never", "unlimited"].iter().any(|word| self.is(word));
        if is_off || self.value == Value::Bool(false) {
            return Ok(None);
        }
        self.duration().map(Some).map_err(|message| message + ", or \"none\"")
    }

    /// A boolean, quoted or not. YAML 1.1's words and a shell's 1 and 0 count too.
    pub fn flag(&self, allowed: &str) -> Result<bool, String> {
        match self.parse::<String>(allowed)?.as_str() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(self.refuse(allowed)),
        }
    }

    /// One of a setting's names.
    pub fn name<T: FromStr<Err = UnknownName>>(self) -> Result<T, String> {
        let text = if let Value::Text(text) = &self.value { text } else { "" };
        let names = |unknown: UnknownName| format!("one of {}", unknown.names().join(", "));
        text.parse().map_err(|unknown| self.refuse(&names(unknown)))
    }

    /// A list, each of whose members `read` reads. Text is split at its commas, and a lone value
    /// is a list of one.
    pub fn list<T>(self, read: impl Fn(Self) -> Result<T, String>) -> Result<Vec<T>, String> {
        let split = |value| match value {
            Value::Text(text) => {
                let parts = text.split(',').map(str::trim).filter(|part| !part.is_empty());
                parts.map(|part| Value::Text(part.into())).collect()
            }
            other => vec![other],
        };
        let values = match self.value {
            Value::List(values) => values,
            Value::Table(_) => return Err(self.refuse("a list")),
            Value::Text(ref text) if text.trim().is_empty() => return Err(self.refuse("a list")),
            other => vec![other],
        };
        let member =
            |value| read(Self { key: self.key, value }).map_err(|error| format!("one of {error}"));
        values.into_iter().flat_map(split).map(member).collect()
    }

    /// A table within the table.
    pub fn table<T: Settings>(self) -> Result<T, String> {
        T::from_value(self.value).map_err(|error| format!("in {}: {error}", self.key))
    }
}
