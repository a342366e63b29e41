//! What a rule's check gives.

use std::ops::Range;

use crate::code::js_test_call;
use crate::style::Style;
use crate::syntax::{Kind, Node};
use crate::{Language, Rule, Scope};

/// A finding, before it has a line or advice.
pub(crate) struct Hit {
    pub rule: Rule,
    pub span: Range<usize>,
    /// Where the statement around it starts.
    pub anchor: usize,
    pub scope: Scope,
    /// Where each function around it starts, and where its signature does.
    pub heads: Vec<usize>,
    pub test: Option<String>,
    pub styles: Vec<Style>,
    pub message: String,
    pub form: String,
    pub millis: Option<f64>,
    pub reruns: Option<u32>,
    /// It is what the rule looks for, but nothing shows that it can fail the test.
    pub is_doubtful: bool,
}

impl Hit {
    pub fn new(rule: Rule, span: Range<usize>, message: impl Into<String>) -> Self {
        Self {
            rule,
            anchor: span.start,
            span,
            scope: Scope::default(),
            heads: Vec::new(),
            test: None,
            styles: Vec::new(),
            message: message.into(),
            form: String::new(),
            millis: None,
            reruns: None,
            is_doubtful: false,
        }
    }

    pub fn at(rule: Rule, node: Node, message: impl Into<String>) -> Self {
        let mut parts = std::iter::once(node).chain(node.ancestors().take_while(|up| up.kind() != Kind::Block));
        let statement =
            parts.find(|up| matches!(up.kind(), Kind::Attr | Kind::Arm)).unwrap_or_else(|| node.statement());
        let end = node.only(Kind::If).and_then(|branch| branch.child(0)).unwrap_or(node).span().end;
        let functions = node.ancestors().filter(|up| up.kind() == Kind::Function);
        let heads =
            functions.flat_map(|it| [Some(it.whole().span().start), it.signature().map(|_| signature_start(it))]);
        Self {
            anchor: statement.span().start,
            scope: node.ancestors().find_map(Scope::of).unwrap_or_default(),
            heads: heads.flatten().collect(),
            test: test_name(node),
            styles: Style::at(node),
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

    pub fn of_form(self, form: &str) -> Self {
        Self { form: form.to_owned(), ..self }
    }

    pub fn doubtful_if(self, is_doubtful: bool) -> Self {
        Self { is_doubtful, ..self }
    }
}

/// Where the first line of a function below its attributes and comments starts.
fn signature_start(function: Node) -> usize {
    let Some(attr) = function.children().take_while(|part| part.kind() == Kind::Attr).last() else {
        return function.span().start;
    };
    let mut at = attr.span().end;
    for line in function.source().get(at..).unwrap_or_default().split_inclusive('\n').take(16) {
        if line.trim_start().starts_with(char::is_alphabetic) {
            break;
        }
        at += line.len();
    }
    at
}

/// The ending of the id of the test around a node.
fn test_name(node: Node) -> Option<String> {
    // A JavaScript test's options are beside its function.
    let test = node.ancestors().find_map(|up| {
        let declared = js_test_call(up).and_then(|_| up.args().find(|arg| arg.kind() == Kind::Function));
        Some(declared.unwrap_or(up)).filter(|it| it.is_test())
    })?;
    if node.language() == Language::JavaScript {
        // The titles of a table of tests are made when it runs.
        let is_table = test.whole().chain().any(|name| matches!(name, "each" | "for"));
        return Some(test.whole().arg(0)?.only(Kind::Text).filter(|_| !is_table)?.text().to_owned());
    }
    let owners: Vec<Node> = test.ancestors().filter(|up| matches!(up.kind(), Kind::Class | Kind::Module)).collect();
    // So are those of a test with parameters, and of a Go suite's methods.
    let mut attrs = owners.iter().chain([&test]).flat_map(|owner| owner.attrs());
    let is_table = attrs.any(|attr| matches!(attr.name(), "parametrize" | "case" | "test_case" | "test_matrix"));
    (!is_table && (node.language() != Language::Go || owners.is_empty()))
        .then(|| owners.iter().fold(test.text().to_owned(), |name, owner| format!("{}::{name}", owner.text())))
}

/// `50 ms`, `1.5 s`
pub(super) fn spell(millis: f64) -> String {
    let (count, unit) = if millis >= 1e3 { (millis / 1e3, "s") } else { (millis, "ms") };
    format!("{} {unit}", (count * 1e6).round() / 1e6)
}
