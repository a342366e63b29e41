//! The layout of the arena: memory that the command and every process of a trial share.
//! The probe and the command both compile this file, and each uses only its side of it.
#![allow(dead_code)]

/// Holds the arena's path.
pub const ARENA_VARIABLE: &core::ffi::CStr = c"DEFLAKE_PROBE";
/// `slot:lineage` in hex: the test that a new process belongs to, and its place below that test.
pub const IDENTITY_VARIABLE: &core::ffi::CStr = c"DEFLAKE_PROBE_ID";
/// A runner's plugin calls `access` on this prefix plus a message. `plugin.rs` lists the messages.
pub const MESSAGE: &[u8] = b"/.deflake/";

/// The header's 64-bit words. Times are in nanoseconds. A text is `offset << 32 | length`.
#[derive(Clone, Copy)]
pub enum Word {
    // Written by the command.
    Seed,
    Observe,
    /// Records carry backtraces.
    Locate,
    /// Changes to the arena stay in the process, so that a debugger can rerun it.
    Private,
    /// Text: the libtest binary whose main thread is the harness.
    Harness,
    /// The hash of the name of the one test that the whole process runs.
    WholeTest,
    TempFolder,
    ProjectFolder,
    /// Text: the listed names, a line each. Asks the probe to find libtest's table and reverse it.
    ListedNames,
    /// The table's offset in the binary. The probe writes it after a search.
    Table,
    /// Text: for each slot of the table, the 32-bit index of the test to put there.
    Order,
    MaxStall,
    /// One of `stall`.
    StallPoint,
    StallWhich,
    StallLength,
    /// Text: the resource, spelled as in records.
    PairResource,
    PairStep,
    /// The partners' step at which the holder takes over again, plus one.
    PairSwap,
    PairLimit,
    PairPartners,
    /// Added to the calendar clock; signed.
    ClockOffset,
    ClockBoundary,
    /// The reading that crosses the boundary.
    ClockCrossing,
    /// One of `listing`.
    Listing,
    Cpus,
    /// One of `preempt`.
    Preempt,
    PreemptValue,
    /// Text: the statics to watch at each edge. Each has a 32-bit offset, size and name length, and then that name.
    Statics,
    Offline,
    /// The request whose reply is late, and by how much.
    LateRequest,
    LateLength,
    /// How many tests run before the scheduler takes over, and how many it then runs together.
    UnscheduledTests,
    ScheduledTests,
    /// Text: the holds, of `HOLD_WORDS` each.
    Holds,
    /// The scheduler waits before it lets the clock jump.
    RealTime,
    /// Text: where the project's own functions lie. Each span has a 32-bit start and end, and they are in order.
    OwnCode,
    /// The real calendar time at the start; 0 unless the times of newer files are moved or rounded.
    FileTimesSince,
    FileTimeGrain,
    /// Where the monotonic clock starts; 0 unless the seed decides that.
    Uptime,
    // Written by the probe.
    /// An `End`, and what the work and the real waits up to then have cost.
    ScheduleEnd,
    ScheduleCost,
    /// How many events are at `TRACE_AT`.
    TraceLength,
    /// The id of the first process that loaded the probe, and of the one that runs the libtest binary.
    FirstProcess,
    HarnessProcess,
    /// Set once any process of the trial starts another.
    HasChildren,
    /// The programs that have been started, less those that have loaded the probe.
    UnprobedPrograms,
    TestsStarted,
    CurrentSlot,
    PairPhase,
    PairPartnerCalls,
    PairFinished,
    PairPartnerIsReady,
    /// A partner waits for a lock in the program's static data, and the holder is to pause again once it releases it.
    PairPartnerIsBlocked,
    PairAwaitsUnlock,
    /// How many partners wait for such a lock now, with no timeout and no thread of their own.
    PairPartnersStuck,
    /// The port that the holder has given back.
    PairFreedPort,
    /// Where the ticks of file times are counted from.
    FileTimeOrigin,
    /// The true time at which a test first read the clock that starts at `Uptime`.
    UptimeSince,
    LogLength,
    /// How many tests lost a record. Their names are at `INCOMPLETE_AT`, as far as there is room.
    IncompleteTests,
}

pub mod stall {
    pub const OUTLAST: u64 = 1;
    pub const WAIT: u64 = 2;
    pub const READING: u64 = 3;
    pub const THREAD: u64 = 4;
    pub const CALENDAR: u64 = 5;
    // These count in steps: 2n is before call n, and 2n+1 after it.
    pub const SITE: u64 = 6;
    pub const SPAWN: u64 = 7;
    pub const CREATE: u64 = 8;
    pub const WRITE: u64 = 9;
    /// Both steps of a spawn are the parent's. This holds the child of a `fork` in place of the first.
    pub const FORKED: u64 = 10;
}

/// What tests share through their process's table of descriptors, spelled as a pair's resource.
pub mod table {
    pub const FORK: &str = "fork";
    pub const NUMBERS: &str = "fd";
    pub const FREE_PORT: &str = "free-port";
}

pub mod listing {
    pub const SORTED: u64 = 1;
    pub const REVERSED: u64 = 2;
    pub const SHUFFLED: u64 = 3;
}

pub mod preempt {
    pub const SEEDED: u64 = 1;
    pub const AT_EDGE: u64 = 2;
}

/// What a record reports. `subject` and `value` are as noted.
pub mod touch {
    pub const THREAD: u8 = 1;
    /// Subject: the program.
    pub const CHILD: u8 = 2;
    /// Value: the length.
    pub const SLEEP: u8 = 3;
    pub const TIMEOUT: u8 = 4;
    pub const TIMER_READING: u8 = 5;
    pub const CLOCK_READING: u8 = 6;
    pub const ZONE: u8 = 7;
    pub const LOCALE: u8 = 8;
    pub const CPU_COUNT: u8 = 9;
    pub const ENTROPY: u8 = 10;
    /// Subject: the resource.
    pub const READ: u8 = 11;
    pub const WRITE: u8 = 12;
    pub const LIST: u8 = 13;
    /// Subject: a new path outside the temp folder. Recorded in every trial.
    pub const CREATE: u8 = 14;
    /// Subject: `port:N` or a path, once the test's own socket has it.
    pub const LISTEN: u8 = 15;
    /// Subject: the address.
    pub const CONNECT: u8 = 16;
    /// Value: how many writes to TCP connections the test had made before.
    pub const REQUEST: u8 = 32;
    /// Value: the edge at which a thread was preempted.
    pub const NAP: u8 = 17;
    /// Value: the offset of a word of static data that the test left changed. Recorded only with backtraces.
    pub const STATIC_CHANGED: u8 = 18;
    /// Subject: the old and the new absolute path, with a NUL between. Recorded in every trial.
    pub const MOVE: u8 = 19;
    /// It sees the machine by a means that the probe cannot fake, which a faked listing or CPU count would contradict.
    pub const OUTSIDE_VIEW: u8 = 20;
    /// Subject: the absolute path of a file outside the temp folder that the test opened for writing, truncated, removed
    /// or replaced. Value: its length before. Recorded in every trial, once for each test and path.
    pub const EDIT: u8 = 21;
    /// As `MOVE`, for two paths that changed places.
    pub const EXCHANGE: u8 = 22;
    /// Subject: a `file:line` that a plugin has named. Records made on that line have the same one frame as this.
    pub const LINE: u8 = 30;
    /// It closes a descriptor that would have an effect if it stayed open. Subject: `lock`, `stream`, `file:INODE` or
    /// `port:N`. Value: how many such it had closed before.
    pub const RELEASE: u8 = 23;
    /// Subject: `file:INODE` of a program that it runs.
    pub const RUN: u8 = 24;
    /// It asks what is behind a descriptor's number. Value: its calls on the table before that.
    pub const NUMBER_CHECK: u8 = 25;
    pub const CLOSE: u8 = 26;
    /// It learns that a child has ended. Value: the child's id.
    pub const REAP: u8 = 40;
    /// It asks the kernel for a free port.
    pub const FREE_PORT: u8 = 27;
    /// Value: the step just after it creates or empties a file. Subject: the resource.
    pub const EMPTY_FILE: u8 = 28;
    /// Value: the step between two writes to one descriptor, or before a spawned thread's write to a file.
    pub const WRITE_STEP: u8 = 29;
    /// Value: the step after it starts a child.
    pub const SPAWN_STEP: u8 = 33;
    /// It writes to a pipe for the first time since the step that is the value.
    pub const FEED: u8 = 34;
    /// Value: the step at which the child of a `fork` begins.
    pub const FORKED_STEP: u8 = 35;
    /// Value: the number of the call site at which it reads the monotonic clock, from 1; 0 for none of the project's.
    /// Recorded whenever sites are told apart.
    pub const SITE: u8 = 31;

    /// Whether the command cleans up by records of this kind.
    pub fn is_change(kind: u8) -> bool {
        matches!(kind, CREATE | MOVE | EDIT | EXCHANGE)
    }
}

/// A record is five words (its shape, the hash of the test's name, the thread's number, the value, how often it has
/// happened), then the frames, then the subject padded to a whole word.
pub const RECORD_WORDS: usize = 5;
/// The upper half of every shape. No path holds these bytes, so a reader can find the record after a torn one.
pub const SHAPE_MARK: u64 = 0xff00_fe00;

/// It is written last, so a record that has one is whole.
pub fn shape(kind: u8, frames: u8, subject_length: u16) -> u64 {
    SHAPE_MARK << 32 | u64::from(subject_length) << 16 | u64::from(frames) << 8 | u64::from(kind)
}

/// A hold is its thread, its step, the steps of others that end it, and its time; the last two may be 0.
pub const HOLD_WORDS: usize = 4;
/// An event of a trace is its head, its step, its address and its site.
pub const EVENT_WORDS: usize = 4;

/// The flags: another thread might run before the operation; the same after it; the address is a static's offset.
pub fn event_head(op: u8, flags: [bool; 3], thread: u32) -> u64 {
    let [a, b, c, d] = thread.to_le_bytes();
    u64::from_le_bytes([op, flags[0].into(), flags[1].into(), flags[2].into(), a, b, c, d])
}

pub fn split_event_head(head: u64) -> (u8, [bool; 3], u32) {
    let [op, before, after, is_static, ..] = head.to_le_bytes();
    (op, [before != 0, after != 0, is_static != 0], (head >> 32) as u32)
}

pub const HEADER_BYTES: usize = 1024;
pub const SLOTS_AT: usize = 4096;
pub const SLOTS: usize = 4096;
pub const SLOT_BYTES: usize = 192;
pub const COUNTERS_AT: usize = SLOTS_AT + SLOTS * SLOT_BYTES;
pub const COUNTERS: usize = 1 << 18;
pub const INCOMPLETE_AT: usize = COUNTERS_AT + COUNTERS * 8;
pub const MOST_INCOMPLETE: usize = 1 << 16;
pub const LOG_AT: usize = INCOMPLETE_AT + MOST_INCOMPLETE * 8;
pub const LOG_BYTES: usize = 48 << 20;
pub const TRACE_AT: usize = LOG_AT + LOG_BYTES;
pub const MOST_EVENTS: usize = 1 << 19;
pub const TEXT_AT: usize = TRACE_AT + MOST_EVENTS * EVENT_WORDS * 8;

/// How far a record of this kind may fill the log. Nothing crowds out a change, and reads do not crowd out hazards.
pub fn log_limit(kind: u8) -> usize {
    match kind {
        _ if touch::is_change(kind) => LOG_BYTES,
        touch::WRITE | touch::CHILD | touch::LISTEN | touch::CONNECT => 40 << 20,
        _ => 32 << 20,
    }
}
