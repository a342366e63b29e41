//! What only Linux offers.

mod symbols;

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use symbols::{Symbols, functions, lacks_debug_information, mutable_statics};

/// A file in memory, and a path by which our descendants can open it.
pub fn shared_file() -> io::Result<(File, PathBuf)> {
    // SAFETY: the name is a C string. glibc has a function for this only from 2.27.
    let fd = unsafe { libc::syscall(libc::SYS_memfd_create, c"deflake".as_ptr(), libc::MFD_CLOEXEC) } as libc::c_int;
    if fd < 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the descriptor is new, so nothing else owns it.
    Ok((unsafe { File::from_raw_fd(fd) }, super::path_of_descriptor(fd).into()))
}

/// Whether a live process of the group does not ignore SIGINT, as a shell's background jobs do.
pub(super) fn heeds_interrupts(group: u32) -> Option<bool> {
    let heeds = |stat: String| {
        // proc(5): after the name come the state, the parent and the group, and the ignored signals are field 33.
        let fields: Vec<&str> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let ignored: u64 = fields.get(30)?.parse().ok()?;
        Some(fields[0] != "Z" && fields[2].parse() == Ok(group) && ignored & 1 << (libc::SIGINT - 1) == 0)
    };
    let stats = fs::read_dir("/proc").ok()?.flatten().flat_map(|entry| fs::read_to_string(entry.path().join("stat")));
    Some(stats.filter_map(heeds).any(|heeds| heeds))
}

/// If every thread of the process waits to be woken by another, all but the first with no timeout, and no signal
/// handler could do that: a number that changes whenever one of those has run.
pub(super) fn standstill(process: u32) -> Option<u64> {
    /// Rust handles these itself, and glibc the two after SIGSYS.
    const ALWAYS_CAUGHT: u64 = 1 << (libc::SIGSEGV - 1) | 1 << (libc::SIGBUS - 1) | 0b11 << libc::SIGSYS;
    let threads = PathBuf::from(format!("/proc/{process}/task"));
    let switches = |thread: fs::DirEntry| {
        // proc(5): the number of the call, and then its arguments in hexadecimal.
        let call = fs::read_to_string(thread.path().join("syscall")).ok()?;
        let [number, _, operation, value, timeout, ..] = call.split(' ').collect::<Vec<_>>()[..] else { return None };
        let [operation, value] = [operation, value].map(|text| u64::from_str_radix(text.trim_start_matches("0x"), 16));
        // Another process could wake a word that is not private, unless it is a join's, which holds a thread's id.
        let is_private = operation.ok()? & libc::FUTEX_PRIVATE_FLAG as u64 != 0;
        if number.parse() != Ok(libc::SYS_futex) || !(is_private || threads.join(value.ok()?.to_string()).exists()) {
            return None;
        }
        if thread.file_name().to_str()? == process.to_string() {
            return Some(0);
        }
        let status = fs::read_to_string(thread.path().join("status")).ok().filter(|_| timeout == "0x0")?;
        let field = |name: &str| status.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        let handlers = u64::from_str_radix(field("SigCgt:")?, 16).ok()? & !ALWAYS_CAUGHT;
        let is_asleep = field("State:")?.starts_with('S');
        field("voluntary_ctxt_switches:")?.parse::<u64>().ok().filter(|_| is_asleep && handlers == 0)
    };
    fs::read_dir(&threads).ok()?.map(|thread| switches(thread.ok()?)).sum()
}

pub(super) fn end_of(process: u32) -> Option<OwnedFd> {
    // SAFETY: the call takes only numbers, and the descriptor that it returns is new.
    unsafe {
        let fd = libc::syscall(libc::SYS_pidfd_open, process, 0);
        (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as i32))
    }
}

pub(super) fn enlarge_pipe(pipe: &OwnedFd) -> bool {
    // SAFETY: the descriptor is open, and the call takes only numbers.
    unsafe { libc::fcntl(pipe.as_raw_fd(), libc::F_SETPIPE_SZ, 1 << 19) >= 0 }
}

/// Ends the processes that inherited `variable` from us, set to `value` or a path in it. This finds daemons that left
/// their group.
pub fn end_marked_processes(variable: &str, value: &Path) {
    let mark = [variable.as_bytes(), b"=", value.as_os_str().as_encoded_bytes()].concat();
    let is_mark = |entry: &[u8]| matches!(entry.strip_prefix(mark.as_slice()), Some([] | [b'/', ..]));
    let is_marked = |process: &i32| {
        fs::read(format!("/proc/{process}/environ")).is_ok_and(|all| all.split(|&byte| byte == 0).any(is_mark))
    };
    let deadline = Instant::now() + super::GRACE;
    // The next trial may need their ports and files, so this returns only once they are gone.
    while Instant::now() < deadline {
        let all = fs::read_dir("/proc").into_iter().flatten().flatten();
        let marked: Vec<i32> =
            all.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).filter(is_marked).collect();
        if marked.is_empty() {
            return;
        }
        for process in marked {
            // SAFETY: the call takes only numbers.
            unsafe { libc::kill(process, libc::SIGKILL) };
        }
        std::thread::sleep(Duration::from_millis(1));
    }
}

fn checked(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Lets a user other than root make a network namespace. The process must have only one thread.
pub fn gain_namespace_rights() -> io::Result<()> {
    // SAFETY: the calls take nothing.
    let (user, group) = unsafe { (libc::geteuid(), libc::getegid()) };
    if user == 0 {
        return Ok(());
    }
    // SAFETY: the call takes only a number.
    checked(unsafe { libc::unshare(libc::CLONE_NEWUSER) })?;
    fs::write("/proc/self/uid_map", format!("{user} {user} 1"))?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/gid_map", format!("{group} {group} 1"))
}

/// Leaves this thread, and all that it starts from now on, a loopback of their own and no other network.
pub fn leave_network() -> io::Result<()> {
    // SAFETY: the call takes only a number.
    checked(unsafe { libc::unshare(libc::CLONE_NEWNET) })?;
    let socket = std::os::unix::net::UnixDatagram::unbound()?;
    // SAFETY: all zeros is a valid `ifreq`, and it outlives the call that reads it.
    checked(unsafe {
        let mut request: libc::ifreq = std::mem::zeroed();
        (request.ifr_name[0], request.ifr_name[1]) = (b'l' as _, b'o' as _);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    })?;
    give_up_namespace_rights()
}

/// A test may open our `shared_file` only if we have no capability that it lacks.
fn give_up_namespace_rights() -> io::Result<()> {
    const VERSION_3: u32 = 0x2008_0522;
    let (mut of_this_thread, none) = ([VERSION_3, 0], [0_u32; 6]);
    // SAFETY: the header is two words, and this version reads two sets of three.
    checked(unsafe {
        if libc::geteuid() == 0 { 0 } else { libc::syscall(libc::SYS_capset, &mut of_this_thread, &none) as _ }
    })
}

/// The programs that `start` starts get the same addresses every time, unless a sandbox forbids that. Some locks hash
/// addresses, so the steps of a schedule can depend on them.
pub fn with_fixed_addresses<T>(start: impl FnOnce() -> T) -> T {
    const ASK: libc::c_ulong = 0xffff_ffff;
    // SAFETY: the call takes only a number, and changes only this thread.
    let set = |flags| unsafe { libc::personality(flags) };
    let usual = set(ASK).max(0) as libc::c_ulong;
    set(usual | libc::ADDR_NO_RANDOMIZE as libc::c_ulong);
    let started = start();
    set(usual);
    started
}

/// From now on this thread, and all that it starts, can change files only in these folders. It fails before Linux 6.2.
pub fn confine_writes(folders: &[PathBuf]) -> anyhow::Result<()> {
    use landlock::{ABI, AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr, RulesetCreatedAttr};
    let writes = AccessFs::from_write(ABI::V3);
    let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(writes)?.create()?;
    ruleset.add_rules(landlock::path_beneath_rules(folders, writes))?.restrict_self()?;
    Ok(())
}
