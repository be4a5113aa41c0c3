//! What goes wrong in each scenario, and what is measured.

#[derive(Clone, Copy, PartialEq)]
pub enum Fault {
    None,
    /// This share of attempts fails at once.
    Errors(f64),
    /// This share of attempts is lost, and times out.
    Losses(f64),
    /// A thousand calls start together, and each one's first attempt fails.
    FailOnce,
    /// The same, but it is lost.
    LoseOnce,
    /// Every attempt fails at once.
    Down,
    /// The workers stop, and the queue grows.
    Stall,
    /// Every attempt gets a 429 whose hint is the rest of the lockout.
    Lockout,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Measure {
    /// Of the calls that begin within this many seconds of the fault's start, the % that succeed.
    Success(f64),
    /// Attempts at the server for each call that begins during the fault.
    Load,
    /// Seconds from the fault's end until 95% of each second's calls succeed at their first attempt.
    Recovery,
}

#[derive(Clone, Copy)]
pub struct Scenario {
    pub name: &'static str,
    /// Calls a second, as a Poisson process spread evenly over the client processes.
    pub rate: f64,
    /// Each takes 20 ms a request on average, so 20 of them serve 1,000 a second.
    pub workers: usize,
    pub fault: Fault,
    /// How long the fault lasts, in seconds. It starts at [`WARM_UP`].
    pub lasts: f64,
    /// How long calls keep arriving after the fault starts.
    pub runs: f64,
    pub measure: Measure,
    /// Each layer's attempt is a whole call of the layer below.
    pub layers: usize,
    /// Past this, the server answers 503 at once.
    pub queue_limit: usize,
    /// Whether the server skips requests whose client has given up.
    pub drops_expired: bool,
}

/// Healthy seconds before the fault, which fill tower's ten-second window.
pub const WARM_UP: f64 = 10.0;

const BASE: Scenario = Scenario {
    name: "",
    rate: 1000.0,
    workers: 40,
    fault: Fault::Down,
    lasts: 30.0,
    runs: 30.0,
    measure: Measure::Success(30.0),
    layers: 1,
    queue_limit: usize::MAX,
    drops_expired: false,
};
const HALF_LOAD: Scenario = Scenario { rate: 500.0, workers: 20, lasts: 40.0, ..BASE };
const BUSY: Scenario = Scenario { rate: 800.0, workers: 20, ..BASE };

pub const BLIP: Scenario = Scenario {
    name: "1 s blip at 1,000/s",
    lasts: 1.0,
    runs: 10.0,
    measure: Measure::Success(1.0),
    ..BASE
};
pub const FAIL_ONCE: Scenario =
    Scenario { name: "1,000 parallel calls fail once", rate: 0.0, fault: Fault::FailOnce, ..BASE };
pub const LOSE_ONCE: Scenario =
    Scenario { name: "1,000 parallel calls time out once", fault: Fault::LoseOnce, ..FAIL_ONCE };
pub const ERRORS: Scenario =
    Scenario { name: "30% of attempts fail", fault: Fault::Errors(0.3), ..HALF_LOAD };
pub const OUTAGE: Scenario =
    Scenario { name: "30 s outage", runs: 45.0, measure: Measure::Load, ..BASE };
pub const LAYERS: Scenario = Scenario {
    name: "Three layers, bottom down",
    layers: 3,
    lasts: 600.0,
    measure: Measure::Load,
    ..BASE
};
pub const STALL: Scenario = Scenario {
    name: "10 s stall at 80% load",
    fault: Fault::Stall,
    lasts: 10.0,
    runs: 300.0,
    measure: Measure::Recovery,
    ..BUSY
};
pub const LONG_BLIP: Scenario = Scenario { name: "3 s blip at 80% load", lasts: 3.0, ..BUSY };
pub const LOSSES: Scenario =
    Scenario { name: "30% of attempts time out", fault: Fault::Losses(0.3), ..HALF_LOAD };

pub const ALL: [Scenario; 15] = [
    BLIP,
    FAIL_ONCE,
    LOSE_ONCE,
    ERRORS,
    OUTAGE,
    LAYERS,
    STALL,
    LONG_BLIP,
    LOSSES,
    Scenario { name: "50% of attempts fail", fault: Fault::Errors(0.5), ..HALF_LOAD },
    Scenario {
        name: "2 s blip at 50% load",
        lasts: 2.0,
        runs: 15.0,
        measure: Measure::Success(2.0),
        ..BASE
    },
    Scenario {
        name: "Sustained 150% load, shed at a queue of 200",
        rate: 1500.0,
        fault: Fault::None,
        queue_limit: 200,
        measure: Measure::Load,
        ..BUSY
    },
    LOCKOUT,
    Scenario { measure: Measure::Load, ..LOCKOUT },
    Scenario {
        name: "10 s stall, server drops expired work",
        drops_expired: true,
        runs: 120.0,
        ..STALL
    },
];

const LOCKOUT: Scenario = Scenario {
    name: "10 s lockout by 429 at 100/s",
    rate: 100.0,
    fault: Fault::Lockout,
    lasts: 10.0,
    measure: Measure::Success(10.0),
    ..BASE
};

impl Measure {
    pub fn unit(self) -> &'static str {
        match self {
            Self::Success(_) => "% succeed",
            Self::Load => "attempts a call",
            Self::Recovery => "seconds to recover",
        }
    }
}
