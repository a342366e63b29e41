//! Functions, classes and variables, in the languages with braces.

use super::cursor::Cursor;
use super::lex::Class;
use super::{Kind, Syntax};
use crate::Language::{Go, Java, JavaScript, Kotlin, Python, Rust};

const MODIFIERS: &[&str] = &[
    "abstract",
    "async",
    "companion",
    "data",
    "declare",
    "export",
    "final",
    "inner",
    "internal",
    "lateinit",
    "open",
    "override",
    "private",
    "protected",
    "pub",
    "public",
    "readonly",
    "sealed",
    "static",
    "suspend",
    "unsafe",
    "volatile",
];

impl Cursor<'_> {
    /// Reads a declaration, if one starts here.
    pub fn declaration(&mut self) -> Option<Syntax> {
        self.skip_modifiers();
        let named = self.after().class() == Some(Class::Word);
        Some(match (self.peek(), self.language) {
            ("function", JavaScript) | ("fun", Kotlin) | ("fn", Rust) => self.postfixed_function(),
            ("func", Go) => self.postfixed_function(),
            ("class", JavaScript | Java | Kotlin) | ("object", Kotlin) | ("impl", Rust) => self.class_declaration(),
            ("interface" | "enum" | "record" | "trait", JavaScript | Java | Kotlin | Rust) if named => {
                self.class_declaration()
            }
            ("type", JavaScript) if named && matches!(self.after().after().peek(), "=" | "<") => {
                self.until(|ahead| ahead.peek() == "=");
                self.skip();
                self.until(|ahead| ahead.peek() == ";" || (ahead.starts_line() && ahead.class() == Some(Class::Word)));
                Syntax::nothing()
            }
            ("mod", Rust) if named => {
                self.skip();
                let (name, span) = (self.peek(), self.skip());
                Syntax::new(Kind::Module, name, span, (self.peek() == "{").then(|| self.body()).into_iter().collect())
            }
            ("const" | "var", Go) if self.after().peek() == "(" => {
                self.skip();
                Syntax::of(Kind::Group, self.enter().repeat(Self::variable))
            }
            ("const", Kotlin | Rust) if matches!(self.after().peek(), "val" | "fn") => {
                self.skip();
                self.statement()
            }
            ("const" | "let" | "var" | "using", JavaScript)
            | ("const" | "var", Go)
            | ("val" | "var", Kotlin)
            | ("let" | "const" | "static", Rust) => {
                let start = self.skip();
                self.eat("mut");
                let mut variables = vec![self.variable()];
                while self.eat(",") {
                    variables.push(self.variable());
                }
                Syntax::new(Kind::Group, "", start, variables)
            }
            (_, Java) => return self.typed_declaration(),
            _ => return None,
        })
    }

    fn skip_modifiers(&mut self) {
        while self.language != Go && MODIFIERS.contains(&self.peek()) {
            let after = self.after();
            if self.language == Rust && self.peek() == "pub" && after.peek() == "(" {
                *self = after.after();
            } else if after.class() == Some(Class::Word) && !after.starts_line() && !self.is_rust_value() {
                *self = after;
            } else {
                break;
            }
        }
    }

    fn is_rust_value(&self) -> bool {
        self.language == Rust && (self.peek() == "static" || self.after().peek() == "move")
    }

    fn postfixed_function(&mut self) -> Syntax {
        let function = self.function();
        if function.kind == Kind::Function && function.text.is_empty() { self.postfix(function) } else { function }
    }

    /// From the keyword of a function to the end of its body.
    pub fn function(&mut self) -> Syntax {
        let start = self.skip();
        let receiver = self.language == Go
            && self.peek() == "("
            && self.after().class() == Some(Class::Word)
            && self.after().peek() != "func"
            && self.after().after().peek() == "(";
        let owner = receiver.then(|| {
            let mut receiver = self.enter();
            std::iter::from_fn(|| (!receiver.done()).then(|| (receiver.peek(), receiver.skip()).0)).last().unwrap_or("")
        });
        let Some(list) = self.find(|ahead| ahead.peek() == "(", |ahead| matches!(ahead.peek(), "{" | ";")) else {
            return Syntax::nothing();
        };
        let mut name = "";
        while self.at < list.at {
            match self.word() {
                Some(word) if name.is_empty() || self.language == Kotlin => name = word,
                Some(_) => {}
                None => drop(self.skip()),
            }
        }
        let function = Syntax::new(Kind::Function, name, start, self.signature_and_body());
        match owner {
            Some(owner) => Syntax::new(Kind::Class, owner, 0..0, vec![function]),
            None => function,
        }
    }

    fn signature_and_body(&mut self) -> Vec<Syntax> {
        let params = self.exact(|list| list.enter().params());
        let language = self.language;
        let ends = |ahead: &Self| match language {
            Go => ahead.starts_line() || matches!(ahead.peek(), "," | "="),
            Kotlin => ahead.starts_line(),
            _ => ahead.peek() == ";",
        };
        let opens = |ahead: &Self| ahead.peek() == "{" || (language == Kotlin && ahead.peek() == "=");
        let Some(body) = self.find(opens, ends) else { return vec![params, Syntax::nothing()] };
        *self = body;
        // `interface{} {` in a result type, or TypeScript's `: { a: T } {`.
        if self.peek() == "{" && self.after().peek() == "{" && !self.after().starts_line() {
            self.skip();
        }
        vec![params, if self.eat("=") { self.nested(Self::expr) } else { self.body() }]
    }

    /// A JavaScript method, in a class or an object.
    pub fn method(&mut self) -> Option<Syntax> {
        let mut ahead = self.clone();
        ahead.skip_modifiers();
        let _ = ahead.eat("*") || (ahead.after().peek() != "(" && (ahead.eat("get") || ahead.eat("set")));
        ahead.eat("#");
        let span = ahead.span();
        let name = ahead.word().filter(|&name| name != "function")?;
        if ahead.peek() != "(" || !matches!(ahead.after().peek(), "{" | ":") {
            return None;
        }
        *self = ahead;
        Some(Syntax::new(Kind::Function, name, span, self.signature_and_body()))
    }

    fn class_declaration(&mut self) -> Syntax {
        let start = self.skip();
        let mut name = self.clone().word().unwrap_or("");
        let ends = |ahead: &Self| matches!(ahead.peek(), ";" | "class" | "fun" | "val" | "@");
        let Some(body) = self.find(|ahead| ahead.peek() == "{", ends) else { return Syntax::nothing() };
        if self.language == Rust && self.find(|ahead| ahead.peek() == "for", |ahead| ahead.peek() == "{").is_some() {
            name = "for";
        }
        // Kotest passes a spec's tests to the constructor of its parent.
        let mut members = self.until(|ahead| ahead.at >= body.at).items();
        let span = self.span();
        members.extend(self.enter().repeat(|inside| {
            (inside.language == JavaScript).then(|| inside.method()).flatten().unwrap_or_else(|| inside.statement())
        }));
        Syntax::new(Kind::Class, name, start, vec![Syntax::new(Kind::Block, "", span, members)])
    }

    /// `pattern [type] [= value]`
    fn variable(&mut self) -> Syntax {
        let mut names = vec![self.operand()];
        while self.language == Go && self.eat(",") {
            names.push(self.operand());
        }
        let mut children = vec![Self::one_or_list(names)];
        let ends = |ahead: &Self| ahead.starts_line() || matches!(ahead.peek(), ";" | "of" | "in" | "by");
        let untyped_comma = self.peek() == ",";
        if let Some(equals) = self.find(|ahead| ahead.peek() == "=", |ahead| untyped_comma || ends(ahead)) {
            *self = equals.after();
            children.push(if self.language == Go { self.values() } else { self.expr() });
        } else if !untyped_comma {
            self.until(ends);
        }
        Syntax::of(Kind::Let, children)
    }

    /// Java's `Type name = value` and `Type name(…) {…}`.
    fn typed_declaration(&mut self) -> Option<Syntax> {
        if matches!(self.peek(), "return" | "throw" | "new" | "else" | "assert" | "case" | "yield" | "import") {
            return None;
        }
        let mut ahead = if self.peek() == "<" { self.past_angles()? } else { self.clone() };
        let start = ahead.span();
        ahead.clone().word()?;
        let constructor = ahead.peek().starts_with(char::is_uppercase)
            && ahead.after().peek() == "("
            && matches!(ahead.after().after().peek(), "{" | "throws");
        if !constructor {
            ahead.skip_type();
        }
        let name = ahead.clone().word()?;
        match ahead.after().peek() {
            "(" => {
                *self = ahead.after();
                Some(Syntax::new(Kind::Function, name, start, self.signature_and_body()))
            }
            "=" | ";" | "," => {
                *self = ahead;
                Some(Syntax::new(Kind::Group, "", start, vec![self.variable()]))
            }
            _ => None,
        }
    }

    /// All the remaining tokens, as a list of parameters.
    pub fn params(&mut self) -> Syntax {
        let params = self.repeat(|list| {
            let (mut name, mut angles) = (None, 0);
            while !list.done() && (list.peek() != "," || angles > 0) {
                angles += i32::from(list.peek() == "<") - i32::from(list.peek() == ">");
                let word = list.class() == Some(Class::Word) && !matches!(list.peek(), "mut" | "val" | "var");
                if word && (name.is_none() || list.language == Java) {
                    name = Some(Syntax::leaf(Kind::Name, list.peek(), list.span()));
                } else if name.is_none() && list.class() == Some(Class::Open) && list.language != Python {
                    name = Some(list.operand());
                    continue;
                }
                list.skip();
            }
            name.unwrap_or_else(Syntax::nothing)
        });
        Syntax::of(Kind::Params, params)
    }

    /// `a` or `a, b`
    pub fn values(&mut self) -> Syntax {
        let mut values = vec![self.choice()];
        while self.eat(",") && !(self.language == Python && self.starts_line()) {
            values.push(self.choice());
        }
        Self::one_or_list(values)
    }

    pub fn one_or_list(mut items: Vec<Syntax>) -> Syntax {
        if items.len() == 1 { items.remove(0) } else { Syntax::of(Kind::List, items) }
    }

    /// An expression, or an assignment with several targets as Go and Python write it.
    pub fn simple_statement(&mut self) -> Syntax {
        if !matches!(self.language, Go | Python) {
            return self.expr();
        }
        let targets = self.values();
        if self.language == Python && self.peek() == ":" && !self.after().starts_line() {
            self.until(|ahead| ahead.peek() == "=" || ahead.starts_line());
        }
        let operator = self.peek();
        if !matches!(operator, "=" | ":=" | "+=" | "-=" | "*=" | "/=" | "|=") {
            return targets;
        }
        self.skip();
        let kind = if operator == ":=" { Kind::Let } else { Kind::Assign };
        Syntax::new(kind, operator, 0..0, vec![targets, self.nested(Self::simple_statement)])
    }
}
