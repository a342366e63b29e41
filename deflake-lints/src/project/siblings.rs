//! Go and Kotlin share names between the files of a folder, with no import.

use std::path::Path;

use super::Project;
use crate::Language;
use crate::linter::file_name;

/// A longer function is no sleep, listener or retry helper.
const MAX_LINES: usize = 30;

impl Project {
    /// The constants and short test helpers of a folder, as one text. Parsing every file whole would cost a hook more
    /// than all else, so they are cut out by their layout: a declaration starts and ends at the margin.
    pub(super) fn digest(&self, folder: &Path, language: Language) -> String {
        let mut digest = String::new();
        for file in self.files.list(folder).iter().filter(|file| Language::of(file_name(file)) == Some(language)) {
            let Some(text) = self.files.read(file) else { continue };
            let is_test = self.is_test_path(file, language, &text);
            let mut lines = text.trim_start_matches('\u{feff}').lines().peekable();
            while let Some(first) = lines.next() {
                let rest = first.trim_start_matches("internal ").trim_start_matches("suspend ");
                let rest = rest.trim_start_matches("inline ");
                let is_helper = ["func ", "fun "].iter().any(|word| rest.starts_with(word))
                    && !["func Test", "func ("].iter().any(|start| rest.starts_with(start));
                if !(rest.starts_with("const ") || (is_test && (is_helper || rest.starts_with("var ")))) {
                    continue;
                }
                let mut declaration = vec![first];
                let is_inside = |line: &&str| line.is_empty() || line.starts_with([' ', '\t', ')', '}']);
                declaration.extend(std::iter::from_fn(|| lines.next_if(is_inside)));
                // A string of many lines may have lines at the margin.
                let declaration = declaration.join("\n");
                let is_whole = !declaration.contains('`') && !declaration.contains("\"\"\"");
                if is_whole && (!is_helper || declaration.lines().count() <= MAX_LINES) {
                    digest.extend([&declaration, "\n"]);
                }
            }
        }
        digest
    }
}
