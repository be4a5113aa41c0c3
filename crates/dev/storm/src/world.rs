//! A seeded discrete-event simulation of client processes and one server with a FIFO queue.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, VecDeque};
use std::time::Duration;

use retry_core::{Failure, Instant, Kind, SplitMix64, Step, StopReason, millis, secs};
use slab::Slab;

use crate::client::{Call, Client, Process, exponential, uniform};
use crate::record::Record;
use crate::scenario::{Fault, Scenario, WARM_UP};

pub const ATTEMPT_TIMEOUT: Duration = secs(1);
pub const MEAN_SERVICE: f64 = 0.020;
const ROUND_TRIP: Duration = millis(1);
const ERROR: Failure = Failure::transient(Kind::Server);

/// A call's slot, and which attempt of the whole run this is.
type Ticket = (usize, u64);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Event {
    Arrival,
    Burst,
    StallEnd,
    WaitEnd(usize),
    Served(Ticket),
    Refused(Ticket),
    TimedOut(Ticket),
}

struct Active<'p> {
    call: Call<'p>,
    layer: usize,
    parent: Option<usize>,
    /// When the top-level call began, in seconds.
    began: f64,
    attempts: u32,
    /// The attempt that is awaiting the server, or 0.
    awaiting: u64,
}

struct World<'p> {
    scenario: &'p Scenario,
    client: Client,
    /// By layer.
    processes: &'p [Vec<Process>],
    now: Instant,
    /// Arrivals have their own generator, so that every client meets the same ones.
    arrivals: SplitMix64,
    rng: SplitMix64,
    events: BinaryHeap<Reverse<(Instant, Event)>>,
    calls: Slab<Active<'p>>,
    sent: u64,
    queue: VecDeque<Ticket>,
    idle_workers: usize,
    record: Record,
}

pub fn simulate(scenario: &Scenario, client: Client, processes: usize, seed: u64) -> Record {
    // Tower's budget reads tokio's clock, so a paused one is kept in step with ours.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build();
    runtime.expect("a runtime").block_on(async {
        let layer = |_| (0..processes).map(|_| client.process()).collect();
        let mut arrivals = SplitMix64::new(seed);
        let mut world = World {
            scenario,
            client,
            processes: &Vec::from_iter((0..scenario.layers).map(layer)),
            now: Instant::ZERO,
            rng: SplitMix64::new(arrivals.next_u64()),
            arrivals,
            events: BinaryHeap::new(),
            calls: Slab::new(),
            sent: 0,
            queue: VecDeque::new(),
            idle_workers: scenario.workers,
            record: Record::default(),
        };
        match scenario.fault {
            Fault::FailOnce | Fault::LoseOnce => {
                world.after(Duration::from_secs_f64(WARM_UP), Event::Burst)
            }
            _ => world.after(Duration::ZERO, Event::Arrival),
        }
        world.after(Duration::from_secs_f64(WARM_UP + scenario.lasts), Event::StallEnd);
        let mut tokio_now = Instant::ZERO;
        while let Some(Reverse((now, event))) = world.events.pop() {
            if now - tokio_now >= millis(10) {
                tokio::time::advance(now - std::mem::replace(&mut tokio_now, now)).await;
            }
            world.now = now;
            world.handle(event);
        }
        world.record
    })
}

impl World<'_> {
    fn seconds(&self) -> f64 {
        (self.now - Instant::ZERO).as_secs_f64()
    }

    fn fault(&self) -> Fault {
        let active = (WARM_UP..WARM_UP + self.scenario.lasts).contains(&self.seconds());
        if active { self.scenario.fault } else { Fault::None }
    }

    fn after(&mut self, delay: Duration, event: Event) {
        self.events.push(Reverse((self.now + delay, event)));
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Arrival if self.seconds() >= WARM_UP + self.scenario.runs => {}
            Event::Arrival => {
                self.begin(None);
                let gap = exponential(&mut self.arrivals, 1.0 / self.scenario.rate);
                self.after(gap, Event::Arrival);
            }
            Event::Burst => (0..1000).for_each(|_| self.begin(None)),
            Event::StallEnd => self.dispatch(),
            Event::WaitEnd(id) => {
                let step = self.calls[id].call.on_wait_end(self.now);
                self.follow(id, step, None);
            }
            Event::Served(ticket) => {
                self.idle_workers += 1;
                self.answer(ticket, None);
                self.dispatch();
            }
            Event::Refused(ticket) if self.scenario.fault == Fault::Lockout => {
                let left = (WARM_UP + self.scenario.lasts - self.seconds()).ceil();
                self.answer(
                    ticket,
                    Some(Failure::transient(Kind::Throttled).with_hint(secs(left as u64))),
                );
            }
            Event::Refused(ticket) => self.answer(ticket, Some(ERROR)),
            Event::TimedOut(ticket) => self.answer(ticket, Some(Failure::timeout())),
        }
    }

    fn begin(&mut self, parent: Option<usize>) {
        let (layer, began) = match parent {
            Some(parent) => (self.calls[parent].layer + 1, self.calls[parent].began),
            None => (0, self.seconds()),
        };
        self.record.at(began).calls += u32::from(parent.is_none());
        let processes = &self.processes[layer];
        let process = &processes[self.rng.next_u64() as usize % processes.len()];
        let call = self.client.call(process, self.rng.next_u64(), self.now);
        let id = self.calls.insert(Active { call, layer, parent, began, attempts: 0, awaiting: 0 });
        self.follow(id, Step::Attempt, None);
    }

    fn follow(&mut self, id: usize, step: Step, failure: Option<Failure>) {
        match step {
            Step::Wait(wait) => self.after(wait, Event::WaitEnd(id)),
            Step::Attempt => {
                self.calls[id].attempts += 1;
                match self.calls[id].layer + 1 < self.scenario.layers {
                    true => self.begin(Some(id)),
                    false => self.send(id),
                }
            }
            Step::Stop(reason) => {
                let Active { parent, began, attempts, .. } = self.calls.remove(id);
                if let Some(parent) = parent {
                    self.conclude(parent, failure);
                } else if reason == StopReason::Succeeded {
                    self.record.at(began).succeeded += 1;
                    self.record.at(began).at_once += u32::from(attempts == 1);
                    self.record.at(self.seconds()).goodput += 1;
                }
            }
        }
    }

    fn send(&mut self, id: usize) {
        self.sent += 1;
        self.calls[id].awaiting = self.sent;
        self.record.at(self.calls[id].began).attempts += 1;
        self.record.at(self.seconds()).load += 1;
        let (ticket, first, chance) =
            ((id, self.sent), self.calls[id].attempts == 1, uniform(&mut self.rng));
        let (refused, lost) = match self.fault() {
            Fault::Errors(share) => (chance < share, false),
            Fault::Losses(share) => (false, chance < share),
            Fault::FailOnce => (first, false),
            Fault::LoseOnce => (false, first),
            Fault::Down | Fault::Lockout => (true, false),
            Fault::Stall | Fault::None => (self.queue.len() >= self.scenario.queue_limit, false),
        };
        if refused {
            return self.after(ROUND_TRIP, Event::Refused(ticket));
        }
        self.after(ATTEMPT_TIMEOUT, Event::TimedOut(ticket));
        if !lost {
            self.queue.push_back(ticket);
            self.dispatch();
        }
    }

    fn dispatch(&mut self) {
        while self.idle_workers > 0 && self.fault() != Fault::Stall {
            let Some(ticket) = self.queue.pop_front() else { return };
            if self.is_awaited(ticket) || !self.scenario.drops_expired {
                self.idle_workers -= 1;
                let service = exponential(&mut self.rng, MEAN_SERVICE);
                self.after(service, Event::Served(ticket));
            }
        }
    }

    fn is_awaited(&self, (id, attempt): Ticket) -> bool {
        self.calls.get(id).is_some_and(|call| call.awaiting == attempt)
    }

    fn answer(&mut self, ticket: Ticket, failure: Option<Failure>) {
        if self.is_awaited(ticket) {
            self.calls[ticket.0].awaiting = 0;
            self.conclude(ticket.0, failure);
        }
    }

    fn conclude(&mut self, id: usize, failure: Option<Failure>) {
        let step = self.calls[id].call.on_outcome(failure, self.now);
        self.follow(id, step, failure);
    }
}
