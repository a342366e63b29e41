//! Links installed packages into the copy. A workspace's own packages must lead to the copy, not to the user's tree.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::sys::{self, RealPath};

/// What a runner writes beside the packages. The copy starts without it.
const CACHES: &[&str] = &[".vite", ".vite-temp", ".vitest", ".cache", ".tmp"];

/// Makes `copy` stand for the folder `installed`. `from` is the top of the user's tree, and `to` that of the copy.
pub fn link(installed: &Path, copy: &Path, from: &Path, to: &Path) -> io::Result<()> {
    if !installed.ends_with("node_modules") || !installed.is_dir() {
        return sys::link(installed, copy);
    }
    link_each(installed, copy, &|package| {
        let inner = package.real_path().ok()?.strip_prefix(from).ok()?.to_owned();
        (!inner.iter().any(|part| part == "node_modules")).then(|| to.join(inner))
    })
}

fn link_each(folder: &Path, copy: &Path, in_copy: &dyn Fn(&Path) -> Option<PathBuf>) -> io::Result<()> {
    fs::create_dir(copy)?;
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        let name = path.file_name().unwrap_or_default();
        if path.is_dir() && (name == ".bin" || name.as_encoded_bytes().starts_with(b"@")) {
            link_each(&path, &copy.join(name), in_copy)?;
        } else if !CACHES.iter().any(|cache| name == *cache) {
            let own = path.is_symlink().then(|| in_copy(&path)).flatten();
            sys::link(own.as_ref().unwrap_or(&path), &copy.join(name))?;
        }
    }
    Ok(())
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_workspace_package_leads_to_the_copy_and_any_other_to_what_is_installed() {
        let folder = tempfile::tempdir().unwrap();
        let [from, to] = ["from", "to"].map(|name| folder.path().real_path().unwrap().join(name));
        for path in ["packages/cart", "node_modules/@shop", "node_modules/.pnpm/pad"] {
            fs::create_dir_all(from.join(path)).unwrap();
        }
        sys::link(Path::new("../../packages/cart"), &from.join("node_modules/@shop/cart")).unwrap();
        sys::link(Path::new(".pnpm/pad"), &from.join("node_modules/pad")).unwrap();
        fs::create_dir(&to).unwrap();
        super::super::copy::tree(&from, &to, &[], true).unwrap();
        let real = |package: &str| to.join("node_modules").join(package).real_path().unwrap();
        assert_eq!([real("@shop/cart"), real("pad")], [to.join("packages/cart"), from.join("node_modules/.pnpm/pad")]);
    }
}
