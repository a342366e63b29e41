//! Statements of Go, JavaScript, Java and Kotlin, and of Rust that syn cannot read.

use super::cursor::Cursor;
use super::lex::Class;
use super::{Kind, Syntax};
use crate::Language::{Go, Java, JavaScript, Kotlin, Rust};

impl Cursor<'_> {
    pub fn braced_statement(&mut self) -> Syntax {
        let mut attrs = Vec::new();
        while let Some(attr) = self.attribute() {
            attrs.push(attr);
        }
        self.declaration().unwrap_or_else(|| self.action()).marked(attrs)
    }

    pub fn attribute(&mut self) -> Option<Syntax> {
        let start = self.span();
        let inside = if self.language == Rust {
            let bracket = if self.after().peek() == "!" { self.after().after() } else { self.after() };
            if self.peek() != "#" || bracket.peek() != "[" {
                return None;
            }
            *self = bracket;
            self.enter().items()
        } else {
            self.eat("@").then_some(())?;
            // Kotlin's `@get:Rule`.
            if self.after().peek() == ":" {
                *self = self.after().after();
            }
            let name = self.operand();
            vec![self.postfix(name)]
        };
        Some(Syntax::new(Kind::Attr, "", start, inside))
    }

    fn action(&mut self) -> Syntax {
        let keyword = self.peek();
        match (keyword, self.language) {
            ("{", _) => self.body(),
            ("import", _) if !matches!(self.after().peek(), ".") => self.import(),
            ("use", Rust) => self.rust_use(),
            ("if", _) => self.conditional(),
            ("for" | "while", _) | ("loop", Rust) => self.repetition(),
            ("do", JavaScript | Java | Kotlin) => {
                let (start, body) = (self.skip(), self.body());
                self.eat("while");
                Syntax::new(Kind::Loop, "while", start, vec![self.operand(), body])
            }
            ("switch", Go | JavaScript | Java) | ("select", Go) => self.cases(),
            ("when", Kotlin) | ("match", Rust) if self.has_arms() => self.arms(),
            ("try", JavaScript | Java | Kotlin) => self.attempt(),
            ("return" | "break" | "continue" | "throw", _) => {
                let start = self.skip();
                let value = (!self.starts_line()).then(|| self.simple_statement());
                Syntax::new(
                    Kind::Jump,
                    keyword,
                    start,
                    value.into_iter().filter(|value| !value.span.is_empty()).collect(),
                )
            }
            ("go" | "defer", Go) => Syntax::new(Kind::Unary, keyword, self.skip(), vec![self.expr()]),
            ("assert", Java) => {
                let callee = Syntax::leaf(Kind::Name, keyword, self.skip());
                Syntax::of(Kind::Call, vec![callee, self.expr()])
            }
            ("default", JavaScript) => {
                self.skip();
                self.expr()
            }
            ("when", Kotlin) | ("match", Rust) => {
                let name = Syntax::leaf(Kind::Name, keyword, self.skip());
                self.postfix(name)
            }
            _ => self.simple_statement(),
        }
    }

    /// The tokens between a keyword and its body.
    fn head(&mut self) -> Self {
        if !matches!(self.language, Go | Rust) {
            return if self.peek() == "(" { self.enter() } else { self.until(|_| true) };
        }
        // A brace that the line goes on after is a literal or a closure in the head.
        let mut head = self.until(|ahead| {
            let after = ahead.after();
            let goes_on = !after.starts_line() && matches!(after.peek(), "{" | ";" | "(" | "." | "!=" | "==");
            ahead.peek() == "{" && !(goes_on && ahead.language == Go)
        });
        head.in_head = self.language == Rust;
        head
    }

    /// The parts of a head, split at semicolons.
    fn clauses(&mut self) -> Vec<Syntax> {
        let mut clauses = Vec::new();
        loop {
            let mut clause = self.until(|ahead| ahead.peek() == ";");
            let mut parts = clause.repeat(|part| part.declaration().unwrap_or_else(|| part.simple_statement()));
            clauses.push(if parts.len() == 1 { parts.remove(0) } else { Syntax::of(Kind::Group, parts) });
            if !self.eat(";") {
                return clauses;
            }
        }
    }

    fn conditional(&mut self) -> Syntax {
        let start = self.skip();
        let mut setup = self.head().clauses();
        let mut children = vec![setup.pop().unwrap_or_else(Syntax::nothing), self.body()];
        if self.peek() == ";" && self.after().peek() == "else" {
            self.skip();
        }
        if self.after().peek() != "->" && self.eat("else") {
            children.push(self.body());
        }
        Self::after_setup(setup, Syntax::new(Kind::If, "", start, children))
    }

    fn after_setup(mut setup: Vec<Syntax>, statement: Syntax) -> Syntax {
        if setup.is_empty() {
            return statement;
        }
        setup.push(statement);
        Syntax::of(Kind::Block, setup)
    }

    fn repetition(&mut self) -> Syntax {
        let (each, start) = (self.peek() == "for", self.skip());
        self.eat("await");
        let mut head = self.head();
        let source = |ahead: &Self| matches!(ahead.peek(), "of" | "in" | "range" | ":");
        if let Some(mut source) = head.find(source, |ahead| ahead.peek() == ";").filter(|_| each) {
            let _ = head.eat("const") || head.eat("let");
            let params = head.until(|ahead| ahead.at >= source.at).params();
            source.skip();
            let source = Syntax::of(Kind::Group, source.items());
            return Syntax::new(Kind::Loop, "each", start, vec![params, source, self.body()]);
        }
        if head.done() {
            return Syntax::new(Kind::Loop, "forever", start, vec![self.body()]);
        }
        let mut clauses = head.clauses();
        let step = if clauses.len() > 2 { clauses.pop() } else { None };
        let mut children = vec![clauses.pop().unwrap_or_else(Syntax::nothing), self.body()];
        children.extend(step);
        Self::after_setup(clauses, Syntax::new(Kind::Loop, "while", start, children))
    }

    /// `switch` and Go's `select`.
    fn cases(&mut self) -> Syntax {
        let (select, start) = (self.peek() == "select", self.skip());
        let mut children = self.head().clauses();
        children = if select { Vec::new() } else { vec![Syntax::of(Kind::Group, children)] };
        children.extend(self.enter().repeat(|inside| {
            let start = inside.skip();
            let mut label = inside.until(|ahead| matches!(ahead.peek(), ":" | "->"));
            inside.skip();
            let body = inside.until(|ahead| matches!(ahead.peek(), "case" | "default")).block();
            Syntax::new(Kind::Arm, "", start, vec![label.simple_statement(), body])
        }));
        Syntax::new(if select { Kind::Select } else { Kind::Match }, "", start, children)
    }

    fn has_arms(&self) -> bool {
        self.language == Rust || self.after().peek() == "{" || self.after().after().peek() == "{"
    }

    /// Kotlin's `when` and Rust's `match`.
    fn arms(&mut self) -> Syntax {
        let start = self.skip();
        let mut children = vec![self.head().expr()];
        children.extend(self.enter().repeat(|inside| {
            let pattern = inside.until(|ahead| matches!(ahead.peek(), "->" | "=>")).expr();
            inside.skip();
            Syntax::of(Kind::Arm, vec![pattern, inside.body()])
        }));
        Syntax::new(Kind::Match, "", start, children)
    }

    fn attempt(&mut self) -> Syntax {
        let start = self.skip();
        let resources = if self.peek() == "(" { self.enter().clauses() } else { Vec::new() };
        let mut body = self.body();
        if !resources.is_empty() {
            body = Syntax::of(Kind::With, resources.into_iter().chain([body]).collect());
        }
        let mut children = vec![body];
        while self.peek() == "catch" && self.after().class() == Some(Class::Open) {
            let start = self.skip();
            let caught = Syntax::of(Kind::Group, self.head().items());
            children.push(Syntax::new(Kind::Arm, "", start, vec![caught, self.body()]));
        }
        if self.eat("finally") {
            children.push(self.body());
        }
        Syntax::new(Kind::Try, "", start, children)
    }
}
