//! Expressions.

use syn::{BinOp, Expr, Lit, UnOp};

use super::Lowering;
use crate::syntax::{Kind, Syntax};

impl Lowering<'_> {
    pub fn expr(&self, expr: &Expr) -> Syntax {
        self.exact(expr, self.operation(expr))
    }

    fn operation(&self, expr: &Expr) -> Syntax {
        let unary = |operator: &str, span, operand| {
            Syntax::new(Kind::Unary, operator, self.range(span), vec![self.expr(operand)])
        };
        match expr {
            Expr::Path(name) => self.path(&name.path),
            Expr::Lit(literal) => self.lower_literal(&literal.lit),
            Expr::Infer(wild) => Syntax::leaf(Kind::Name, "_", self.range(wild.underscore_token.span)),
            Expr::Call(call) => self.call(self.expr(&call.func), &call.args, call.paren_token),
            Expr::MethodCall(call) => {
                self.call(self.member(self.expr(&call.receiver), &call.method), &call.args, call.paren_token)
            }
            Expr::Field(field) => match &field.member {
                syn::Member::Named(ident) => self.member(self.expr(&field.base), ident),
                syn::Member::Unnamed(index) => Syntax::new(
                    Kind::Member,
                    index.index.to_string(),
                    self.range(index.span),
                    vec![self.expr(&field.base)],
                ),
            },
            Expr::Macro(call) => self.macro_call(&call.mac),
            Expr::Await(inner) => unary("await", inner.await_token.span, &inner.base),
            Expr::Try(inner) => unary("?", inner.question_token.span, &inner.expr),
            Expr::Reference(inner) => unary("&", inner.and_token.span, &inner.expr),
            Expr::Unary(inner) => match inner.op {
                UnOp::Not(token) => unary("!", token.span, &inner.expr),
                UnOp::Neg(token) => unary("-", token.span, &inner.expr),
                _ => self.expr(&inner.expr),
            },
            Expr::Paren(inner) => self.expr(&inner.expr),
            Expr::Group(inner) => self.expr(&inner.expr),
            Expr::Cast(inner) => self.expr(&inner.expr),
            Expr::Binary(both) => {
                let (kind, operator) = operator(both.op);
                Syntax::new(kind, operator, 0..0, self.exprs([&*both.left, &both.right]))
            }
            Expr::Assign(both) => Syntax::new(Kind::Assign, "=", 0..0, self.exprs([&*both.left, &both.right])),
            Expr::Tuple(tuple) => {
                Syntax::new(Kind::List, "", self.range(tuple.paren_token.span.join()), self.exprs(&tuple.elems))
            }
            Expr::Array(array) => Syntax::of(Kind::List, self.exprs(&array.elems)),
            Expr::Repeat(array) => Syntax::of(Kind::Group, self.exprs([&*array.expr])),
            Expr::Index(index) => Syntax::of(Kind::Group, self.exprs([&*index.expr, &index.index])),
            Expr::Range(ends) => {
                Syntax::of(Kind::Group, self.exprs(ends.start.iter().chain(&ends.end).map(|end| &**end)))
            }
            Expr::Struct(record) => {
                let fields = record.fields.iter().map(|field| {
                    let key = if let syn::Member::Named(key) = &field.member { key.to_string() } else { String::new() };
                    Syntax::new(Kind::Pair, key, 0..0, vec![self.expr(&field.expr)])
                });
                let name = self.path(&record.path);
                Syntax::new(Kind::Record, name.text, name.span, fields.collect())
            }
            Expr::Closure(closure) => Syntax::of(
                Kind::Function,
                vec![Syntax::of(Kind::Params, self.patterns(&closure.inputs)), self.expr(&closure.body)],
            ),
            // An async block runs when something polls it, as a closure runs when something calls it.
            Expr::Async(block) => {
                Syntax::of(Kind::Function, vec![Syntax::of(Kind::Params, Vec::new()), self.block(&block.block)])
            }
            _ => self.control_flow(expr),
        }
    }

    fn control_flow(&self, expr: &Expr) -> Syntax {
        let jump =
            |word: &str, span, value: Option<&Expr>| Syntax::new(Kind::Jump, word, self.range(span), self.exprs(value));
        match expr {
            Expr::Block(inner) => self.block(&inner.block).marked(self.attrs(&inner.attrs)),
            Expr::Unsafe(inner) => self.block(&inner.block),
            Expr::Const(inner) => self.block(&inner.block),
            Expr::Let(test) => Syntax::of(Kind::Let, vec![self.pattern(&test.pat), self.expr(&test.expr)]),
            Expr::If(branch) => {
                let mut children = vec![self.expr(&branch.cond), self.block(&branch.then_branch)];
                children.extend(branch.else_branch.iter().map(|(_, otherwise)| self.expr(otherwise)));
                Syntax::new(Kind::If, "", self.range(branch.if_token.span), children)
            }
            Expr::Match(choice) => {
                let mut children = vec![self.expr(&choice.expr)];
                children.extend(choice.arms.iter().map(|arm| {
                    let mut parts = vec![self.pattern(&arm.pat), self.expr(&arm.body)];
                    if let syn::Pat::Guard(guarded) = &arm.pat {
                        parts.push(self.expr(&guarded.guard));
                    }
                    Syntax::of(Kind::Arm, parts)
                }));
                Syntax::new(Kind::Match, "", self.range(choice.match_token.span), children)
            }
            Expr::While(repeat) => {
                let children = vec![self.expr(&repeat.cond), self.block(&repeat.body)];
                Syntax::new(Kind::Loop, "while", self.range(repeat.while_token.span), children)
            }
            Expr::ForLoop(repeat) => {
                let params = Syntax::of(Kind::Params, vec![self.pattern(&repeat.pat)]);
                let children = vec![params, self.expr(&repeat.expr), self.block(&repeat.body)];
                Syntax::new(Kind::Loop, "each", self.range(repeat.for_token.span), children)
            }
            Expr::Loop(repeat) => {
                Syntax::new(Kind::Loop, "forever", self.range(repeat.loop_token.span), vec![self.block(&repeat.body)])
            }
            Expr::Return(exit) => jump("return", exit.return_token.span, exit.expr.as_deref()),
            Expr::Break(exit) => jump("break", exit.break_token.span, exit.expr.as_deref()),
            Expr::Continue(exit) => jump("continue", exit.continue_token.span, None),
            _ => Syntax::nothing(),
        }
    }

    fn exprs<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> Vec<Syntax> {
        exprs.into_iter().map(|expr| self.expr(expr)).collect()
    }

    fn call<'e>(&self, callee: Syntax, args: impl IntoIterator<Item = &'e Expr>, parens: syn::token::Paren) -> Syntax {
        let children = [callee].into_iter().chain(self.exprs(args)).collect();
        Syntax::new(Kind::Call, "", self.range(parens.span.close()), children)
    }

    fn lower_literal(&self, literal: &Lit) -> Syntax {
        let (kind, text) = match literal {
            Lit::Str(text) => (Kind::Text, text.value()),
            Lit::Int(number) => (Kind::Number, number.base10_digits().to_owned()),
            Lit::Float(number) => (Kind::Number, number.base10_digits().to_owned()),
            Lit::Bool(truth) => (Kind::Name, truth.value.to_string()),
            _ => (Kind::Group, String::new()),
        };
        Syntax::leaf(kind, text, self.range(literal.span()))
    }
}

fn operator(operator: BinOp) -> (Kind, &'static str) {
    let binary = match operator {
        BinOp::Add(_) => "+",
        BinOp::Sub(_) => "-",
        BinOp::Mul(_) => "*",
        BinOp::Div(_) => "/",
        BinOp::Rem(_) => "%",
        BinOp::And(_) => "&&",
        BinOp::Or(_) => "||",
        BinOp::Eq(_) => "==",
        BinOp::Ne(_) => "!=",
        BinOp::Lt(_) => "<",
        BinOp::Le(_) => "<=",
        BinOp::Gt(_) => ">",
        BinOp::Ge(_) => ">=",
        BinOp::BitXor(_) | BinOp::BitAnd(_) | BinOp::BitOr(_) | BinOp::Shl(_) | BinOp::Shr(_) => "|",
        BinOp::AddAssign(_) => return (Kind::Assign, "+="),
        BinOp::SubAssign(_) => return (Kind::Assign, "-="),
        _ => return (Kind::Assign, "*="),
    };
    (Kind::Binary, binary)
}
