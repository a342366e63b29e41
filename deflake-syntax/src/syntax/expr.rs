//! Operators, calls and argument lists.

use super::cursor::Cursor;
use super::lex::Class;
use super::{Kind, Syntax};
use crate::Language::{Go, Java, JavaScript, Kotlin, Python, Rust};

/// A longer chain of operators or calls is cut in two, which bounds the depth of the tree.
const MAX_CHAIN: usize = 200;

/// Binding strength of a comparison; Python's `not` takes operands down to this.
pub(super) const COMPARISON: u8 = 4;

impl Cursor<'_> {
    /// An expression, or an assignment.
    pub fn expr(&mut self) -> Syntax {
        let left = self.choice();
        let operator = self.peek();
        if !matches!(operator, "=" | ":=" | "+=" | "-=" | "*=" | "/=" | "|=") {
            return left;
        }
        self.skip();
        let right = self.nested(Self::expr);
        Syntax::new(if operator == ":=" { Kind::Let } else { Kind::Assign }, operator, 0..0, vec![left, right])
    }

    pub fn choice(&mut self) -> Syntax {
        let (first, language) = (self.binary(1), self.language);
        match language {
            JavaScript | Java if self.eat("?") => {
                let yes = self.nested(Self::choice);
                self.eat(":");
                Syntax::of(Kind::Choice, vec![first, yes, self.nested(Self::choice)])
            }
            Python if !self.starts_line() && self.eat("if") => {
                let condition = self.binary(1);
                self.eat("else");
                Syntax::of(Kind::Choice, vec![condition, first, self.nested(Self::choice)])
            }
            _ => first,
        }
    }

    pub fn binary(&mut self, weakest: u8) -> Syntax {
        let mut left = self.nested(Self::unary);
        for _ in 0..MAX_CHAIN {
            let Some((mut operator, strength)) = self.operator().filter(|&(_, strength)| strength >= weakest) else {
                break;
            };
            let is_two_tokens = operator == "not in" || self.is_shift();
            self.skip();
            if is_two_tokens {
                self.skip();
            } else if self.language == Python && operator == "==" && self.eat("not") {
                operator = "!=";
            }
            let right = self.binary(strength + 1);
            left = Syntax::new(Kind::Binary, operator, 0..0, vec![left, right]);
        }
        left
    }

    fn is_shift(&self) -> bool {
        matches!(self.language, Python | Go) && matches!(self.peek(), "<" | ">") && self.after().peek() == self.peek()
    }

    fn operator(&self) -> Option<(&'static str, u8)> {
        let python = self.language == Python;
        if self.starts_line() && matches!(self.language, Python | Go) {
            return None;
        }
        Some(match self.peek() {
            "||" | "??" | "?:" => ("||", 1),
            "or" if python => ("||", 1),
            "&&" => ("&&", 2),
            "and" if python => ("&&", 2),
            "==" | "===" => ("==", COMPARISON),
            "is" if python => ("==", COMPARISON),
            "!=" | "!==" => ("!=", COMPARISON),
            "not" if python && self.after().peek() == "in" => ("not in", COMPARISON),
            "<" | ">" if self.is_shift() => ("|", 5),
            "<" => ("<", COMPARISON),
            "<=" => ("<=", COMPARISON),
            ">" => (">", COMPARISON),
            ">=" => (">=", COMPARISON),
            "in" | "instanceof" if self.language != Go => ("in", COMPARISON),
            "|" | "^" | "&" | ".." | "..=" | "<-" => ("|", 5),
            "+" => ("+", 6),
            "-" => ("-", 6),
            "*" => ("*", 7),
            "/" | "//" => ("/", 7),
            "%" => ("%", 7),
            "**" => ("**", 8),
            _ => return None,
        })
    }

    pub fn postfix(&mut self, mut value: Syntax) -> Syntax {
        for _ in 0..MAX_CHAIN {
            let same_line = !self.starts_line();
            value = match self.peek() {
                "." | "?." | "::" if same_line || self.language != Python => self.member(value),
                "(" if same_line => self.call(value, ""),
                "[" | "`" if same_line => Syntax::of(Kind::Group, vec![value, self.operand()]),
                "!" if self.language == Rust && self.after().class() == Some(Class::Open) => {
                    self.skip();
                    if self.peek() == "{" { self.body() } else { self.call(value, "!") }
                }
                "!" if same_line && matches!(self.language, JavaScript | Kotlin) => {
                    self.skip();
                    value
                }
                "?" if self.language == Rust => Syntax::new(Kind::Unary, "?", self.skip(), vec![value]),
                "++" | "--" if same_line => {
                    Syntax::new(Kind::Assign, "+=", self.skip(), vec![value, Syntax::leaf(Kind::Number, "1", 0..0)])
                }
                "as" | "satisfies" if same_line && matches!(self.language, JavaScript | Kotlin | Rust) => {
                    self.skip();
                    self.skip_type();
                    value
                }
                "<" if self.skip_type_arguments() => value,
                "{" if same_line && !self.in_head && self.language == Kotlin => self.trailing_lambda(value),
                "{" if same_line && !self.in_head && self.language == Go => {
                    Syntax::new(Kind::Record, value.text, self.span(), self.enter().items())
                }
                _ => break,
            };
        }
        value
    }

    fn member(&mut self, object: Syntax) -> Syntax {
        self.skip();
        self.eat("#");
        let span = self.span();
        match self.word() {
            Some("await") if self.language == Rust => Syntax::new(Kind::Unary, "await", span, vec![object]),
            Some(name) => Syntax::new(Kind::Member, name, span, vec![object]),
            None => object,
        }
    }

    pub fn call(&mut self, callee: Syntax, style: &str) -> Syntax {
        let span = self.span();
        let mut children = vec![callee];
        children.extend(self.enter().items());
        Syntax::new(Kind::Call, style, span, children)
    }

    fn trailing_lambda(&mut self, value: Syntax) -> Syntax {
        let mut children = if value.kind == Kind::Call { value.children } else { vec![value] };
        children.push(self.operand());
        Syntax::of(Kind::Call, children)
    }

    /// The arguments of a call, or the entries of a list or record.
    pub fn items(&mut self) -> Vec<Syntax> {
        self.repeat(Self::item)
    }

    fn item(&mut self) -> Syntax {
        let keyed = match self.after().peek() {
            ":" => true,
            "=" => matches!(self.language, Python | Kotlin | Java | Rust),
            _ => false,
        };
        match self.token() {
            Some(key) if keyed && key.class != Class::Open && key.text != "lambda" => {
                self.at += 2;
                Syntax::new(Kind::Pair, key.text, key.span.clone(), vec![self.expr()])
            }
            _ => self.expr(),
        }
    }

    /// The fields of a JavaScript object, or of the pattern that takes one apart.
    pub fn fields(&mut self) -> Vec<Syntax> {
        self.repeat(|inside| {
            let field = inside.method().unwrap_or_else(|| inside.item());
            match field.kind {
                Kind::Name | Kind::Function => Syntax::new(Kind::Pair, field.text.clone(), 0..0, vec![field]),
                _ => field,
            }
        })
    }

    /// Passes `<…>` if it holds types and a call follows.
    fn skip_type_arguments(&mut self) -> bool {
        let Some(after) = self.past_angles().filter(|_| !matches!(self.language, Python | Go)) else { return false };
        let called = matches!(after.peek(), "(" | "::") || (self.language == Kotlin && after.peek() == "{");
        if called {
            *self = after;
        }
        called
    }

    pub fn past_angles(&self) -> Option<Self> {
        let (mut ahead, mut depth) = (self.clone(), 0);
        for _ in 0..64 {
            match ahead.peek() {
                "<" => depth += 1,
                ">" => depth -= 1,
                "," | "." | "?" | "|" | "&" | "::" | "*" | "'" | "=>" | "->" => {}
                _ if matches!(ahead.class()?, Class::Punct | Class::Number) => return None,
                _ => {}
            }
            ahead.skip();
            if depth == 0 {
                return Some(ahead);
            }
        }
        None
    }

    /// Passes a plain type such as `a.B<C>[]`.
    pub fn skip_type(&mut self) {
        if self.word().is_none() && self.class() == Some(Class::Open) {
            self.skip();
        }
        while matches!(self.peek(), "." | "::") && self.after().class() == Some(Class::Word) {
            self.at += 2;
        }
        if let Some(after) = (self.peek() == "<").then(|| self.past_angles()).flatten() {
            *self = after;
        }
        while self.token().is_some_and(|token| token.text == "[" && token.reach == 1) {
            self.skip();
        }
    }
}
