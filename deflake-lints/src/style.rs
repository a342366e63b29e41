//! The kind of code that a finding is in, so that its advice names only what that code can use.

use crate::Language;
use crate::syntax::{Kind, Node};

#[derive(Clone, Copy, PartialEq, Debug)]
pub(crate) enum Style {
    Any,
    Rust,
    Tokio,
    AsyncRust,
    Python,
    AsyncPython,
    Unittest,
    Go,
    JavaScript,
    Vitest,
    Jest,
    Bun,
    NodeTest,
    Playwright,
    Cypress,
    Jvm,
    Coroutines,
    /// An assertion on elapsed time, in any language.
    Stopwatch,
}

/// What a file imports, or else a package depends on, to use each JavaScript runner.
const RUNNERS: &[(&str, Style)] = &[
    ("vitest", Style::Vitest),
    ("@jest/globals", Style::Jest),
    ("jest", Style::Jest),
    ("bun:test", Style::Bun),
    ("node:test", Style::NodeTest),
    ("@playwright/test", Style::Playwright),
    ("cypress", Style::Cypress),
    ("mocha", Style::JavaScript),
    ("ava", Style::JavaScript),
    ("tap", Style::JavaScript),
    ("tape", Style::JavaScript),
];

impl Style {
    pub fn name(self) -> &'static str {
        match self {
            Self::Any => "Anywhere",
            Self::Rust => "Rust",
            Self::Tokio => "Async Rust with tokio",
            Self::AsyncRust => "Other async Rust",
            Self::Python => "Python",
            Self::AsyncPython => "Async Python",
            Self::Unittest => "unittest",
            Self::Go => "Go",
            Self::JavaScript => "JavaScript, TypeScript",
            Self::Vitest => "Vitest",
            Self::Jest => "Jest",
            Self::Bun => "bun",
            Self::NodeTest => "node:test",
            Self::Playwright => "Playwright",
            Self::Cypress => "Cypress",
            Self::Jvm => "Java, Kotlin",
            Self::Coroutines => "Kotlin coroutines",
            Self::Stopwatch => "A limit on elapsed time",
        }
    }

    /// Whether `cargo deflake explain` can run such a test with no setup.
    pub fn is_hunted(self) -> bool {
        matches!(self, Self::Rust | Self::Python | Self::Go | Self::Vitest | Self::Jest | Self::Bun)
    }

    /// The styles of the code at a node, the most general first.
    pub fn at(node: Node) -> Vec<Self> {
        let awaits =
            || node.function().is_some_and(|function| function.walk().take(2000).any(|it| it.is(Kind::Unary, "await")));
        let is_test_case = |class: Node| {
            let bases = class.children().filter(|bases| class.kind() == Kind::Class && bases.kind() == Kind::Group);
            bases.flat_map(Node::walk).any(|base| base.text().ends_with("TestCase"))
        };
        match node.language() {
            Language::Rust if !awaits() => vec![Self::Rust],
            Language::Rust if node.source().contains("tokio") => vec![Self::Rust, Self::Tokio],
            Language::Rust => vec![Self::Rust, Self::AsyncRust],
            Language::Python => {
                let unittest = node.ancestors().any(is_test_case).then_some(Self::Unittest);
                [Self::Python].into_iter().chain(unittest).chain(awaits().then_some(Self::AsyncPython)).collect()
            }
            Language::Go => vec![Self::Go],
            Language::JavaScript => vec![Self::JavaScript],
            Language::Kotlin if node.name() == "delay" => vec![Self::Jvm, Self::Coroutines],
            Language::Java | Language::Kotlin => vec![Self::Jvm],
        }
    }

    /// The runner of a JavaScript file: the one that it imports, or else the only one in its package.json.
    pub fn runner(text: &str, manifest: impl FnOnce() -> Option<String>) -> Option<Self> {
        let imports = |name: &str| {
            let is_imported =
                |quote| ["from ", "require("].iter().any(|way| text.contains(&format!("{way}{quote}{name}{quote}")));
            is_imported('"') || is_imported('\'')
        };
        let imported = RUNNERS.iter().find(|(name, _)| imports(name)).map(|&(_, style)| style);
        imported.or_else(|| text.contains(" cy.").then_some(Self::Cypress)).or_else(|| {
            let manifest = manifest()?;
            let listed = RUNNERS.iter().filter(|(name, _)| manifest.contains(&format!("\"{name}\":")));
            // A browser's runner is imported or named where it is used.
            let mut styles =
                listed.map(|&(_, style)| style).filter(|it| !matches!(it, Self::Playwright | Self::Cypress));
            styles.next().filter(|first| styles.all(|other| other == *first))
        })
    }
}
