//! A position in the tokens of one bracket. The patterns in the sibling modules are its methods.

use std::ops::Range;

use super::lex::{Class, Token};
use super::{Kind, MAX_DEPTH, Syntax};
use crate::Language;

/// Bounds recursion through brackets, prefix operators and `else if` together.
const MAX_RECURSION: usize = 4 * MAX_DEPTH;

#[derive(Clone)]
pub(super) struct Cursor<'a> {
    tokens: &'a [Token<'a>],
    pub at: usize,
    pub language: Language,
    depth: usize,
    /// In the head of an `if` or a loop, where `{` starts the body.
    pub in_head: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(tokens: &'a [Token<'a>], language: Language) -> Self {
        Self { tokens, at: 0, language, depth: 0, in_head: false }
    }

    pub fn done(&self) -> bool {
        self.at >= self.tokens.len()
    }

    pub fn token(&self) -> Option<&'a Token<'a>> {
        self.tokens.get(self.at)
    }

    pub fn class(&self) -> Option<Class> {
        self.token().map(|token| token.class)
    }

    /// The next word, operator or opening bracket; empty for a string or at the end.
    pub fn peek(&self) -> &'a str {
        self.token().filter(|token| token.class != Class::Text).map_or("", |token| token.text)
    }

    /// A cursor past the next token or bracket.
    pub fn after(&self) -> Self {
        let mut ahead = self.clone();
        ahead.skip();
        ahead
    }

    pub fn starts_line(&self) -> bool {
        self.token().is_none_or(|token| token.starts_line)
    }

    pub fn span(&self) -> Range<usize> {
        self.token().map_or(0..0, |token| token.span.start..self.tokens[self.at + token.reach].span.end)
    }

    /// Passes one token, or a whole bracket, and gives its span.
    pub fn skip(&mut self) -> Range<usize> {
        let span = self.span();
        self.at += self.token().map_or(0, |token| token.reach + 1);
        span
    }

    pub fn eat(&mut self, text: &str) -> bool {
        let found = self.peek() == text;
        if found {
            self.skip();
        }
        found
    }

    pub fn word(&mut self) -> Option<&'a str> {
        let token = self.token().filter(|token| token.class == Class::Word)?;
        self.at += 1;
        Some(token.text)
    }

    pub fn string(&mut self) -> Option<&'a str> {
        let token = self.token().filter(|token| token.class == Class::Text)?;
        self.at += 1;
        Some(token.text)
    }

    fn part(&self, tokens: &'a [Token<'a>]) -> Self {
        let tokens = if self.depth < MAX_RECURSION { tokens } else { &[] };
        Self { tokens, at: 0, language: self.language, depth: self.depth + 1, in_head: false }
    }

    /// Passes the next bracket and gives a cursor over its inside.
    pub fn enter(&mut self) -> Self {
        let reach = self.token().map_or(0, |token| token.reach);
        let inside = self.part(self.tokens.get(self.at + 1..self.at + reach).unwrap_or(&[]));
        self.skip();
        inside
    }

    /// Passes tokens up to the first for which `stop` holds, and gives a cursor over them.
    pub fn until(&mut self, stop: impl Fn(&Self) -> bool) -> Self {
        let start = self.at;
        while !self.done() && !stop(self) {
            self.skip();
        }
        self.part(&self.tokens[start..self.at])
    }

    /// Passes the rest of the line, up to a semicolon.
    pub fn rest_of_line(&mut self) -> Self {
        let start = self.at;
        self.until(|ahead| ahead.peek() == ";" || (ahead.at > start && ahead.starts_line()))
    }

    /// Looks a short way ahead for a token for which `goal` holds, giving up at one for which `stop` does.
    pub fn find(&self, goal: impl Fn(&Self) -> bool, stop: impl Fn(&Self) -> bool) -> Option<Self> {
        std::iter::successors(Some(self.clone()), |ahead| Some(ahead.after()))
            .take(64)
            .take_while(|ahead| !ahead.done())
            .find(|ahead| goal(ahead) || stop(ahead))
            .filter(|ahead| goal(ahead))
    }

    /// Runs a pattern one level deeper, or passes a token if that is too deep.
    pub fn nested(&mut self, pattern: impl FnOnce(&mut Self) -> Syntax) -> Syntax {
        if self.depth >= MAX_RECURSION {
            self.skip();
            return Syntax::nothing();
        }
        self.depth += 1;
        let found = self.exact(pattern);
        self.depth -= 1;
        found
    }

    /// Runs a pattern, and gives its node all the tokens that it passed.
    pub fn exact(&mut self, pattern: impl FnOnce(&mut Self) -> Syntax) -> Syntax {
        let (start, found) = (self.at, pattern(self));
        match self.tokens.get(start..self.at) {
            Some(passed @ [first, ..]) => found.covering(first.span.start..passed[passed.len() - 1].span.end),
            _ => found,
        }
    }

    /// Applies a pattern until the tokens run out, passing separators and whatever it cannot read.
    pub fn repeat(&mut self, mut pattern: impl FnMut(&mut Self) -> Syntax) -> Vec<Syntax> {
        let mut found = Vec::new();
        while !self.done() {
            let start = self.at;
            if !matches!(self.peek(), "," | ";") {
                let item = self.exact(&mut pattern);
                if item.kind != Kind::Group || !item.children.is_empty() {
                    found.push(item);
                }
            }
            if self.at == start {
                self.skip();
            }
        }
        found
    }

    /// All the remaining tokens, as statements.
    pub fn block(&mut self) -> Syntax {
        let mut attrs = Vec::new();
        // Rust's `#![…]` marks the block itself.
        while self.after().peek() == "!"
            && let Some(attr) = self.attribute()
        {
            attrs.push(attr);
        }
        Syntax::of(Kind::Block, self.repeat(Self::statement)).marked(attrs)
    }

    pub fn statement(&mut self) -> Syntax {
        self.nested(if self.language == Language::Python { Self::python_statement } else { Self::braced_statement })
    }

    /// A block in braces, or else one statement.
    pub fn body(&mut self) -> Syntax {
        if self.peek() != "{" {
            return Syntax::of(Kind::Block, vec![self.statement()]);
        }
        Syntax::new(Kind::Block, "", self.span(), self.enter().repeat(Self::statement))
    }
}
