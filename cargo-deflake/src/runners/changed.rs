//! The files that have changed since a revision, and the Python or JavaScript tests that they can affect.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use deflake_syntax::Language;
use regex::Regex;

use crate::exit::Problem;
use crate::git;
use crate::sys::RealPath;
use crate::text::pattern;

/// A change that reaches more files than this counts as reaching all.
const MOST_FOLLOWED: usize = 500;
const LARGEST_FILE: u64 = 2 << 20;
/// Runners load these by themselves, for every test.
static SHARED: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)conftest|config|setup|__mocks__"));

/// Uncommitted and new files count too.
pub fn files_since(revision: &str, folder: &Path) -> Result<Vec<PathBuf>> {
    let top = git::ask(folder, &["rev-parse", "--show-toplevel"]);
    let top = PathBuf::from(top.ok_or(Problem::Usage("--since needs a git repository".to_owned()))?).real_path()?;
    // From where the branch left `revision`, so that other people's later commits do not count.
    let base = git::ask(&top, &["merge-base", "--end-of-options", revision, "HEAD"]).ok_or_else(|| {
        Problem::Usage(format!(
            "git finds no commit that HEAD shares with `{revision}`; a shallow clone must fetch more"
        ))
    })?;
    let lists =
        [&["diff", "--name-only", "--no-renames", "-z", &base, "--"][..], &["ls-files", "-zo", "--exclude-standard"]];
    let lists: Option<Vec<String>> = lists.into_iter().map(|args| git::ask(&top, args)).collect();
    let lists = lists.context("git cannot list the changed files")?;
    Ok(lists
        .iter()
        .flat_map(|list| list.split('\0'))
        .filter(|name| !name.is_empty())
        .map(|name| top.join(name))
        .collect())
}

pub fn is_prose(file: &Path) -> bool {
    file.extension().is_some_and(|kind| kind == "md")
}

/// The innermost package that holds a file, and the file's path in it. Each package comes with its folder.
pub fn owner<T, F: AsRef<Path>>(file: &Path, packages: impl IntoIterator<Item = (T, F)>) -> Option<(T, &Path)> {
    let holders = packages.into_iter().filter_map(|(it, folder)| Some((it, file.strip_prefix(folder).ok()?)));
    holders.min_by_key(|(_, inside)| inside.components().count())
}

/// Those of `tests` that have changed or name a changed module, at any remove. `None` if any may be affected.
pub fn affected_files(
    changed: &[PathBuf],
    root: &Path,
    language: Language,
    tests: &HashSet<PathBuf>,
) -> Option<BTreeSet<PathBuf>> {
    let is_module = |file: &Path| file.file_name().and_then(|name| Language::of(name.to_str()?)) == Some(language);
    changed.iter().all(|file| is_prose(file) || is_module(file) || tests.contains(file)).then_some(())?;
    let mut walk = ignore::WalkBuilder::new(root);
    walk.hidden(false).max_filesize(Some(LARGEST_FILE)).filter_entry(|entry| {
        !["node_modules", ".git"].iter().any(|name| entry.file_name() == *name)
            && !entry.path().join("pyvenv.cfg").exists()
    });
    let files = walk.build().flatten().map(|entry| entry.into_path()).filter(|file| !is_prose(file));
    let texts: Vec<(String, PathBuf)> =
        files.filter_map(|file| Some((String::from_utf8_lossy(&fs::read(&file).ok()?).into_owned(), file))).collect();
    let (mut open, mut reached) = (Vec::from_iter(changed), BTreeSet::new());
    while let Some(file) = open.pop().filter(|_| reached.len() <= MOST_FOLLOWED) {
        if !reached.insert(file.clone()) {
            continue;
        }
        let (names, count, is_prose) = (names_of(file), open.len(), is_prose(file));
        // A package's manifest names its README.
        let users =
            texts.iter().filter(|(text, user)| user != file && (!is_prose || is_module(user)) && names.is_match(text));
        open.extend(users.map(|(_, user)| user));
        let is_imported = || {
            let inside = file.strip_prefix(root).ok();
            open.len() > count && is_module(file) && inside.is_some_and(|it| !SHARED.is_match(&it.to_string_lossy()))
        };
        (is_prose || tests.contains(file) || is_imported()).then_some(())?;
    }
    (reached.len() <= MOST_FOLLOWED).then_some(reached)
}

/// What another file must say to use this one. That takes in too much, and needs no knowledge of aliases or search paths.
fn names_of(file: &Path) -> Regex {
    let word = |name: &OsStr| format!(r"\b{}\b", regex::escape(&name.to_string_lossy()));
    let stem = file.file_stem().unwrap_or_default();
    let mut names = vec![if is_prose(file) { r"\.md\b".to_owned() } else { word(stem) }];
    // The main file of a package also goes by the name of its folder, or of the one around `src`.
    if stem == "index" || stem == "__init__" {
        names.extend(file.iter().rev().skip(1).take(2).map(word).chain([r#"['"][./]+['"]"#.to_owned()]));
    }
    pattern(&names.join("|"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn affected(files: &[(&str, &str)], changed: &str) -> Option<Vec<String>> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("suite");
        for (file, text) in files {
            fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), text).unwrap();
        }
        let tests = files.iter().map(|(file, _)| *file).filter(|file| file.contains("test_"));
        let language = Language::of(files[0].0).unwrap();
        let changed = changed.strip_prefix("../").map_or(root.join(changed), |outside| folder.path().join(outside));
        let reached = affected_files(&[changed], &root, language, &tests.clone().map(|it| root.join(it)).collect())?;
        Some(tests.filter(|file| reached.contains(&root.join(file))).map(str::to_owned).collect())
    }

    #[test]
    fn a_python_change_reaches_the_tests_that_use_it_at_any_remove() {
        let files = [
            ("shop/__init__.py", ""),
            ("shop/tax.py", ""),
            ("shop/db.py", ""),
            ("shop/cart.py", "try: from . import (\r\n    tax,\r\n)\r\n"),
            ("conftest.py", "import shop.db"),
            ("test_one.py", "import os; from shop.cart import total"),
            ("test_other.py", "from conftest import syntax; open('golden.md')"),
        ];
        assert_eq!(affected(&files, "shop/tax.py").unwrap(), ["test_one.py"]);
        assert_eq!(affected(&files, "test_other.py").unwrap(), ["test_other.py"]);
        assert_eq!(affected(&files, "golden.md").unwrap(), ["test_other.py"]);
        assert_eq!(affected(&files[..6], "../README.md").unwrap(), [""; 0]);
        for shared in ["conftest.py", "shop/db.py", "shop/__init__.py", "data.json", "../native/lib.rs", "../tax.py"] {
            assert_eq!(affected(&files, shared), None, "{shared}");
        }
    }

    #[test]
    fn a_javascript_change_is_followed_through_aliases_and_indexes() {
        let files = [
            ("money/src/round-up.ts", ""),
            ("money/src/index.ts", "export * from './round-up.js'"),
            ("money/src/in/test_a.ts", "const all = require('..')"),
            ("test_b.tsx", "import { round } from \"@acme/money\""),
            ("test_c.js", "import { test } from 'vitest'; import './lib/main.js'"),
            ("lib/package.json", r#"{ "main": "main.js" }"#),
        ];
        assert_eq!(affected(&files, "money/src/round-up.ts").unwrap(), ["money/src/in/test_a.ts", "test_b.tsx"]);
        assert_eq!(["vitest.setup.js", "lib/main.js"].map(|shared| affected(&files, shared)), [None, None]);
    }
}
