//! The named parts of a file that can hold a finding: tests and functions, or jobs, targets, scripts and sections.

use std::ops::Range;
use std::path::Path;

use crate::Language;
use crate::code::js_test_call;
use crate::config::Format;
use crate::linter::file_name;
use crate::syntax::{self, Kind, Node};

#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Scope {
    pub name: String,
    /// Byte offsets in the text.
    pub span: Range<usize>,
}

impl Scope {
    pub(crate) fn of(node: Node) -> Option<Self> {
        let named = match js_test_call(node) {
            Some(_) => node.arg(0)?.only(Kind::Text)?,
            None if node.kind() == Kind::Class && node.language() == Language::Python => node,
            None => node.only(Kind::Function).filter(|function| !function.text().is_empty())?,
        };
        Some(Self { name: named.text().to_owned(), span: node.span() })
    }
}

/// Every part of a text that a [`Finding`](crate::Finding) could name as its `scope`.
pub fn scopes(path: &Path, text: &str) -> Vec<Scope> {
    let body = text.strip_prefix('\u{feff}').unwrap_or(text);
    let found = match (Format::of(path), Language::of(file_name(path))) {
        (Some(format), _) => format.sections(body),
        (None, Some(language)) => {
            let list = || syntax::outline(body, language).root().walk().filter_map(Scope::of).collect();
            crate::linter::guarded(body, list).unwrap_or_default()
        }
        (None, None) => Vec::new(),
    };
    let shift = text.len() - body.len();
    found.into_iter().map(|Scope { name, span }| Scope { name, span: span.start + shift..span.end + shift }).collect()
}
