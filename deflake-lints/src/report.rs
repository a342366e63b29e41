//! What linting one file gives.

use std::ops::Range;
use std::time::Duration;

use deflake_syntax::char_start;

use crate::Rule;

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Report {
    /// The findings of every rule, those that are off by default too, in source order.
    pub findings: Vec<Finding>,
    /// Findings that a `deflake: allow(…)` comment hides.
    pub suppressed: Vec<Finding>,
    /// Sleeps, clock readings and timeouts that are not findings, since nothing shows that they can fail a test.
    pub doubtful: Vec<Finding>,
    /// Set if the file could not be read in full.
    pub notice: Option<Notice>,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Finding {
    pub rule: Rule,
    /// Byte offsets in the text.
    pub span: Range<usize>,
    pub start: Position,
    pub end: Position,
    /// The line above which a suppression comment can go: where the statement starts.
    pub statement_line: usize,
    /// The name of the function around it, or the title of its JavaScript test; in config, its job, target, script
    /// or section. Empty outside one.
    pub scope: String,
    pub scope_span: Range<usize>,
    /// How `cargo deflake explain` names the test around it, if it can run that test.
    pub test: Option<String>,
    /// Tells one rule's findings of different kinds apart, whatever their variables are called. It may be empty.
    pub form: String,
    pub message: String,
    /// What to write instead, in the file's language and framework.
    pub help: &'static str,
    /// The length of the sleep, timeout or bound, if it is known.
    pub duration: Option<Duration>,
    /// How many times a retry runs a failed test again, if that is known.
    pub reruns: Option<u32>,
}

/// Both start at 1. Columns count characters, and a byte-order mark is not one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Position {
    pub line: usize,
    pub column: usize,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Notice {
    pub line: usize,
    pub message: String,
}

pub(crate) struct Lines<'a> {
    text: &'a str,
    starts: Vec<usize>,
}

impl<'a> Lines<'a> {
    pub fn new(text: &'a str) -> Self {
        let ends = memchr::memchr_iter(b'\n', text.as_bytes()).map(|newline| newline + 1);
        Self { text, starts: std::iter::once(0).chain(ends).collect() }
    }

    pub fn line(&self, offset: usize) -> usize {
        self.starts.partition_point(|&start| start <= offset)
    }

    /// The text of the offset's line, up to the offset.
    pub fn before(&self, offset: usize) -> &'a str {
        &self.text[self.starts[self.line(offset) - 1]..char_start(self.text, offset)]
    }

    pub fn position(&self, offset: usize) -> Position {
        Position { line: self.line(offset), column: self.before(offset).chars().count() + 1 }
    }
}
