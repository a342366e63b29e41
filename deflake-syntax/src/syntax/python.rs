//! Python's statements. The lexer has turned indentation into braces.

use super::cursor::Cursor;
use super::lex::Class;
use super::{Kind, Syntax};

impl Cursor<'_> {
    pub fn python_statement(&mut self) -> Syntax {
        let mut attrs = Vec::new();
        while self.starts_line()
            && let Some(attr) = self.attribute()
        {
            attrs.push(attr);
        }
        self.eat("async");
        self.unmarked_statement().marked(attrs)
    }

    fn unmarked_statement(&mut self) -> Syntax {
        let keyword = self.peek();
        // Inside a line, `if` and `for` belong to an expression that was not understood.
        let compound =
            self.clone().rest_of_line().find(|ahead| ahead.peek() == ":", |_| false).is_some() || self.starts_line();
        match keyword {
            "{" if self.is_indent() => self.body(),
            "def" | "class" => self.definition(),
            "if" if compound => self.branches(),
            "while" => {
                let start = self.skip();
                Syntax::new(Kind::Loop, "while", start, vec![self.header().expr(), self.suite()])
            }
            "for" if compound => {
                let start = self.skip();
                let mut header = self.header();
                let params = Syntax::of(Kind::Params, header.until(|ahead| ahead.peek() == "in").items());
                header.skip();
                Syntax::new(Kind::Loop, "each", start, vec![params, header.values(), self.suite()])
            }
            "try" => self.handlers(),
            "with" => self.context(),
            "else" | "finally" => {
                self.header();
                self.suite()
            }
            "import" | "from" => self.python_import(),
            "return" | "break" | "continue" | "raise" => {
                let start = self.skip();
                let value = if self.starts_line() { Vec::new() } else { self.rest_of_line().items() };
                Syntax::new(Kind::Jump, if keyword == "raise" { "throw" } else { keyword }, start, value)
            }
            "assert" | "del" | "global" | "nonlocal" => {
                let mut children = vec![Syntax::leaf(Kind::Name, keyword, self.skip())];
                children.extend(self.rest_of_line().items());
                Syntax::of(Kind::Call, children)
            }
            _ => self.simple_statement(),
        }
    }

    fn is_indent(&self) -> bool {
        self.token().is_some_and(|token| token.class == Class::Open && token.span.is_empty())
    }

    /// The tokens up to the colon that opens a suite, which is passed too.
    fn header(&mut self) -> Self {
        let start = self.at;
        let header = self.until(|ahead| ahead.peek() == ":" || (ahead.at > start && ahead.starts_line()));
        self.eat(":");
        header
    }

    fn suite(&mut self) -> Syntax {
        if self.is_indent() { self.body() } else { self.until(Self::starts_line).block() }
    }

    fn definition(&mut self) -> Syntax {
        let (function, start) = (self.peek() == "def", self.skip());
        let mut header = self.header();
        let name = header.word().unwrap_or("");
        header.eat("[");
        if function {
            return Syntax::new(
                Kind::Function,
                name,
                start,
                vec![header.exact(|list| list.enter().params()), self.suite()],
            );
        }
        Syntax::new(Kind::Class, name, start, vec![Syntax::of(Kind::Group, header.enter().items()), self.suite()])
    }

    fn branches(&mut self) -> Syntax {
        let start = self.skip();
        let mut children = vec![self.header().expr(), self.suite()];
        match self.peek() {
            "elif" => children.push(self.nested(Self::branches)),
            "else" => children.push(self.statement()),
            _ => {}
        }
        Syntax::new(Kind::If, "", start, children)
    }

    fn handlers(&mut self) -> Syntax {
        let start = self.span();
        self.header();
        let mut children = vec![self.suite()];
        while self.peek() == "except" {
            let start = self.skip();
            let caught = Syntax::of(Kind::Group, self.header().items());
            children.push(Syntax::new(Kind::Arm, "", start, vec![caught, self.suite()]));
        }
        Syntax::new(Kind::Try, "", start, children)
    }

    fn context(&mut self) -> Syntax {
        let start = self.skip();
        let mut header = self.header();
        if header.peek() == "(" && header.after().done() {
            header = header.enter();
        }
        let mut children = header.repeat(|item| {
            let manager = item.choice();
            if item.eat("as") { Syntax::new(Kind::Assign, "=", 0..0, vec![item.operand(), manager]) } else { manager }
        });
        children.push(self.suite());
        Syntax::new(Kind::With, "", start, children)
    }
}
