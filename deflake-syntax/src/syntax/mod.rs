//! Source text to one small tree, the same for every language, so that each rule is written once.
//!
//! Rust goes through syn. The other languages, and Rust that syn refuses, go through patterns over tokens that
//! accept any input.

mod braces;
mod cursor;
mod declarations;
mod expr;
mod imports;
mod kind;
mod lex;
mod lex_text;
mod operand;
mod python;
mod rust;
mod tree;

use std::ops::Range;

pub use kind::Kind;
use tree::Syntax;
pub use tree::{Node, Tree};

use crate::Language;

/// Brackets nested deeper than this are not read.
pub const MAX_DEPTH: usize = 128;

pub struct Parsed {
    pub tree: Tree,
    /// Why the tree is only a best effort, and the offset where the trouble is.
    pub trouble: Option<(String, usize)>,
    pub comments: Vec<Range<usize>>,
}

/// What the caller will look for. Rust functions that cannot lead to it may be left out of the tree.
#[derive(Clone, Copy)]
pub struct Interest {
    /// If not, only what is under a test attribute matters.
    pub test_file: bool,
    /// Given a word and the source after it.
    pub is_trigger: fn(&str, &str) -> bool,
}

pub fn parse(text: &str, language: Language, interest: Interest) -> Parsed {
    parse_some(text, language, Some(interest))
}

/// With no `interest` the tree is whole, and every extent is exact.
pub(crate) fn parse_some(text: &str, language: Language, interest: Option<Interest>) -> Parsed {
    let lexed = lex::lex(text, text.len() - text.trim_start_matches('\u{feff}').len(), language);
    let mut trouble = lexed.trouble.map(|(why, at)| (why.to_owned(), at));
    let mut root = None;
    if language == Language::Rust && trouble.is_none() {
        match rust::parse(text, &lexed.tokens, interest) {
            Ok(file) => root = Some(file),
            Err(refusal) => trouble = Some(refusal),
        }
    }
    let root = root.unwrap_or_else(|| cursor::Cursor::new(&lexed.tokens, language).block());
    Parsed { tree: Tree::new(root, text, language), trouble, comments: lexed.comments }
}

/// Parses by token patterns alone, which is several times quicker than syn.
pub fn outline(text: &str, language: Language) -> Tree {
    Tree::new(cursor::Cursor::new(&lex::lex(text, 0, language).tokens, language).block(), text, language)
}

/// Parses JSON, with or without comments.
pub fn data(text: &str) -> Tree {
    let language = Language::JavaScript;
    Tree::new(cursor::Cursor::new(&lex::lex(text, 0, language).tokens, language).expr(), text, language)
}

/// The tokens of a part of the text, as written.
pub(crate) fn words(text: &str, part: Range<usize>, language: Language) -> Vec<&str> {
    let tokens = lex::lex(text.get(part.clone()).unwrap_or_default(), 0, language).tokens;
    tokens.iter().filter_map(|token| text.get(part.start + token.span.start..part.start + token.span.end)).collect()
}

pub(crate) fn compact(text: &str, part: Range<usize>, language: Language) -> String {
    words(text, part, language).concat().replace(",)", ")").replace(",]", "]")
}
