//! Macro bodies, which syn leaves as tokens. Whole suites can sit in one.

use proc_macro2::TokenStream;
use syn::parse::{ParseStream, Parser};
use syn::punctuated::Punctuated;
use syn::{Expr, Pat, Token};

use super::Lowering;
use crate::Language;
use crate::syntax::cursor::Cursor;
use crate::syntax::lex::lex;
use crate::syntax::{Kind, Syntax};

impl Lowering<'_> {
    pub fn macro_call(&self, call: &syn::Macro) -> Syntax {
        let callee = self.path(&call.path);
        let span = self.range(call.delimiter.span().join());
        // These hold code as data.
        if matches!(&*callee.text, "quote" | "quote_spanned" | "parse_quote" | "stringify") {
            return Syntax::nothing();
        }
        if matches!(&*callee.text, "select" | "select_biased")
            && let Ok(arms) = (|input: ParseStream| self.select_arms(input)).parse2(call.tokens.clone())
        {
            return Syntax::new(Kind::Select, "", callee.span.start..span.end, arms);
        }
        let braced = matches!(call.delimiter, syn::MacroDelimiter::Brace(_));
        let statements = || Some(self.statements(&syn::Block::parse_within.parse2(call.tokens.clone()).ok()?));
        if let Some(body) = braced.then(statements).flatten() {
            return Syntax::new(Kind::Group, "", span, body);
        }
        let arguments = self
            .arguments(&call.tokens)
            .or_else(|| (|input: ParseStream| self.value_and_pattern(input)).parse2(call.tokens.clone()).ok())
            .or_else(|| Some(vec![Syntax::of(Kind::Block, (!braced).then(statements)??)]))
            .unwrap_or_else(|| {
                let tokens = self.source.get(..span.end).map(|text| lex(text, span.start, Language::Rust).tokens);
                vec![Cursor::new(&tokens.unwrap_or_default(), Language::Rust).enter().block()]
            });
        Syntax::new(Kind::Call, "!", span, [callee].into_iter().chain(arguments).collect())
    }

    /// Expressions between commas, where `name = value` is a keyword argument.
    pub fn arguments(&self, tokens: &TokenStream) -> Option<Vec<Syntax>> {
        fn keyed(mut argument: Syntax) -> Syntax {
            if argument.kind != Kind::Assign {
                return argument;
            }
            let key = argument.children.remove(0);
            Syntax::new(Kind::Pair, key.text, key.span, argument.children)
        }
        let list = Punctuated::<Expr, Token![,]>::parse_terminated.parse2(tokens.clone()).ok()?;
        Some(list.iter().map(|argument| keyed(self.expr(argument))).collect())
    }

    /// The inside of `matches!` and its kin.
    fn value_and_pattern(&self, input: ParseStream) -> syn::Result<Vec<Syntax>> {
        let value: Expr = input.parse()?;
        input.parse::<Token![,]>()?;
        let pattern = Pat::parse_multi_with_leading_vert(input)?;
        input.parse::<TokenStream>()?;
        Ok(vec![self.expr(&value), self.pattern(&pattern)])
    }

    /// tokio's and futures' `pattern = future => body`, and crossbeam's `recv(r) -> pattern => body`.
    fn select_arms(&self, input: ParseStream) -> syn::Result<Vec<Syntax>> {
        // Nothing is lowered until every arm has parsed, or nested macros would be lowered twice at each level.
        let mut arms: Vec<(Option<Expr>, Expr)> = Vec::new();
        if input.peek(syn::Ident) && input.peek2(Token![;]) {
            input.parse::<syn::Ident>()?;
            input.parse::<Token![;]>()?;
        }
        while !input.is_empty() {
            let ahead = input.fork();
            if Pat::parse_multi(&ahead).is_ok() && ahead.peek(Token![=]) && !ahead.peek(Token![=>]) {
                Pat::parse_multi(input)?;
                input.parse::<Token![=]>()?;
            }
            let event = if input.parse::<Option<Token![else]>>()?.is_some() { None } else { Some(event(input)?) };
            // An arm with a precondition may never be armed.
            let event = event.filter(|_| !input.peek(Token![,]));
            while !input.peek(Token![=>]) {
                input.parse::<proc_macro2::TokenTree>()?;
            }
            input.parse::<Token![=>]>()?;
            arms.push((event, Expr::parse_with_earlier_boundary_rule(input)?));
            input.parse::<Option<Token![,]>>()?;
        }
        let lower = |(event, body): &(Option<Expr>, Expr)| {
            let event = event.as_ref().map_or_else(Syntax::nothing, |event| self.expr(event));
            Syntax::of(Kind::Arm, vec![event, self.expr(body)])
        };
        Ok(arms.iter().map(lower).collect())
    }
}

/// The expression before an arm's `=>`, `->` or `, if`.
fn event(input: ParseStream) -> syn::Result<Expr> {
    let mut tokens = TokenStream::new();
    while !(input.peek(Token![=>]) || input.peek(Token![->]) || (input.peek(Token![,]) && input.peek2(Token![if]))) {
        tokens.extend([input.parse::<proc_macro2::TokenTree>()?]);
    }
    syn::parse2(tokens)
}
