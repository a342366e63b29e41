//! The files that have changed since a revision, and the Python or JavaScript tests that they can affect.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use deflake_syntax::Language;
use regex::Regex;

use crate::exit::Problem;
use crate::git;
use crate::text::pattern;

/// What a Python import names, or the module of a JavaScript one.
static IMPORT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"\b(?:from|import|require\w*|\w*[mM]ock|import\w+)\s*\(?\s*['"`]([^'"`\n]+)|(?m)^\s*((?:from\s+\S+\s+)?import\s+(?:\([^)]*\)|(?:[\w.,* ]|\\\r?\n)*(?:#.*)?\r?$))"#,
    )
});

/// Uncommitted and new files count too.
pub fn files_since(revision: &str, folder: &Path) -> Result<Vec<PathBuf>> {
    let top = git::ask(folder, &["rev-parse", "--show-toplevel"]);
    let top = PathBuf::from(top.ok_or(Problem::Usage("--since needs a git repository".to_owned()))?).canonicalize()?;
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

fn language_of(file: &Path) -> Option<Language> {
    Language::of(file.file_name()?.to_str()?)
}

/// Whether a file outside a suite is prose, or code that a suite in `language` is not built from.
pub fn is_foreign_to(file: &Path, language: Language) -> bool {
    file.extension().is_some_and(|kind| kind == "md") || language_of(file).is_some_and(|other| other != language)
}

/// Those of `tests` that have changed or import a changed file, at any remove. `None` if any may be affected.
pub fn affected_files(
    changed: &[PathBuf],
    root: &Path,
    language: Language,
    tests: &HashSet<PathBuf>,
) -> Option<BTreeSet<PathBuf>> {
    let matters = |file: &&PathBuf| match file.starts_with(root) {
        true => file.extension().is_none_or(|kind| kind != "md"),
        false => !is_foreign_to(file, language),
    };
    let mut open: Vec<&PathBuf> = changed.iter().filter(matters).collect();
    open.iter().all(|file| file.starts_with(root) && language_of(file) == Some(language)).then_some(())?;
    let mut walk = ignore::WalkBuilder::new(root);
    walk.filter_entry(|entry| entry.file_name() != "node_modules" && !entry.path().join("pyvenv.cfg").exists());
    let files =
        walk.build().flatten().map(|entry| entry.into_path()).filter(|file| language_of(file) == Some(language));
    let read = |file: PathBuf| Some((imported_words(&String::from_utf8_lossy(&std::fs::read(&file).ok()?)), file));
    let (sources, mut reached): (Vec<_>, _) = (files.filter_map(read).collect(), BTreeSet::new());
    while let Some(file) = open.pop() {
        if reached.insert(file.clone()) {
            let (names, count) = (names_of(file), open.len());
            let users =
                sources.iter().filter(|(words, user)| user != file && names.iter().any(|it| words.contains(*it)));
            open.extend(users.map(|(_, user)| user));
            // Then it is loaded in another way, as conftest.py, a set-up file or a program is.
            (open.len() > count || tests.contains(file)).then_some(())?;
        }
    }
    Some(reached)
}

/// Imports are matched by name alone, which takes in too much and needs no knowledge of aliases or search paths.
fn imported_words(text: &str) -> HashSet<String> {
    let named = IMPORT.captures_iter(text).filter_map(|found| found.get(1).or(found.get(2))).map(|it| it.as_str());
    let named = named.map(|it| if it.trim_matches(['.', '/']).is_empty() { "index" } else { it });
    named.flat_map(|it| it.split(|c: char| !(c.is_alphanumeric() || "_-".contains(c)))).map(str::to_owned).collect()
}

/// The main file of a package also goes by the name of its folder, or of the one around `src`.
fn names_of(file: &Path) -> Vec<&str> {
    let mut names =
        file.iter().rev().filter_map(|part| part.to_str()?.split('.').next()).filter(|name| !name.is_empty());
    let own = names.next();
    let folders = names.take(if matches!(own, Some("index" | "__init__")) { 2 } else { 0 });
    own.into_iter().chain(folders).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn affected(files: &[(&str, &str)], changed: &str) -> Option<Vec<String>> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().join("suite");
        for (file, text) in files {
            std::fs::create_dir_all(root.join(file).parent().unwrap()).unwrap();
            std::fs::write(root.join(file), text).unwrap();
        }
        let tests = files.iter().map(|(file, _)| *file).filter(|file| file.contains("test_"));
        let language = language_of(Path::new(files[0].0)).unwrap();
        let changed = changed.strip_prefix("../").map_or(root.join(changed), |outside| folder.path().join(outside));
        let reached = affected_files(&[changed], &root, language, &tests.clone().map(|it| root.join(it)).collect())?;
        Some(tests.filter(|file| reached.contains(&root.join(file))).map(str::to_owned).collect())
    }

    #[test]
    fn a_python_change_reaches_the_tests_that_import_it_at_any_remove() {
        let files = [
            ("shop/__init__.py", ""),
            ("shop/tax.py", ""),
            ("shop/db.py", ""),
            ("shop/cart.py", "from . import (\r\n    tax,\r\n)\r\n"),
            ("conftest.py", "import os, shop.db as db  # for all\r\n"),
            ("test_cart.py", "def test():\n    from shop.cart import total"),
            ("test_other.py", "import os\ntax = 1"),
        ];
        assert_eq!(affected(&files, "shop/tax.py").unwrap(), ["test_cart.py"]);
        assert_eq!(affected(&files, "test_other.py").unwrap(), ["test_other.py"]);
        for harmless in ["README.md", "../web/a.ts"] {
            assert_eq!(affected(&files, harmless).unwrap(), [""; 0]);
        }
        for shared in ["shop/db.py", "shop/__init__.py", "data.json", "native.rs", "../lib/a.py", "../uv.lock"] {
            assert_eq!(affected(&files, shared), None, "{shared}");
        }
    }

    #[test]
    fn a_javascript_change_is_followed_through_aliases_and_indexes() {
        let files = [
            ("money/src/round-up.ts", ""),
            ("money/src/index.ts", "export * from './round-up.js'"),
            ("money/src/in/test_a.ts", "const all = require('..')"),
            ("test_b.tsx", "import {\n  round,\n} from \"@acme/money\""),
            ("test_c.js", "import money from 'other'"),
        ];
        assert_eq!(affected(&files, "money/src/round-up.ts").unwrap(), ["money/src/in/test_a.ts", "test_b.tsx"]);
    }
}
