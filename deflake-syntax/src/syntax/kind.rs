//! The kinds of node, and the shape of each.

/// What a node is. Each line gives the node's text, then its children.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Kind {
    /// Statements, and a scope.
    Block,
    /// Anything that no rule needs to tell apart; not a scope.
    Group,
    /// The identifier.
    Name,
    /// The field, method or last path segment; the object.
    Member,
    /// `new`, `!` for a macro, or nothing; the callee, then the arguments.
    Call,
    /// The literal as written.
    Number,
    /// The characters between the quotes.
    Text,
    /// Pieces of `Text` and the expressions between them.
    Template,
    /// The operator; both operands.
    Binary,
    /// The operator (`!`, `-`, `&`, `?`, `<-`, `await`, `go`, `defer`); the operand.
    Unary,
    /// The condition, then both values.
    Choice,
    /// The items of a tuple or an array.
    List,
    /// The type, if written; `Pair`s.
    Record,
    /// The key of a field or a keyword argument; the value.
    Pair,
    /// A declaration: the pattern, the value if any, and Rust's `else` block.
    Let,
    /// The operator; the target and the value.
    Assign,
    /// The dotted path; the `Name` that it binds, which is `*` for a glob.
    Import,
    /// An attribute, decorator or annotation, as the first children of what it marks; its expression.
    Attr,
    /// The name, empty for a closure; `Attr`s, `Params`, the body.
    Function,
    /// Patterns that declare names.
    Params,
    /// The name, or `for` for a Rust trait impl; `Attr`s, the body.
    Class,
    /// The name of a Rust module; `Attr`s, and the body if it is inline.
    Module,
    /// The condition, the branch, and the `else` branch if any.
    If,
    /// `while` with condition, body and step; `each` with `Params`, source and body; `forever` with a body.
    Loop,
    /// The value, then `Arm`s.
    Match,
    /// `Arm`s.
    Select,
    /// The pattern or awaited event, then the body.
    Arm,
    /// The body, then an `Arm` for each handler.
    Try,
    /// The context managers or resources, then the body.
    With,
    /// `return`, `break`, `continue` or `throw`; the value if any.
    Jump,
}
