//! Which parts of a file are test code.

use super::Code;
use crate::Language;
use crate::syntax::{Kind, Node};

impl<'a> Code<'a> {
    pub fn in_test(&self, node: Node<'a>) -> bool {
        let mut inside = self.test_file;
        for owner in node.ancestors() {
            let function = owner.kind() == Kind::Function;
            match self.language {
                Language::Rust
                    if owner.attrs().any(|attr| attr.name() == "bench" || cfg(attr, true) == Some(false)) =>
                {
                    return false;
                }
                Language::Rust => inside |= is_test_only(owner) || (function && is_test_function(owner)),
                Language::Go
                    if function && ["Benchmark", "Example"].iter().any(|kind| owner.text().starts_with(kind)) =>
                {
                    return false;
                }
                Language::Java | Language::Kotlin if owner.kind() == Kind::Class => {
                    inside |= self.once("has tests", owner, || {
                        owner.walk().any(|part| part.kind() == Kind::Attr && part.name() == "Test")
                    });
                }
                // Vitest's in-source tests.
                Language::JavaScript if owner.kind() == Kind::If => {
                    inside |= owner.child(0).is_some_and(|test| test.chain().eq(["vitest", "meta", "import"]));
                }
                _ => {}
            }
        }
        inside
    }
}

/// Whether a Rust item is compiled only for tests.
pub fn is_test_only(item: Node) -> bool {
    item.attrs().any(|attr| cfg(attr, false) == Some(false) && cfg(attr, true) != Some(false))
}

/// The truth of a `cfg` attribute with `test` on or off, or `None` if it turns on something else.
fn cfg(attr: Node, test: bool) -> Option<bool> {
    fn holds(predicate: Node, test: bool) -> Option<bool> {
        let parts: Vec<_> = predicate.children().skip(1).map(|part| holds(part, test)).collect();
        let deciding = match (predicate.kind(), predicate.name()) {
            (Kind::Name, "test") => return Some(test),
            (Kind::Call, "not") => return parts.first()?.map(|truth| !truth),
            (Kind::Call, "all") => false,
            (Kind::Call, "any") => true,
            _ => return None,
        };
        if parts.contains(&Some(deciding)) { Some(deciding) } else { (!parts.contains(&None)).then_some(!deciding) }
    }
    holds(attr.child(1).filter(|_| attr.name() == "cfg")?, test)
}

/// Whether the function is a test, as opposed to a helper.
pub fn is_test_function(function: Node) -> bool {
    let marks_test = |attr: Node| {
        let name = attr.name();
        matches!(name, "test" | "rstest" | "test_case" | "test_matrix" | "quickcheck" | "proptest")
            || (name.ends_with("_test") && name != "cfg_test")
            || name.ends_with("Test")
    };
    let unwrapped = |attr| if Node::name(attr) == "cfg_attr" { attr.children().last().unwrap_or(attr) } else { attr };
    function.attrs().map(unwrapped).any(marks_test)
        || function.passed_to().is_some_and(|call| js_test_call(call).is_some())
}

/// The function, such as `it` or `describe`, if this call declares a JavaScript test, suite or hook.
pub fn js_test_call(call: Node<'_>) -> Option<&str> {
    let callee = call.only(Kind::Call)?.child(0)?;
    let first = callee.chain().last()?;
    let declares = matches!(
        first,
        "it" | "test"
            | "describe"
            | "suite"
            | "context"
            | "specify"
            | "fit"
            | "xit"
            | "before"
            | "after"
            | "beforeEach"
            | "afterEach"
            | "beforeAll"
            | "afterAll"
    );
    // `t.test`, `Deno.test`, `QUnit.test`
    let subtest = callee.name() == "test";
    ((declares || subtest) && call.args().any(|arg| arg.kind() == Kind::Function)).then_some(first)
}
