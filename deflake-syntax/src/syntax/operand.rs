//! What an expression starts with: literals, names, prefix operators and closures.

use super::cursor::Cursor;
use super::expr::COMPARISON;
use super::lex::Class;
use super::{Kind, Syntax};
use crate::Language::{Go, Java, JavaScript, Kotlin, Python, Rust};

impl Cursor<'_> {
    pub fn unary(&mut self) -> Syntax {
        let operator = match (self.peek(), self.language) {
            ("not", Python) => return Syntax::new(Kind::Unary, "!", self.skip(), vec![self.binary(COMPARISON)]),
            ("await" | "yield", Python | JavaScript) => "await",
            (operator @ ("!" | "-" | "+" | "<-" | "&"), _) => operator,
            ("*" | "**" | "..." | "~" | "++" | "--", _) | ("typeof" | "void", JavaScript) | ("range", Go) => "*",
            _ => {
                let operand = self.exact(Self::operand);
                let is_string = matches!(operand.kind, Kind::Text | Kind::Template);
                let operand = if is_string { self.joined_strings(operand) } else { operand };
                return if operand.span.is_empty() { operand } else { self.postfix(operand) };
            }
        };
        let span = self.skip();
        if self.language == Python && self.starts_line() {
            return Syntax::nothing();
        }
        Syntax::new(Kind::Unary, operator, span, vec![self.nested(Self::unary)])
    }

    pub fn operand(&mut self) -> Syntax {
        let Some(token) = self.token() else { return Syntax::nothing() };
        if let Some(closure) = self.closure() {
            return closure;
        }
        match (token.class, token.text) {
            (Class::Number, text) => Syntax::leaf(Kind::Number, text, self.skip()),
            (Class::Text, text) => Syntax::leaf(Kind::Text, text, self.skip()),
            (Class::Open, _) => self.bracket(),
            (Class::Word, "map") if self.language == Go && self.after().peek() == "[" => {
                self.skip();
                self.element_type()
            }
            (Class::Word, "new") if matches!(self.language, JavaScript | Java) => self.construction(),
            (Class::Word, "class") if self.language == JavaScript => self.statement(),
            (Class::Word, "if" | "when" | "try" | "object" | "return" | "throw") if self.language == Kotlin => {
                self.statement()
            }
            (Class::Word, "if" | "match" | "loop") if self.language == Rust => self.statement(),
            (Class::Word, text) => Syntax::leaf(Kind::Name, text, self.skip()),
            _ => Syntax::nothing(),
        }
    }

    fn bracket(&mut self) -> Syntax {
        let (opener, span) = (self.peek(), self.span());
        match (opener, self.language) {
            ("{", Rust) => self.body(),
            ("{", JavaScript) => Syntax::new(Kind::Record, "", span, self.enter().fields()),
            ("{", _) => Syntax::new(Kind::Record, "", span, self.enter().items()),
            ("`", _) => Syntax::new(Kind::Template, "", span, self.enter().pieces()),
            ("[", Go) if self.is_element_type() => self.element_type(),
            ("(", Java) if self.is_cast() => {
                self.skip();
                self.nested(Self::unary)
            }
            _ => {
                let mut items = self.enter().items();
                if opener == "(" && items.len() == 1 {
                    return items.remove(0).covering(span);
                }
                Syntax::new(Kind::List, "", span, items)
            }
        }
    }

    /// The texts and holes of a template. A hole's own brackets are no part of the expression in it.
    fn pieces(&mut self) -> Vec<Syntax> {
        let piece = |inside: &mut Self| {
            let token = inside.token()?;
            Some(match token.class {
                Class::Open => Self::one_or_list(inside.enter().items()),
                _ => Syntax::leaf(Kind::Text, token.text, inside.skip()),
            })
        };
        std::iter::from_fn(|| piece(self)).collect()
    }

    /// Python joins strings that follow each other.
    fn joined_strings(&mut self, first: Syntax) -> Syntax {
        let mut parts = vec![first];
        let is_string =
            |at: &Self| matches!((at.class(), at.peek()), (Some(Class::Text), _) | (Some(Class::Open), "`"));
        while self.language == Python && !self.starts_line() && is_string(self) {
            parts.push(self.exact(Self::operand));
        }
        if parts.len() == 1 { parts.remove(0) } else { Syntax::of(Kind::Template, parts) }
    }

    fn is_element_type(&self) -> bool {
        let after = self.after();
        !after.starts_line() && (after.class() == Some(Class::Word) || matches!(after.peek(), "*" | "["))
    }

    /// Go's `[]T`, `[4]*T` or `[K]T`, from its bracket. It counts as the name `T`.
    fn element_type(&mut self) -> Syntax {
        self.skip();
        self.eat("*");
        self.nested(Self::operand)
    }

    fn is_cast(&self) -> bool {
        let mut inside = self.clone().enter();
        inside.skip_type();
        inside.done()
            && (matches!(self.after().class(), Some(Class::Word | Class::Number)) || self.after().peek() == "(")
    }

    fn construction(&mut self) -> Syntax {
        let start = self.skip();
        let span = self.span();
        let Some(first) = self.word() else { return Syntax::nothing() };
        let mut class = Syntax::leaf(Kind::Name, first, span);
        for _ in 0..16 {
            if self.eat(".") {
                class = Syntax::new(Kind::Member, self.peek(), self.skip(), vec![class]);
            }
        }
        if let Some(after) = (self.peek() == "<").then(|| self.past_angles()).flatten() {
            *self = after;
        }
        let mut made = if self.peek() == "(" { self.call(class, "new") } else { Syntax::of(Kind::Call, vec![class]) };
        if self.language == Java && self.peek() == "{" {
            made.children.push(Syntax::of(Kind::Class, vec![self.body()]));
        }
        Syntax::new(Kind::Call, "new", start.start..made.span.end, made.children)
    }

    fn closure(&mut self) -> Option<Syntax> {
        let start = self.span();
        let (params, body) = match (self.language, self.peek()) {
            (JavaScript, "async") if matches!(self.after().class(), Some(Class::Word | Class::Open)) => {
                let mut ahead = self.after();
                let closure = (ahead.peek() != "async").then(|| ahead.closure())??;
                *self = ahead;
                return Some(closure);
            }
            (JavaScript, "function") | (Go, "func") | (Kotlin, "fun") => return Some(self.function()),
            (JavaScript | Java, _) => self.arrow()?,
            (Python, "lambda") => {
                self.skip();
                let params = self.until(|ahead| ahead.peek() == ":").params();
                self.skip();
                (params, self.nested(Self::choice))
            }
            (Kotlin, "{") => {
                let mut inside = self.enter();
                let named = inside.find(|ahead| ahead.peek() == "->", |ahead| matches!(ahead.peek(), "{" | "=" | "."));
                let params = inside.until(|ahead| named.is_none() || ahead.peek() == "->").params();
                (params, inside.block())
            }
            (Rust, "|" | "||" | "move" | "async") => {
                let _ = (self.eat("async"), self.eat("move"), self.eat("||"));
                let named = self.eat("|");
                let params = self.until(|ahead| !named || ahead.peek() == "|").params();
                self.eat("|");
                (params, self.nested(Self::expr))
            }
            _ => return None,
        };
        Some(Syntax::new(Kind::Function, "", start, vec![params, body]))
    }

    /// `x => …` and `(x): T => …`, or Java's `x -> …`.
    fn arrow(&mut self) -> Option<(Syntax, Syntax)> {
        let arrow = if self.language == Java { "->" } else { "=>" };
        let mut after = self.after();
        if self.peek() == "(" && after.eat(":") {
            after.skip_type();
            while after.eat("|") || after.eat("&") || after.eat("is") {
                after.skip_type();
            }
        }
        if !(self.peek() == "(" || self.class() == Some(Class::Word)) || !after.eat(arrow) {
            return None;
        }
        let mut list = if self.peek() == "(" { self.enter() } else { self.until(|ahead| ahead.peek() == arrow) };
        *self = after;
        Some((list.params(), if self.peek() == "{" { self.body() } else { self.nested(Self::expr) }))
    }
}
