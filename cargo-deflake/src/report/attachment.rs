//! Reads a file that a report names.

use std::fs;
use std::path::{Component, Path};

use crate::exit::Problem;
use crate::sys::RealPath;

const LARGEST_ATTACHMENT: u64 = 16 << 20;

/// A patch or log that a report names. The report may come from another machine, so it cannot lead out of its folder.
pub fn read(folder: &Path, name: &str) -> Result<Vec<u8>, Problem> {
    let path = folder.join(name);
    let refuse = |why: &str| Problem::Usage(format!("cannot read {}: {why}", path.display()));
    let real = |path: &Path| path.real_path().map_err(|error| refuse(&error.to_string()));
    let is_plain = Path::new(name).components().all(|part| matches!(part, Component::Normal(_)));
    if !is_plain || !real(&path)?.starts_with(real(folder)?) {
        return Err(refuse("the report names a file outside its folder"));
    }
    if fs::metadata(&path).is_ok_and(|file| !file.is_file() || file.len() > LARGEST_ATTACHMENT) {
        return Err(refuse("it is not a file of at most 16 MiB"));
    }
    fs::read(&path).map_err(|error| refuse(&error.to_string()))
}
