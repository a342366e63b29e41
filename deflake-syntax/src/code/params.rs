//! A helper's parameter, and what a call gives for it.

use super::{Code, Origin};
use crate::syntax::Node;

#[derive(Clone)]
pub struct Param {
    index: usize,
    pub name: String,
    /// Its default, if that is a number.
    pub default: Option<f64>,
}

impl Param {
    pub fn given<'a>(&self, call: Node<'a>) -> Option<Node<'a>> {
        call.field(&self.name).or_else(|| call.arg(self.index))
    }
}

impl<'a> Code<'a> {
    /// The parameter of this function that a name reads.
    pub fn param(&self, read: Node<'a>, function: Node<'a>) -> Option<Param> {
        let is_own = |origin| matches!(origin, Origin::Param(owner) if owner == function);
        let declared = self.variable(read).filter(|variable| is_own(variable.origin))?.declared;
        let mut params = function.params().filter(|param| !matches!(param.text(), "self" | "cls"));
        // The tree leaves defaults out.
        let rest = declared.source().get(declared.span().end..)?.split([',', ')', '\n']).next()?;
        Some(Param {
            index: params.position(|param| param == declared)?,
            name: declared.text().to_owned(),
            default: rest.split_once('=').and_then(|(_, value)| value.trim().parse().ok()),
        })
    }
}
