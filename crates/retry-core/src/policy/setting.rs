use core::fmt;

/// A setting outside its valid range, from a `try_` method.
///
/// The same method without `try_` panics instead, which in a `const` is a compile error.
#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct InvalidSetting {
    name: &'static str,
    value: f64,
    range: &'static str,
    message: &'static str,
}

impl InvalidSetting {
    pub(crate) const fn new(
        name: &'static str,
        value: f64,
        range: &'static str,
        message: &'static str,
    ) -> Self {
        Self { name, value, range, message }
    }

    /// The setting's name, such as `max_attempts`.
    pub const fn name(&self) -> &'static str {
        self.name
    }

    /// A `const` panic cannot format a number, so its message is prepared by [`invalid!`].
    #[track_caller]
    pub(crate) const fn panic(self) -> ! {
        panic!("{}", self.message)
    }
}

impl fmt::Display for InvalidSetting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} is {}, but must be {}", self.name, self.value, self.range)
    }
}

impl core::error::Error for InvalidSetting {}

/// Builds an [`InvalidSetting`] from a name, a value and the valid range.
macro_rules! invalid {
    ($name:literal, 0, $range:literal) => {
        InvalidSetting::new($name, 0.0, $range, concat!($name, " is 0, but must be ", $range))
    };
    ($name:literal, $value:expr, $range:literal) => {
        InvalidSetting::new($name, $value as f64, $range, concat!($name, " must be ", $range))
    };
}

/// `Result::unwrap` for a `const fn`.
macro_rules! valid {
    ($result:expr) => {
        match $result {
            Ok(value) => value,
            Err(error) => error.panic(),
        }
    };
}

pub(crate) use {invalid, valid};

/// A name that a setting does not have, from `FromStr`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
pub struct UnknownName {
    setting: &'static str,
    names: &'static [&'static str],
}

impl UnknownName {
    /// The position of `text` among the `names` of `setting`.
    #[doc(hidden)]
    pub fn find(
        setting: &'static str,
        names: &'static [&'static str],
        text: &str,
    ) -> Result<usize, Self> {
        names.iter().position(|name| same_name(text, name)).ok_or(Self { setting, names })
    }

    /// The names that the setting has.
    pub const fn names(&self) -> &'static [&'static str] {
        self.names
    }
}

impl fmt::Display for UnknownName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} must be one of", self.setting)?;
        for (index, name) in self.names.iter().enumerate() {
            write!(f, "{} {name}", if index == 0 { "" } else { "," })?;
        }
        Ok(())
    }
}

impl core::error::Error for UnknownName {}

/// Compares names without regard to letter case, `_`, `-` or spaces.
pub(crate) fn same_name(written: &str, name: &str) -> bool {
    fn letters(text: &str) -> impl Iterator<Item = char> {
        let is_separator = |c: &char| matches!(c, '_' | '-') || c.is_whitespace();
        text.chars().filter(move |c| !is_separator(c)).map(|c| c.to_ascii_lowercase())
    }
    letters(written).eq(letters(name))
}
