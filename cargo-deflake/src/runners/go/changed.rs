//! The packages whose tests a change can affect.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use super::build::Package;
use crate::runners::changed::{is_prose, owner};
use crate::sys::RealPath;

/// The import paths of the affected packages, or `None` if that is all of them. Each line of `dependencies` is a test
/// binary and all that it is built from.
pub fn affected(files: &[PathBuf], packages: &[Package], dependencies: &str) -> Option<BTreeSet<String>> {
    let folders: Vec<PathBuf> = packages.iter().map(|it| it.dir.real_path().unwrap_or(it.dir.clone())).collect();
    let (mut own, mut spreading) = (BTreeSet::new(), BTreeSet::new());
    for file in files {
        let name = file.file_name()?.to_str()?;
        match owner(file, packages.iter().zip(&folders)) {
            Some((package, inside)) if inside.starts_with("testdata") && package.test_files().next().is_some() => {
                own.insert(package.import_path.clone())
            }
            Some((package, inside)) if inside == Path::new(name) && name.ends_with("_test.go") => {
                own.insert(package.import_path.clone())
            }
            Some((package, inside)) if (inside == Path::new(name) && name.ends_with(".go")) || is_prose(file) => {
                spreading.insert(package.import_path.as_str())
            }
            None if is_prose(file) => continue,
            // Any test may read a data file, or use a package that the flags leave out.
            _ => return None,
        };
    }
    let users = dependencies.lines().filter(|line| line.split(' ').any(|used| spreading.contains(used)));
    own.extend(users.filter_map(|line| Some(line.split(' ').next()?.strip_suffix(".test")?.to_owned())));
    Some(own)
}
