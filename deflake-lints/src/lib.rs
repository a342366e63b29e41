//! Finds the spellings of flaky tests in source code, runner config, scripts and CI workflows.
//!
//! Text goes in and findings come out. The library runs no process and opens no file: what it needs to know about a
//! file's neighbours, it asks of [`Files`].
//!
//! ```
//! use deflake_lints::{Linter, Rule};
//!
//! let text = "#[test] fn starts() { std::thread::sleep(Duration::from_millis(50)); assert!(is_up()); }";
//! let report = Linter::default().lint("src/lib.rs".as_ref(), text);
//! assert_eq!(report.findings[0].rule, Rule::FixedSleep);
//! assert_eq!(report.findings[0].duration, Some(std::time::Duration::from_millis(50)));
//! ```

mod config;
mod linter;
mod project;
mod report;
mod rule;
mod rules;
mod scopes;
mod style;
mod suppression;

pub use deflake_syntax::with_large_stack;
use deflake_syntax::{Language, Relation, code, syntax};
pub use linter::{Linter, MAX_BYTES, Options, is_vendored, reads};
pub use project::Files;
pub use report::{Finding, Notice, Position, Report};
pub use rule::Level;
pub use rules::Rule;
pub use scopes::{Scope, scopes};
pub use suppression::suppression_comment;
