//! At the root of a Cargo workspace, cargo builds only the default members. A new test in another must not slip by.

use std::path::PathBuf;

use crate::runners::Selection;

/// Adds the members that hold these files to a selection that names no package.
pub fn include(selection: &mut Selection, files: &[PathBuf]) {
    let start = selection.start();
    let is_cargo = start.ancestors().any(|folder| folder.join("Cargo.toml").exists());
    if !is_cargo || files.is_empty() || selection.cargo.workspace || !selection.cargo.package.is_empty() {
        return;
    }
    let Ok(metadata) = cargo_metadata::MetadataCommand::new().current_dir(start).no_deps().exec() else { return };
    let owner = |file: &PathBuf| {
        let file = file.canonicalize().ok()?;
        let holders = metadata.packages.iter().filter_map(|package| {
            let folder = package.manifest_path.parent()?.canonicalize().ok()?;
            file.starts_with(&folder).then_some((folder, package))
        });
        holders.max_by(|one, other| one.0.cmp(&other.0)).map(|(_, package)| package)
    };
    let usual = metadata.workspace_default_packages();
    let mut packages: Vec<_> = files.iter().filter_map(owner).filter(|package| !usual.contains(package)).collect();
    if !packages.is_empty() {
        packages.extend(usual);
        selection.cargo.package = packages.iter().map(|package| package.name.to_string()).collect();
        selection.cargo.package.sort();
        selection.cargo.package.dedup();
    }
}
