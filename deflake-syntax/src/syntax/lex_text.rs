//! Strings, characters and regular expressions: the tokens whose insides are not code.

use super::MAX_DEPTH;
use super::lex::{Class, Lexer, is_word_byte};
use crate::Language::{Go, Java, JavaScript, Kotlin, Python, Rust};

const DOLLAR_HOLE: &[u8] = b"${";

/// How one string literal is read.
struct Quoting<'a> {
    closer: &'a [u8],
    escapes: bool,
    multiline: bool,
    /// What opens a hole of code.
    hole: Option<&'static [u8]>,
}

impl<'a> Lexer<'a> {
    /// Reads `r"…"`, `f'…'` and the like, if the word of this length is such a prefix.
    pub fn prefixed_string(&mut self, length: usize) -> bool {
        if self.language == Kotlin && length > 1 && self.byte(length) == b'"' {
            let prefix = &self.text[self.at..self.at + length];
            return prefix.bytes().all(|byte| byte == b'$').then(|| self.quoted(prefix)).is_some();
        }
        if length > 2 || !matches!(self.byte(length), b'"' | b'\'' | b'#') {
            return false;
        }
        let prefix = &self.text[self.at..self.at + length];
        let hashes = self.rest()[length..].iter().take_while(|&&byte| byte == b'#').count();
        if self.language == Rust && matches!(prefix, "r" | "br" | "cr") && self.byte(length + hashes) == b'"' {
            let closer = format!("\"{}", "#".repeat(hashes));
            let quoting = Quoting { closer: closer.as_bytes(), escapes: false, multiline: true, hole: None };
            self.string(length + hashes + 1, &quoting);
            return true;
        }
        let prefixed =
            self.language == Python && hashes == 0 && prefix.bytes().all(|byte| b"rbfutRBFUT".contains(&byte));
        if prefixed {
            self.quoted(prefix);
        }
        prefixed
    }

    pub fn quoted(&mut self, prefix: &str) {
        let rest = &self.rest()[prefix.len()..];
        let quote = rest[0];
        let triple = rest.starts_with(&[quote; 3]) && matches!(self.language, Python | Java | Kotlin) && quote != b'`';
        let closer = &rest[..if triple { 3 } else { 1 }];
        let mut quoting = Quoting { closer, escapes: true, multiline: triple, hole: None };
        match (self.language, quote) {
            (Rust, b'\'') if !self.is_character() => return self.take(Class::Punct, 1),
            (Rust, b'"') => quoting.multiline = true,
            (Go, b'`') => (quoting.escapes, quoting.multiline) = (false, true),
            (JavaScript, b'`') => (quoting.hole, quoting.multiline) = (Some(DOLLAR_HOLE), true),
            (Kotlin, b'`') => {
                let length = rest[1..].iter().take(500).position(|&byte| byte == b'`');
                return self.take(Class::Word, length.map_or(1, |length| length + 2));
            }
            (_, b'`') => return self.take(Class::Punct, 1),
            // After `$$`, one dollar opens no hole. The rare hole with more is read as text.
            (Kotlin, b'"') if !prefix.is_empty() => quoting.escapes = !triple,
            (Kotlin, b'"') => (quoting.hole, quoting.escapes) = (Some(DOLLAR_HOLE), !triple),
            (Python, _) if prefix.contains(['f', 'F', 't', 'T']) => quoting.hole = Some(b"{"),
            // An apostrophe in JSX text opens nothing.
            (JavaScript, _) if self.follows_letter() || !closes_on_its_line(rest) => return self.take(Class::Punct, 1),
            _ => {}
        }
        self.string(prefix.len() + closer.len(), &quoting);
    }

    fn follows_letter(&self) -> bool {
        self.out.tokens.last().is_some_and(|token| {
            token.class == Class::Word && token.span.end == self.at && !precedes_operand(token.text)
        })
    }

    /// Tells `'a'` from the lifetime `'a`.
    fn is_character(&self) -> bool {
        let mut after = self.text[self.at + 1..].chars();
        after.next() == Some('\\') || after.next() == Some('\'')
    }

    fn string(&mut self, opener: usize, quoting: &Quoting) {
        let start = self.at;
        self.at += opener;
        let (mut piece, mut template) = (self.at, false);
        let closed = loop {
            let rest = self.rest();
            match rest {
                [] => break false,
                [b'\n', ..] if !quoting.multiline => break false,
                [b'\\', b'\r', b'\n', ..] if quoting.escapes => self.at += 3,
                [b'\\', next, ..] if quoting.escapes && !(self.language == Python && *next == b'{') => self.at += 2,
                // Kotlin's raw string may end in a quote of its own.
                [b'"', b'"', b'"', b'"', ..] if self.language == Kotlin && quoting.multiline => self.at += 1,
                [first, ..] if *first == quoting.closer[0] && rest.starts_with(quoting.closer) => break true,
                [b'{', b'{', ..] if self.language == Python => self.at += 2,
                [b'{' | b'$', ..] if self.open.len() < MAX_DEPTH && self.opens_hole(quoting) => {
                    if !std::mem::replace(&mut template, true) {
                        self.push(Class::Open, "`", start..piece);
                    }
                    self.push(Class::Text, &self.text[piece..self.at], piece..self.at);
                    self.hole(quoting);
                    piece = self.at;
                }
                _ => self.at += 1,
            }
        };
        let inside = piece..self.at;
        if closed {
            self.at += quoting.closer.len();
        } else {
            self.complain("a string is never closed", start);
        }
        self.push(Class::Text, &self.text[inside.clone()], if template { inside.clone() } else { start..self.at });
        if template {
            self.close(inside.end..self.at);
        }
    }

    fn opens_hole(&self, quoting: &Quoting) -> bool {
        let bare_name = self.language == Kotlin && self.byte(0) == b'$' && self.byte(1).is_ascii_alphabetic();
        quoting.hole.is_some_and(|hole| bare_name || self.rest().starts_with(hole))
    }

    fn hole(&mut self, quoting: &Quoting) {
        self.push(Class::Open, "(", self.at..self.at + 1);
        let floor = self.open.len();
        if let Some(opener) = quoting.hole.filter(|hole| self.rest().starts_with(hole)) {
            self.at += opener.len();
            while self.at < self.text.len() {
                let formats = self.language == Python && matches!(self.byte(0), b':' | b'!') && self.byte(1) != b'=';
                if self.open.len() == floor && (self.byte(0) == b'}' || formats) {
                    break;
                }
                self.step(floor);
            }
            self.skip_hole_end();
        } else {
            self.at += 1;
            self.take(Class::Word, self.rest().iter().take_while(|&&byte| is_word_byte(byte)).count());
        }
        self.close_to(floor - 1);
    }

    /// Passes Python's format specification, if any, and the closing brace.
    fn skip_hole_end(&mut self) {
        let mut depth = 1;
        while depth > 0 && self.at < self.text.len() && self.byte(0) != b'\n' {
            depth += i32::from(self.byte(0) == b'{') - i32::from(self.byte(0) == b'}');
            self.at += 1;
        }
    }

    /// Reads a JavaScript regular expression, unless this slash divides.
    pub fn regex(&mut self) -> bool {
        let operand_expected = self.out.tokens.last().is_none_or(|token| match token.class {
            Class::Word => precedes_operand(token.text),
            Class::Punct => !matches!(token.text, "<" | "++" | "--"),
            Class::Open => true,
            Class::Number | Class::Text | Class::Close => false,
        });
        if !operand_expected {
            return false;
        }
        let (mut in_class, mut escaped) = (false, false);
        for (index, &byte) in self.rest().iter().enumerate().skip(1).take(MAX_LOOKAHEAD) {
            match byte {
                b'\n' => break,
                _ if std::mem::take(&mut escaped) => {}
                b'\\' => escaped = true,
                b'[' | b']' => in_class = byte == b'[',
                b'/' if !in_class => {
                    let flags = self.rest()[index + 1..].iter().take_while(|byte| byte.is_ascii_lowercase()).count();
                    self.take(Class::Text, index + 1 + flags);
                    return true;
                }
                _ => {}
            }
        }
        false
    }
}

/// Bounds the search for a closing slash, which a long line could otherwise repeat for every slash in it.
const MAX_LOOKAHEAD: usize = 2000;

fn precedes_operand(word: &str) -> bool {
    matches!(word, "return" | "typeof" | "case" | "in" | "of" | "await" | "yield" | "void" | "else" | "from" | "import")
}

fn closes_on_its_line(literal: &[u8]) -> bool {
    let stop = memchr::memchr2(literal[0], b'\n', &literal[1..]).map(|index| index + 1);
    stop.is_some_and(|stop| literal[stop] != b'\n' || literal[..stop].trim_ascii_end().ends_with(b"\\"))
}
