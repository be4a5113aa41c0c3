use std::fmt;

use retry_core::Kind;
use tonic::Code;

/// The names of the codes, by number.
pub(crate) const NAMES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

/// A set of status codes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Codes(u32);

impl Codes {
    pub fn contains(self, code: Code) -> bool {
        self.0 >> code as u32 & 1 == 1
    }
}

impl FromIterator<Code> for Codes {
    fn from_iter<I: IntoIterator<Item = Code>>(codes: I) -> Self {
        Self(codes.into_iter().fold(0, |set, code| set | 1 << code as u32))
    }
}

impl fmt::Display for Codes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = (0..).zip(NAMES).filter(|&(code, _)| self.contains(code.into()));
        f.write_str(&Vec::from_iter(names.map(|(_, name)| name)).join(", "))
    }
}

/// The kind of a status that a server has sent.
pub(crate) fn kind(code: Code) -> Kind {
    match code {
        Code::Unknown | Code::Internal | Code::Unavailable | Code::DataLoss => Kind::Server,
        Code::DeadlineExceeded => Kind::Timeout,
        Code::NotFound => Kind::NotFound,
        Code::PermissionDenied | Code::Unauthenticated => Kind::Auth,
        Code::ResourceExhausted => Kind::Throttled,
        Code::Aborted => Kind::Conflict,
        _ => Kind::Client,
    }
}
