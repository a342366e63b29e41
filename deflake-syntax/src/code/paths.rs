//! Dotted paths: matching on what a name resolves to, not on how it is spelled.

use super::{Code, Origin};
use crate::Language;
use crate::syntax::{Kind, Node};

/// A dotted name with its imports and aliases resolved.
pub struct Path {
    pub text: String,
    /// Whether an import in this file supplied its start.
    pub imported: bool,
}

impl<'a> Code<'a> {
    /// The path of a callee, constant or type. A local value has none.
    pub fn path(&self, node: Node<'a>) -> Option<Path> {
        self.path_within(if node.kind() == Kind::Call { node.child(0)? } else { node }, 12)
    }

    fn path_within(&self, node: Node<'a>, steps: u8) -> Option<Path> {
        let steps = steps.checked_sub(1)?;
        let join = |object, name: &str| {
            self.path_within(object, steps).map(|path| Path { text: format!("{}.{name}", path.text), ..path })
        };
        match (self.variable(node), node.kind()) {
            (Some(variable), _) => match variable.origin {
                Origin::Import(path) => Some(Path { text: path.to_owned(), imported: true }),
                Origin::Field(object, key) => join(object, key),
                Origin::Local => self.path_within(variable.constant()?, steps),
                Origin::Function(_) | Origin::Param(_) => None,
            },
            (None, Kind::Name) => Some(Path { text: node.text().to_owned(), imported: false }),
            (None, Kind::Member) => join(node.child(0)?, node.text()),
            (None, Kind::Call) if self.language == Language::JavaScript => match (node.name(), node.arg(0)?) {
                ("require", module) if module.kind() == Kind::Text => {
                    Some(Path { text: module.text().trim_start_matches("node:").to_owned(), imported: true })
                }
                ("promisify", timer) if timer.name() == "setTimeout" => {
                    Some(Path { text: "timers/promises.setTimeout".to_owned(), imported: true })
                }
                _ => None,
            },
            _ => None,
        }
    }

    /// The entry of a table whose full path this node refers to.
    pub fn lookup<'t, T>(&self, node: Node<'a>, table: &'t [(&str, T)]) -> Option<&'t T> {
        let path = self.path_ending(node, table.iter().map(|&(full, _)| full))?;
        table.iter().find(|(full, _)| self.path_is(&path, full)).map(|(_, entry)| entry)
    }

    pub fn is(&self, node: Node<'a>, paths: &[&str]) -> bool {
        self.path_ending(node, paths.iter().copied())
            .is_some_and(|path| paths.iter().any(|full| self.path_is(&path, full)))
    }

    /// The node's path, unless its last word shows that it is none of these. That spares most nodes the work.
    fn path_ending<'p>(&self, node: Node<'a>, mut paths: impl Iterator<Item = &'p str>) -> Option<Path> {
        let last = if node.kind() == Kind::Call { node.child(0)? } else { node };
        let may_be_alias = last.kind() == Kind::Call || self.variable(last).is_some();
        (may_be_alias || paths.any(|full| full.ends_with(last.text()))).then(|| self.path(node))?
    }

    fn path_is(&self, path: &Path, full: &str) -> bool {
        let Some(prefix) = full.strip_suffix(&path.text) else { return false };
        let Some(module) = prefix.strip_suffix('.') else { return prefix.is_empty() };
        // Preludes and `use super::*` hide where `Duration::from_millis` comes from, but one word alone says too little.
        !path.imported && (path.text.contains('.') || self.names.globs.contains(&module))
    }
}
