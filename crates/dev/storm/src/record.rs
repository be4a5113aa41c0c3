//! What happened in a run, second by second. The simulation and the live runs both fill one in.

use crate::scenario::{Measure, Scenario, WARM_UP};

#[derive(Clone, Copy, Default)]
pub struct Second {
    /// Of the calls that began in this second: how many, how many succeeded, how many did so at
    /// once, and how many attempts they sent to the server.
    pub calls: u32,
    pub succeeded: u32,
    pub at_once: u32,
    pub attempts: u32,
    /// Calls that succeeded during this second.
    pub goodput: u32,
    /// Attempts that reached the server during this second.
    pub load: u32,
}

#[derive(Clone, Default)]
pub struct Record(pub Vec<Second>);

impl Record {
    pub fn at(&mut self, seconds: f64) -> &mut Second {
        let index = seconds as usize;
        self.0.resize(self.0.len().max(index + 1), Second::default());
        &mut self.0[index]
    }

    /// A server that has not recovered by the end gives infinity.
    pub fn measure(&self, scenario: &Scenario) -> f64 {
        let per_call = |seconds: f64, count: fn(&Second) -> u32| {
            let window = || self.0.iter().skip(WARM_UP as usize).take(seconds as usize);
            f64::from(window().map(count).sum::<u32>())
                / f64::from(window().map(|s| s.calls).sum::<u32>())
        };
        match scenario.measure {
            Measure::Success(seconds) => 100.0 * per_call(seconds, |second| second.succeeded),
            Measure::Load => per_call(scenario.lasts, |second| second.attempts),
            Measure::Recovery => {
                let last_bad =
                    self.0.iter().rposition(|second| second.at_once * 100 < second.calls * 95);
                match last_bad.map_or(0.0, |second| second as f64 + 1.0 - WARM_UP) {
                    end if end >= scenario.runs => f64::INFINITY,
                    end => (end - scenario.lasts).max(0.0),
                }
            }
        }
    }
}
