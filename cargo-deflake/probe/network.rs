//! Ports that a test listens on, and servers that it connects to.

use core::ffi::{c_char, c_int, c_void};
use core::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::paths::{self, Place};
use crate::text::Text;
use crate::wire::{Word, touch};
use crate::{arena, c, changes, descriptors, hash, record, schedule, threads};

const AF_UNIX: u16 = 1;
const AF_INET: u16 = 2;
const AF_INET6: u16 = 10;

enum Address<'a> {
    Internet(IpAddr, u16),
    /// A path, or a NUL and then a name that every process on the machine shares.
    Local(&'a [u8]),
}

unsafe extern "C" {
    fn getsockname(fd: c_int, address: *mut u8, length: *mut u32) -> c_int;
    fn getpeername(fd: c_int, address: *mut u8, length: *mut u32) -> c_int;
}

unsafe fn parse<'a>(address: *const u8, length: u32) -> Option<Address<'a>> {
    if address.is_null() || threads::in_test().is_none() {
        return None;
    }
    // SAFETY: the caller's address has `length` bytes.
    let bytes = unsafe { core::slice::from_raw_parts(address, length as usize) };
    let port = || Some(u16::from_be_bytes(*bytes.get(2..)?.first_chunk()?));
    Some(match u16::from_ne_bytes(*bytes.first_chunk()?) {
        AF_INET => Address::Internet(Ipv4Addr::from(*bytes.get(4..)?.first_chunk::<4>()?).into(), port()?),
        AF_INET6 => Address::Internet(Ipv6Addr::from(*bytes.get(8..)?.first_chunk::<16>()?).to_canonical(), port()?),
        AF_UNIX if *bytes.get(2)? == 0 => Address::Local(&bytes[2..]),
        AF_UNIX => Address::Local(bytes[2..].split(|&byte| byte == 0).next()?),
        _ => return None,
    })
}

impl Address<'_> {
    fn resource(&self) -> Text {
        match *self {
            Address::Internet(_, port) => {
                let mut text = Text::of(&[b"port:"]);
                text.push_number(port.into(), 10);
                text
            }
            Address::Local([0, name @ ..]) => Text::of(&[b"path:@", name]),
            Address::Local(path) => {
                let mut text = Text::of(&[]);
                paths::push_resource(&mut text, c::AT_FDCWD, path);
                text
            }
        }
    }

    /// The address of another machine, if it is one.
    fn remote(&self) -> Option<Text> {
        let Address::Internet(host, port) = *self else { return None };
        let mut text = Text::of(&[]);
        let mut push = |number: u64, base, after: &[u8]| {
            text.push_number(number, base);
            text.push(after);
        };
        match host {
            _ if host.is_loopback() || host.is_unspecified() => return None,
            IpAddr::V4(host) => {
                host.octets().iter().zip(b"...:").for_each(|(&part, &after)| push(part.into(), 10, &[after]))
            }
            IpAddr::V6(host) => host.segments().iter().for_each(|&part| push(part.into(), 16, b":")),
        }
        push(port.into(), 10, b"");
        Some(text)
    }
}

hook!(bind(fd: c_int, address: *const u8, length: u32) -> c_int, |real| {
    let Some(asked) = parse(address, length) else { return real(fd, address, length) };
    let call = || match asked {
        // The address need not end in a NUL. The kernel refuses one that is longer than this text.
        Address::Local(path @ [1..=u8::MAX, ..]) => {
            changes::creating(Place::of(Text::<128>::sized(&[path]).as_c()), || real(fd, address, length))
        }
        Address::Internet(_, 0) if bind_freed_port(address, length, |address| real(fd, address, length)) => 0,
        _ => real(fd, address, length),
    };
    if !record::is_watching() {
        return call();
    }
    let resource = asked.resource();
    if matches!(asked, Address::Internet(_, 0)) {
        record::touch(touch::FREE_PORT, b"", 0);
    }
    // A test that asks for port 0, closes it and binds the number again has no fixed port.
    let is_ephemeral = matches!(asked, Address::Internet(_, 0)) || was_given(resource.bytes());
    let result = if is_ephemeral { call() } else { record::using(touch::WRITE, resource.bytes(), call) };
    let (mut bound, mut size) = ([0; 128], 128);
    if result == 0 && getsockname(fd, bound.as_mut_ptr(), &mut size) == 0 && let Some(bound) = parse(bound.as_ptr(), size.min(128)) {
        let resource = bound.resource();
        if is_ephemeral {
            arena::count(hash::name(resource.bytes()));
        }
        arena::count(own_key(resource.bytes()));
        record::touch(touch::LISTEN, resource.bytes(), 0);
    }
    result
});

/// The kernel may give any free port, and so the one that a pair's holder has just closed.
unsafe fn bind_freed_port(address: *const u8, length: u32, bind: impl FnOnce(*const u8) -> c_int) -> bool {
    let mut copy = [0; 128];
    descriptors::freed_port().is_some_and(|port| {
        // SAFETY: the caller's address has `length` bytes, and no more are copied than fit.
        unsafe { copy.as_mut_ptr().copy_from(address, copy.len().min(length as usize)) };
        copy[2..4].copy_from_slice(&port.to_be_bytes());
        bind(copy.as_ptr()) == 0
    })
}

/// The port of a socket that is bound to one, and not connected.
pub fn listening_port(fd: c_int) -> Option<u16> {
    let (mut own, mut size) = ([0; 128], 128);
    // SAFETY: the buffer has the size that is passed, and no more of it is read.
    unsafe {
        let is_bound =
            getpeername(fd, own.as_mut_ptr(), &mut 128) != 0 && getsockname(fd, own.as_mut_ptr(), &mut size) == 0;
        let Address::Internet(_, port @ 1..) = parse(own.as_ptr(), size.min(128)).filter(|_| is_bound)? else {
            return None;
        };
        Some(port)
    }
}

/// Records the server at the other end of `fd`, if there is one, and says whether it has an internet address.
pub fn record_peer(fd: c_int) -> Option<bool> {
    let (mut peer, mut size) = ([0; 128], 128);
    // SAFETY: the buffer has the size that is passed, and no more of it is read.
    let peer = unsafe {
        (getpeername(fd, peer.as_mut_ptr(), &mut size) == 0).then(|| parse(peer.as_ptr(), size.min(128))).flatten()?
    };
    record::touch(touch::CONNECT, peer.remote().unwrap_or_else(|| peer.resource()).bytes(), 0);
    Some(matches!(peer, Address::Internet(..)))
}

fn was_given(port: &[u8]) -> bool {
    arena::has_counted(hash::name(port))
}

fn own_key(resource: &[u8]) -> u64 {
    hash::mix(hash::name(resource), touch::LISTEN.into())
}

/// Tells the scheduler of a server that the trial did not start. `address` is null or has `length` bytes.
pub unsafe fn before_reaching(address: *const u8, length: u32) {
    // SAFETY: the caller vouches for the address.
    let Some(target) = schedule::is_on().then(|| unsafe { parse(address, length) }).flatten() else { return };
    if target.remote().is_some() || !arena::has_counted(own_key(target.resource().bytes())) {
        schedule::expect_outsiders();
    }
}

hook!(connect(fd: c_int, address: *const u8, length: u32) -> c_int, |real| {
    const ENETUNREACH: c_int = 101;
    crate::requests::mark(fd, true);
    before_reaching(address, length);
    let Some(target) = parse(address, length) else { return real(fd, address, length) };
    match target.remote() {
        Some(_) if arena::get(Word::Offline) != 0 => {
            c::set_errno(ENETUNREACH);
            -1
        }
        Some(remote) => {
            record::touch(touch::CONNECT, remote.bytes(), 0);
            real(fd, address, length)
        }
        None if record::is_watching() => {
            let resource = target.resource();
            record::touch(touch::CONNECT, resource.bytes(), 0);
            record::using(touch::READ, resource.bytes(), || real(fd, address, length))
        }
        None => real(fd, address, length),
    }
});

hook!(getaddrinfo(host: *const c_char, service: *const c_char, hints: *const c_void, found: *mut c_void) -> c_int, |real| {
    const EAI_AGAIN: c_int = -3;
    let name = c::bytes(host);
    let is_number = core::str::from_utf8(name).is_ok_and(|name| name.parse::<IpAddr>().is_ok());
    if !(name.is_empty() || is_number || name.ends_with(b"localhost")) && threads::in_test().is_some() {
        record::touch(touch::CONNECT, name, 0);
        if arena::get(Word::Offline) != 0 {
            return EAI_AGAIN;
        }
    }
    real(host, service, hints, found)
});
