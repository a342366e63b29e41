//! Pauses for a test binary that the probe cannot load into. The second build links them in, and calls them on every edge.
//!
//! This is a crate of its own, which the project's compiler builds, so it keeps to old Rust and can never panic.
//! `DEFLAKE_PAUSES` holds a mode, its value, and how many microseconds the whole process may be paused for.
//! Threads are numbered as they first run the workspace's code: the main one is 0, and the first test's is 1.
#![no_std]

use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::{AtomicBool, AtomicUsize};

const UNREAD: usize = 0;
const OFF: usize = 1;
/// Each thread prints `MARK`.
const COUNT: usize = 2;
/// The value is a seed.
const NAP: usize = 3;
/// The value is the number of the thread that starts late, or 0 for all that a test starts.
const START_LATE: usize = 4;

const MARK: &[u8] = b"@deflake-thread\n";
/// A thread's word holds its number above its count of edges.
const EDGE_BITS: usize = 22;
const MOST_EDGES: usize = (1 << EDGE_BITS) - 1;
const MOST_THREADS: usize = 1000;
/// After this many edges, naps grow ever rarer.
const EARLY_EDGES: usize = 300;
/// A sleep takes about this much longer than was asked.
const OVERSLEEP: usize = 80;

static MODE: AtomicUsize = AtomicUsize::new(UNREAD);
static VALUE: AtomicUsize = AtomicUsize::new(0);
static TIME_LEFT: AtomicUsize = AtomicUsize::new(0);
static SLOT: AtomicUsize = AtomicUsize::new(0);
static THREADS: AtomicUsize = AtomicUsize::new(0);
static IS_HOLD_OVER: AtomicBool = AtomicBool::new(false);

#[no_mangle]
pub extern "C" fn __sanitizer_cov_trace_pc() {
    if MODE.load(SeqCst) != OFF {
        system::keeping_errors(at_edge);
    }
}

fn at_edge() {
    if MODE.load(SeqCst) == UNREAD && MODE.swap(OFF, SeqCst) == UNREAD {
        read_plan();
    }
    let (mode, value, slot) = (MODE.load(SeqCst), VALUE.load(SeqCst), SLOT.load(SeqCst));
    if mode == OFF {
        return;
    }
    let word = system::thread_word(slot);
    let thread = if word == 0 { THREADS.fetch_add(1, SeqCst).min(MOST_THREADS) } else { word >> EDGE_BITS };
    let edges = ((word & MOST_EDGES) + 1).min(MOST_EDGES);
    system::set_thread_word(slot, thread << EDGE_BITS | edges);
    match mode {
        COUNT if word == 0 => system::print(MARK),
        NAP if thread > 0 && edges < MOST_EDGES => nap(value as u64, thread as u64, edges),
        START_LATE if word == 0 && thread > 1 && (value == 0 || value == thread) => hold(),
        _ => {}
    }
}

fn read_plan() {
    let (mut text, mut numbers) = ([0; 80], [0_usize; 3]);
    system::take_variable(b"DEFLAKE_PAUSES\0", &mut text);
    let mut at = 0;
    for byte in text.iter().take_while(|&&byte| byte != 0) {
        match numbers.get_mut(at) {
            Some(number) if byte.is_ascii_digit() => {
                *number = number.wrapping_mul(10).wrapping_add(usize::from(byte & 15));
            }
            _ => at += 1,
        }
    }
    let [mode, value, time] = numbers;
    VALUE.store(value, SeqCst);
    TIME_LEFT.store(time, SeqCst);
    if let Some(slot) = (mode > OFF).then(system::new_slot).flatten() {
        SLOT.store(slot, SeqCst);
        MODE.store(mode, SeqCst);
    }
}

/// Seeds differ in style: many short naps keep threads abreast, and a few long ones let one overtake.
fn nap(seed: u64, thread: u64, edges: usize) {
    let (rarity, longest) = match mix(seed, 0) & 3 {
        0 => (3, 63),
        1 => (7, 255),
        2 => (31, 2047),
        _ => (15, 1023),
    };
    let lot = mix(mix(seed, thread), edges as u64);
    let thinning = (edges / EARLY_EDGES + 1).next_power_of_two() as u64 - 1;
    let length = 1 + (lot >> 48 & longest) as usize;
    let charge = |left: usize| left.checked_sub(length + OVERSLEEP);
    if lot & rarity == 0 && lot >> 8 & thinning == 0 && TIME_LEFT.fetch_update(SeqCst, SeqCst, charge).is_ok() {
        system::sleep(length);
    }
}

/// All late threads go on at one moment, so that together they take no longer than one.
fn hold() {
    let length = TIME_LEFT.swap(0, SeqCst);
    if length > 0 {
        system::sleep(length);
        IS_HOLD_OVER.store(true, SeqCst);
    }
    // A forked child has no thread to end the hold, so this has a limit.
    for _ in (0..1000).take_while(|_| !IS_HOLD_OVER.load(SeqCst)) {
        system::sleep(1000);
    }
}

fn mix(one: u64, other: u64) -> u64 {
    let mixed = (one.rotate_left(23) ^ other).wrapping_add(0x9e37_79b9_7f4a_7c15).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    (mixed ^ mixed >> 29).wrapping_mul(0x94d0_49bb_1331_11eb) ^ mixed >> 32
}

#[cfg(unix)]
mod system {
    #[cfg(target_vendor = "apple")]
    type Key = usize;
    #[cfg(not(target_vendor = "apple"))]
    type Key = u32;

    extern "C" {
        fn getenv(name: *const u8) -> *const u8;
        fn unsetenv(name: *const u8) -> i32;
        fn strncpy(to: *mut u8, from: *const u8, most: usize) -> *mut u8;
        fn pthread_key_create(key: *mut Key, destructor: usize) -> i32;
        fn pthread_getspecific(key: Key) -> usize;
        fn pthread_setspecific(key: Key, value: usize) -> i32;
        fn nanosleep(length: *const [isize; 2], left: usize) -> i32;
        fn write(descriptor: i32, bytes: *const u8, length: usize) -> isize;
    }

    /// None of these calls sets `errno` unless a signal interrupts it.
    pub fn keeping_errors(work: fn()) {
        work();
    }

    /// The test's children must not see it.
    pub fn take_variable(name: &[u8], value: &mut [u8; 80]) {
        // SAFETY: `name` ends in a zero, `value` has room for what is copied, and no other thread has started.
        unsafe {
            let found = getenv(name.as_ptr());
            if !found.is_null() {
                strncpy(value.as_mut_ptr(), found, value.len());
                unsetenv(name.as_ptr());
            }
        }
    }

    pub fn new_slot() -> Option<usize> {
        let mut key = 0;
        // SAFETY: `key` is a place for the key, and there is no destructor.
        (unsafe { pthread_key_create(&mut key, 0) } == 0).then_some(key as usize)
    }

    pub fn thread_word(slot: usize) -> usize {
        // SAFETY: the slot is one from `new_slot`.
        unsafe { pthread_getspecific(slot as Key) }
    }

    pub fn set_thread_word(slot: usize, word: usize) {
        // SAFETY: the slot is one from `new_slot`, and its word is never used as a pointer.
        unsafe { pthread_setspecific(slot as Key, word) };
    }

    pub fn sleep(micros: usize) {
        // SAFETY: two words are a `timespec`.
        unsafe { nanosleep(&[(micros / 1_000_000) as isize, (micros % 1_000_000 * 1000) as isize], 0) };
    }

    pub fn print(text: &[u8]) {
        // SAFETY: the pointer and the length are those of one slice.
        unsafe { write(1, text.as_ptr(), text.len()) };
    }
}

#[cfg(windows)]
mod system {
    const STD_OUTPUT: u32 = -11_i32 as u32;

    extern "system" {
        fn GetLastError() -> u32;
        fn SetLastError(code: u32);
        fn GetEnvironmentVariableA(name: *const u8, value: *mut u8, room: u32) -> u32;
        fn SetEnvironmentVariableA(name: *const u8, value: usize) -> i32;
        fn TlsAlloc() -> u32;
        fn TlsGetValue(slot: u32) -> usize;
        fn TlsSetValue(slot: u32, value: usize) -> i32;
        fn QueryPerformanceFrequency(ticks: *mut u64) -> i32;
        fn QueryPerformanceCounter(ticks: *mut u64) -> i32;
        fn SwitchToThread() -> i32;
        fn GetStdHandle(which: u32) -> usize;
        fn WriteFile(file: usize, bytes: *const u8, length: u32, written: *mut u32, overlapped: usize) -> i32;
    }

    /// An edge may lie between a call and the reading of its error.
    pub fn keeping_errors(work: fn()) {
        // SAFETY: these only read and write the calling thread's own code.
        unsafe {
            let code = GetLastError();
            work();
            SetLastError(code);
        }
    }

    /// The test's children must not see it.
    pub fn take_variable(name: &[u8], value: &mut [u8; 80]) {
        // SAFETY: `name` ends in a zero, and `value` has the room that is stated.
        unsafe {
            GetEnvironmentVariableA(name.as_ptr(), value.as_mut_ptr(), value.len() as u32);
            SetEnvironmentVariableA(name.as_ptr(), 0);
        }
    }

    pub fn new_slot() -> Option<usize> {
        // SAFETY: it takes nothing.
        Some(unsafe { TlsAlloc() }).filter(|&slot| slot != u32::MAX).map(|slot| slot as usize)
    }

    pub fn thread_word(slot: usize) -> usize {
        // SAFETY: the slot is one from `new_slot`.
        unsafe { TlsGetValue(slot as u32) }
    }

    pub fn set_thread_word(slot: usize, word: usize) {
        // SAFETY: the slot is one from `new_slot`, and its word is never used as a pointer.
        unsafe { TlsSetValue(slot as u32, word) };
    }

    /// `Sleep` counts in ticks of up to 16 ms.
    pub fn sleep(micros: usize) {
        let (mut rate, mut now) = (0, 0);
        // SAFETY: each call writes one number, to a place for one.
        unsafe {
            QueryPerformanceFrequency(&mut rate);
            QueryPerformanceCounter(&mut now);
            let end = now + rate * micros as u64 / 1_000_000;
            while now < end {
                SwitchToThread();
                QueryPerformanceCounter(&mut now);
            }
        }
    }

    pub fn print(text: &[u8]) {
        // SAFETY: the pointer and the length are those of one slice.
        unsafe { WriteFile(GetStdHandle(STD_OUTPUT), text.as_ptr(), text.len() as u32, &mut 0, 0) };
    }
}
