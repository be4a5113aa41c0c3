//! A seeded discrete-event simulation of one cell.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;
use std::time::Duration;

use retry_core::{Failure, Instant, Kind, Machine, Policy, SplitMix64, Step, StopReason};
use retry_core::{millis, secs};
use slab::Slab;

use crate::grid::{Cell, Fault, Traffic};
use crate::server::{CAPACITY, Reply, Server, uniform};
use crate::strategy::{Client, Strategy};

/// A pool's batch has this many items for each worker.
const ITEMS: usize = 300;

#[derive(Clone, Copy, Debug, Default)]
pub struct Outcome {
    /// Calls that failed, whenever they began.
    pub lost: u32,
    /// The calls that began during the fault, or a pool's whole batch.
    pub calls: u32,
    /// Attempts sent during the fault.
    pub attempts: u32,
    /// From the fault's end until no first attempt times out, if that came before the run ended.
    pub recovery: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    WaitEnd,
    Success,
    Error,
    Timeout,
}

struct Call<'c> {
    machine: Machine<'c>,
    client: &'c Client,
    seed: u64,
    attempts: u32,
}

struct World<'c> {
    cell: &'c Cell,
    strategy: Strategy<'c>,
    policy: Policy,
    clients: &'c [Client],
    server: Server,
    fault: Range<Instant>,
    now: Instant,
    /// Gives each call its client and seed, in the same order for every strategy.
    seeds: SplitMix64,
    events: BinaryHeap<Reverse<(Instant, u32, Event)>>,
    calls: Slab<Call<'c>>,
    /// Items of a pool's batch that no worker has taken.
    batch: usize,
    /// When any attempt last failed, and when the last first attempt that will time out was sent.
    last_failure: Instant,
    last_too_slow: Instant,
    /// Calls that have failed once and not ended.
    retrying: usize,
    outcome: Outcome,
}

/// Tower's budget reads tokio's clock, so a paused one is kept in step with ours.
#[tokio::main(flavor = "current_thread", start_paused = true)]
pub async fn simulate(cell: &Cell, strategy: Strategy<'_>) -> Outcome {
    let (rate, warm_up, workers) = match cell.traffic {
        // Ten seconds fill tower's window.
        Traffic::Poisson { load, .. } => (CAPACITY * f64::from(load) / 100.0, secs(10), 0),
        Traffic::Pool { workers } => {
            (workers as f64 / cell.reply.as_secs_f64(), cell.reply * 10, workers)
        }
    };
    let fault = Instant::ZERO + warm_up..Instant::ZERO + warm_up + cell.lasts;
    // Calls go on arriving for long enough to show a collapse, or a slow recovery from a stall.
    let end = fault.end + if cell.fault == Fault::Stalled { secs(180) } else { secs(60) };
    let clients = Vec::from_iter((0..cell.clients()).map(|_| strategy.client()));
    let mut gaps = SplitMix64::new(!cell.seed);
    let mut world = World {
        cell,
        strategy,
        policy: strategy.policy(cell.policy),
        clients: &clients,
        server: Server::new(cell, fault.clone(), rate),
        fault: fault.clone(),
        now: Instant::ZERO,
        seeds: SplitMix64::new(cell.seed),
        events: BinaryHeap::new(),
        calls: Slab::new(),
        batch: workers * (ITEMS - 1),
        last_failure: fault.end,
        last_too_slow: fault.end,
        retrying: 0,
        outcome: Outcome::default(),
    };
    (0..workers).for_each(|_| world.begin());
    let (mut arrival, mut tokio_now) = ((workers == 0).then_some(Instant::ZERO), Instant::ZERO);
    loop {
        let next = world.events.peek().map(|event| event.0.0);
        if let Some(now) = arrival.filter(|&now| next.is_none_or(|next| now < next)) {
            world.now = now;
            world.begin();
            let gap = Duration::from_secs_f64(-(1.0 - uniform(&mut gaps)).ln() / rate);
            arrival = (now < end && !world.has_settled()).then_some(now + gap);
        } else if let Some(Reverse((now, id, event))) = world.events.pop() {
            world.now = now;
            world.handle(id as usize, event);
        } else {
            break;
        }
        if matches!(clients[0], Client::Tower(_)) && world.now - tokio_now >= millis(10) {
            tokio::time::advance(world.now - std::mem::replace(&mut tokio_now, world.now)).await;
        }
    }
    let has_recovered = world.last_too_slow + secs(5) < end;
    Outcome { recovery: has_recovered.then(|| world.last_too_slow - fault.end), ..world.outcome }
}

impl World<'_> {
    /// Whether no call can fail any more, so that the rest of the run can be skipped.
    fn has_settled(&self) -> bool {
        self.retrying == 0
            && self.now > self.last_failure + secs(11)
            && !self.server.has_queue(self.now)
    }

    fn begin(&mut self) {
        let is_pool = matches!(self.cell.traffic, Traffic::Pool { .. });
        self.outcome.calls += u32::from(is_pool || self.fault.contains(&self.now));
        let client = &self.clients[self.seeds.next_u64() as usize % self.clients.len()];
        let seed = self.seeds.next_u64();
        let mut machine = self.policy.start(seed, self.now);
        if let Client::Ours(budget) = client {
            machine = machine.budget(budget);
        }
        if let Strategy::Ours { keeps_errors: false, .. } = self.strategy {
            machine = machine.drops_outcomes();
        }
        let id = self.calls.insert(Call { machine, client, seed, attempts: 0 });
        self.send(id);
    }

    fn send(&mut self, id: usize) {
        let call = &mut self.calls[id];
        call.attempts += 1;
        self.outcome.attempts += u32::from(self.fault.contains(&self.now));
        let timeout = self.now + call.machine.attempt(self.now).time_left().expect("a timeout");
        let luck = SplitMix64::new(!call.seed ^ u64::from(call.attempts));
        let (at, event) = match self.server.receive(self.now, luck) {
            Reply::Success(at) if at < timeout => (at, Event::Success),
            Reply::Error(at) if at < timeout => (at, Event::Error),
            _ => (timeout, Event::Timeout),
        };
        if event == Event::Timeout && call.attempts == 1 {
            self.last_too_slow = self.last_too_slow.max(self.now);
        }
        self.events.push(Reverse((at, id as u32, event)));
    }

    fn handle(&mut self, id: usize, event: Event) {
        let call = &mut self.calls[id];
        let step = match event {
            Event::WaitEnd => call.machine.on_wait_end(self.now),
            Event::Success => {
                call.client.on_success(call.attempts > 1);
                call.machine.on_success(self.now)
            }
            Event::Error | Event::Timeout => {
                let error = Failure::transient(Kind::Server);
                let failure = if event == Event::Error { error } else { Failure::timeout() };
                self.retrying += usize::from(call.attempts == 1);
                self.last_failure = self.last_failure.max(self.now);
                call.client.on_failure();
                match call.machine.on_failure(failure, self.now) {
                    Step::Wait(_) if !call.client.allows_retry() => Step::Stop(StopReason::Budget),
                    step => step,
                }
            }
        };
        match step {
            Step::Attempt => self.send(id),
            Step::Wait(wait) => {
                let chance = uniform(&mut SplitMix64::new(call.seed ^ u64::from(call.attempts)));
                let spread = wait.mul_f64(self.strategy.spread());
                let at = self.now + (wait - spread + spread.mul_f64(2.0 * chance));
                self.events.push(Reverse((at, id as u32, Event::WaitEnd)));
            }
            Step::Stop(reason) => {
                let has_failed = reason != StopReason::Succeeded;
                self.retrying -= usize::from(has_failed || call.attempts > 1);
                self.outcome.lost += u32::from(has_failed);
                self.calls.remove(id);
                if self.batch > 0 {
                    self.batch -= 1;
                    self.begin();
                }
            }
        }
    }
}
