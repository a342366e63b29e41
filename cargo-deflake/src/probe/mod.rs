//! The command's side of the probe. The library itself is in `cargo-deflake/probe`.

mod arena;
#[cfg(test)]
#[allow(dead_code)]
#[path = "../../probe/schedule/decide.rs"]
mod decide;
#[cfg(test)]
mod decide_tests;
mod log;
#[cfg(all(test, target_os = "linux", target_env = "gnu"))]
mod tests;
mod touch;
mod trace;
mod windows;
#[path = "../../probe/wire.rs"]
mod wire;

use std::path::{Path, PathBuf};

pub use arena::{Arena, Entry, OwnCode, Setup, preload};
pub use touch::{Touch, What, footprints};

use crate::model::Kind;

/// Empty on platforms that have no probe.
const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe.so"));

/// The conditions that the probe can apply to any process that it loads into.
pub const CONDITIONS: &[Kind] = &[
    Kind::Entropy,
    Kind::Stall,
    Kind::Clock,
    Kind::Listing,
    Kind::FileTimes,
    Kind::WholeSeconds,
    Kind::Cpus,
    Kind::LateReply,
    Kind::Offline,
];

/// Puts the library in `folder`, unless it is there already or this platform has none.
pub fn install(folder: &Path) -> std::io::Result<Option<PathBuf>> {
    if LIBRARY.is_empty() {
        return Ok(None);
    }
    let path = folder.join("libdeflake_probe.so");
    if !std::fs::read(&path).is_ok_and(|installed| installed == LIBRARY) {
        std::fs::create_dir_all(folder)?;
        // Another process may have the old file mapped, so it is replaced and not overwritten.
        let draft = path.with_extension(std::process::id().to_string());
        std::fs::write(&draft, LIBRARY)?;
        std::fs::rename(draft, &path)?;
    }
    Ok(Some(path))
}
