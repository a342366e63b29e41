//! Rust, through syn.

mod excerpt;
mod expr;
mod items;
mod macros;
mod selection;

use std::ops::Range;

use super::lex::{Class, Token};
use super::{Interest, Kind, Syntax};
use excerpt::Excerpt;

/// syn recurses once for each operator, closure or type argument in a row, as well as for each bracket.
const MAX_RUN: usize = 4000;

const ITEM_WORDS: &[&str] = &["fn", "async", "pub", "impl", "mod", "struct", "enum"];

struct Lowering<'a> {
    source: &'a str,
    excerpt: &'a Excerpt,
    is_exact: bool,
}

/// Gives the file's tree, or why syn cannot read it and where.
pub(super) fn parse(source: &str, tokens: &[Token], interest: Option<Interest>) -> Result<Syntax, (String, usize)> {
    let cuts = interest.map_or(Some(Vec::new()), |interest| selection::cuts(source, tokens, interest));
    let Some(cuts) = cuts else { return Ok(Syntax::nothing()) };
    if let Some(at) = overlong_run(tokens) {
        return Err((format!("an expression is more than {MAX_RUN} tokens long"), at));
    }
    let excerpt = Excerpt::new(source, tokens, cuts);
    let lowering = Lowering { source, excerpt: &excerpt, is_exact: interest.is_none() };
    let lowered = syn::parse_str::<syn::File>(&excerpt.code)
        .map(|file| {
            Syntax::of(Kind::Block, file.items.iter().map(|item| lowering.item(item)).collect())
                .marked(lowering.attrs(&file.attrs))
        })
        .map_err(|error| (error.to_string(), excerpt.range(error.span()).start));
    // Frees proc-macro2's copy of the code. The lint's threads are its own, so no one else holds a span.
    proc_macro2::extra::invalidate_current_thread_spans();
    lowered
}

/// Where the tokens that syn might hold on its stack at once first exceed `MAX_RUN`.
fn overlong_run(tokens: &[Token]) -> Option<usize> {
    #[derive(Clone, Copy, Default)]
    struct Level {
        base: usize,
        run: usize,
        /// Open `<` and any `|`: after these a comma may still be inside one type or closure.
        angles: usize,
        bars: bool,
    }
    let (mut outer, mut level) = (Vec::new(), Level::default());
    for (index, token) in tokens.iter().enumerate() {
        level.run += 1;
        let fresh = Level { base: level.base, ..Level::default() };
        match (token.class, token.text) {
            (Class::Open, _) => {
                outer.push(level);
                level = Level { base: level.base + level.run, ..Level::default() };
            }
            (Class::Close, _) => {
                level = outer.pop().unwrap_or_default();
                let starts_item = |next: &Token| ITEM_WORDS.contains(&next.text);
                if tokens.get(index + 1).is_some_and(starts_item) {
                    level = Level { base: level.base, ..Level::default() };
                }
            }
            (Class::Punct, ";" | "=>") => level = fresh,
            (Class::Punct, ",") if level.angles == 0 && !level.bars => level = fresh,
            (Class::Punct, "<") => level.angles += 1,
            (Class::Punct, ">") => level.angles = level.angles.saturating_sub(1),
            (Class::Punct, "|") => level.bars = true,
            _ => {}
        }
        if level.base + level.run > MAX_RUN {
            return Some(token.span.start);
        }
    }
    None
}

impl Lowering<'_> {
    fn range(&self, span: proc_macro2::Span) -> Range<usize> {
        self.excerpt.range(span)
    }

    /// syn finds a whole span by printing the node, which the lint has no time for.
    fn exact(&self, node: &impl syn::spanned::Spanned, lowered: Syntax) -> Syntax {
        if self.is_exact { lowered.covering(self.range(node.span())) } else { lowered }
    }

    fn word(&self, kind: Kind, ident: &syn::Ident, children: Vec<Syntax>) -> Syntax {
        let (text, start) = (ident.to_string(), self.excerpt.offset(ident.span().start().column));
        let span = start..start + text.len();
        Syntax::new(kind, text, span, children)
    }

    fn name(&self, ident: &syn::Ident) -> Syntax {
        self.word(Kind::Name, ident, Vec::new())
    }

    fn member(&self, object: Syntax, ident: &syn::Ident) -> Syntax {
        self.word(Kind::Member, ident, vec![object])
    }

    fn path(&self, path: &syn::Path) -> Syntax {
        let mut idents = path.segments.iter().map(|segment| &segment.ident);
        let first = idents.next().map_or_else(Syntax::nothing, |first| self.name(first));
        self.exact(path, idents.fold(first, |object, ident| self.member(object, ident)))
    }
}
