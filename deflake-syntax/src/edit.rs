//! Edits, laid out in the file's own indentation and line endings.

use std::ops::Range;

use crate::{Kind, Language, Node};

#[derive(Clone, PartialEq, Debug)]
pub struct Edit {
    pub path: String,
    pub range: Range<usize>,
    pub text: String,
}

impl<'a> Node<'a> {
    /// Replaces any part of this node's file. Each line of `text` after the first is indented as the node is, and by one
    /// more level for each tab before it.
    pub fn splice(self, range: Range<usize>, text: &str) -> Edit {
        let (indent, level) = (self.indent(), self.level());
        let lay_out = |(nth, line): (usize, &str)| {
            let rest = line.trim_start_matches('\t');
            let indent = if nth == 0 || line.is_empty() { "" } else { indent };
            format!("{indent}{}{rest}", level.repeat(line.len() - rest.len()))
        };
        let ending = if self.source().contains("\r\n") { "\r\n" } else { "\n" };
        let lines: Vec<String> = text.split('\n').enumerate().map(lay_out).collect();
        Edit { path: self.path().to_owned(), range, text: lines.join(ending) }
    }

    pub fn replace(self, text: &str) -> Edit {
        self.splice(self.extent(), text)
    }

    pub fn prefix(self, text: &str) -> Edit {
        self.splice(self.extent().start..self.extent().start, text)
    }

    pub fn suffix(self, text: &str) -> Edit {
        self.splice(self.extent().end..self.extent().end, text)
    }

    /// Its text, fit to be part of an edit: later lines lose the node's own indentation.
    pub fn quoted(self) -> String {
        let line = |line: &str| line.strip_prefix(self.indent()).unwrap_or(line).replace(self.level(), "\t");
        let mut lines = self.written().lines();
        lines.next().map(str::to_owned).into_iter().chain(lines.map(line)).collect::<Vec<_>>().join("\n")
    }

    /// A statement's extent, with its semicolon.
    pub fn terminated(self) -> Range<usize> {
        let Range { start, end } = self.extent();
        start..end + usize::from(self.source()[end..].starts_with(';'))
    }

    /// Replaces the statement that this node is part of.
    pub fn replace_statement(self, lines: &str) -> Edit {
        self.statement().splice(self.statement().terminated(), lines)
    }

    /// Whole lines in front of this statement.
    pub fn lines_before(self, lines: &str) -> Edit {
        let mut edit = self.prefix(&format!("{lines}\n"));
        edit.text.push_str(self.indent());
        edit
    }

    /// Whole lines after this statement, and after the comment on its last line.
    pub fn lines_after(self, lines: &str) -> Edit {
        let end = self.terminated().end;
        let rest = self.source()[end..].lines().next().unwrap_or_default();
        let end = if rest.trim_start().starts_with(['/', '#']) { end + rest.len() } else { end };
        self.splice(end..end, &format!("\n{lines}"))
    }

    /// An item in front of this one and of its comments, with a blank line between.
    pub fn item_before(self, item: &str) -> Edit {
        let start = self.with_comments().start + self.indent().len();
        Edit { range: start..start, ..self.lines_before(&format!("{item}\n")) }
    }

    /// Removes this statement or item, with its lines if it has them to itself.
    pub fn remove(self) -> Edit {
        let (text, own) = (self.source(), self.terminated());
        let mut rest = text[own.end..].split_inclusive('\n');
        let (last, next) = (rest.next().unwrap_or_default(), rest.next().unwrap_or_default());
        if self.line_start() + self.indent().len() != own.start || !(last.trim().is_empty() || is_comment(last)) {
            return self.splice(own, "");
        }
        let start =
            if self.function().is_none() && self.is_item() { self.with_comments().start } else { self.line_start() };
        let before = text[..start].lines().next_back().unwrap_or_default().trim();
        let gap = if next.trim().is_empty() && (before.is_empty() || before.ends_with('{')) { next.len() } else { 0 };
        self.splice(start..own.end + last.len() + gap, "")
    }

    fn is_item(self) -> bool {
        self.kind() == Kind::Function || self.binding().is_some()
    }

    fn line_start(self) -> usize {
        let before = &self.source()[..self.extent().start];
        before.rfind('\n').map_or(before.len() - before.trim_start_matches('\u{feff}').len(), |newline| newline + 1)
    }

    fn with_comments(self) -> Range<usize> {
        let above = self.source()[..self.line_start()].split_inclusive('\n').rev().take_while(|line| is_comment(line));
        self.line_start() - above.map(str::len).sum::<usize>()..self.extent().end
    }

    /// That of the line on which it starts.
    pub fn indent(self) -> &'a str {
        let line = &self.source()[self.line_start()..];
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }

    /// One level of the file's indentation.
    fn level(self) -> &'a str {
        let statements = self.root().walk().filter(|node| node.parent().is_some_and(|up| up.kind() == Kind::Block));
        statements.map(Node::indent).find(|indent| !indent.is_empty()).unwrap_or("    ")
    }

    /// What this file ends its statements with.
    pub fn semicolon(self) -> &'static str {
        let has_some = || self.source().lines().any(|line| line.ends_with(';'));
        if self.language() == Language::Rust || (self.language() == Language::JavaScript && has_some()) {
            ";"
        } else {
            ""
        }
    }

    /// A string literal, in the quotes that this file uses.
    pub fn literal(self, text: &str) -> String {
        let strings = self.root().walk().filter(|node| node.kind() == Kind::Text && node.statement() != *node);
        let is_single = self.language() != Language::Go && strings.take(1).any(|it| it.written().starts_with('\''));
        if is_single { format!("'{text}'") } else { format!("\"{text}\"") }
    }

    /// A statement that gives a new name to a value.
    pub fn declaration(self, name: &str, value: &str) -> String {
        match self.language() {
            Language::Rust => format!("let {name} = {value};"),
            Language::Python => format!("{name} = {value}"),
            Language::Go => format!("{name} := {value}"),
            _ => format!("const {name} = {value}{}", self.semicolon()),
        }
    }
}

fn is_comment(line: &str) -> bool {
    line.trim_start().starts_with("# ") || (line.trim_start().starts_with("//") && !line.contains("//!"))
}
