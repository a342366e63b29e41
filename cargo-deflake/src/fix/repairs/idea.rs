//! From a repair's edits to whole files, as tidy as they were.

use std::process::Command;

use deflake_lints::Level;
use deflake_syntax::{Edit, Kind, Language, Node, Source};

use super::{SourceTree, unique};
use crate::sys;

/// What a repair would do. The summary completes "try to".
pub struct Idea {
    summary: String,
    edits: Vec<Edit>,
}

pub struct Proposal {
    pub summary: String,
    pub files: Vec<Source>,
}

impl PartialEq for Proposal {
    fn eq(&self, other: &Proposal) -> bool {
        self.files.iter().map(|file| &file.text).eq(other.files.iter().map(|file| &file.text))
    }
}

impl Idea {
    pub fn new(summary: impl Into<String>, edits: Vec<Edit>) -> Idea {
        Idea { summary: summary.into(), edits }
    }

    /// `None` if there is nothing to do, if the edits clash or do not parse, or if the lint would complain of them.
    pub fn worked_out(self, project: &SourceTree) -> Option<Proposal> {
        let mut edits = unique(self.edits);
        // New imports that meet at one place are in order.
        let import = |edit: &Edit| edit.text.starts_with("import ").then(|| edit.text.clone());
        edits.sort_by_key(|edit| (edit.path.clone(), import(edit).is_none(), import(edit)));
        let complaints = |source: &Source| {
            let findings = deflake_lints::Linter::default().lint(source.path.as_ref(), &source.text).findings;
            findings.iter().filter(|finding| finding.rule.default_level() == Level::Error).count()
        };
        let work_out = |edits: &[Edit]| {
            let old = project.file(&edits[0].path)?;
            let new = (0..3).try_fold(old.edited(edits)?, |new, _| new.edited(&idle_parts(old, &new)))?;
            (complaints(&new) <= complaints(old)).then(|| formatted(project, old, new))
        };
        let files: Vec<Source> =
            edits.chunk_by(|one, other| one.path == other.path).map(work_out).collect::<Option<_>>()?;
        (!files.is_empty()).then_some(Proposal { summary: self.summary, files })
    }
}

/// Removes an import, or a constant or helper of the tests, whose last use the edits took away.
fn idle_parts(old: &Source, new: &Source) -> Vec<Edit> {
    let own_mentions = usize::from(new.language != Some(Language::Go));
    let is_idle = |name: &str| new.count(name) == own_mentions && old.count(name) > own_mentions;
    let removal = |node: Node| {
        let statement = node.statement();
        if node.kind() == Kind::Import {
            let siblings = || statement.walk().filter(|part| part.kind() == Kind::Import);
            let (own, at) =
                (node.child(0).filter(|name| is_idle(name.text()))?.extent(), siblings().position(|it| it == node)?);
            let others: Vec<Node> = siblings().filter(|it| *it != node).collect();
            let is_listed = |other: &&Node| other.parent() == node.parent();
            return Some(match (others.iter().find(is_listed), new.language) {
                _ if others.is_empty() => statement.remove(),
                (_, Some(Language::Go)) => node.remove(),
                _ => {
                    // With its path, and the comma on one side.
                    let before =
                        new.text[..own.start].trim_end_matches(|c: char| c.is_alphanumeric() || "_:".contains(c));
                    let after =
                        new.text[own.end..].strip_prefix(',').map(str::trim_start).filter(|_| at < others.len());
                    let start = if after.is_some() { before.len() } else { before.trim_end().strip_suffix(',')?.len() };
                    node.splice(start..after.map_or(own.end, |rest| new.text.len() - rest.len()), "")
                }
            });
        }
        let name = node.binding().map_or(node.text(), |(name, _)| name.text());
        let is_item = node == statement
            && node.function().is_none()
            && (node.binding().is_some() || node.kind() == Kind::Function);
        // Another file may use what a Python or Go file declares.
        let is_private = new.language == Some(Language::Rust)
            && !node.written().starts_with("pub")
            && !node.head().starts_with("pub");
        (is_item && is_private && new.code().in_test(node) && is_idle(name)).then(|| node.remove())
    };
    new.root().walk().find_map(removal).into_iter().collect()
}

/// Adds a line of imports after the file's others, unless the name is there.
pub fn import(root: Node, name: &str, line: &str) -> Vec<Edit> {
    let imports: Vec<Node> =
        root.walk().filter(|node| node.kind() == Kind::Import && node.function().is_none()).collect();
    if imports.iter().any(|it| it.child(0).is_some_and(|bound| bound.text() == name)) {
        return Vec::new();
    }
    let edit = if root.language() == Language::Go {
        // Among the standard library's, as gofmt would have it.
        let earlier = imports.iter().take_while(|it| it.text() < name && !it.text().contains('.')).last();
        match (imports.first(), earlier) {
            (Some(first), _) if !first.statement().written().contains('(') => {
                first.statement().lines_after(&format!("import {line}"))
            }
            (_, Some(earlier)) => earlier.lines_after(line),
            (Some(first), _) => first.lines_before(line),
            _ => root.child(1).unwrap_or(root).lines_after(&format!("\nimport {line}")),
        }
    } else {
        let statements = imports.iter().map(|it| it.statement()).filter(|it| it.parent() == Some(root));
        // The first group is the standard library's, in order.
        let mut group = statements.collect::<Vec<_>>();
        group.dedup();
        let length =
            group.windows(2).take_while(|pair| pair[1].lines().start() - pair[0].lines().end() <= 1).count() + 1;
        let rank = |text: &str| (!text.contains("__future__"), text.starts_with("from"), text.to_owned());
        match group.iter().take(length).take_while(|it| rank(it.written()) < rank(line)).last() {
            Some(earlier) => earlier.lines_after(line),
            None => group.first().copied().or(root.statements().first().copied()).unwrap_or(root).lines_before(line),
        }
    };
    vec![edit]
}

/// A Rust file that rustfmt would leave alone stays such a file.
fn formatted(project: &SourceTree, old: &Source, new: Source) -> Source {
    let rustfmt = |text: &str| {
        let manifest = project.manifest_of(&old.path);
        let edition = manifest.get("package").and_then(|package| package.get("edition")?.as_str()).unwrap_or("2021");
        let input = tempfile::NamedTempFile::new().ok()?;
        std::fs::write(input.path(), text).ok()?;
        // From stdin it formats this one file, and not the modules that the file declares.
        let mut command = Command::new("rustfmt");
        command
            .args(["--edition", edition])
            .current_dir(project.root.join(&old.path).parent()?)
            .stdin(input.reopen().ok()?);
        sys::check_interrupt().ok()?;
        let done = crate::secrets::withhold_tokens(&mut command).output().ok().filter(|done| done.status.success())?;
        String::from_utf8(done.stdout).ok()
    };
    let is_tidy = old.language == Some(Language::Rust) && rustfmt(&old.text).is_some_and(|tidy| tidy == old.text);
    is_tidy.then(|| rustfmt(&new.text)).flatten().map_or(new, |text| Source::new(&old.path, text))
}
