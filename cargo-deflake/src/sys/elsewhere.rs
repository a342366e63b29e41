//! Stands in for `linux.rs` on other systems, which have no probe and cannot find a daemon that left its group.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

pub fn shared_file() -> io::Result<(File, PathBuf)> {
    Err(io::ErrorKind::Unsupported.into())
}

#[cfg(unix)]
pub(super) fn heeds_interrupts(_group: u32) -> Option<bool> {
    None
}

pub(super) fn standstill(_process: u32) -> Option<u64> {
    None
}

#[cfg(unix)]
pub(super) fn end_of(_process: u32) -> Option<std::os::fd::OwnedFd> {
    None
}

#[cfg(unix)]
pub(super) fn enlarge_pipe(_pipe: &std::os::fd::OwnedFd) -> bool {
    false
}

pub fn end_marked_processes(_variable: &str, _value: &Path) {}

pub fn gain_namespace_rights() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn leave_network() -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn with_fixed_addresses<T>(start: impl FnOnce() -> T) -> T {
    start()
}

pub struct Symbols;

impl Symbols {
    pub fn load(_program: &Path) -> Option<Symbols> {
        None
    }

    pub fn name(&self, _address: u64) -> Option<String> {
        None
    }

    pub fn frames(&self, _address: u64) -> Vec<super::Frame> {
        Vec::new()
    }
}

pub fn lacks_debug_information(_program: &Path) -> bool {
    false
}

pub fn functions(_program: &Path) -> Vec<super::Symbol> {
    Vec::new()
}

pub fn mutable_statics(_program: &Path) -> Vec<super::Symbol> {
    Vec::new()
}

pub fn confine_writes(_folders: &[std::path::PathBuf]) -> anyhow::Result<()> {
    anyhow::bail!("only Linux can confine a process")
}
