//! Reading source files as people save them, and spelling their paths.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::{Component, Path, PathBuf};

use deflake_lints::{Files, MAX_BYTES};

/// A file that is not text, or is too large, gives `ErrorKind::InvalidData`.
pub fn read(path: &Path) -> io::Result<String> {
    // Opening a named pipe would wait for a writer.
    let file = fs::metadata(path)?;
    if !file.is_file() {
        return Err(io::Error::new(ErrorKind::InvalidData, "it is not a regular file"));
    }
    read_from(File::open(path)?, file.len() as usize)
}

pub fn read_from(reader: impl Read, expected: usize) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(expected.min(MAX_BYTES) + 1);
    reader.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > MAX_BYTES {
        return Err(io::Error::new(ErrorKind::InvalidData, format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    as_source(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
        .ok_or_else(|| io::Error::new(ErrorKind::InvalidData, "it is not text"))
}

fn as_source(text: String) -> Option<String> {
    // A stray NUL in a string literal does not make a source file binary.
    let zeros = text.bytes().take(8192).filter(|&byte| byte == 0).count();
    let text = if text.contains('\r') && !text.contains('\n') { text.replace('\r', "\n") } else { text };
    (zeros < 4).then_some(text)
}

pub struct Disk;

impl Files for Disk {
    fn exists(&self, path: &Path) -> bool {
        path.exists()
    }

    fn read(&self, path: &Path) -> Option<String> {
        read(path).ok()
    }

    fn list(&self, folder: &Path) -> Vec<PathBuf> {
        let mut paths: Vec<_> =
            fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
        paths.sort();
        paths
    }
}

/// An absolute path with no `.` or `..`. Symbolic links are kept, as the user spelled them.
pub fn absolute(path: &Path) -> io::Result<PathBuf> {
    let mut clean = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        match part {
            Component::ParentDir => drop(clean.pop()),
            _ => clean.push(part),
        }
    }
    Ok(clean)
}

/// The way from a folder to a path, with `/`. Both are absolute.
pub fn relative(path: &Path, folder: &Path) -> String {
    let shared = path.iter().zip(folder).take_while(|(a, b)| a == b).count();
    let up = folder.iter().skip(shared).map(|_| "..".into());
    up.chain(path.iter().skip(shared).map(|part| part.to_string_lossy())).collect::<Vec<_>>().join("/")
}
