//! Text to tokens with matched brackets. Any input gives a balanced list.

use std::ops::Range;

use super::MAX_DEPTH;
use crate::Language;

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub(super) enum Class {
    Word,
    Number,
    Text,
    Punct,
    /// A bracket, a Python indent (as `{`), or the start of a string with holes (as a backtick).
    Open,
    Close,
}

#[derive(Clone, Debug)]
pub(super) struct Token<'a> {
    pub class: Class,
    pub text: &'a str,
    pub span: Range<usize>,
    pub starts_line: bool,
    /// For `Open`, how many tokens later its `Close` is.
    pub reach: usize,
}

pub(super) struct Lexed<'a> {
    pub tokens: Vec<Token<'a>>,
    pub comments: Vec<Range<usize>>,
    pub trouble: Option<(&'static str, usize)>,
}

pub(super) struct Lexer<'a> {
    pub text: &'a str,
    pub at: usize,
    pub language: Language,
    pub out: Lexed<'a>,
    /// Indexes of the `Open` tokens that are not yet closed.
    pub open: Vec<usize>,
    /// Python's indentation levels; each has an entry in `open`.
    indents: Vec<usize>,
    fresh_line: bool,
}

/// Reads `text` from the offset `from` to its end.
pub(super) fn lex(text: &str, from: usize, language: Language) -> Lexed<'_> {
    let out = Lexed { tokens: Vec::with_capacity((text.len() - from) / 8), comments: Vec::new(), trouble: None };
    let mut lexer = Lexer { text, at: from, language, out, open: Vec::new(), indents: Vec::new(), fresh_line: true };
    if from == 0 && text.starts_with("#!") && !text.starts_with("#![") {
        lexer.line_comment();
    }
    while lexer.at < text.len() {
        lexer.step(0);
    }
    if lexer.open.len() > lexer.indents.len() {
        let unclosed = lexer.out.tokens[lexer.open[lexer.open.len() - 1]].span.start;
        lexer.complain("a bracket is never closed", unclosed);
    }
    lexer.close_to(0);
    lexer.out
}

pub(super) fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || byte >= 0x80
}

impl<'a> Lexer<'a> {
    pub fn byte(&self, ahead: usize) -> u8 {
        self.text.as_bytes().get(self.at + ahead).copied().unwrap_or(0)
    }

    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at.min(self.text.len())..]
    }

    pub fn complain(&mut self, why: &'static str, at: usize) {
        self.out.trouble.get_or_insert((why, at));
    }

    pub fn push(&mut self, class: Class, text: &'a str, span: Range<usize>) {
        if class == Class::Open {
            if self.open.len() == MAX_DEPTH {
                self.complain("brackets nest more than 128 deep", span.start);
            }
            self.open.push(self.out.tokens.len());
        }
        self.out.tokens.push(Token { class, text, span, starts_line: std::mem::take(&mut self.fresh_line), reach: 0 });
    }

    pub fn take(&mut self, class: Class, length: usize) {
        let span = self.at..self.at + length;
        self.at = span.end;
        self.push(class, &self.text[span.clone()], span);
    }

    /// Closes brackets, with tokens of no width, until `depth` are open.
    pub fn close_to(&mut self, depth: usize) {
        while self.open.len() > depth {
            let end = self.out.tokens.last().map_or(0, |token| token.span.end);
            self.close(end..end);
        }
    }

    pub fn close(&mut self, span: Range<usize>) {
        if let Some(opener) = self.open.pop() {
            self.out.tokens[opener].reach = self.out.tokens.len() - opener;
            self.out.tokens.push(Token { class: Class::Close, text: "", span, starts_line: false, reach: 0 });
        }
    }

    /// Reads one token, space or comment. The first `floor` open brackets belong to a string around it.
    pub fn step(&mut self, floor: usize) {
        let python = self.language == Language::Python;
        match self.byte(0) {
            b'\n' | b'\r' => {
                self.fresh_line = true;
                self.at += 1;
            }
            b' ' | b'\t' => self.at += self.rest().iter().take_while(|byte| matches!(byte, b' ' | b'\t')).count(),
            b'\\' if python => self.at += 1 + self.rest()[1..].iter().take_while(|b| b"\r\n".contains(b)).count(),
            b'#' if python => self.line_comment(),
            b'/' if !python && self.byte(1) == b'/' => self.line_comment(),
            b'/' if !python && self.byte(1) == b'*' => self.block_comment(),
            byte if byte.is_ascii_control() => self.at += 1,
            byte => {
                if python && self.fresh_line {
                    self.indent();
                }
                self.token(byte, floor.max(self.indents.len()));
            }
        }
    }

    fn token(&mut self, byte: u8, floor: usize) {
        let language = self.language;
        let dollar = |byte: u8| byte == b'$' && language != Language::Python;
        match byte {
            b'(' | b'[' | b'{' => self.take(Class::Open, 1),
            b')' => self.closer("(", floor),
            b']' => self.closer("[", floor),
            b'}' => self.closer("{", floor),
            b'"' | b'\'' | b'`' => self.quoted(""),
            b'/' if self.language == Language::JavaScript && self.regex() => {}
            b'0'..=b'9' => self.number(),
            b'.' if self.byte(1).is_ascii_digit() && self.language != Language::Rust => self.number(),
            _ if is_word_byte(byte) || dollar(byte) => {
                let length = self.rest().iter().take_while(|&&byte| is_word_byte(byte) || dollar(byte)).count();
                if !self.prefixed_string(length) {
                    self.take(Class::Word, length);
                }
            }
            _ => self.take(Class::Punct, self.operator_length()),
        }
    }

    fn operator_length(&self) -> usize {
        match &[self.byte(0), self.byte(1), self.byte(2)] {
            b"===" | b"!==" | b"..." | b"..=" => 3,
            [b'=' | b'-', b'>', _] | [b':' | b'=' | b'!' | b'<' | b'>' | b'+' | b'-' | b'*' | b'/' | b'|', b'=', _] => {
                2
            }
            [first @ (b':' | b'&' | b'|' | b'?' | b'+' | b'-' | b'*' | b'.' | b'/'), second, _] if first == second => 2,
            [b'<', b'-', _] if self.language == Language::Go => 2,
            [b'?', b'.' | b':', _] if self.language != Language::Rust => 2,
            _ => 1,
        }
    }

    fn closer(&mut self, opener: &str, floor: usize) {
        let span = self.at..self.at + 1;
        self.at += 1;
        // Looking only a few brackets down keeps a run of stray closers linear.
        let found =
            (floor..self.open.len()).rev().take(4).find(|&depth| self.out.tokens[self.open[depth]].text == opener);
        if found.is_none_or(|depth| depth + 1 != self.open.len()) {
            self.complain("brackets do not match", span.start);
        }
        if let Some(depth) = found {
            self.close_to(depth + 1);
            self.close(span);
            self.fresh_line = false;
        }
    }

    fn number(&mut self) {
        let rest = self.rest();
        let mut length = 1;
        while let Some(&byte) = rest.get(length) {
            let next = rest.get(length + 1).copied().unwrap_or(0);
            let fraction = byte == b'.' && next != b'.' && (next.is_ascii_digit() || !is_word_byte(next));
            let exponent = matches!(byte, b'+' | b'-') && rest[length - 1] | 0x20 == b'e' && !rest.starts_with(b"0x");
            if !(byte.is_ascii_alphanumeric() || byte == b'_' || fraction || exponent) {
                break;
            }
            length += 1;
        }
        self.take(Class::Number, length);
    }

    fn line_comment(&mut self) {
        let end = memchr::memchr2(b'\n', b'\r', self.rest()).map_or(self.text.len(), |length| self.at + length);
        self.out.comments.push(self.at..end);
        self.at = end;
    }

    fn block_comment(&mut self) {
        let nests = matches!(self.language, Language::Rust | Language::Kotlin);
        let (start, mut depth) = (self.at, 1);
        self.at += 2;
        while depth > 0 && self.at < self.text.len() {
            match (self.byte(0), self.byte(1)) {
                (b'*', b'/') => (depth, self.at) = (depth - 1, self.at + 2),
                (b'/', b'*') if nests => (depth, self.at) = (depth + 1, self.at + 2),
                _ => self.at += 1,
            }
        }
        if depth > 0 {
            self.complain("a comment is never closed", start);
        }
        self.out.comments.push(start..self.at);
    }

    /// Turns a change of Python's indentation into brackets.
    fn indent(&mut self) {
        if self.open.len() > self.indents.len() {
            self.fresh_line = false;
            return;
        }
        let margin = self.text.as_bytes()[..self.at].iter().rev().take_while(|byte| matches!(byte, b' ' | b'\t'));
        let width: usize = margin.map(|&byte| if byte == b'\t' { 8 } else { 1 }).sum();
        while self.indents.last().is_some_and(|&level| level > width) {
            self.indents.pop();
            self.close_to(self.indents.len());
        }
        if width > self.indents.last().copied().unwrap_or(0) {
            self.indents.push(width);
            self.push(Class::Open, "{", self.at..self.at);
            self.fresh_line = true;
        }
    }
}
