//! Runs a test's threads one at a time, on a clock of its own. docs/scheduling.md has the rules.
//!
//! `decide` chooses; this file passes the turn from thread to thread. Only the thread that has the turn touches
//! `Shared`. When the scheduler cannot go on it *lets go*: all threads run freely, so that the test still tears down.

mod atomics;
pub mod calls;
mod decide;
mod idle;
mod op;
pub mod time;
mod trace;
mod watcher;

use core::cell::{Cell, UnsafeCell};
use core::ffi::c_int;
use core::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, AtomicU64, Ordering::SeqCst};

pub use idle::{expect_outsiders, sent_on};
pub use op::Op;

use crate::c::system_call;
use crate::threads::{self, Thread};
use crate::wire::{self, Word};
use crate::{arena, c};
use decide::{Effect, Hold, MOST_THREADS, Next, On, Pause, Scheduler};
use op::End;

/// Past this much work a test is a stress test. A switch of threads costs as much as many steps.
const MOST_STEPS: u64 = 6_000_000;
const STEPS_IN_A_SWITCH: u64 = 50;
/// What a step usually costs, in nanoseconds.
const STEP_COST: u64 = 300;

const OFF: u8 = 0;
const RUNNING: u8 = 1;
/// The thread that has the turn is looking at the others' stacks, so they must not be let go under it.
const DECIDING: u8 = 2;
static STATE: AtomicU8 = AtomicU8::new(OFF);

const CALLED: u32 = 1;
const LET_GO: u32 = 2;
static BELLS: [AtomicU32; MOST_THREADS] = [const { AtomicU32::new(0) }; _];
/// The kernel's id of the thread in each seat, once it has started.
static THREAD_IDS: [AtomicI32; MOST_THREADS] = [const { AtomicI32::new(0) }; _];
/// How many turns there have been, times `MOST_THREADS`, plus the seat that has this one.
static TURN: AtomicU64 = AtomicU64::new(0);
/// The steps so far, with switches counted in.
static WORK: AtomicU64 = AtomicU64::new(0);
static HAS_COMPANY: AtomicBool = AtomicBool::new(false);
static TESTS_TO_ARRIVE: AtomicU64 = AtomicU64::new(0);
static TESTS_TO_END: AtomicU64 = AtomicU64::new(0);

struct Shared {
    scheduler: Scheduler,
    /// For each seat: its `pthread_t`, the site where it last waited, and how to tell that its wait is over.
    handles: [usize; MOST_THREADS],
    sites: [u64; MOST_THREADS],
    checks: [Option<*const dyn Fn() -> bool>; MOST_THREADS],
    switches: u64,
    trace: trace::Trace,
    idle: idle::Idle,
}

struct Guarded(UnsafeCell<Shared>);
// SAFETY: only the thread that has the turn uses it, and the bells order those uses.
unsafe impl Sync for Guarded {}

static SHARED: Guarded = Guarded(UnsafeCell::new(Shared {
    scheduler: Scheduler::new(),
    handles: [0; _],
    sites: [0; _],
    checks: [None; _],
    switches: 0,
    trace: trace::Trace::new(),
    idle: idle::Idle::new(),
}));

/// The part of a `Thread` that is the scheduler's. All zeroes is a thread that it does not run.
pub struct Membership {
    /// Its seat, plus one.
    seat: Cell<usize>,
    /// A hook of its own is under way, so that one inside it, or in a signal handler, is no step.
    is_inside: Cell<bool>,
    stack: Cell<(usize, usize)>,
    destructor_rounds: Cell<u8>,
}

/// One operation by the thread that has the turn.
pub struct Turn {
    member: &'static Membership,
    seat: usize,
    step: u32,
    had_rivals: bool,
    site: u64,
}

#[derive(PartialEq)]
enum Woken {
    Yes,
    TimedOut,
    LetGo,
}

unsafe extern "C" {
    safe fn pthread_self() -> usize;
    fn pthread_getattr_np(thread: usize, attributes: *mut [u64; 8]) -> c_int;
    fn pthread_attr_getstack(attributes: *const [u64; 8], start: *mut usize, size: *mut usize) -> c_int;
    fn pthread_attr_destroy(attributes: *mut [u64; 8]) -> c_int;
}

/// Called in the harness's process, before it has threads.
pub fn start() {
    let tests = arena::get(Word::ScheduledTests);
    if tests == 0 {
        return;
    }
    // SAFETY: no other thread exists yet.
    let scheduler = unsafe { &mut (*SHARED.0.get()).scheduler };
    let words = arena::text(Word::Holds).as_chunks().0.as_chunks::<{ wire::HOLD_WORDS }>().0;
    for (hold, words) in scheduler.holds.iter_mut().zip(words) {
        let [thread, step, steps, time] = words.map(u64::from_ne_bytes);
        *hold = Some(Hold { thread: thread as u32, step: step as u32, steps: steps as u32, time });
    }
    scheduler.stall_left = arena::get(Word::MaxStall);
    (0..tests).for_each(|_| _ = scheduler.spawn());
    TESTS_TO_ARRIVE.store(tests, SeqCst);
    TESTS_TO_END.store(tests, SeqCst);
}

pub fn is_on() -> bool {
    STATE.load(SeqCst) != OFF
}

/// Gives the thread of the test in this slot its seat, if it is one of those that are scheduled.
pub fn admit_test(thread: &Thread, slot: u64) {
    let nth = slot.saturating_sub(arena::get(Word::UnscheduledTests));
    if nth <= arena::get(Word::ScheduledTests) {
        thread.membership.seat.set(nth as usize);
    }
}

/// Runs `create`, which starts `child` and writes its `pthread_t` to `handle`.
pub unsafe fn spawning(child: &Thread, handle: *const usize, create: impl FnOnce() -> c_int) -> c_int {
    let Some(turn) = Turn::take() else { return create() };
    let seat = turn.with(|shared| shared.scheduler.spawn()).flatten();
    match seat {
        Some(seat) => {
            THREAD_IDS[seat].store(0, SeqCst);
            child.membership.seat.set(seat + 1);
            HAS_COMPANY.store(true, SeqCst);
        }
        None => let_go(End::TooManyThreads),
    }
    let created = create();
    let number = turn.with(|shared| {
        match created {
            // SAFETY: the child has not had a turn, and so cannot have freed the place of its handle.
            0 => shared.handles[seat?] = unsafe { *handle },
            _ => shared.scheduler.end(seat?),
        }
        Some(shared.scheduler.seats[seat?].number)
    });
    turn.finish(Op::Spawn, number.flatten().unwrap_or(0) as usize, Effect::Call);
    created
}

/// A new thread waits here for its first turn. The last test to arrive gives out the first of all.
pub fn at_thread_start(thread: &Thread) {
    let member = &thread.membership;
    let Some(seat) = member.seat.get().checked_sub(1) else { return };
    THREAD_IDS[seat].store(system_call(c::number::GETTID, [0; 3]) as i32, SeqCst);
    member.is_inside.set(true);
    if thread.number.get() == 0 && TESTS_TO_ARRIVE.fetch_sub(1, SeqCst) == 1 {
        time::start();
        STATE.store(RUNNING, SeqCst);
        watcher::start();
        pass_turn();
    }
    await_turn(seat);
    member.stack.set(own_stack());
    member.is_inside.set(false);
    step(Op::Start, 0, || ());
}

pub fn at_test_end(thread: &Thread) {
    if thread.membership.seat.get() != 0 && TESTS_TO_END.fetch_sub(1, SeqCst) == 1 {
        let_go(End::Finished);
    }
}

/// Called in each round of key destructors, and says whether to be called again. The program's own destructors are
/// still steps, so a thread keeps its seat until the last round.
pub fn outlives_destructors(thread: &Thread) -> bool {
    const ROUNDS: u8 = 4;
    let member = &thread.membership;
    let Some(seat) = member.seat.get().checked_sub(1).filter(|_| is_on()) else { return false };
    if member.destructor_rounds.replace(member.destructor_rounds.get() + 1) + 1 < ROUNDS {
        return true;
    }
    member.is_inside.set(true);
    // SAFETY: a thread that runs while the scheduler is on has the turn.
    unsafe { (*SHARED.0.get()).scheduler.end(seat) };
    pass_turn();
    false
}

/// The copy of a process has only one of the threads.
pub fn after_fork_in_child() {
    if STATE.swap(OFF, SeqCst) != OFF {
        time::run_freely();
    }
}

/// Makes `call` an operation, with a step before and after it.
pub fn step<T>(op: Op, address: usize, call: impl FnOnce() -> T) -> T {
    let Some(turn) = Turn::take() else { return call() };
    let result = call();
    let effect = match op {
        Op::Yield => Effect::Yield,
        Op::Read | Op::Clock => Effect::Look,
        _ => Effect::Call,
    };
    turn.finish(op, address, effect);
    result
}

impl Turn {
    /// Takes the step before an operation, if the scheduler runs this thread.
    #[inline]
    fn take() -> Option<Turn> {
        if is_on() { Turn::take_slowly() } else { None }
    }

    #[inline(never)]
    fn take_slowly() -> Option<Turn> {
        let member = &threads::current().filter(|thread| !thread.is_busy.get())?.membership;
        let seat = member.seat.get().checked_sub(1).filter(|_| !member.is_inside.replace(true))?;
        let mut turn = Turn { member, seat, step: 0, had_rivals: false, site: 0 };
        (turn.step, turn.site) = turn.with(|Shared { scheduler, trace, .. }| {
            let own = scheduler.seats[seat];
            (own.steps, trace.site(own.number, member.stack.get()))
        })?;
        turn.reach();
        turn.had_rivals = turn.with(|shared| shared.scheduler.has_rivals)?;
        Some(turn)
    }

    /// `None` once the scheduler has let go.
    fn with<T>(&self, work: impl FnOnce(&mut Shared) -> T) -> Option<T> {
        // SAFETY: this thread has the turn, and `work` passes it to nobody. If the watcher lets go meanwhile, the
        // other threads find the scheduler off and stay out.
        is_on().then(|| work(unsafe { &mut *SHARED.0.get() }))
    }

    fn reach(&self) {
        match self.with(|shared| shared.scheduler.reach(self.seat)) {
            None | Some(Pause::No) => {}
            Some(Pause::Switch) => self.switch(),
            Some(Pause::Hold) => {
                self.record(Op::Held, 0);
                self.switch();
                let (thread, step) = self.with(|shared| shared.scheduler.last_step).unwrap_or_default();
                self.record(Op::Released, (thread as usize) << 32 | step as usize);
            }
        }
    }

    fn switch(&self) {
        c::keeping_errno(|| {
            pass_turn();
            await_turn(self.seat);
        });
    }

    fn record(&self, op: Op, address: usize) {
        self.with(|Shared { scheduler, trace, .. }| {
            let (thread, rivals) = (scheduler.seats[self.seat].number, [self.had_rivals, scheduler.has_rivals]);
            trace.record(trace::Event { op, thread, step: self.step, address, site: self.site, rivals });
        });
    }

    /// Gives up the turn until it is woken, `is_over` holds, or the limit has passed.
    fn wait(&self, on: On, limit: Option<u64>, is_over: &dyn Fn() -> bool) -> Woken {
        // SAFETY: only the lifetime changes. The check is used while this thread waits below, and never after.
        let check = unsafe { core::mem::transmute::<&dyn Fn() -> bool, *const (dyn Fn() -> bool + 'static)>(is_over) };
        self.with(|shared| {
            (shared.checks[self.seat], shared.sites[self.seat]) = (Some(check), self.site);
            shared.scheduler.wait(self.seat, on, limit);
        });
        self.switch();
        match self.with(|shared| shared.scheduler.seats[self.seat].has_timed_out) {
            Some(false) => Woken::Yes,
            Some(true) => Woken::TimedOut,
            None => Woken::LetGo,
        }
    }

    fn finish(self, op: Op, address: usize, effect: Effect) {
        self.record(op, address);
        self.leave(effect);
    }

    /// Takes the step after the operation.
    fn leave(self, effect: Effect) {
        self.with(|shared| shared.scheduler.account(self.seat, effect));
        self.reach();
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.member.is_inside.set(false);
    }
}

/// Rings the bell of the thread that is to run next, which may be this one.
fn pass_turn() {
    if STATE.compare_exchange(RUNNING, DECIDING, SeqCst, SeqCst).is_err() {
        return;
    }
    // SAFETY: this thread has the turn until it rings the bell.
    let shared = unsafe { &mut *SHARED.0.get() };
    let next = shared.choose();
    let is_switch = next.is_ok_and(|seat| seat as u64 != TURN.load(SeqCst) % MOST_THREADS as u64);
    shared.switches += u64::from(is_switch);
    HAS_COMPANY.store(shared.scheduler.taken().nth(1).is_some(), SeqCst);
    STATE.store(RUNNING, SeqCst);
    match next {
        Ok(seat) => {
            TURN.store((TURN.load(SeqCst) / MOST_THREADS as u64 + 1) * MOST_THREADS as u64 + seat as u64, SeqCst);
            ring(seat, CALLED);
        }
        Err(end) => let_go(end),
    }
}

impl Shared {
    fn choose(&mut self) -> Result<usize, End> {
        WORK.store(self.scheduler.steps + self.switches * STEPS_IN_A_SWITCH, SeqCst);
        if WORK.load(SeqCst) > MOST_STEPS {
            return Err(End::TooLong);
        }
        loop {
            // SAFETY: the thread whose stack the check is on waits for its bell, which nobody rings while we decide.
            let is_over = |seat: usize| self.checks[seat].is_some_and(|check| unsafe { (*check)() });
            let next = self.scheduler.next(is_over);
            time::publish(self.scheduler.now);
            match next {
                Next::Run(seat) => {
                    self.idle.end(self.scheduler.now);
                    return Ok(seat);
                }
                Next::Idle(length) => match self.idle.pass(&mut self.scheduler, length) {
                    Err(End::Deadlock) => self.end_in_deadlock(),
                    other => other?,
                },
            }
        }
    }

    fn end_in_deadlock(&mut self) -> ! {
        unsafe extern "C" {
            safe fn _exit(code: c_int) -> !;
        }
        for seat in self.scheduler.taken() {
            let decide::Seat { number: thread, steps, .. } = self.scheduler.seats[seat];
            let address =
                if let Some(On::Thread(other)) = self.scheduler.waits_on(seat) { other as usize + 1 } else { 0 };
            let (step, site) = (steps - 1, self.sites[seat]);
            self.trace.record(trace::Event { op: Op::Stuck, thread, step, address, site, rivals: [false; 2] });
        }
        report(End::Deadlock);
        // A debugger stops at an abort, with every thread where it waits. Elsewhere that could leave a core file.
        if arena::get(Word::Private) != 0 { c::abort() } else { _exit(101) }
    }
}

fn report(end: End) {
    arena::set(Word::ScheduleEnd, end as u64);
    // Steps cost the same on a busy machine, and so the search is the same. CPU time counts only where it is far more.
    let cpu_time = c::now(c::CLOCK_PROCESS_CPUTIME).saturating_sub(10 * c::MILLISECOND) / 2;
    arena::set(Word::ScheduleCost, cpu_time.max(WORK.load(SeqCst) * STEP_COST) + idle::really_waited());
}

/// Does nothing while a thread is deciding.
fn let_go(end: End) {
    if STATE.load(SeqCst) == RUNNING {
        time::run_freely();
    }
    if STATE.compare_exchange(RUNNING, OFF, SeqCst, SeqCst).is_ok() {
        report(end);
        (0..MOST_THREADS).for_each(|seat| ring(seat, LET_GO));
    }
}

fn ring(seat: usize, news: u32) {
    const WAKE: usize = 129;
    BELLS[seat].fetch_max(news, SeqCst);
    if THREAD_IDS[seat].load(SeqCst) != 0 {
        system_call(c::number::FUTEX, [BELLS[seat].as_ptr() as usize, WAKE, 1]);
    }
}

fn await_turn(seat: usize) {
    const WAIT: usize = 128;
    while BELLS[seat].compare_exchange(CALLED, 0, SeqCst, SeqCst) == Err(0) {
        system_call(c::number::FUTEX, [BELLS[seat].as_ptr() as usize, WAIT, 0]);
    }
}

fn own_stack() -> (usize, usize) {
    let (mut attributes, mut start, mut size) = ([0; 8], 0, 0);
    // SAFETY: the buffer is as large as `pthread_attr_t`, and is read and destroyed only once it is filled.
    unsafe {
        if pthread_getattr_np(pthread_self(), &mut attributes) == 0 {
            pthread_attr_getstack(&attributes, &mut start, &mut size);
            pthread_attr_destroy(&mut attributes);
        }
    }
    (start, start + size)
}
