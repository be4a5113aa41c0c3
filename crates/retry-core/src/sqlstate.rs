use crate::failure::{Failure, Kind};

/// Classifies a database's five-character SQLSTATE code, as any driver gives it.
///
/// | Code | Kind | Retried | May have applied |
/// |---|---|---|---|
/// | 40001, 40P01, 55P03: a conflict, a deadlock, a lock not had | `Conflict` | yes | no |
/// | 08001, 08004, 57P03: no connection yet | `Network` | yes | no |
/// | 53300: too many connections | `Throttled` | yes | no |
/// | The rest of class 08, 57P01, 57P02, 57P05, 25P03: the connection was lost | `Network` | yes | yes |
/// | 08007, 40003: the outcome is unknown | `Network` | no | yes |
/// | 57014: a statement was cancelled or timed out | `Timeout` | no | yes |
/// | Class 28, 42501 | `Auth` | no | no |
/// | Bad data, a constraint, bad SQL, a raised exception | `Client` | no | no |
/// | Classes 53, 58 and XX | `Server` | no | yes |
/// | Any other | `Unknown` | no | yes |
///
/// "Applied" speaks of the transaction that the statement was in. Retry the whole of that, with
/// [`Call::transaction`](crate::Call::transaction), which knows that nothing is applied before COMMIT.
pub fn classify_sqlstate(code: &str) -> Failure {
    match (code, code.get(..2).unwrap_or_default()) {
        ("40001" | "40P01" | "55P03", _) => Failure::transient(Kind::Conflict).not_applied(),
        ("08001" | "08004" | "57P03", _) => Failure::transient(Kind::Network).not_applied(),
        ("53300", _) => Failure::transient(Kind::Throttled).not_applied(),
        ("08007" | "40003", _) => Failure::permanent(Kind::Network),
        // A protocol violation, such as the wrong number of parameters.
        ("08P01", _) => Failure::permanent(Kind::Client),
        ("57P01" | "57P02" | "57P05" | "25P03", _) | (_, "08") => Failure::transient(Kind::Network),
        ("57014", _) => Failure::permanent(Kind::Timeout),
        ("42501", _) | (_, "28") => Failure::permanent(Kind::Auth).not_applied(),
        ("40002", _) | (_, "0A" | "21" | "22" | "23" | "25" | "3D" | "3F" | "42" | "44" | "P0") => {
            Failure::permanent(Kind::Client).not_applied()
        }
        (_, "53" | "58" | "XX") => Failure::permanent(Kind::Server),
        _ => Failure::permanent(Kind::Unknown),
    }
}
