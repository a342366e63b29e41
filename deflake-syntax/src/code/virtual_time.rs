//! Where a clock is faked: paused runtimes, fake timers, frozen dates and patched sleeps.

use std::collections::HashMap;

use super::Clock::{self, Blocking, Calendar, Monotonic, Timer};
use super::{Code, Value, mentions};
use crate::Language;
use crate::syntax::{Kind, Node};

const EVERY_CLOCK: &[Clock] = &[Calendar, Monotonic, Timer, Blocking];
const JS_TIMERS: &[Clock] = &[Calendar, Monotonic, Timer];

#[derive(Clone, Copy)]
pub(super) struct Switch {
    /// The id from which it holds.
    from: usize,
    clocks: &'static [Clock],
    fake: bool,
}

/// The switches of each scope, by its id, in source order.
pub(super) type Switches = HashMap<usize, Vec<Switch>>;

impl<'a> Code<'a> {
    pub fn is_faked(&self, node: Node<'a>, clock: Clock) -> bool {
        self.faked_within(node, clock, 2)
    }

    fn faked_within(&self, node: Node<'a>, clock: Clock, callers: u8) -> bool {
        let switches = self.switches.get_or_init(|| self.find_switches());
        if switches.is_empty() {
            return false;
        }
        let latest = |scope: Node| {
            let list = switches.get(&scope.id)?;
            list[..list.partition_point(|switch| switch.from <= node.id)]
                .iter()
                .rev()
                .take(64)
                .find(|switch| switch.clocks.contains(&clock))
        };
        if let Some(switch) = node.ancestors().find_map(latest) {
            return switch.fake;
        }
        // A helper runs on the clock of its callers.
        let helper = node.ancestors().filter(|up| up.kind() == Kind::Function).find_map(|up| self.variable_of(up));
        helper.is_some_and(|helper| {
            callers > 0
                && !helper.uses.is_empty()
                && helper.uses.iter().take(16).all(|&call| self.faked_within(call, clock, callers - 1))
        })
    }

    fn find_switches(&self) -> Switches {
        let mut switches = Switches::new();
        let mut add = |scope: Node, switch: Switch| switches.entry(scope.id).or_default().push(switch);
        let mut helpers = HashMap::new();
        for node in self.root.walk() {
            let Some((clocks, fake)) = self.switch(node) else { continue };
            let (scope, from) = self.reach(node, fake);
            add(scope, Switch { from, clocks, fake });
            // A fixture or helper that leaves the clock faked does so for those that use it.
            if let Some(function) =
                node.function().filter(|function| !function.text().is_empty() || self.bound_to(*function).is_some())
            {
                let yields = self.language == Language::Python;
                if fake && (scope == function || yields) {
                    helpers.insert(super::function_name(function), clocks);
                } else if !yields {
                    helpers.remove(super::function_name(function));
                }
            }
        }
        for node in self.root.walk().filter(|_| !helpers.is_empty()) {
            let is_fixture = node.parent().is_some_and(|up| up.kind() == Kind::Params) || node.kind() == Kind::Text;
            let name = if node.kind() == Kind::Call { node.name() } else { node.text() };
            if let Some(&clocks) = helpers.get(name).filter(|_| is_fixture || self.local_callee(node).is_some()) {
                let (scope, from) = self.reach(node, true);
                add(scope, Switch { from, clocks, fake: true });
            }
        }
        switches.values_mut().for_each(|list| list.sort_by_key(|switch| switch.from));
        switches
    }

    /// The scope that a switch at this node governs, and the id from which it does.
    fn reach(&self, node: Node<'a>, fake: bool) -> (Node<'a>, usize) {
        if node.kind() == Kind::Call
            && matches!(node.name(), "Test" | "Run" | "runTest" | "runBlockingTest" | "withFakeTimers")
        {
            return (node, 0);
        }
        let function = node.function();
        let for_others = function.filter(|&function| fake && is_setup(function));
        if let Some(setup) = for_others {
            let owner = setup.ancestors().find(|up| matches!(up.kind(), Kind::Function | Kind::Class));
            return (owner.unwrap_or(self.root), 0);
        }
        let mut below = node;
        for up in node.local_ancestors() {
            match up.kind() {
                Kind::Attr => return (up.parent().unwrap_or(up), 0),
                Kind::With if below.next_sibling().is_some() => return (up, 0),
                Kind::Class => return (up, 0),
                _ => below = up,
            }
        }
        function.map_or((self.root, if self.language == Language::Python { 0 } else { node.id }), |function| {
            (function, node.id)
        })
    }

    /// The clocks that this node fakes (`true`) or makes real again.
    fn switch(&self, node: Node<'a>) -> Option<(&'static [Clock], bool)> {
        if self.language == Language::Python {
            return self.python_switch(node);
        }
        let is_true = |flag: Option<Node>| flag.is_some_and(|flag| flag.text() == "true");
        let on = |owners: &[&str]| node.chain().skip(1).any(|owner| mentions(owner, owners));
        let simulators = ["turmoil", "madsim", "loom", "shuttle"];
        Some(match (self.language, node.kind(), node.name()) {
            (Language::Rust, Kind::Pair, _) if node.text() == "start_paused" && is_true(node.child(0)) => {
                (&[Timer], true)
            }
            (Language::Rust, Kind::Attr, _) if node.child(0)?.chain().any(|name| simulators.contains(&name)) => {
                return Some((EVERY_CLOCK, true));
            }
            (_, kind, _) if kind != Kind::Call => return None,
            (Language::Rust, _, "start_paused") if is_true(node.arg(0)) => (&[Timer], true),
            (Language::Rust, _, _) => {
                let path = self.path(node)?.text;
                match path.strip_prefix("crate.").unwrap_or(&path).trim_start_matches("tokio.") {
                    "time.pause" | "pause"
                        if node.arg(0).is_none() && (path != "pause" || self.is(node, &["tokio.time.pause"])) =>
                    {
                        (&[Timer], true)
                    }
                    "time.resume" => (&[Timer], false),
                    path if simulators.contains(&path.split('.').next()?) => (&[Timer], true),
                    _ => return None,
                }
            }
            (Language::Go, _, "Test" | "Run") if self.is(node, &["testing/synctest.Test", "testing/synctest.Run"]) => {
                (EVERY_CLOCK, true)
            }
            (Language::JavaScript, _, "useFakeTimers" | "withFakeTimers") => (faked_by(node.arg(0), "toFake"), true),
            (Language::JavaScript, _, "enable") if on(&["timers"]) => (faked_by(node.arg(0), "apis"), true),
            (Language::JavaScript, _, "install") if on(&["timers", "clock", "lolex"]) => {
                (faked_by(node.arg(0), "toFake"), true)
            }
            (Language::JavaScript, _, "setSystemTime" | "mockDate" | "setFixedTime") => (&[Calendar], true),
            (Language::JavaScript, _, "set" | "freeze") if on(&["mockdate", "timekeeper"]) => (&[Calendar], true),
            (Language::JavaScript, _, "spyOn" | "stub" | "method")
                if matches!(node.arg(0)?.text(), "Date") || node.arg(1)?.text() == "Date" =>
            {
                (&[Calendar], true)
            }
            (Language::JavaScript, _, "useRealTimers") => (JS_TIMERS, false),
            (Language::JavaScript, _, "restore" | "uninstall" | "reset") if on(&["clock", "timers", "mockdate"]) => {
                (JS_TIMERS, false)
            }
            (Language::Kotlin, _, "runTest" | "runBlockingTest") => (&[Timer], true),
            (Language::Java | Language::Kotlin, _, "mockStatic" | "mockkStatic")
                if node.arg(0)?.chain().any(|class| mentions(class, &["date", "time", "instant", "clock"])) =>
            {
                (&[Calendar], true)
            }
            _ => return None,
        })
    }

    fn python_switch(&self, node: Node<'a>) -> Option<(&'static [Clock], bool)> {
        let is_fixture =
            node.parent()?.kind() == Kind::Params || node.passed_to().is_some_and(|call| call.name() == "usefixtures");
        if is_fixture {
            return Some(match node.text() {
                "freezer" | "time_machine" | "frozen_time" => (&[Calendar, Monotonic], true),
                "autojump_clock" | "mock_clock" | "looptime" => (&[Timer], true),
                _ => return None,
            });
        }
        if node.kind() == Kind::Attr && node.name() == "looptime" {
            return Some((&[Timer], true));
        }
        let call = node.only(Kind::Call)?;
        let freezes = matches!(call.name(), "freeze_time" | "time_machine")
            || self.is(call, &["freezegun.freeze_time", "time_machine.travel", "pendulum.travel_to"]);
        if freezes {
            return Some((&[Calendar, Monotonic], true));
        }
        if call.name() == "stop" && mentions(call.receiver()?.name(), &["freez", "travel"]) {
            return Some((&[Calendar, Monotonic], false));
        }
        if !call.chain().take(2).any(|name| matches!(name, "patch" | "setattr")) {
            return None;
        }
        let target = match self.value(call.arg(0)?) {
            Some(Value::Text(dotted)) => dotted,
            _ => format!("{}.{}", self.path(call.arg(0)?)?.text, call.arg(1)?.text()),
        };
        let patched: [(&str, &'static [Clock]); 6] = [
            ("time.sleep", &[Blocking]),
            ("asyncio.sleep", &[Timer]),
            ("time.time", &[Calendar]),
            ("datetime.datetime", &[Calendar]),
            ("timezone.now", &[Calendar]),
            ("time.monotonic", &[Monotonic]),
        ];
        patched.into_iter().find(|(name, _)| target.ends_with(name)).map(|(_, clocks)| (clocks, true))
    }
}

/// The clocks that JavaScript's fake timers cover, which an option can narrow.
fn faked_by(options: Option<Node>, key: &str) -> &'static [Clock] {
    let Some(list) = options.and_then(|options| options.field(key)?.only(Kind::List)) else { return JS_TIMERS };
    let lists = |name: &str| list.children().any(|item| item.text() == name);
    match (lists("Date"), lists("setTimeout")) {
        (true, true) => JS_TIMERS,
        (true, false) => &[Calendar],
        (false, true) => &[Timer],
        (false, false) => &[],
    }
}

/// Whether the framework runs this function before each test around it.
fn is_setup(function: Node) -> bool {
    let is_hook =
        |name: &str| matches!(name, "before" | "beforeEach" | "beforeAll" | "Before" | "BeforeEach" | "BeforeAll");
    let autouse = |attr: Node| attr.field("autouse").is_some_and(|flag| flag.text() == "True");
    matches!(
        function.text(),
        "setUp" | "asyncSetUp" | "setUpClass" | "setup" | "setup_method" | "setup_class" | "setup_module"
    ) || function.passed_to().is_some_and(|call| is_hook(call.name()))
        || function.attrs().any(|attr| is_hook(attr.name()) || autouse(attr))
}
