//! The packages whose tests a change can affect.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cargo_metadata::{DependencyKind, Metadata, MetadataCommand, Package};

use super::graph;
use crate::runners::changed::{self, is_prose};
use crate::sys::RealPath;
use crate::text;

/// At the workspace's root, these bear on every package, even where the root is itself one.
const SHARED: &[&str] =
    &["Cargo.toml", "Cargo.lock", "rust-toolchain", "rust-toolchain.toml", "deflake.toml", ".cargo", ".config"];
/// A change in one of these folders of a package cannot reach the packages that depend on it.
const PRIVATE: &[&str] = &["tests", "benches", "examples"];

/// The names of the affected packages, or `None` if that is all of them or `folder` is in no Cargo project.
pub fn affected(files: &[PathBuf], folder: &Path) -> Result<Option<BTreeSet<String>>> {
    let Ok(metadata) = MetadataCommand::new().current_dir(folder).no_deps().exec() else { return Ok(None) };
    let root = metadata.workspace_root.as_std_path().real_path()?;
    let (mut own, mut spreading) = (BTreeSet::new(), BTreeSet::new());
    for file in files {
        let is_shared = SHARED.iter().any(|name| file.starts_with(root.join(name)));
        match owner(&metadata, file).filter(|_| !is_shared) {
            Some((package, inside)) if PRIVATE.iter().any(|name| inside.starts_with(name)) => own.insert(package),
            Some((package, _)) => spreading.insert(package),
            None if is_prose(file) => continue,
            None => {
                let file = file.strip_prefix(&root).unwrap_or(file).to_string_lossy();
                text::say(&format!("{} has changed, which can affect every package", text::one_line(&file)));
                return Ok(None);
            }
        };
    }
    // A package's dev-dependencies are no part of what others get from it.
    let built_on = graph::edges(&metadata, |dependency| dependency.kind != DependencyKind::Development);
    let rebuilt = graph::reach(spreading, built_on.iter().map(|&(user, used)| (used, user)));
    let users = graph::edges(&metadata, |_| true).into_iter().filter(|(_, used)| rebuilt.contains(used));
    own.extend(users.map(|(user, _)| user).chain(rebuilt.iter().copied()));
    if !own.is_empty() {
        let (names, all) = (text::some_of(&Vec::from_iter(&own), 8), text::count(metadata.packages.len(), "package"));
        text::say(&format!("the changes can affect {} of {all}: {names}", own.len()));
    }
    Ok(Some(own.into_iter().map(str::to_owned).collect()))
}

/// The folders of `packages` within the workspace, which is how the names of their doctests begin.
pub fn folders<'a>(metadata: &'a Metadata, packages: &'a BTreeSet<String>) -> impl Iterator<Item = &'a str> {
    metadata.packages.iter().filter(|package| packages.contains(package.name.as_str())).map(|package| {
        let folder =
            package.manifest_path.parent().and_then(|folder| folder.strip_prefix(&metadata.workspace_root).ok());
        folder.map_or("", |folder| folder.as_str())
    })
}

/// The packages that hold these files and that cargo leaves out by default.
pub fn unusual_members(files: &[&PathBuf], folder: &Path) -> BTreeSet<String> {
    let query = || MetadataCommand::new().current_dir(folder).no_deps().exec().ok();
    let Some(metadata) = files.first().and_then(|_| query()) else { return BTreeSet::new() };
    let owners = files.iter().filter_map(|file| Some(owner(&metadata, &file.real_path().ok()?)?.0.to_owned()));
    owners.filter(|name| metadata.workspace_default_packages().iter().all(|it| *it.name != **name)).collect()
}

fn owner<'a>(metadata: &'a Metadata, file: &'a Path) -> Option<(&'a str, &'a Path)> {
    let with_folder =
        |it: &'a Package| Some((it.name.as_str(), it.manifest_path.parent()?.as_std_path().real_path().ok()?));
    changed::owner(file, metadata.packages.iter().filter_map(with_folder))
}
