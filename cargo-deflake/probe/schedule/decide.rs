//! Decides which thread runs, and what time it is. It calls nothing, so the command compiles it too, to test it.
//!
//! A thread runs until it waits, yields, spins or has had a slice of time. Then the one that has been ready longest
//! runs. Only holds depart from this *fixed order*. Replay commands depend on these rules and numbers.

pub const MOST_THREADS: usize = 256;
pub const MOST_HOLDS: usize = 8;

/// Times are in nanoseconds.
const SLICE: u64 = 1_000_000;
const NEVER: u64 = u64::MAX;
/// A thread spins once it has read this often and changed nothing.
const SPIN_READS: u32 = 200;
/// Timers this near to a hold's start may fire in any order with it, so the hold waits for them.
const TIMER_SLACK: u64 = 100_000;
/// After this many turns in a row that end in a spin or a yield, the threads are taken to wait for a held one.
const FRUITLESS_TURNS: u32 = 100;
/// After this many, a thread that reads no clock is taken not to count its turns either.
const TIRELESS_TURNS: u32 = 30_000;
/// In steps. Threads that keep themselves busy would otherwise use up all that a schedule may take.
const LONGEST_HOLD: u64 = 1_000_000;
const HURRIED_CALL: u64 = 250_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    Read,
    Write,
    /// A call that changes nothing, such as reading the clock.
    Look,
    Call,
    Yield,
}

/// A thread is held at one of its steps. With neither limit, that lasts until no other thread can run.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Hold {
    pub thread: u32,
    pub step: u32,
    /// It ends sooner, once the others have taken this many steps.
    pub steps: u32,
    /// It lasts this long, even if the others only wait.
    pub time: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum On {
    Time,
    Word(usize),
    /// The end of the thread with this number.
    Thread(u32),
    /// Something that only the kernel can tell.
    Descriptor,
    /// Room to write. The kernel may take a write although it says that there is none.
    Room,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum State {
    Free,
    Ready,
    Waiting(On),
    Held { is_timed: bool, until_step: u64 },
}

#[derive(Clone, Copy)]
pub struct Seat {
    /// Threads are numbered as they start. Seats are used again.
    pub number: u32,
    pub steps: u32,
    pub has_timed_out: bool,
    state: State,
    deadline: u64,
    /// Its place in the queue of those that are ready, or that wait for the same word.
    queued: (u64, u64),
    reads: u32,
}

#[derive(Debug, PartialEq)]
pub enum Pause {
    No,
    Switch,
    Hold,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    Run(usize),
    /// Nothing can run for this long, or for good.
    Idle(Option<u64>),
}

pub struct Scheduler {
    pub seats: [Seat; MOST_THREADS],
    pub holds: [Option<Hold>; MOST_HOLDS],
    /// For how much longer any thread may be held.
    pub stall_left: u64,
    pub now: u64,
    pub steps: u64,
    /// The thread that took the last step, and that step.
    pub last_step: (u32, u32),
    /// Whether another thread might run if the running one were held.
    pub has_rivals: bool,
    used: usize,
    spawned: u32,
    tickets: u64,
    is_holding: bool,
    /// The time and the step at which the running thread's turn is over.
    turn_ends: (u64, u64),
    fruitless: u32,
}

impl Scheduler {
    pub const fn new() -> Scheduler {
        const FREE: Seat = Seat {
            number: 0,
            steps: 0,
            has_timed_out: false,
            state: State::Free,
            deadline: 0,
            queued: (0, 0),
            reads: 0,
        };
        Scheduler {
            seats: [FREE; MOST_THREADS],
            holds: [None; MOST_HOLDS],
            stall_left: 0,
            now: 0,
            steps: 0,
            last_step: (0, 0),
            has_rivals: false,
            used: 0,
            spawned: 0,
            tickets: 0,
            is_holding: false,
            turn_ends: (0, 0),
            fruitless: 0,
        }
    }

    /// The seats of the threads that have not ended.
    pub fn taken(&self) -> impl Iterator<Item = usize> {
        (0..self.used).filter(|&seat| self.seats[seat].state != State::Free)
    }

    pub fn waits_on(&self, seat: usize) -> Option<On> {
        if let State::Waiting(on) = self.seats[seat].state { Some(on) } else { None }
    }

    /// Seats a new thread, if there is room.
    pub fn spawn(&mut self) -> Option<usize> {
        let seat = self.seats.iter().position(|seat| seat.state == State::Free)?;
        (self.seats[seat].number, self.seats[seat].steps, self.seats[seat].reads) = (self.spawned, 0, 0);
        (self.used, self.spawned) = (self.used.max(seat + 1), self.spawned + 1);
        self.make_ready(seat, self.now);
        Some(seat)
    }

    pub fn end(&mut self, seat: usize) {
        self.seats[seat].state = State::Free;
        self.fruitless = 0;
        self.wake(On::Thread(self.seats[seat].number), u32::MAX);
    }

    /// The running thread comes to its next step. Unless the answer is `No`, `next` says who goes on.
    pub fn reach(&mut self, seat: usize) -> Pause {
        let Seat { number, steps, .. } = self.seats[seat];
        self.seats[seat].steps += 1;
        (self.steps, self.last_step) = (self.steps + 1, (number, steps));
        let hold = self.holds.iter().map_while(|hold| *hold).find(|hold| (hold.thread, hold.step) == (number, steps));
        if let Some(Hold { steps, time, .. }) = hold {
            let until_step = match (steps, time) {
                (0, 0) => self.steps + LONGEST_HOLD,
                (0, _) => NEVER,
                _ => self.steps + u64::from(steps),
            };
            self.seats[seat].state = State::Held { is_timed: time != 0, until_step };
            self.seats[seat].deadline = self.now + if time == 0 { self.stall_left } else { time.min(self.stall_left) };
            self.seats[seat].queued = self.ticket(self.now);
            self.fruitless = 0;
            return Pause::Hold;
        }
        if self.now < self.turn_ends.0 && self.steps < self.turn_ends.1 {
            return Pause::No;
        }
        if self.turn_ends.0 != 0 {
            self.fruitless = 0;
        }
        self.make_ready(seat, self.now);
        Pause::Switch
    }

    /// The running thread has done something, which takes time.
    pub fn account(&mut self, seat: usize, effect: Effect) {
        let reads = &mut self.seats[seat].reads;
        *reads = if matches!(effect, Effect::Read | Effect::Look) { *reads + 1 } else { 0 };
        let is_spinning = *reads >= SPIN_READS;
        let patience = if effect == Effect::Look { FRUITLESS_TURNS } else { TIRELESS_TURNS };
        self.pass(match effect {
            Effect::Read | Effect::Write => 50,
            // It spins until a held thread is back. A busy machine may hold up both for that long.
            Effect::Look | Effect::Yield if self.is_holding && self.fruitless > patience => {
                self.turn_ends.0.saturating_sub(self.now).clamp(1_000, HURRIED_CALL)
            }
            _ => 1_000,
        });
        if is_spinning || effect == Effect::Yield {
            (self.seats[seat].reads, self.turn_ends.0) = (0, 0);
            self.fruitless += 1;
        }
    }

    pub fn wait(&mut self, seat: usize, on: On, limit: Option<u64>) {
        self.seats[seat].state = State::Waiting(on);
        self.seats[seat].deadline = limit.map_or(NEVER, |limit| self.now.saturating_add(limit));
        self.seats[seat].has_timed_out = false;
        self.seats[seat].queued = self.ticket(self.now);
        self.fruitless = 0;
    }

    /// Wakes those that have waited longest, and says how many there were.
    pub fn wake(&mut self, on: On, most: u32) -> u32 {
        let mut woken = 0;
        while let Some(seat) = self.first(|state| state == State::Waiting(on)).filter(|_| woken < most) {
            self.make_ready(seat, self.now);
            woken += 1;
        }
        woken
    }

    pub fn pass(&mut self, time: u64) {
        self.now = self.now.saturating_add(time);
        if self.is_holding {
            self.stall_left = self.stall_left.saturating_sub(time);
        }
    }

    /// `is_over` is asked about each thread that waits.
    pub fn next(&mut self, mut is_over: impl FnMut(usize) -> bool) -> Next {
        for seat in 0..self.used {
            let Seat { state, deadline, .. } = self.seats[seat];
            match state {
                State::Waiting(_) if is_over(seat) => self.make_ready(seat, self.now),
                State::Waiting(_) if deadline <= self.now => {
                    self.seats[seat].has_timed_out = true;
                    self.make_ready(seat, deadline);
                }
                State::Held { until_step, .. } if deadline <= self.now || until_step <= self.steps => {
                    self.release(seat)
                }
                _ => {}
            }
        }
        let is_ready = |state| state == State::Ready;
        if let Some(held) = self.first(|state| matches!(state, State::Held { is_timed: false, .. })) {
            let is_idle = self.first(is_ready).is_none() && !self.has_timer_near(self.seats[held].queued.0);
            if is_idle || self.fruitless > FRUITLESS_TURNS {
                self.release(held);
            }
        }
        let chosen = self.first(is_ready);
        let (mut turn_ends, mut soonest) = ((self.now.saturating_add(SLICE), NEVER), NEVER);
        (self.is_holding, self.has_rivals) = (false, self.has_timer_near(self.now));
        for (_, seat) in self.seats[..self.used].iter().enumerate().filter(|&(seat, _)| Some(seat) != chosen) {
            if let State::Held { until_step, .. } = seat.state {
                turn_ends = (turn_ends.0.min(seat.deadline), turn_ends.1.min(until_step));
                self.is_holding = true;
            }
            if matches!(seat.state, State::Held { .. } | State::Waiting(_)) {
                soonest = soonest.min(seat.deadline);
            }
            self.has_rivals |=
                matches!(seat.state, State::Ready | State::Held { .. } | State::Waiting(On::Descriptor | On::Room));
        }
        self.turn_ends = turn_ends;
        chosen.map_or_else(|| Next::Idle((soonest != NEVER).then(|| soonest - self.now)), Next::Run)
    }

    fn has_timer_near(&self, time: u64) -> bool {
        let is_near =
            |seat: &Seat| matches!(seat.state, State::Waiting(_)) && seat.deadline <= time.saturating_add(TIMER_SLACK);
        self.seats[..self.used].iter().any(is_near)
    }

    /// It goes before all that are ready.
    fn release(&mut self, seat: usize) {
        self.make_ready(seat, 0);
        self.fruitless = 0;
    }

    fn make_ready(&mut self, seat: usize, since: u64) {
        self.seats[seat].state = State::Ready;
        self.seats[seat].queued = self.ticket(since);
        self.has_rivals = true;
    }

    fn ticket(&mut self, since: u64) -> (u64, u64) {
        self.tickets += 1;
        (since, self.tickets)
    }

    fn first(&self, is_it: impl Fn(State) -> bool) -> Option<usize> {
        (0..self.used).filter(|&seat| is_it(self.seats[seat].state)).min_by_key(|&seat| self.seats[seat].queued)
    }
}
