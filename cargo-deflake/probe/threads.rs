//! Knows which test each thread belongs to, and its place below that test.

use core::cell::Cell;
use core::ffi::{c_int, c_uint, c_void};
use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

use crate::arena::{self, TestState};
use crate::wire::{Word, touch};
use crate::{c, hash, outputs, pair, preempt, record, schedule, stall, statics};

const NO_KEY: u32 = u32::MAX;
static KEY: AtomicU32 = AtomicU32::new(NO_KEY);

type Routine = unsafe extern "C" fn(*mut c_void) -> *mut c_void;

/// Allocated zeroed, and used only by its own thread once that runs.
pub struct Thread {
    /// Its test, or 0 if it was not started by one.
    pub slot: Cell<u64>,
    /// 0 for the test's own thread, then in the order that they were spawned.
    pub number: Cell<u64>,
    /// A hash of the path of threads and processes from the test down to it.
    pub lineage: Cell<u64>,
    pub offspring: Cell<u64>,
    pub draws: Cell<u64>,
    /// Its lineage is unknown, so it must get true entropy: a stream could be one that another process has.
    pub is_stray: Cell<bool>,
    pub is_harness: Cell<bool>,
    /// On the harness: the test whose thread it will spawn next.
    pub next_test: Cell<u64>,
    /// The probe's own work is under way, and must not be observed.
    pub is_busy: Cell<bool>,
    /// The hash of the line that a plugin last said it was on, or 0.
    pub line: Cell<u64>,
    /// It has started a child, and has not yet reached the step after that.
    pub has_spawned: Cell<bool>,
    /// The step after its last spawn, until it writes to a pipe.
    pub unfed_child: Cell<u64>,
    pub last_write: Cell<outputs::LastWrite>,
    pub edges: preempt::Edges,
    pub membership: schedule::Membership,
    start: Cell<Option<(Routine, *mut c_void)>>,
}

unsafe extern "C" {
    fn pthread_key_create(key: *mut c_uint, destructor: unsafe extern "C" fn(*mut c_void)) -> c_int;
    safe fn pthread_getspecific(key: c_uint) -> *const c_void;
    fn pthread_setspecific(key: c_uint, value: *const c_void) -> c_int;
    fn __register_atfork(
        before: extern "C" fn(),
        parent: extern "C" fn(),
        child: extern "C" fn(),
        library: usize,
    ) -> c_int;
}

impl Thread {
    fn new() -> Option<&'static Thread> {
        // SAFETY: zeroes are a valid `Thread`, and it is freed only when its thread ends.
        unsafe { c::calloc(1, size_of::<Thread>()).cast::<Thread>().as_ref() }
    }

    /// A thread that no test started works for whichever test is running.
    pub fn test_slot(&self) -> u64 {
        match self.slot.get() {
            _ if self.is_harness.get() => 0,
            0 => arena::get(Word::CurrentSlot),
            slot => slot,
        }
    }

    /// The lineage of the next thread or process that it starts.
    pub fn next_lineage(&self) -> u64 {
        self.offspring.set(self.offspring.get() + 1);
        hash::mix(self.lineage.get(), self.offspring.get())
    }

    /// Makes it the test's own thread.
    pub fn enter(&self, slot: u64, lineage: u64) {
        self.slot.set(slot);
        self.number.set(0);
        self.lineage.set(lineage);
        self.offspring.set(0);
        self.draws.set(0);
        self.has_spawned.set(false);
        self.unfed_child.set(0);
        self.last_write.take();
    }

    /// Tells threads apart, across processes too.
    pub fn identity(&self) -> u64 {
        self.lineage.get() | 1
    }
}

pub fn current() -> Option<&'static Thread> {
    let key = KEY.load(SeqCst);
    // SAFETY: the value is null or this thread's own `Thread`.
    if key == NO_KEY { None } else { unsafe { pthread_getspecific(key).cast::<Thread>().as_ref() } }
}

/// The calling thread and its test, unless it is outside any test or inside the probe.
pub fn in_test() -> Option<(&'static Thread, &'static TestState)> {
    let thread = current().filter(|thread| !thread.is_busy.get())?;
    let slot = thread.test_slot();
    (slot != 0).then(|| (thread, arena::test_state(slot)))
}

pub fn adopt_main(identity: Option<(u64, u64)>, is_harness: bool) {
    let Some(main) = Thread::new() else { return };
    let (slot, lineage) = identity.unwrap_or((0, c::process_id()));
    // A program that the probe cannot enter passes one identity on to all its children.
    main.enter(slot, hash::mix(lineage, arena::count(hash::mix(lineage, slot))));
    main.is_stray.set(identity.is_none());
    main.is_harness.set(is_harness);
    let whole_test = arena::get(Word::WholeTest);
    if slot != 0 {
        outputs::become_child();
        main.number.set(arena::test_state(slot).threads.fetch_add(1, SeqCst) + 1);
    } else if whole_test != 0 && arena::get(Word::TestsStarted) == 0 {
        main.enter(arena::begin_test(whole_test), whole_test);
    }
    let mut key = 0;
    // SAFETY: the key is valid to write, the destructor is given what `calloc` gave, and the handlers take no arguments.
    unsafe {
        if pthread_key_create(&mut key, at_thread_end) == 0
            && pthread_setspecific(key, core::ptr::from_ref(main).cast()) == 0
        {
            KEY.store(key, SeqCst);
            __register_atfork(before_fork, outputs::after_spawn, after_fork_in_child, 0);
        }
    }
    if slot != 0 {
        stall::at_thread_start();
    }
}

unsafe extern "C" fn at_thread_end(thread: *mut c_void) {
    // SAFETY: the key's value is this thread's own `Thread`, and libc has just cleared it.
    unsafe {
        match schedule::outlives_destructors(&*thread.cast()) {
            true => _ = pthread_setspecific(KEY.load(SeqCst), thread),
            false => c::free(thread),
        }
    }
}

/// A runner's plugin says that the test called `name` begins on this thread, or with no name that it is over.
pub fn mark_test(name: &[u8]) {
    let Some(thread) = current() else { return };
    if name.is_empty() {
        thread.slot.set(0);
        arena::set(Word::CurrentSlot, 0);
    } else {
        let name = hash::name(name);
        // A second run in one trial must not draw the first one's UUIDs again.
        thread.enter(arena::begin_test(name), hash::mix(name, arena::count(name)));
    }
}

pub extern "C" fn before_fork() {
    record::touch(touch::CHILD, b"a fork", 0);
    current().map(Thread::next_lineage);
    outputs::before_spawn();
}

pub extern "C" fn after_fork_in_child() {
    schedule::after_fork_in_child();
    if let Some(thread) = current() {
        thread.lineage.set(hash::mix(thread.lineage.get(), thread.offspring.get()));
        thread.is_harness.set(false);
    }
    outputs::after_fork_in_child();
}

hook!(pthread_create(id: *mut usize, attributes: *const c_void, routine: Routine, argument: *mut c_void) -> c_int, |real| {
    let Some((parent, child)) = current().and_then(|parent| Some((parent, Thread::new()?))) else {
        return real(id, attributes, routine, argument);
    };
    match parent.next_test.take() {
        0 => {
            child.enter(parent.slot.get(), parent.next_lineage());
            child.is_stray.set(parent.is_stray.get());
            child.number.set(in_test().map_or(u64::MAX, |(_, test)| test.threads.fetch_add(1, SeqCst) + 1));
            record::touch(touch::THREAD, b"", 0);
        }
        slot => {
            child.enter(slot, arena::test_state(slot).name.load(SeqCst));
            schedule::admit_test(child, slot);
        }
    }
    child.start.set(Some((routine, argument)));
    let pointer = core::ptr::from_ref(child).cast_mut().cast();
    let result = schedule::spawning(child, id, || real(id, attributes, run_thread, pointer));
    match result {
        0 => stall::after_spawn(),
        _ => c::free(pointer),
    }
    result
});

unsafe extern "C" fn run_thread(thread: *mut c_void) -> *mut c_void {
    // SAFETY: `pthread_create` passes the `Thread` that it made for this thread, with the caller's routine in it.
    unsafe {
        pthread_setspecific(KEY.load(SeqCst), thread);
        let thread = &*thread.cast::<Thread>();
        let Some((routine, argument)) = thread.start.get() else { return core::ptr::null_mut() };
        schedule::at_thread_start(thread);
        if thread.number.get() != 0 {
            if !crate::plugin::reports_threads() {
                stall::at_thread_start();
            }
            return routine(argument);
        }
        pair::at_test_start(thread);
        let result = statics::watching(|| routine(argument));
        pair::at_test_end(thread);
        schedule::at_test_end(thread);
        result
    }
}
