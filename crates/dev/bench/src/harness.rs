//! Measures the cases of a table in interleaved rounds, each above the table's first case.

use std::hint::black_box;
use std::pin::pin;
use std::process::{Command, Stdio};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};

const ROUNDS: usize = 101;
const ROUND: Duration = Duration::from_micros(500);
/// Threads and sockets are noisier, so it takes more rounds to find a quiet one.
const NOISY_ROUNDS: usize = 601;
/// Callgrind counts a loop of each length, and the difference leaves out the set-up.
const LOOPS: [u64; 2] = [200, 1200];

pub struct Case<'a> {
    name: &'static str,
    future_bytes: Option<usize>,
    run: Box<dyn FnMut(u64) + 'a>,
}

/// Polls `future` to its end with no executor, so that none is in the measurement.
#[inline(always)]
pub fn drive<F: Future>(future: F) -> F::Output {
    let (mut future, mut cx) = (pin!(future), Context::from_waker(Waker::noop()));
    loop {
        if let Poll::Ready(output) = future.as_mut().poll(black_box(&mut cx)) {
            return output;
        }
    }
}

impl<'a> Case<'a> {
    /// One call is one future, which must succeed.
    pub fn future<T, E, F: Future<Output = Result<T, E>>>(
        name: &'static str,
        mut call: impl FnMut() -> F + 'a,
    ) -> Self {
        Self { future_bytes: Some(size_of::<F>()), ..Self::plain(name, move || drive(call())) }
    }

    pub fn plain<T, E>(name: &'static str, mut call: impl FnMut() -> Result<T, E> + 'a) -> Self {
        Self::batch(name, move |calls| {
            (0..calls).for_each(|_| assert!(black_box(call()).is_ok(), "{name} failed"))
        })
    }

    /// `run` makes the given number of calls.
    pub fn batch(name: &'static str, run: impl FnMut(u64) + 'a) -> Self {
        Self { name, future_bytes: None, run: Box::new(run) }
    }

    fn time(&mut self, calls: u64) -> f64 {
        let start = Instant::now();
        (self.run)(calls);
        start.elapsed().as_secs_f64() * 1e9 / calls as f64
    }
}

#[derive(Clone, Copy, Default)]
pub struct Cost {
    pub nanos: f64,
    pub instructions: f64,
    pub allocations: f64,
    pub future_bytes: f64,
}

/// A table's results.
pub struct Costs(Vec<(&'static str, Cost)>);

impl std::ops::Index<&str> for Costs {
    type Output = Cost;

    fn index(&self, name: &str) -> &Cost {
        &self.0.iter().find(|row| row.0 == name).expect("a case of this table").1
    }
}

pub struct Bench {
    pub filter: String,
    /// This process is under callgrind, and counts the one table that `filter` names.
    pub counting: bool,
    targets: Vec<(bool, String)>,
}

impl Bench {
    pub fn new(filter: String, counting: bool) -> Self {
        Self { filter, counting, targets: Vec::new() }
    }

    /// Prints the heading of a table that is wanted.
    pub fn begin(&self, title: &str) -> bool {
        let wanted = !self.counting && title.contains(&self.filter);
        wanted.then(|| println!("\n### {title}\n")).is_some()
    }

    /// Times the cases, and counts their instructions.
    pub fn table(&self, title: &str, mut cases: Vec<Case<'_>>) -> Option<Costs> {
        if self.counting && title == self.filter {
            for case in &mut cases {
                (case.run)(LOOPS[0]);
                bench_mark();
                for calls in LOOPS {
                    (case.run)(calls);
                    bench_mark();
                }
            }
        }
        self.begin(title).then(|| {
            let instructions = count_instructions(title, cases.len()).expect("callgrind");
            measure(cases, Some(instructions), ROUNDS)
        })
    }

    /// Times cases that use threads or sockets, which callgrind would distort.
    pub fn timed_table(&self, title: &str, cases: Vec<Case<'_>>) -> Option<Costs> {
        self.begin(title).then(|| measure(cases, None, NOISY_ROUNDS))
    }

    pub fn at_most(&mut self, what: &str, ours: f64, limit: f64) {
        self.targets.push((ours <= limit, format!("| {what} | {ours:.2} | {limit:.2} |")));
    }

    /// Prints the targets, and returns how many were missed.
    pub fn finish(self) -> usize {
        println!("\n### Targets\n\n| Target | Ours | At most | |\n|---|---|---|---|");
        self.targets
            .iter()
            .for_each(|(met, row)| println!("{row} {} |", if *met { "met" } else { "MISSED" }));
        self.targets.iter().filter(|target| !target.0).count()
    }
}

fn measure(mut cases: Vec<Case<'_>>, instructions: Option<Vec<f64>>, rounds: usize) -> Costs {
    let lengths = Vec::from_iter(cases.iter_mut().map(|case| {
        let mut lengths = (0..24).map(|power| 1 << power);
        lengths
            .find(|&calls| {
                // A hiccup must not pass for a long enough round.
                (0..5).all(|_| case.time(calls) * calls as f64 >= ROUND.as_nanos() as f64)
            })
            .unwrap_or(1 << 24)
    }));
    let mut costs = vec![Cost { nanos: f64::MAX, ..Cost::default() }; cases.len()];
    for round in 0..rounds {
        for ((case, cost), &calls) in cases.iter_mut().zip(&mut costs).zip(&lengths) {
            // Otherwise a case would pay for the state in which the last one left the heap.
            (case.run)(2);
            cost.nanos = cost.nanos.min(deeper(round % ROUNDS, &mut || case.time(calls)));
        }
    }
    for (index, case) in cases.iter_mut().enumerate() {
        let allocations = crate::heap::measure(|| (case.run)(lengths[index])).allocations;
        costs[index].allocations = allocations as f64 / lengths[index] as f64;
        costs[index].instructions = instructions.as_ref().map_or(f64::NAN, |counts| counts[index]);
        costs[index].future_bytes = case.future_bytes.map_or(f64::NAN, |bytes| bytes as f64);
    }
    let bare = costs[0];
    println!("Above {} ({:.1} ns).\n", cases[0].name, bare.nanos);
    println!("| | ns | Instructions | Allocations | Future, bytes |\n|---|---|---|---|---|");
    let rows = cases.iter().zip(costs).enumerate().map(|(index, (case, cost))| {
        if index == 0 {
            return (case.name, cost);
        }
        let above = Cost {
            nanos: cost.nanos - bare.nanos,
            instructions: cost.instructions - bare.instructions,
            allocations: cost.allocations - bare.allocations,
            future_bytes: cost.future_bytes - bare.future_bytes,
        };
        let [instructions, allocations, bytes] =
            [above.instructions, above.allocations, above.future_bytes].map(|count| {
                if count.is_nan() { String::new() } else { (count.round() as i64).to_string() }
            });
        println!(
            "| {} | {:.1} | {instructions} | {allocations} | {bytes} |",
            case.name, above.nanos
        );
        (case.name, above)
    });
    Costs(rows.collect())
}

/// Runs `work` further down the stack. Where the stack happens to begin differs from process to
/// process, and can slow one case by tens of nanoseconds in every round.
#[inline(never)]
fn deeper(frames: usize, work: &mut dyn FnMut() -> f64) -> f64 {
    black_box(if frames == 0 { work() } else { deeper(frames - 1, work) })
}

/// Callgrind writes a profile each time this is entered.
#[inline(never)]
#[unsafe(no_mangle)]
extern "C" fn bench_mark() {
    black_box("mark");
}

fn count_instructions(title: &str, cases: usize) -> Result<Vec<f64>> {
    let dir = tempfile::tempdir()?;
    let mut valgrind = Command::new("valgrind");
    valgrind.args([
        "--tool=callgrind",
        "--dump-before=bench_mark",
        "--callgrind-out-file=out",
        "--quiet",
    ]);
    valgrind
        .arg(std::env::current_exe()?)
        .args(["--counting", title])
        .current_dir(&dir)
        .stdout(Stdio::null());
    ensure!(valgrind.status()?.success(), "valgrind failed");
    let total = |part: usize| -> Result<f64> {
        let profile = std::fs::read_to_string(dir.path().join(format!("out.{part}")))?;
        Ok(profile
            .lines()
            .find_map(|line| line.strip_prefix("totals: "))
            .context("no total")?
            .parse()?)
    };
    (0..cases)
        .map(
            |case| Ok((total(3 * case + 3)? - total(3 * case + 2)?) / (LOOPS[1] - LOOPS[0]) as f64),
        )
        .collect()
}
