//! Repairs that need no run to be safe, for the editor: none changes what a test checks.

use std::path::Path;

use deflake_lints::{Finding, Rule};
use deflake_syntax::code::Value;
use deflake_syntax::{Edit, Kind, Language, Node, Source};

pub struct Repair {
    pub title: &'static str,
    pub edit: Edit,
}

pub fn of(finding: &Finding, path: &Path, text: &str) -> Option<Repair> {
    let source = Source::new(path.file_name()?.to_str()?, text.to_owned());
    let holds = |node: &Node| node.extent().start <= finding.span.start && finding.span.end <= node.extent().end;
    let node = source.root().walk().filter(holds).last().filter(|node| node.parent().is_some())?;
    let repair = match finding.rule {
        Rule::Retry => Repair { title: "Remove the retry", edit: without_mark(node)? },
        // A limit on elapsed time may be a promise of speed, which only its author can take back.
        Rule::TightBound if finding.form != "elapsed" => {
            let millis = finding.duration?.as_secs_f64() * 1e3;
            Repair { title: "Allow 10 s, which a passing test never waits for", edit: widened(&source, node, millis)? }
        }
        _ => return None,
    };
    source.edited([&repair.edit]).map(|_| repair)
}

/// Only a Python decorator does nothing else; the attributes of Rust and Java also declare the test.
fn without_mark(node: Node) -> Option<Edit> {
    let attr = std::iter::once(node).chain(node.ancestors()).find(|up| up.kind() == Kind::Attr)?;
    // A project's own decorator may do more.
    let is_plain = attr.language() == Language::Python && attr.child(0)?.chain().take(2).eq(["flaky", "mark"]);
    is_plain.then(|| attr.remove())
}

/// Only a limit that is written out in the finding itself: a constant may have other uses.
fn widened<'a>(source: &'a Source, node: Node<'a>, millis: f64) -> Option<Edit> {
    let code = source.code();
    let is_limit = |part: &Node<'a>| {
        let is_it = match code.value(*part) {
            Some(Value::Duration(length)) => (length - millis).abs() < 1e-6,
            Some(Value::Number(count)) => [1.0, 1e3].iter().any(|unit| (count * unit - millis).abs() < 1e-6),
            _ => false,
        };
        is_it && part.function() == node.function() && part.walk().any(|it| it.kind() == Kind::Number)
    };
    let mut limits = node.walk().filter(is_limit);
    let limit = limits.next()?;
    // Two equal numbers leave it open which is the limit.
    limits.all(|other| limit.contains(other)).then_some(())?;
    Some(limit.replace(&code.ten_seconds(limit, millis)?))
}
