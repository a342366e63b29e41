//! One syntax tree for every language, and what deflake asks of it: tests, checks, waits, writes and edits.
//!
//! This crate is a part of `deflake-lints` and `cargo-deflake`, which name its exact version. It promises no one else a
//! stable interface.

mod boundary;
mod check;
pub mod code;
mod edit;
mod function;
mod language;
mod source;
mod stack;
pub mod syntax;
mod write;

pub use boundary::char_start;
pub use check::{Check, Relation};
pub use edit::Edit;
pub use language::Language;
pub use source::Source;
pub use stack::with_large_stack;
pub use syntax::{Kind, Node};
pub use write::{Target, Write};
