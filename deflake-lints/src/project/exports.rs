//! Constants, helpers and decorators that a test imports from the project's other test files.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Project, join};
use crate::code::{Code, Export, mentions};
use crate::linter::file_name;
use crate::{Language, rules, syntax};

impl Project {
    /// What a module of this dotted name exports, seen from the file `from`. The empty name is the file's package.
    pub fn exports(&self, from: &Path, language: Language, module: &str) -> Option<Arc<HashMap<String, Export>>> {
        if module.is_empty() {
            let folder = from.parent().filter(|_| matches!(language, Language::Go | Language::Kotlin))?;
            let key = folder.join(format!("*.{language:?}"));
            return self.exports.get(&key, || Some(Arc::new(exports_of(&self.digest(folder, language), language))));
        }
        self.candidates(from, language, module).into_iter().filter(|file| file != from).find_map(|file| {
            self.exports.get(&file, || {
                let text = self.files.read(&file)?;
                let is_test = self.is_test_path(&file, language, &text)
                    || (language == Language::Rust && self.is_test_module(&file));
                // A Python package may ship the decorators of its tests.
                let may_decorate = || language == Language::Python && mentions(file_name(&file), &["test"]);
                let mut exports = (is_test || may_decorate()).then(|| exports_of(&text, language))?;
                exports.retain(|_, export| is_test || matches!(export, Export::AroundTest { .. }));
                Some(Arc::new(exports))
            })
        })
    }

    fn candidates(&self, from: &Path, language: Language, module: &str) -> Vec<PathBuf> {
        let package = self.package_of(from);
        let folders = from.ancestors().skip(1).take_while(|folder| folder.starts_with(package));
        let (relative, endings, reach): (String, &[&str], usize) = match language {
            Language::JavaScript if module.starts_with('.') => {
                let stem = module.strip_suffix(".js").unwrap_or(module);
                let has_ending = Language::of(stem).is_some();
                (stem.to_owned(), if has_ending { &[""] } else { &[".js", ".ts", ".tsx", "/index.js", "/index.ts"] }, 1)
            }
            Language::Python => (module.replace('.', "/"), &[".py", "/__init__.py"], 6),
            // Only a module's name starts with a small letter, and the standard library has no test files.
            Language::Rust if !module.contains(char::is_uppercase) && !module.starts_with("std.") => (
                module.trim_start_matches("crate.").trim_start_matches("super.").replace('.', "/"),
                &[".rs", "/mod.rs"],
                3,
            ),
            _ => return Vec::new(),
        };
        let relative = &relative;
        folders
            .take(reach)
            .flat_map(|folder| endings.iter().map(move |ending| join(folder, &format!("{relative}{ending}"))))
            .collect()
    }
}

fn exports_of(text: &str, language: Language) -> HashMap<String, Export> {
    let tree = syntax::parse(text.trim_start_matches('\u{feff}'), language, rules::interest(true)).tree;
    let code = Code::new(&tree, language, true, &|_| None);
    code.exports(|variable| rules::export(&code, variable))
}
