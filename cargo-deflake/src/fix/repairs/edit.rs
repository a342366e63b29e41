//! Edits, laid out in the file's own indentation and line endings.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::{Site, SourceTree};
use crate::model::Language;
use crate::source::{Source, Span, word};
use crate::sys;
use crate::text::pattern;

#[derive(Clone, PartialEq)]
pub struct Edit {
    path: String,
    span: Span,
    text: String,
}

/// What a repair would do. The summary completes "try to".
pub struct Idea {
    pub summary: String,
    pub edits: Vec<Edit>,
}

/// An idea, as whole files.
pub struct Proposal {
    pub summary: String,
    pub files: BTreeMap<String, String>,
}

impl Edit {
    /// Each line of `text` after the first is indented as `span` is, and by one more level for each tab before it.
    pub fn replace(source: &Source, span: Span, text: &str) -> Edit {
        let (indent, level) = (source.indent_at(span.start), level(source));
        let lay_out = |(nth, line): (usize, &str)| {
            let rest = line.trim_start_matches('\t');
            format!(
                "{}{}{rest}",
                if nth == 0 || line.is_empty() { "" } else { indent },
                level.repeat(line.len() - rest.len())
            )
        };
        let ending = if source.text.contains("\r\n") { "\r\n" } else { "\n" };
        let lines: Vec<String> = text.replace("\r\n", "\n").split('\n').enumerate().map(lay_out).collect();
        Edit { path: source.path.clone(), span, text: lines.join(ending) }
    }

    pub fn insert(source: &Source, offset: usize, text: &str) -> Edit {
        Edit::replace(source, offset..offset, text)
    }

    /// Whole lines in front of the statement or item that starts at `offset`.
    pub fn before(source: &Source, offset: usize, lines: &str) -> Edit {
        let mut edit = Edit::insert(source, offset, &format!("{lines}\n"));
        edit.text.push_str(source.indent_at(offset));
        edit
    }

    /// An item in front of the one whose line starts at `line`, and of its comments.
    pub fn item_before(source: &Source, mut line: usize, item: &str) -> Edit {
        while line > 0 && source.at(&(source.line_start(line - 1)..line)).trim_start().starts_with("//") {
            line = source.line_start(line - 1);
        }
        Edit::before(source, line + source.indent_at(line).len(), &format!("{item}\n"))
    }

    pub fn remove_lines(source: &Source, span: &Span) -> Edit {
        Edit::replace(source, source.line_start(span.start)..source.line_end(span.end.saturating_sub(1)), "")
    }
}

/// One level of the file's indentation.
fn level(source: &Source) -> &str {
    let first = source.first(r"[{:]\r?\n([ \t]+)\S", &source.whole());
    first
        .map_or("    ", |found| source.indent_at(found.span(1).start))
        .get(..)
        .filter(|level| !level.is_empty())
        .unwrap_or("    ")
}

impl Site<'_> {
    /// Lines at the start of the function, after any lock that it takes.
    pub fn prepend(&self, lines: &str) -> Option<Edit> {
        let first = self
            .statements()
            .into_iter()
            .find(|statement| !self.source.has(r"^(let _\w+ =|use |t\.Parallel|global )", statement))?;
        Some(Edit::before(self.source, first.start, lines))
    }

    /// Asks for a pytest fixture, which a method of unittest's cannot do.
    pub fn with_fixture(&self, name: &str) -> Option<Vec<Edit>> {
        let (source, parameters) = (self.source, &self.function.parameters);
        if source.blocks_around(parameters.start).any(|class| source.has("TestCase", &class.header)) {
            return None;
        }
        Some(match source.split(parameters, ",").last() {
            _ if source.has(&word(name), parameters) => Vec::new(),
            Some(last) => vec![Edit::insert(source, last.end, &format!(", {name}"))],
            None => vec![Edit::insert(source, parameters.start, name)],
        })
    }
}

impl Idea {
    pub fn new(summary: impl Into<String>, edits: Vec<Edit>) -> Idea {
        Idea { summary: summary.into(), edits }
    }

    /// `None` if there is nothing to do, or if two edits overlap.
    pub fn worked_out(mut self, project: &SourceTree) -> Option<Proposal> {
        self.edits.sort_by_key(|edit| (edit.path.clone(), edit.span.start, edit.span.end));
        self.edits.dedup();
        let mut files = BTreeMap::new();
        for edits in self.edits.chunk_by(|one, other| one.path == other.path) {
            let (source, mut text, mut done) = (project.file(&edits[0].path)?, String::new(), 0);
            for edit in edits {
                text.extend([source.text.get(done..edit.span.start)?, &edit.text]);
                done = edit.span.end;
            }
            text.push_str(source.text.get(done..)?);
            files.insert(source.path.clone(), formatted(project, source, without_idle_imports(source, text)));
        }
        (!files.is_empty()).then_some(Proposal { summary: self.summary, files })
    }
}

/// Drops the one-line imports whose last use the edits took away.
fn without_idle_imports(old: &Source, text: String) -> String {
    let new = Source::new(&old.path, text);
    let imports = match old.language {
        Language::Rust => r"(?m)^[ \t]*use std::(?:\w+::)*(\w+);\r?\n",
        Language::Python => r"(?m)^import (\w+)\r?\n",
        Language::Go => r#"(?m)^\t"(~+)"\r?\n"#,
        _ => return new.text,
    };
    let uses = |source: &Source, name: &str| {
        source.find(&word(name), &source.whole()).len()
            - usize::from(old.language != Language::Go).min(source.find(&word(name), &source.whole()).len())
    };
    let mut text = new.text.clone();
    for import in new.find(imports, &new.whole()).iter().rev() {
        let name = import.text(1).rsplit('/').next().unwrap_or_default();
        if uses(&new, name) == 0 && uses(old, name) > 0 {
            text.replace_range(import.span(0), "");
        }
    }
    let new = Source::new(&old.path, text.clone());
    for group in new.find(r"\buse std::(?:\w+::)*(\{([\w:, ]+)\});", &new.whole()).iter().rev() {
        let is_used = |item: &&str| {
            let name = item.rsplit([':', ' ']).next().unwrap_or_default();
            name == "self" || uses(&new, name) > 0 || uses(old, name) == 0
        };
        let items: Vec<&str> = group.text(2).split(',').map(str::trim).filter(|item| !item.is_empty()).collect();
        match items.iter().copied().filter(is_used).collect::<Vec<_>>().as_slice() {
            kept if kept.len() == items.len() => {}
            [] => text.replace_range(new.line_start(group.start())..new.line_end(group.start()), ""),
            [only] if *only != "self" => text.replace_range(group.span(1), only),
            kept => text.replace_range(group.span(2), &kept.join(", ")),
        }
    }
    text
}

/// A Rust file that rustfmt would leave alone stays such a file.
fn formatted(project: &SourceTree, old: &Source, text: String) -> String {
    let rustfmt = |text: &str| {
        let manifest = project.manifest_of(old);
        let edition = pattern(r#"(?m)^edition\s*=\s*"(\d+)""#)
            .captures(&manifest)
            .map_or("2021".to_owned(), |found| found[1].to_owned());
        let input = tempfile::NamedTempFile::new().ok()?;
        std::fs::write(input.path(), text).ok()?;
        // From stdin it formats this one file, and not the modules that the file declares.
        let mut command = Command::new("rustfmt");
        command
            .args(["--edition", &edition])
            .current_dir(project.root.join(&old.path).parent()?)
            .stdin(input.reopen().ok()?);
        sys::check_interrupt().ok()?;
        let done = crate::secrets::withhold_tokens(&mut command).output().ok().filter(|done| done.status.success())?;
        String::from_utf8(done.stdout).ok()
    };
    let is_tidy = old.language == Language::Rust && rustfmt(&old.text).is_some_and(|tidy| tidy == old.text);
    is_tidy.then(|| rustfmt(&text)).flatten().unwrap_or(text)
}

impl Proposal {
    pub fn write(&self, root: &Path) -> Result<()> {
        self.files.iter().try_for_each(|(path, text)| {
            std::fs::write(root.join(path), text).with_context(|| format!("cannot write the copy of {path}"))
        })
    }
}
