//! The code that syn is given, and the way back from its spans to the source.

use std::ops::Range;

use crate::syntax::lex::{Class, Token};

/// Code on one line, without comments.
pub(super) struct Excerpt {
    pub code: String,
    /// Pairs of a character offset in `code` and a byte offset in the source, at each place where they part.
    landmarks: Vec<(usize, usize)>,
}

impl Excerpt {
    /// All the tokens but those in `cuts`.
    pub fn new(source: &str, tokens: &[Token], cuts: Vec<Range<usize>>) -> Self {
        let mut excerpt = Self { code: String::new(), landmarks: Vec::new() };
        let (mut next, mut characters) = (0, 0);
        for cut in cuts.into_iter().chain(std::iter::once(tokens.len()..tokens.len())) {
            tokens[next..cut.start].iter().for_each(|token| excerpt.push(source, token, &mut characters));
            next = cut.end;
        }
        excerpt
    }

    fn push(&mut self, source: &str, token: &Token, characters: &mut usize) {
        let end = self.landmarks.last().map_or(0, |&(at, from)| from + (*characters - at));
        if token.span.start != end || self.landmarks.is_empty() {
            self.code.push(' ');
            *characters += 1;
            if token.span.start != end + 1 || self.landmarks.is_empty() {
                self.landmarks.push((*characters, token.span.start));
            }
        }
        let written = &source[token.span.clone()];
        // No rule reads a string of several lines.
        let text = if token.class == Class::Text && written.contains(['\n', '\r']) { "\"\"" } else { written };
        self.code.push_str(text);
        let length = text.chars().count();
        *characters += length;
        if length != written.len() {
            self.landmarks.push((*characters, token.span.end));
        }
    }

    /// Where a span of the code is in the source. Columns are far quicker to get from a span than bytes are.
    pub fn range(&self, span: proc_macro2::Span) -> Range<usize> {
        self.offset(span.start().column)..self.offset(span.end().column)
    }

    pub fn offset(&self, column: usize) -> usize {
        let landmark = self.landmarks.partition_point(|&(at, _)| at <= column).checked_sub(1);
        landmark.map_or(0, |index| self.landmarks[index].1 + (column - self.landmarks[index].0))
    }
}
