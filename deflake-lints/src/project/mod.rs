//! What a file's neighbours say about it: whether it is test code, and what its imports hold.

mod exports;
mod rust_modules;
mod siblings;

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use crate::Language;
use crate::code::Export;
use crate::linter::file_name;

/// Read access to the other files of a project.
pub trait Files: Send + Sync {
    fn exists(&self, path: &Path) -> bool;
    /// The text of a file, if it has one of at most [`MAX_BYTES`](crate::MAX_BYTES).
    fn read(&self, path: &Path) -> Option<String>;
    /// The paths of a folder's entries.
    fn list(&self, folder: &Path) -> Vec<PathBuf>;
}

pub(crate) struct NoFiles;

impl Files for NoFiles {
    fn exists(&self, _: &Path) -> bool {
        false
    }

    fn read(&self, _: &Path) -> Option<String> {
        None
    }

    fn list(&self, _: &Path) -> Vec<PathBuf> {
        Vec::new()
    }
}

const MANIFESTS: &[&str] = &[
    "Cargo.toml",
    "package.json",
    "pyproject.toml",
    "setup.py",
    "go.mod",
    "pom.xml",
    "build.gradle",
    "build.gradle.kts",
    ".git",
];

struct Cache<T>(Mutex<HashMap<PathBuf, T>>);

impl<T: Clone> Cache<T> {
    fn new() -> Self {
        Self(Mutex::default())
    }

    /// The lock is not held while the value is made, which may consult this cache again.
    fn get(&self, key: &Path, make: impl FnOnce() -> T) -> T {
        let lock = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(known) = lock().get(key) {
            return known.clone();
        }
        let made = make();
        lock().insert(key.to_owned(), made.clone());
        made
    }
}

pub(crate) struct Project {
    root: PathBuf,
    files: Box<dyn Files>,
    has_manifest: Cache<bool>,
    /// By Rust file, and by folder for all the files in it.
    declarations: Cache<Arc<Vec<rust_modules::Declaration>>>,
    exports: Cache<Option<Arc<HashMap<String, Export>>>>,
}

impl Project {
    pub fn new(root: PathBuf, files: Box<dyn Files>) -> Self {
        Self { root, files, has_manifest: Cache::new(), declarations: Cache::new(), exports: Cache::new() }
    }

    /// The nearest folder above the file that has a manifest, or else the root.
    fn package_of<'a>(&'a self, file: &'a Path) -> &'a Path {
        let has_manifest = |folder: &&Path| {
            self.has_manifest.get(folder, || MANIFESTS.iter().any(|name| self.files.exists(&folder.join(name))))
        };
        file.ancestors().skip(1).find(has_manifest).unwrap_or(&self.root)
    }

    pub fn package_json(&self, file: &Path) -> Option<String> {
        self.files.read(&self.package_of(file).join("package.json"))
    }

    pub fn is_test_path(&self, file: &Path, language: Language, text: &str) -> bool {
        let mut package = self.package_of(file);
        // A test folder may have a manifest of its own.
        if language != Language::Rust && matches!(file_name(package), "test" | "tests" | "e2e") && package != self.root
        {
            package = package.parent().unwrap_or(package);
        }
        let inside = file.strip_prefix(package).unwrap_or(file).parent();
        let folders: Vec<&str> = inside.into_iter().flatten().filter_map(|folder| folder.to_str()).collect();
        language.is_test_path(&folders, file_name(file), text)
    }
}

/// Joins a relative path to a folder, resolving `.` and `..` by their spelling.
fn join(folder: &Path, relative: &str) -> PathBuf {
    let mut path = folder.to_owned();
    for part in relative.split('/') {
        match part {
            "" | "." => {}
            ".." => drop(path.pop()),
            _ => path.push(part),
        }
    }
    path
}
