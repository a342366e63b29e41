//! Just enough of a source file's shape to edit it and to compare two versions: blocks, functions and statements.
//!
//! This is no parser. A repair that misreads a file makes a patch that fails to build or to hold, and is dropped.

mod mask;
mod shape;

use std::ops::Range;

use crate::model::Language;
use crate::text::pattern;

pub use shape::{Block, Function};

pub type Span = Range<usize>;

pub struct Source {
    /// With `/`, relative to the project.
    pub path: String,
    pub text: String,
    /// `text` with comments blanked, and `~` for each byte inside a string.
    pub code: String,
    pub language: Language,
    pub blocks: Vec<Block>,
    pub functions: Vec<Function>,
}

/// A pattern for exactly this name.
pub fn word(name: &str) -> String {
    format!(r"\b{}\b", regex::escape(name))
}

pub fn language_of(path: &str) -> Language {
    match path.rsplit_once('.').map(|(_, extension)| extension) {
        Some("rs") => Language::Rust,
        Some("py") => Language::Python,
        Some("go") => Language::Go,
        Some("js" | "jsx" | "mjs" | "cjs" | "ts" | "tsx" | "mts" | "cts") => Language::JavaScript,
        _ => Language::Other,
    }
}

/// A pattern for the start of an assertion.
pub fn assertion_start(language: Language) -> &'static str {
    match language {
        Language::Rust => r"\b\w*assert\w*!?\s*\(|\.(must|should)_\w+\(",
        Language::Python => r"\bassert\b|\b\w*assert\w+\(|\bpytest\.(raises|fail)\(",
        Language::Go => r"\b[tb]\.(Error|Fatal|Fail)\w*\(|\b(assert|require)\.\w+\(|(?m:^\s*|\{ )\w+\(t, ",
        _ => r"\bexpect(\.\w+)?\(|\bassert(\.\w+)?\(",
    }
}

/// One match in a file's code. Group 0 is the whole, and a group that took no part is empty.
pub struct Found<'a> {
    source: &'a Source,
    groups: Vec<Span>,
}

impl<'a> Found<'a> {
    pub fn span(&self, group: usize) -> Span {
        self.groups[group].clone()
    }

    /// As written, with its strings.
    pub fn text(&self, group: usize) -> &'a str {
        self.source.at(&self.groups[group])
    }

    /// With its strings and comments blanked.
    pub fn code(&self, group: usize) -> &'a str {
        self.source.code.get(self.span(group)).unwrap_or_default()
    }

    pub fn start(&self) -> usize {
        self.groups[0].start
    }

    pub fn end(&self) -> usize {
        self.groups[0].end
    }
}

impl Source {
    pub fn new(path: &str, text: String) -> Source {
        let language = language_of(path);
        let code = if language == Language::Other { text.clone() } else { mask::mask(&text, language) };
        let mut source =
            Source { path: path.to_owned(), text, code, language, blocks: Vec::new(), functions: Vec::new() };
        if language != Language::Other {
            source.blocks = shape::blocks(&source);
            source.functions = shape::functions(&source);
        }
        source
    }

    pub fn at(&self, span: &Span) -> &str {
        self.text.get(span.clone()).unwrap_or_default()
    }

    pub fn whole(&self) -> Span {
        0..self.text.len()
    }

    /// Matches in the code of `within`, where `^` and `$` stand for its ends.
    pub fn find(&self, regex: &str, within: &Span) -> Vec<Found<'_>> {
        let shift = |group: Option<regex::Match>| {
            group.map_or(0..0, |group| within.start + group.start()..within.start + group.end())
        };
        let found = |groups: regex::Captures| Found { source: self, groups: groups.iter().map(shift).collect() };
        pattern(regex).captures_iter(self.code.get(within.clone()).unwrap_or_default()).map(found).collect()
    }

    pub fn first(&self, regex: &str, within: &Span) -> Option<Found<'_>> {
        self.find(regex, within).into_iter().next()
    }

    pub fn has(&self, regex: &str, within: &Span) -> bool {
        pattern(regex).is_match(self.code.get(within.clone()).unwrap_or_default())
    }

    pub fn has_assertion(&self, within: &Span) -> bool {
        self.has(assertion_start(self.language), within)
    }

    /// String literals, with their quotes.
    pub fn strings(&self, within: &Span) -> Vec<Span> {
        self.find(r#""~+"|'~+'"#, within).iter().map(|found| found.span(0)).collect()
    }

    pub fn line_of(&self, offset: usize) -> usize {
        self.text.as_bytes()[..offset].iter().filter(|&&byte| byte == b'\n').count() + 1
    }

    /// The span of a line, counted from 1.
    pub fn line(&self, number: u32) -> Span {
        let start: usize = self.text.split_inclusive('\n').take(number.saturating_sub(1) as usize).map(str::len).sum();
        start..self.line_end(start)
    }

    pub fn line_start(&self, offset: usize) -> usize {
        self.code[..offset].rfind('\n').map_or(0, |newline| newline + 1)
    }

    /// Just past the line's ending.
    pub fn line_end(&self, offset: usize) -> usize {
        self.code[offset..].find('\n').map_or(self.code.len(), |newline| offset + newline + 1)
    }

    pub fn indent_at(&self, offset: usize) -> &str {
        let line = &self.text[self.line_start(offset)..];
        &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
    }

    pub fn function_at(&self, offset: usize) -> Option<&Function> {
        self.functions.iter().rfind(|function| function.span.contains(&offset))
    }

    pub fn blocks_around(&self, offset: usize) -> impl Iterator<Item = &Block> {
        self.blocks.iter().filter(move |block| block.body.contains(&offset))
    }

    /// The function of a test that its framework calls `name`.
    pub fn test(&self, name: &str, line: Option<u32>) -> Option<&Function> {
        let name = match self.language {
            Language::Python => name.split('[').next()?,
            Language::Go => name.split('/').next()?,
            _ => name,
        };
        let is_named = |function: &&Function| {
            name.strip_suffix(&function.name).is_some_and(|head| head.is_empty() || head.ends_with([':', ' ']))
        };
        let distance = |function: &&Function| {
            let lines = line.map_or(0, |line| self.line_of(function.parameters.start).abs_diff(line as usize));
            (usize::MAX - function.name.len(), lines)
        };
        self.functions.iter().filter(is_named).min_by_key(distance)
    }

    pub fn is_test_file(&self) -> bool {
        let places = r"(^|/)(tests?|__tests__|specs?|testing|testdata)/|(^|/)(test_[^/]*|conftest|tests?)\.(py|rs)$";
        pattern(places).is_match(&self.path) || pattern(r"_tests?\.\w+$|\.(test|spec)\.\w+$").is_match(&self.path)
    }

    /// The parts of the file that only tests are built from.
    pub fn test_spans(&self) -> Vec<Span> {
        if self.is_test_file() {
            return vec![self.whole()];
        }
        let mut spans: Vec<Span> = Vec::new();
        let is_for_tests = |block: &&Block| self.has(r"#\[(cfg\((all\()?test\b|(\w+::)*test\b)", &block.header);
        for block in self.blocks.iter().filter(|_| self.language == Language::Rust).filter(is_for_tests) {
            if spans.last().is_none_or(|last| last.end <= block.header.start) {
                spans.push(block.header.start..(block.body.end + 1).min(self.code.len()));
            }
        }
        spans
    }

    pub fn find_in_tests(&self, regex: &str) -> Vec<Found<'_>> {
        self.test_spans().iter().flat_map(|span| self.find(regex, span)).collect()
    }

    /// All but the test code, without white space.
    pub fn product(&self) -> String {
        let (mut product, mut from) = (String::new(), 0);
        for span in self.test_spans().into_iter().chain(std::iter::once(self.text.len()..self.text.len())) {
            product.push_str(&self.compact(&(from..span.start)));
            from = span.end;
        }
        product
    }

    /// Without comments, trailing commas, or white space other than that in strings.
    pub fn compact(&self, span: &Span) -> String {
        let kept =
            self.at(span).char_indices().filter(|(at, _)| !self.code.as_bytes()[span.start + at].is_ascii_whitespace());
        kept.map(|(_, letter)| letter).collect::<String>().replace(",)", ")").replace(",]", "]")
    }
}
