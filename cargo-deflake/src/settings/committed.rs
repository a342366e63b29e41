//! The TOML files that a team commits: where they live, and how they are read.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::parse_toml;
use crate::exit::Problem;

pub const QUARANTINE: &str = "deflake-quarantine.toml";
const LARGEST_FILE: u64 = 16 << 20;

/// The project's root for a command run in `start`, so that every subfolder sees the same lists.
pub fn root(start: &Path) -> PathBuf {
    let start = std::path::absolute(start).unwrap_or_else(|_| start.to_owned());
    let top = start.ancestors().position(|folder| folder.join(".git").exists());
    let folders = || start.ancestors().take(top.map_or(usize::MAX, |top| top + 1));
    let holding = |names: &[&str]| folders().find(|folder| names.iter().any(|name| folder.join(name).exists()));
    let is_workspace =
        |folder: &&Path| fs::read_to_string(folder.join("Cargo.toml")).is_ok_and(|text| text.contains("[workspace"));
    holding(&[QUARANTINE, "deflake.toml"])
        .or_else(|| folders().find(is_workspace))
        .or_else(|| {
            holding(&[
                "Cargo.toml",
                "pyproject.toml",
                "pytest.ini",
                "setup.py",
                "setup.cfg",
                "tox.ini",
                "go.mod",
                "package.json",
                ".git",
            ])
        })
        .unwrap_or(&start)
        .to_owned()
}

#[derive(Deserialize)]
struct Versioned {
    format: Option<u32>,
}

/// The file's text and content, or `None` if there is no such file.
pub fn read<T: DeserializeOwned>(path: &Path, format: u32) -> Result<Option<(String, T)>, Problem> {
    let refuse = |why: &str| Problem::Usage(format!("cannot read {}: {why}", path.display()));
    if fs::metadata(path).is_ok_and(|file| file.len() > LARGEST_FILE) {
        return Err(refuse("it is larger than 16 MiB"));
    }
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        read => read.map_err(|error| refuse(&error.to_string()))?,
    };
    let text =
        String::from_utf8(bytes).map_err(|_| refuse("it is not UTF-8, which TOML requires; save it as UTF-8"))?;
    let text = text.trim_start_matches('\u{feff}');
    let is_marker = |line: &str| ["<<<<<<<", ">>>>>>>", "======="].iter().any(|marker| line.starts_with(marker));
    if let Some(line) = text.lines().position(is_marker) {
        return Err(refuse(&format!("it has a merge conflict at line {}; resolve it first", line + 1)));
    }
    if let Some(newer) = parse_toml::<Versioned>(path, text)?.format.filter(|&found| found > format) {
        return Err(refuse(&format!("its format {newer} needs a newer deflake")));
    }
    Ok(Some((text.to_owned(), parse_toml(path, text)?)))
}

/// A TOML string on one line, so that nothing in it can look like a conflict marker.
pub fn quoted(text: &str) -> String {
    // Every escape that JSON writes is also TOML's, which forbids one more character.
    serde_json::Value::from(text).to_string().replace('\u{7f}', "\\u007f")
}
