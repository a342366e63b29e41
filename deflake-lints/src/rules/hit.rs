//! What a rule's check gives.

use std::ops::Range;

use crate::Rule;
use crate::code::js_test_call;
use crate::syntax::{Kind, Node};

/// A finding, before it has a line or advice.
pub(crate) struct Hit {
    pub rule: Rule,
    pub span: Range<usize>,
    /// Where the statement around it starts.
    pub anchor: usize,
    pub scope: String,
    pub message: String,
    pub millis: Option<f64>,
}

impl Hit {
    pub fn new(rule: Rule, span: Range<usize>, message: impl Into<String>) -> Self {
        Self { rule, anchor: span.start, span, scope: String::new(), message: message.into(), millis: None }
    }

    pub fn at(rule: Rule, node: Node, message: impl Into<String>) -> Self {
        let mut parts = std::iter::once(node).chain(node.ancestors().take_while(|up| up.kind() != Kind::Block));
        let statement =
            parts.find(|up| matches!(up.kind(), Kind::Attr | Kind::Arm)).unwrap_or_else(|| node.statement());
        let end = node.only(Kind::If).and_then(|branch| branch.child(0)).unwrap_or(node).span().end;
        Self {
            anchor: statement.span().start,
            scope: scope_name(node).to_owned(),
            ..Self::new(rule, node.span().start..end, message)
        }
    }

    /// At a call, but from the method's name if it ends a chain.
    pub fn at_call(rule: Rule, call: Node, message: impl Into<String>) -> Self {
        let mut hit = Self::at(rule, call, message);
        if let Some((on, method)) = call.receiver().zip(call.child(0)) {
            let name = method.span().end.saturating_sub(method.text().len());
            let on_own_line = name > on.span().end + "::".len();
            if on_own_line || on.walk().take(16).any(|part| part.kind() == Kind::Call) {
                hit.span.start = name.max(hit.span.start);
            }
        }
        hit
    }

    pub fn lasting(self, millis: Option<f64>) -> Self {
        Self { millis, ..self }
    }
}

/// The name of the function around a node, or the title of its JavaScript test.
fn scope_name(node: Node<'_>) -> &str {
    let name = |up| match js_test_call(up) {
        Some(_) => up.arg(0)?.only(Kind::Text),
        None => up.only(Kind::Function).filter(|function| !function.text().is_empty()),
    };
    node.ancestors().find_map(name).map_or("", Node::text)
}

/// `50 ms`, `1.5 s`
pub(super) fn spell(millis: f64) -> String {
    let (count, unit) = if millis >= 1e3 { (millis / 1e3, "s") } else { (millis, "ms") };
    format!("{} {unit}", (count * 1e6).round() / 1e6)
}
