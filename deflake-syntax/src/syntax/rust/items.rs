//! Items, statements, attributes and patterns.

use syn::{ImplItem, Item, Meta, Pat, Stmt, TraitItem, UseTree};

use super::Lowering;
use crate::syntax::{Kind, Syntax};

impl Lowering<'_> {
    pub fn item(&self, item: &Item) -> Syntax {
        let (lowered, attrs) = match item {
            Item::Fn(function) => (self.function(&function.sig, &function.block), &function.attrs),
            Item::Mod(module) => {
                let body = module.content.iter().map(|(brace, items)| {
                    let items = items.iter().map(|item| self.item(item)).collect();
                    Syntax::new(Kind::Block, "", self.range(brace.span.join()), items)
                });
                let span = self.range(module.ident.span());
                (Syntax::new(Kind::Module, module.ident.to_string(), span, body.collect()), &module.attrs)
            }
            Item::Impl(block) => {
                let members = block.items.iter().filter_map(|member| match member {
                    ImplItem::Fn(method) => Some(
                        self.exact(method, self.function(&method.sig, &method.block).marked(self.attrs(&method.attrs))),
                    ),
                    ImplItem::Const(constant) => Some(self.constant(&constant.ident, &constant.expr)),
                    ImplItem::Macro(call) => Some(self.macro_call(&call.mac)),
                    _ => None,
                });
                let body = Syntax::of(Kind::Block, members.collect());
                (
                    Syntax::new(Kind::Class, if block.trait_.is_some() { "for" } else { "" }, 0..0, vec![body]),
                    &block.attrs,
                )
            }
            Item::Trait(block) => {
                let methods = block.items.iter().filter_map(|member| match member {
                    TraitItem::Fn(method) => {
                        Some(self.exact(method, self.function(&method.sig, method.default.as_ref()?)))
                    }
                    _ => None,
                });
                (Syntax::of(Kind::Class, vec![Syntax::of(Kind::Block, methods.collect())]), &block.attrs)
            }
            Item::Const(constant) => (self.constant(&constant.ident, &constant.expr), &constant.attrs),
            Item::Static(constant) => (self.constant(&constant.ident, &constant.expr), &constant.attrs),
            Item::Use(import) => (self.use_tree(&import.tree, ""), &import.attrs),
            Item::Macro(call) => (self.macro_call(&call.mac), &call.attrs),
            // A local type hides a well-known one of the same name.
            Item::Struct(local) => (Syntax::of(Kind::Let, vec![self.name(&local.ident)]), &Vec::new()),
            _ => return Syntax::nothing(),
        };
        self.exact(item, lowered.marked(self.attrs(attrs)))
    }

    fn constant(&self, ident: &syn::Ident, value: &syn::Expr) -> Syntax {
        Syntax::of(Kind::Let, vec![self.name(ident), self.expr(value)])
    }

    fn function(&self, signature: &syn::Signature, body: &syn::Block) -> Syntax {
        let params = signature.inputs.iter().filter_map(|input| match input {
            syn::FnArg::Typed(typed) => Some(self.pattern(&typed.pat)),
            syn::FnArg::Receiver(_) => None,
        });
        let params = Syntax::of(Kind::Params, params.collect()).covering(self.range(signature.paren_token.span.join()));
        let children = vec![params, self.block(body)];
        Syntax::new(Kind::Function, signature.ident.to_string(), self.range(signature.fn_token.span), children)
    }

    pub fn block(&self, block: &syn::Block) -> Syntax {
        Syntax::new(Kind::Block, "", self.range(block.brace_token.span.join()), self.statements(&block.stmts))
    }

    pub fn statements(&self, statements: &[Stmt]) -> Vec<Syntax> {
        let lower = |statement: &Stmt| match statement {
            Stmt::Local(local) => {
                let mut children = vec![self.pattern(&local.pat)];
                if let Some(init) = &local.init {
                    children.push(self.expr(&init.expr));
                    children.extend(init.diverge.iter().map(|(_, otherwise)| self.expr(otherwise)));
                }
                let lowered = Syntax::new(Kind::Let, "", self.range(local.let_token.span), children);
                self.exact(local, lowered.marked(self.attrs(&local.attrs)))
            }
            Stmt::Item(item) => self.item(item),
            Stmt::Expr(expr, _) => self.expr(expr),
            Stmt::Macro(call) => self.macro_call(&call.mac).marked(self.attrs(&call.attrs)),
        };
        statements.iter().map(lower).collect()
    }

    pub fn attrs(&self, attrs: &[syn::Attribute]) -> Vec<Syntax> {
        let lower = |attr: &syn::Attribute| {
            let inside = match &attr.meta {
                Meta::Path(marker) => self.path(marker),
                Meta::List(list) => {
                    let mut children = vec![self.path(&list.path)];
                    children.extend(self.arguments(&list.tokens).unwrap_or_default());
                    Syntax::new(Kind::Call, "", self.range(list.delimiter.span().join()), children)
                }
                Meta::NameValue(pair) => {
                    Syntax::new(Kind::Pair, self.path(&pair.path).text, 0..0, vec![self.expr(&pair.value)])
                }
            };
            Syntax::new(
                Kind::Attr,
                "",
                self.range(attr.pound_token.span).start..self.range(attr.bracket_token.span.close()).end,
                vec![inside],
            )
        };
        attrs.iter().map(lower).collect()
    }

    pub fn pattern(&self, pattern: &Pat) -> Syntax {
        match pattern {
            Pat::Ident(binding) => self.name(&binding.ident),
            Pat::Wild(wild) => Syntax::leaf(Kind::Name, "_", self.range(wild.underscore_token.span)),
            Pat::Path(constant) => self.path(&constant.path),
            Pat::Type(typed) => self.pattern(&typed.pat),
            Pat::Guard(guarded) => self.pattern(&guarded.pat),
            Pat::Paren(inner) => self.pattern(&inner.pat),
            Pat::Reference(inner) => self.pattern(&inner.pat),
            Pat::Tuple(tuple) => {
                Syntax::of(Kind::List, self.patterns(&tuple.elems)).covering(self.range(tuple.paren_token.span.join()))
            }
            Pat::Slice(slice) => Syntax::of(Kind::List, self.patterns(&slice.elems)),
            Pat::Or(cases) => Syntax::of(Kind::Group, self.patterns(&cases.cases)),
            Pat::Struct(record) => {
                Syntax::of(Kind::Group, self.patterns(record.fields.iter().map(|field| &*field.pat)))
            }
            Pat::TupleStruct(variant) => Syntax::of(
                Kind::Call,
                [self.path(&variant.path)].into_iter().chain(self.patterns(&variant.elems)).collect(),
            )
            .covering(self.range(variant.paren_token.span.close())),
            _ => Syntax::nothing(),
        }
    }

    pub fn patterns<'p>(&self, patterns: impl IntoIterator<Item = &'p Pat>) -> Vec<Syntax> {
        patterns.into_iter().map(|pattern| self.pattern(pattern)).collect()
    }

    fn use_tree(&self, tree: &UseTree, prefix: &str) -> Syntax {
        let full = |ident: &syn::Ident| {
            if ident == "self" { prefix.trim_end_matches('.').to_owned() } else { format!("{prefix}{ident}") }
        };
        match tree {
            UseTree::Path(step) => self.use_tree(&step.tree, &format!("{prefix}{}.", step.ident)),
            UseTree::Name(last) => {
                let path = full(&last.ident);
                Syntax::import(&path, path.rsplit('.').next().unwrap_or(&path), self.range(last.ident.span()))
            }
            UseTree::Rename(last) => {
                Syntax::import(full(&last.ident), &last.rename.to_string(), self.range(last.rename.span()))
            }
            UseTree::Glob(glob) => Syntax::import(prefix.trim_end_matches('.'), "*", self.range(glob.star_token.span)),
            UseTree::Group(group) => {
                Syntax::of(Kind::Group, group.items.iter().map(|tree| self.use_tree(tree, prefix)).collect())
            }
        }
    }
}
