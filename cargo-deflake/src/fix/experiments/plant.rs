//! Puts switches into source code: each counts how often its place is reached, and can turn on a small bug there.
//!
//! All of them go into one build. They only insert text, and in Rust and Go no line, so that a compiler's error names the
//! switch that caused it.

use deflake_syntax::Language::{Go, Python, Rust};
use deflake_syntax::code::Code;
use deflake_syntax::{Edit, Kind, Node, Source, char_start};

use super::focus::{Focus, key};
use crate::fix::project::names;
use crate::report::Cause;
use crate::text::{self, pattern};

/// A time is no part of a result, and only a test that was flaky notices a longer one.
const TIME: &str = r"(?i)sleep|duration|timeout|delay|interval|deadline|timedelta|second|wait";
const CLOCK: &str = r"^(now|Now|time|monotonic|perf_counter|elapsed|Since)$";

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Effect {
    Fails,
    DoesNothing,
    Constant,
    /// The result is changed, whatever it is.
    Altered,
    Inner,
}

#[derive(Clone)]
pub struct Bug {
    /// Completes "it no longer notices if".
    pub what: String,
    pub effect: Effect,
}

#[derive(Clone)]
pub struct Switch {
    /// The same on both sides of a change.
    pub key: String,
    pub function: String,
    /// Of the function, as a person would call it.
    pub name: String,
    pub path: String,
    pub line: u32,
    /// The text of the check, for a switch in test code.
    pub check: Option<String>,
    /// It is the first of its function, and so counts the calls.
    pub is_entry: bool,
    /// The code asks for bug 1 to get the first, and so on.
    pub bugs: Vec<Bug>,
    /// Text to insert before and after, in which `@` stands for the switch's number.
    pub wraps: Vec<(Edit, Edit)>,
}

struct Planter<'a> {
    code: &'a Code<'a>,
    function: Node<'a>,
    focus: &'a Focus,
    cause: Cause,
    switches: Vec<Switch>,
}

pub fn switches<'a>(source: &'a Source, focus: &'a Focus, cause: Cause) -> Vec<Switch> {
    let is_wanted = |function: &Node| {
        focus.functions.contains_key(&key(*function)) && !function.head().split_whitespace().any(|word| word == "const")
    };
    let mut all: Vec<Switch> = Vec::new();
    let mut done = 0;
    for function in source.functions().filter(is_wanted) {
        if function.id < done {
            continue;
        }
        let mut planter = Planter { code: source.code(), function, focus, cause, switches: Vec::new() };
        if source.code().in_test(function.body()) {
            planter.count_checks();
        } else {
            planter.plant();
        }
        done = function.end();
        all.extend(planter.switches);
    }
    all
}

impl<'a> Planter<'a> {
    /// The start of a call of one of the switchboard's functions, up to the switch's number.
    fn call(&self, name: &str) -> String {
        let depth = self.function.ancestors().filter(|up| up.kind() == Kind::Module).count();
        match self.code.language {
            Rust => format!("{}deflake_bugs::{name}(@", "super::".repeat(depth)),
            Python => format!("_deflake.{name}(@"),
            _ => format!("deflake{}{}(@", name[..1].to_uppercase(), &name[1..]),
        }
    }

    fn add(&mut self, node: Node, bugs: Vec<Bug>, wraps: Vec<(Edit, Edit)>) -> &mut Switch {
        let function = key(self.function);
        let own = if node == self.function { String::new() } else { node.compact() };
        let own = format!("{function} {:?} {own}", bugs.last().map(|bug| bug.effect).filter(|it| *it == Effect::Inner));
        let nth = self.switches.iter().filter(|other| other.key.starts_with(&format!("{own} #"))).count();
        let is_safe = |bug: &Bug| !self.focus.is_destructive() || bug.effect == Effect::Fails;
        self.switches.push(Switch {
            key: format!("{own} #{nth}"),
            name: format!("{}()", self.function.title()),
            path: node.path().to_owned(),
            line: *node.lines().start(),
            check: None,
            is_entry: self.switches.is_empty(),
            bugs: bugs.into_iter().take_while(is_safe).collect(),
            function,
            wraps,
        });
        self.switches.last_mut().expect("one was just added")
    }

    fn around(&self, node: Node, before: &str, after: &str) -> Vec<(Edit, Edit)> {
        vec![(node.prefix(before), node.suffix(after))]
    }

    fn flipped(&self, condition: Node) -> Vec<(Edit, Edit)> {
        self.around(condition, &format!("{}, ", self.call("flip")), ")")
    }

    fn count_checks(&mut self) {
        for check in self.code.checks(self.function) {
            let (node, on) = (check.node, self.call("on"));
            let statement = node.statement();
            let wraps = match node.kind() {
                // A poll's own checks run as often as luck has it.
                _ if node
                    .local_ancestors()
                    .any(|up| up.kind() == Kind::Loop && up.text() != "each" && up.child(2).is_none()) =>
                {
                    continue;
                }
                Kind::If => match condition_of(node) {
                    Some(condition) => self.flipped(condition),
                    None => continue,
                },
                Kind::Call if self.code.language == Rust => self.around(node, &format!("{{ {on}); "), " }"),
                Kind::Call if statement.unwrapped() == node && stands_alone(statement) => {
                    self.around(statement, &format!("{on}); "), "")
                }
                _ => continue,
            };
            let switch = self.add(node, Vec::new(), wraps);
            (switch.check, switch.is_entry) =
                (Some(text::clip(&text::one_line(node.written()), 80).into_owned()), false);
        }
    }

    fn plant(&mut self) {
        // A test that is given a fixed time no longer asks the product's clock.
        if matches!(self.cause, Cause::Clock | Cause::Timezone) && self.code.clock_of(self.function).is_some() {
            return;
        }
        let is_timed = self.cause == Cause::Timing && names(self.function, CLOCK);
        let numbers = self
            .focus
            .numbers
            .iter()
            .flat_map(|&it| [it + if it.fract() == 0.0 { 1.0 } else { it / 100.0 }, it - 1.0, it]);
        let mut numbers: Vec<String> =
            numbers.chain([0.0, 100.0]).filter(|_| !is_timed).map(|it| it.to_string()).collect();
        let mut seen = std::collections::HashSet::new();
        numbers.retain(|number| seen.insert(number.clone()));
        if matches!(self.code.language, Rust | Go) {
            self.enter(self.typed_results(self.function.result_type(), &numbers));
        } else {
            let results = self.results();
            self.enter(if results.is_empty() { vec![String::new()] } else { Vec::new() });
            self.alter(&results, &numbers, is_timed);
        }
        self.function.body().walk().filter(|node| is_ordinary(*node)).for_each(|node| self.plant_inside(node));
    }

    /// At the start of the function: it fails, or returns one of `results` at once.
    fn enter(&mut self, results: Vec<String>) {
        let (name, body, on) = (self.function.title(), self.function.body(), self.call("on"));
        let returns = |spell: fn(usize, &str) -> String| -> String {
            results.iter().enumerate().map(|(nth, result)| spell(nth + 2, result)).collect()
        };
        let opening = |text: String| {
            body.written()
                .starts_with('{')
                .then(|| body.splice(body.extent().start + 1..body.extent().start + 1, &text))
        };
        let edit = match self.code.language {
            Rust => opening(format!(
                " match {on}) {{ 1 => panic!(), {}_ => {{}} }}",
                returns(|nth, it| format!("{nth} => return {it}, "))
            )),
            Go => opening(format!(
                " switch {on}) {{ case 1: panic(1); {}}};",
                returns(|nth, it| format!("case {nth}: return {it}; "))
            )),
            Python => {
                let first = self.function.statements().first().copied().filter(|it| stands_alone(*it));
                first.map(|first| first.lines_before(&format!("if {}): return", self.call("enter"))))
            }
            _ => opening(format!(" if ({})) return;", self.call("enter"))),
        };
        let bug = |result: &String| match result.as_str() {
            "" => Bug { what: format!("{name}() does nothing"), effect: Effect::DoesNothing },
            "Ok(())" | "nil" => Bug { what: format!("{name}() does nothing"), effect: Effect::DoesNothing },
            shown => Bug {
                what: format!(
                    "{name}() returns {}",
                    shown.replace("i64 as _", "").replace("f64 as _", "").replace(".into()", "")
                ),
                effect: Effect::Constant,
            },
        };
        let fails = Bug { what: format!("{name}() fails"), effect: Effect::Fails };
        if let Some(edit) = edit {
            self.add(
                self.function,
                [fails].into_iter().chain(results.iter().map(bug)).collect(),
                vec![(edit, body.suffix(""))],
            );
        }
    }

    /// Values of a type, as far as its name tells.
    fn typed_results(&self, written: &str, numbers: &[String]) -> Vec<String> {
        let quoted =
            || ["planted"].into_iter().chain(self.focus.strings.iter().map(|it| &**it)).map(|it| format!("\"{it}\""));
        let numbers_for = |name: &str| {
            let fits = |it: &&String| {
                name.starts_with('f') || !(it.contains('.') || (name.starts_with('u') && it.starts_with('-')))
            };
            numbers.iter().filter(fits).cloned().collect::<Vec<_>>()
        };
        let inside = |wrap: &str, inner: &str| {
            let inner = pattern(r"^(\(\)|[^<,]*(<.*>)?)").find(inner).map_or("", |first| first.as_str());
            let results = if inner == "()" {
                vec!["()".to_owned()]
            } else {
                self.typed_results(inner.trim_end_matches(['>', ' ']), numbers)
            };
            results.into_iter().filter(|it| !it.is_empty()).map(|it| format!("{wrap}({it})")).collect::<Vec<_>>()
        };
        let (name, inner) = written.split_once('<').unwrap_or((written, ""));
        let name = name.rsplit(['&', ':', ' ']).next().unwrap_or_default();
        match (self.code.language, name) {
            _ if written.is_empty() => vec![String::new()],
            (Go, _) if written.starts_with('(') => {
                let types =
                    written[1..].trim_end_matches(')').split(',').map(|it| it.split_whitespace().last().unwrap_or("?"));
                let values: Vec<_> = types.map(|it| self.typed_results(it, numbers)).collect();
                let rest: Option<Vec<String>> = values[1..].iter().map(|it| it.first().cloned()).collect();
                let joined = |first: &String| Some([std::slice::from_ref(first), rest.as_ref()?].concat().join(", "));
                values[0].iter().filter_map(joined).collect()
            }
            (Go, "[]string") => {
                std::iter::once("nil".to_owned()).chain(quoted().map(|it| format!("[]string{{{it}}}"))).collect()
            }
            (Go, "string") => quoted().collect(),
            (Go, _) if name == "error" || written.starts_with("[]") || written.starts_with("map[") => {
                vec!["nil".to_owned()]
            }
            (Go, _) if pattern(r"^(u?int(32|64)?|float(32|64))$").is_match(written) => numbers_for(name),
            (_, "bool") => vec!["true".to_owned(), "false".to_owned()],
            (Rust, "str") => quoted().collect(),
            (Rust, _) if written.starts_with(['&', '(', '[']) || written.starts_with("impl") => Vec::new(),
            (Rust, "String") => quoted().map(|it| format!("{it}.into()")).collect(),
            (Rust, _) if pattern(r"^[iuf](\d+|size)$").is_match(name) => numbers_for(name)
                .iter()
                .map(|it| format!("{it}{} as _", if it.contains('.') { "f64" } else { "i64" }))
                .collect(),
            (Rust, "Option") => [vec!["None".to_owned()], inside("Some", inner)].concat(),
            (Rust, "Result") => inside("Ok", inner),
            (Rust, "Vec") => {
                let items = inside("", inner).into_iter().map(|item| format!("[{}].into()", &item[1..item.len() - 1]));
                std::iter::once("Default::default()".to_owned()).chain(items).collect()
            }
            (Rust, "VecDeque" | "HashMap" | "HashSet" | "BTreeMap" | "BTreeSet") => {
                vec!["Default::default()".to_owned()]
            }
            _ => Vec::new(),
        }
    }

    /// The expressions that a Python or JavaScript function returns.
    fn results(&self) -> Vec<Node<'a>> {
        let returns =
            self.function.walk().filter(|it| it.is(Kind::Jump, "return") && it.function() == Some(self.function));
        let body = Some(self.function.body()).filter(|body| body.kind() != Kind::Block);
        returns.filter(|it| it.child(0).is_some()).chain(body).collect()
    }

    /// The switchboard changes a result by its type at run time. The order of these bugs is the one that it knows.
    fn alter(&mut self, results: &[Node<'a>], numbers: &[String], is_timed: bool) {
        let name = self.function.title();
        let strings = self.focus.strings.iter().map(|it| format!("\"{it}\""));
        let constants: Vec<String> = numbers.iter().cloned().chain(strings).collect();
        // A clock moves by a little all by itself.
        let count = if is_timed {
            0
        } else if self.cause == Cause::Clock {
            1
        } else {
            3
        };
        let altered = ["returns far too much", "returns a slightly different value", "returns a little too little"];
        let altered =
            altered.iter().take(count).map(|what| Bug { what: format!("{name}() {what}"), effect: Effect::Altered });
        let fixed = constants.iter().map(|it| Bug { what: format!("{name}() returns {it}"), effect: Effect::Constant });
        let opening = format!("{}, {count}, [{}], (", self.call("alter"), constants.join(", "));
        let wrap = |result: &Node| {
            let first = if result.kind() == Kind::Jump { result.child(0).unwrap_or(*result) } else { *result };
            (first.prefix(&opening), result.suffix("))"))
        };
        if !results.is_empty() {
            let wraps = results.iter().map(wrap).collect();
            self.add(self.function, altered.chain(fixed).collect(), wraps);
        }
    }

    fn plant_inside(&mut self, node: Node<'a>) {
        let (language, on, shown) = (self.code.language, self.call("on"), text::one_line(node.written()));
        let parent = node.parent().unwrap_or(node);
        let is_argument = matches!(parent.kind(), Kind::Binary | Kind::Assign | Kind::Let)
            || node.passed_to().is_some_and(|call| call.text() != "!");
        let is_about_time = || names(node.statement(), TIME);
        let (what, wraps) = match node.kind() {
            _ if condition_of(parent) == Some(node) || (is_whole_comparison(node) && !is_about_time()) => {
                ("is negated".to_owned(), self.flipped(node))
            }
            _ if is_action(node) && !is_about_time() => {
                let (before, after) = match language {
                    Rust | Go => (format!("if {on}) == 0 {{ "), "; }"),
                    Python => (format!("if not {on}): "), ""),
                    _ => (format!("if (!{on})) "), ""),
                };
                ("is left out".to_owned(), self.around(node, &before, after))
            }
            Kind::Number if is_argument && language != Go && self.cause != Cause::Clock && !is_about_time() => {
                let Some(more) = node.written().parse::<u32>().ok().filter(|it| *it < 100_000 && it % 128 != 127)
                else {
                    return;
                };
                (
                    format!("is {}", more + 1),
                    self.around(node, &format!("{}, ", self.call("pick")), &format!(", {})", more + 1)),
                )
            }
            Kind::Text if is_argument && pattern(r#"^["'][\w ,;:=&?-]+["']$"#).is_match(node.written()) => {
                let other = format!("\"{}~\"", &node.text()[..char_start(node.text(), node.text().len() - 1)]);
                (format!("is {other}"), self.around(node, &format!("{}, ", self.call("pick")), &format!(", {other})")))
            }
            _ => return,
        };
        let what = format!("`{}` in {}() {what}", text::clip(&shown, 60), self.function.title());
        self.add(node, vec![Bug { what, effect: Effect::Inner }], wraps);
    }
}

/// It is code that runs, and that can be wrapped in a call.
fn is_ordinary(node: Node) -> bool {
    let is_special = |up: Node| {
        matches!(up.kind(), Kind::Attr | Kind::Template | Kind::Params)
            || (up.kind() == Kind::Let && up.language() == Rust && !up.written().starts_with("let"))
            || (up.text() == "!" && up.kind() == Kind::Call && !matches!(up.name(), "vec" | "format"))
    };
    !node.ancestors().any(is_special)
}

fn condition_of(branch: Node<'_>) -> Option<Node<'_>> {
    let condition = branch.only(Kind::If)?.child(0)?;
    let after = branch.source()[condition.extent().end..].trim_start();
    let is_whole = after.starts_with([':', '{', ')']) && !condition.written().is_empty();
    (is_whole && !condition.walk().any(|part| part.kind() == Kind::Let)).then_some(condition)
}

fn is_whole_comparison(node: Node) -> bool {
    let is_part = node.parent().is_some_and(|up| up.is_comparison());
    node.is_comparison()
        && !is_part
        && !node.text().ends_with("in")
        && node.children().all(|it| !it.written().is_empty())
}

/// A statement that has its lines to itself, in a block with braces or indentation.
fn stands_alone(statement: Node) -> bool {
    let (text, extent) = (statement.source(), statement.terminated());
    let rest = text[extent.end..].lines().next().unwrap_or_default().trim();
    statement
        .parent()
        .is_some_and(|up| up.kind() == Kind::Block && (up.language() == Python || up.written().starts_with('{')))
        && text[..extent.start].trim_end_matches([' ', '\t']).ends_with('\n')
        && (rest.is_empty() || rest.starts_with(['#', '/']) || statement.kind() != Kind::Call)
}

/// A call or an assignment that is made for its effect, and declares nothing.
fn is_action(node: Node) -> bool {
    let is_effect = match (node.unwrapped().kind(), node.text()) {
        (Kind::Call, _) => node.unwrapped().text() != "!" && !matches!(node.name(), "global" | "nonlocal" | "super"),
        (Kind::Assign, operator) => operator != "=" || node.child(0).is_some_and(|it| it.kind() != Kind::Name),
        (Kind::Unary, "go") => true,
        _ => false,
    };
    is_effect && stands_alone(node) && (node.language() != Rust || node.terminated() != node.extent())
}
