//! The sets of methods and statuses that [`Rules`](crate::Rules) hold.

use std::fmt;

use http::Method;

/// A set of methods: those listed, or every method but those listed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Methods {
    pub all_but_listed: bool,
    pub listed: Vec<Method>,
}

impl Methods {
    #[inline]
    pub fn contains(&self, method: &Method) -> bool {
        self.listed.contains(method) != self.all_but_listed
    }

    pub fn set(&mut self, method: Method, member: bool) {
        self.listed.retain(|other| *other != method);
        if member != self.all_but_listed {
            self.listed.push(method);
        }
    }
}

impl FromIterator<Method> for Methods {
    fn from_iter<I: IntoIterator<Item = Method>>(methods: I) -> Self {
        Self { all_but_listed: false, listed: methods.into_iter().collect() }
    }
}

impl fmt::Display for Methods {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let listed = Vec::from_iter(self.listed.iter().map(Method::as_str)).join(", ");
        match (self.all_but_listed, self.listed.is_empty()) {
            (true, true) => f.write_str("all"),
            (true, false) => write!(f, "all but {listed}"),
            (false, true) => f.write_str("none"),
            (false, false) => f.write_str(&listed),
        }
    }
}

/// A set of the statuses that `http` allows, 100 to 999.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Statuses([u64; 16]);

impl Statuses {
    #[inline]
    pub fn contains(&self, status: u16) -> bool {
        self.0[usize::from(status / 64)] >> (status % 64) & 1 == 1
    }

    pub fn set(&mut self, status: u16, member: bool) {
        let (word, bit) = (&mut self.0[usize::from(status / 64)], 1 << (status % 64));
        *word = if member { *word | bit } else { *word & !bit };
    }

    pub fn iter(&self) -> impl Iterator<Item = u16> {
        (100..1000).filter(|&status| self.contains(status))
    }
}

impl FromIterator<u16> for Statuses {
    fn from_iter<I: IntoIterator<Item = u16>>(statuses: I) -> Self {
        let mut set = Self::default();
        for status in statuses {
            set.set(status, true);
        }
        set
    }
}

impl fmt::Debug for Statuses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}

/// Lists the statuses, with a run of more than three as a range.
impl fmt::Display for Statuses {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let all = Vec::from_iter(self.iter());
        let runs = all.chunk_by(|a, b| a + 1 == *b).flat_map(|run| match run {
            [first, _, _, .., last] => vec![format!("{first}-{last}")],
            _ => run.iter().map(u16::to_string).collect(),
        });
        f.write_str(&if all.is_empty() { "none".into() } else { Vec::from_iter(runs).join(", ") })
    }
}
