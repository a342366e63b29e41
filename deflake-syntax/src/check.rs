//! Assertions, however they are spelled: one table of forms for each language.

use crate::code::{Code, matcher_of};
use crate::{Kind, Language, Node};
use Relation::*;

/// What a check demands of its operands.
#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Relation {
    Truth,
    Equal,
    /// Python's `is`, JavaScript's `===`.
    Identical,
    /// An equality that no operator spells.
    DeepEqual,
    Less,
    AtMost,
    Greater,
    AtLeast,
    In,
    /// The operand is Python's `None`.
    IsNone,
    /// The operand is a mock that has been called.
    Called,
    Other,
}

/// Names, and the relation that they demand. A `!` before a name negates it.
type Forms = &'static [(&'static str, Relation)];

const RUST: Forms = &[
    ("assert debug_assert ensure prop_assert check", Truth),
    ("assert_eq debug_assert_eq prop_assert_eq !assert_ne !debug_assert_ne !prop_assert_ne", Equal),
    ("assert_lt", Less),
    ("assert_le", AtMost),
    ("assert_gt", Greater),
    ("assert_ge", AtLeast),
];

const PYTHON: Forms = &[
    ("assert assertTrue assert_true !assertFalse !assert_false", Truth),
    ("assertEqual assertEquals assertListEqual assertDictEqual assertTupleEqual assert_equal !assertNotEqual", Equal),
    ("assertIs !assertIsNot", Identical),
    ("assertCountEqual assertSequenceEqual", DeepEqual),
    ("assertLess", Less),
    ("assertLessEqual", AtMost),
    ("assertGreater", Greater),
    ("assertGreaterEqual", AtLeast),
    ("assertIn !assertNotIn", In),
    ("assertIsNone !assertIsNotNone", IsNone),
    ("assert_called assert_called_once assert_called_with assert_called_once_with !assert_not_called", Called),
];

const GO: Forms = &[
    ("True Truef !False !Falsef", Truth),
    ("Equal Equalf EqualValues equal assertEqual checkEqual !NotEqual", Equal),
    ("ElementsMatch", DeepEqual),
    ("Less Lessf", Less),
    ("LessOrEqual LessOrEqualf", AtMost),
    ("Greater Greaterf", Greater),
    ("GreaterOrEqual GreaterOrEqualf", AtLeast),
];

const JAVASCRIPT: Forms = &[
    ("assert ok isTrue true toBeTruthy toBeTrue !notOk !isFalse !false !toBeFalsy !toBeFalse", Truth),
    ("toBe equal strictEqual is !notEqual !notStrictEqual", Identical),
    ("toEqual toStrictEqual deepEqual deepStrictEqual eql", DeepEqual),
    ("toBeLessThan isBelow below lessThan lt", Less),
    ("toBeLessThanOrEqual isAtMost most lte", AtMost),
    ("toBeGreaterThan isAbove above greaterThan gt", Greater),
    ("toBeGreaterThanOrEqual isAtLeast least gte", AtLeast),
];

const JVM: Forms = &[
    ("assert check assertTrue isTrue assertNotNull isNotNull !assertFalse !isFalse !assertNull !isNull", Truth),
    ("assertEquals isEqualTo", Equal),
];

impl Relation {
    /// What an assertion or matcher of this name demands, and whether that must be so or must not.
    pub fn named(name: &str, language: Language) -> Option<(Relation, bool)> {
        let forms = match language {
            Language::Rust => RUST,
            Language::Python => PYTHON,
            Language::Go => GO,
            Language::JavaScript => JAVASCRIPT,
            Language::Java | Language::Kotlin => JVM,
        };
        forms.iter().find_map(|&(names, relation)| {
            let found = names.split(' ').find(|known| known.trim_start_matches('!') == name)?;
            Some((relation, !found.starts_with('!')))
        })
    }

    /// The operator that says that it holds, and the one that says that it does not.
    fn operators(self, language: Language) -> Option<[&'static str; 2]> {
        Some(match self {
            Equal => ["==", "!="],
            Identical if language == Language::Python => ["is", "is not"],
            Identical => ["===", "!=="],
            Less => ["<", ">="],
            AtMost => ["<=", ">"],
            Greater => [">", "<="],
            AtLeast => [">=", "<"],
            In => ["in", "not in"],
            _ => return None,
        })
    }
}

#[derive(Clone)]
pub struct Check<'a> {
    /// The assertion, or the `if` that leads to a failure.
    pub node: Node<'a>,
    pub relation: Relation,
    /// False if the relation must not hold.
    pub holds: bool,
    /// Without the message.
    pub operands: Vec<Node<'a>>,
}

impl<'a> Check<'a> {
    /// The demand that a condition be true, or false.
    pub fn of_condition(node: Node<'a>, condition: Node<'a>, holds: bool) -> Check<'a> {
        let operands: Vec<Node> = condition.children().collect();
        match (condition.kind(), operands.as_slice()) {
            (Kind::Unary, &[inner]) if condition.text() == "!" => return Check::of_condition(node, inner, !holds),
            (Kind::Call, _) if node.language() == Language::Go && condition.name().ends_with("Equal") => {
                return Check { node, relation: DeepEqual, holds, operands: condition.args().collect() };
            }
            // In Python's `low < x < high` the left side is no value.
            (Kind::Binary, [left, right]) if !left.is_comparison() || left.written().starts_with('(') => {
                let between = node.source().get(left.extent().end..right.extent().start).unwrap_or_default().trim();
                for relation in [Equal, Identical, Less, AtMost, Greater, AtLeast, In] {
                    let [yes, no] = relation.operators(node.language()).unwrap_or_default();
                    if between == yes || (between == no && !matches!(relation, Less | AtMost | Greater | AtLeast)) {
                        return Check { node, relation, holds: holds == (between == yes), operands };
                    }
                }
            }
            _ => {}
        }
        Check { node, relation: Truth, holds, operands: vec![condition] }
    }

    pub fn is_equality(&self) -> bool {
        self.holds && matches!(self.relation, Equal | Identical | DeepEqual)
    }

    /// The two operands that must be equal.
    pub fn equated(&self) -> Option<(Node<'a>, Node<'a>)> {
        let &[left, right] = self.operands.as_slice() else { return None };
        self.is_equality().then_some((left, right))
    }

    /// The operand that must be the smaller, and the other.
    pub fn ordered(&self) -> Option<(Node<'a>, Node<'a>)> {
        let &[left, right] = self.operands.as_slice() else { return None };
        let is_ascending = match self.relation {
            Less | AtMost => true,
            Greater | AtLeast => false,
            _ => return None,
        };
        Some(if is_ascending == self.holds { (left, right) } else { (right, left) })
    }

    /// The condition under which it passes, or fails, given the text of each operand.
    pub fn condition(&self, passes: bool, spell: impl Fn(Node<'a>) -> String) -> Option<String> {
        let (language, holds) = (self.node.language(), self.holds == passes);
        let not = match language {
            _ if holds => "",
            Language::Python => "not ",
            _ => "!",
        };
        let tight = |operand: Node<'a>, text: String| if operand.is_loose() { format!("({text})") } else { text };
        let side = |operand: Node<'a>| match operand.text() {
            "+" | "-" | "*" | "/" | "%" => spell(operand),
            _ => tight(operand, spell(operand)),
        };
        Some(match (self.relation, self.operands.as_slice()) {
            (Truth, &[only]) => format!("{not}{}", tight(only, spell(only))),
            (IsNone, &[only]) => format!("{} is {not}None", side(only)),
            (Called, &[mock, ..]) => format!("{not}{}.called", spell(mock)),
            (relation, &[left, right]) => {
                format!("{} {} {}", side(left), relation.operators(language)?[usize::from(!holds)], side(right))
            }
            _ => return None,
        })
    }
}

impl Node<'_> {
    pub fn is_comparison(self) -> bool {
        self.kind() == Kind::Binary && matches!(self.text(), "==" | "!=" | "<" | "<=" | ">" | ">=" | "in" | "not in")
    }

    /// Whether it needs brackets to be an operand.
    pub fn is_loose(self) -> bool {
        let first = self.child(0).filter(|first| first.extent().start == self.extent().start);
        matches!(self.kind(), Kind::Binary | Kind::Choice) && first.is_some()
    }
}

impl<'a> Code<'a> {
    /// The checks at any depth below a node.
    pub fn checks(&self, scope: Node<'a>) -> Vec<Check<'a>> {
        scope.walk().filter_map(|node| self.check(node)).collect()
    }

    pub fn check(&self, node: Node<'a>) -> Option<Check<'a>> {
        let other = |operands: Vec<Node<'a>>| Some(Check { node, relation: Other, holds: true, operands });
        match node.kind() {
            Kind::If if self.fails(node.child(1)?) => Some(Check::of_condition(node, node.child(0)?, false)),
            Kind::Let if self.fails(node.child(2)?) => other(vec![node.child(1)?]),
            Kind::Call if self.fails(node) => {
                let branch = node.statement().parent()?;
                let is_told = branch.parent().is_some_and(|up| match up.kind() {
                    Kind::If => up.child(1) == Some(branch),
                    kind => kind == Kind::Let,
                });
                if is_told { None } else { other(Vec::new()) }
            }
            Kind::Call => self.assertion(node),
            _ => None,
        }
    }

    fn assertion(&self, call: Node<'a>) -> Option<Check<'a>> {
        let (language, on) = (self.language, call.receiver().map_or("", Node::name));
        let (mut node, mut is_negated, mut operands) = (call, false, call.args().collect::<Vec<_>>());
        if language == Language::JavaScript && call.child(0)?.chain().last() == Some("expect") {
            call.child(0).filter(|callee| matches!(callee.text(), "expect" | "soft" | "poll"))?;
            (node, is_negated) = matcher_of(call)?;
            operands = call.arg(0).into_iter().chain(node.args()).collect();
        } else if language == Language::Go {
            let takes_test = operands.first().is_some_and(|first| first.is(Kind::Name, "t"));
            let is_helper = takes_test && call.statement() == call && operands.len() > 2;
            Some(()).filter(|()| is_helper || matches!(on, "assert" | "require"))?;
            operands.drain(..usize::from(takes_test));
        } else {
            let is_named =
                call.name().trim_start_matches('_').split('_').take(2).any(|word| word.starts_with("assert"));
            let is_macro = call.text() == "!" && Relation::named(call.name(), language).is_some();
            Some(())
                .filter(|()| is_named || is_macro || on == "assert" || matches!(call.name(), "raises" | "warns"))?;
        }
        let (relation, holds) = Relation::named(node.name(), language).unwrap_or((Other, true));
        match relation {
            Truth => return Some(Check::of_condition(node, *operands.first()?, holds != is_negated)),
            Called => operands.insert(0, call.receiver()?),
            IsNone => operands.truncate(1),
            Other => {}
            _ => operands.truncate(2),
        }
        Some(Check { node, relation, holds: holds != is_negated, operands })
    }
}
