//! What tests share without naming it: their process's table of descriptors, and the machine's free ports.
//!
//! | a pair at | holds its first test | until a partner |
//! |---|---|---|
//! | `fork` | before it closes a descriptor | starts a child, which then has a copy of that descriptor and is slow to exec |
//! | `fd` | before it asks about a number | has opened something, and is about to close it |
//! | `free-port` | after it closes a port | has asked for a free port, has been given that one, and is about to close it |

use core::ffi::{c_int, c_ulong};
use core::sync::atomic::Ordering::SeqCst;

use crate::arena::{self, TestState};
use crate::c::{self, AT_FDCWD, FileType, Path, SECOND, Status, number, system_call};
use crate::pair::{self, Role};
use crate::text::{self, Text};
use crate::wire::{Word, table, touch};
use crate::{network, outputs, record, schedule, threads};

const EBADF: c_int = 9;
/// Later calls are counted, but not recorded.
const MOST_RECORDED: u64 = 256;

type Subject = Text<32>;

unsafe extern "C" {
    safe fn getauxval(kind: c_ulong) -> c_ulong;
}

/// Only tests that run side by side in one process have a table in common.
fn watched_test() -> Option<&'static TestState> {
    let is_watching = arena::get(Word::Observe) != 0 || arena::get(Word::PairResource) != 0;
    let (_, test) = is_watching.then(threads::in_test).flatten()?;
    (arena::get(Word::HarnessProcess) == c::process_id()).then_some(test)
}

/// Runs a call on the table. `is_check` tells from its result whether it depends on what has a given number.
fn on_table<T>(test: &TestState, call: impl FnOnce() -> T, is_check: impl FnOnce(&T) -> bool) -> T {
    let nth = test.table_calls.fetch_add(1, SeqCst);
    let result = pair::around(table::NUMBERS.as_bytes(), call);
    if is_check(&result) && nth < MOST_RECORDED {
        record::touch(touch::NUMBER_CHECK, b"", nth);
    }
    result
}

fn found_closed(result: &c_int) -> bool {
    *result < 0 && c::errno() == EBADF
}

/// Runs a call on a path, which may be one that shows the table.
pub fn using_device<T>(path: &[u8], call: impl FnOnce() -> T) -> T {
    // What is opened from the process's own folder is often opened past libc.
    let shows_table = path == b"/proc/self"
        || path.starts_with(b"/dev/fd")
        || (path.starts_with(b"/proc/") && text::find(path, b"/fd").is_some());
    match shows_table.then(watched_test).flatten() {
        Some(test) => on_table(test, call, |_| true),
        None => call(),
    }
}

fn numbered(kind: &[u8], number: u64) -> Subject {
    let mut subject = Text::sized(&[kind]);
    subject.push_number(number, 10);
    subject
}

/// What would stay in force if the descriptor stayed open, and the port if it is one.
#[inline(never)]
fn kept_by(fd: c_int) -> Option<(Subject, Option<u16>)> {
    const F_GETFL: usize = 3;
    let status = Status::of(fd)?;
    // The kernel tells of a lock however it was taken.
    let is_locked =
        || text::find(c::read_file(numbered(b"/proc/self/fdinfo/", fd as u64).as_c(), &mut [0; 128]), b"lock:");
    let is_written = || system_call(number::FCNTL, [fd as usize, F_GETFL]) as c_int & crate::files::WRITES != 0;
    Some(match status.file_type() {
        FileType::Socket => match network::listening_port(fd) {
            Some(port) => (numbered(b"port:", port.into()), Some(port)),
            None => (Text::sized(&[b"stream"]), None),
        },
        FileType::Pipe => (Text::sized(&[b"stream"]), None),
        FileType::File if is_locked().is_some() => (Text::sized(&[b"lock"]), None),
        FileType::File if is_written() => (numbered(b"file:", status.inode()), None),
        _ => return None,
    })
}

fn releasing(test: &TestState, fd: c_int, call: impl FnOnce() -> c_int) -> c_int {
    let Some((subject, port)) = c::keeping_errno(|| kept_by(fd)) else { return call() };
    let nth = test.releases.fetch_add(1, SeqCst);
    if nth < MOST_RECORDED {
        record::touch(touch::RELEASE, subject.bytes(), nth);
    }
    match (pair::role(table::FORK), pair::role(table::FREE_PORT)) {
        (Some(Role::Holder), _) => pair::around(table::FORK.as_bytes(), call),
        (_, Some(Role::Holder)) => {
            port.inspect(|&port| arena::set(Word::PairFreedPort, port.into()));
            pair::around(table::FREE_PORT.as_bytes(), call)
        }
        (_, Some(Role::Partner)) if port.is_some() && port == freed_port() => {
            pair::hold_partner();
            call()
        }
        _ => call(),
    }
}

/// The port to give a test that asks for any free one.
pub fn freed_port() -> Option<u16> {
    let is_due = pair::role(table::FREE_PORT) == Some(Role::Partner) && pair::is_holder_paused();
    Some(arena::get(Word::PairFreedPort) as u16).filter(|&port| is_due && port != 0)
}

/// libc forks and execs in one call, so a stand-in holds the copies that the child would hold in between.
pub fn linger_before_exec() {
    const SIGKILL: usize = 9;
    const ALL_CHILDREN: usize = 0x4000_0000;
    if pair::role(table::FORK) != Some(Role::Partner) || !pair::is_holder_paused() {
        return;
    }
    // With no flags the copy sends no signal when it ends, and no `wait` of the test's sees it.
    c::keeping_errno(|| match system_call(number::CLONE, []) {
        ..0 => {}
        0 => {
            c::nap(arena::get(Word::PairLimit) + SECOND);
            system_call(number::EXIT_GROUP, []);
        }
        copy => {
            pair::hold_partner();
            system_call(number::KILL, [copy as usize, SIGKILL]);
            system_call(number::WAIT4, [copy as usize, 0, ALL_CHILDREN]);
        }
    });
}

/// `program` is null or a C string.
pub unsafe fn record_program(program: Path) {
    // SAFETY: the kernel checks the path.
    if let Some(Ok(status)) = (arena::get(Word::Observe) != 0).then(|| unsafe { Status::at(AT_FDCWD, program, true) }) {
        record::touch(touch::RUN, numbered(b"file:", status.inode()).bytes(), 0);
    }
}

/// For a program that was found through PATH.
pub fn record_own_program() {
    const AT_EXECFN: c_ulong = 31;
    // SAFETY: the kernel gives a C string.
    unsafe { record_program(getauxval(AT_EXECFN) as Path) }
}

hook!(close(fd: c_int) -> c_int, |real| {
    outputs::after_spawn();
    let call = || schedule::calls::closing(fd, || real(fd));
    let Some(test) = watched_test() else { return call() };
    record::touch(touch::CLOSE, b"", 0);
    on_table(test, || releasing(test, fd, call), found_closed)
});

hook!([fcntl, fcntl64](fd: c_int, command: c_int, argument: usize) -> c_int, |real| {
    const ASKING_FOR_FLAGS: [c_int; 2] = [1, 3];
    match ASKING_FOR_FLAGS.contains(&command).then(watched_test).flatten() {
        Some(test) => on_table(test, || real(fd, command, argument), found_closed),
        None => real(fd, command, argument),
    }
});

hook!(readlink(path: Path, buffer: *mut u8, size: usize) -> isize, |real| using_device(c::bytes(path), || real(path, buffer, size)));
