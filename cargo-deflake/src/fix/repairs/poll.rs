//! A poll, in place of a sleep that stands in for other work.

use deflake_syntax::Language::{Go, JavaScript, Python, Rust};
use deflake_syntax::{Check, Edit, Kind, Node};

use super::{Flake, Idea, free_name, idea, imports, names, narrowed};
use crate::fix::project::sources_of;
use crate::text::pattern;

/// Asking again would use up what is asked for.
const CONSUMES: &str = r"(?i)^(try_)?(recv|next|pop|take|drain|shift|send|push|fetch_)|^(read|readline|get_nowait|<-)$";
const HELPERS: &str = r"(?i)^_?(wait_?(until|for)(_?condition|_?true)?|eventually|poll_?until)$";

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let idea = |(is_narrow, is_for_all): (bool, bool)| {
        let sleeps = sleeps(flake, is_narrow).into_iter().enumerate();
        let edits =
            sleeps.filter_map(|(nth, sleep)| Wait::of(flake, sleep, nth)?.edits(is_for_all)).flatten().collect();
        Idea::new(
            "wait until the expected state is reached, with a deadline of seconds, in place of a fixed sleep",
            edits,
        )
    };
    [(true, false), (false, false), (false, true)].map(idea).into()
}

/// The sleeps in the test's own thread that are in no poll. With `is_narrow`, the last one before the failure.
pub fn sleeps<'a>(flake: &Flake<'a>, is_narrow: bool) -> Vec<Node<'a>> {
    let is_fixed = |node: &Node<'a>| {
        let is_whole = |sleep: &deflake_syntax::code::Sleep| {
            node.statement().unwrapped() == sleep.future.unwrap_or(*node).unwrapped()
                || sleep.future.and_then(Node::parent) == Some(node.statement())
        };
        let is_elsewhere = node.ancestors().any(|up| up.kind() == Kind::Call && up.name().contains("spawn"));
        let is_polling = node.local_ancestors().any(|up| up.kind() == Kind::Loop && up.text() != "each");
        !is_elsewhere
            && !is_polling
            && flake
                .code(*node)
                .sleep(*node)
                .is_some_and(|sleep| is_whole(&sleep) || sleep.future.is_some_and(|it| it.text() == "new"))
    };
    let all: Vec<Node> = flake.nodes().filter(is_fixed).collect();
    let leads_to_failure = |sleep: &Node| {
        let start = flake.code(*sleep).sleep(*sleep).and_then(|it| it.future).unwrap_or(*sleep);
        start
            .later_statements()
            .take_while(|later| !all.iter().any(|it| later.contains(*it)))
            .any(|it| flake.has_failed_at(it))
    };
    let proved = narrowed(narrowed(all.clone(), leads_to_failure), |sleep| flake.points_at(*sleep));
    if is_narrow { proved } else { all }
}

struct Wait<'a, 'f> {
    flake: &'f Flake<'a>,
    sleep: Node<'a>,
    statement: Node<'a>,
    /// The statements after it, with those of plain blocks in their place.
    later: Vec<Node<'a>>,
    deadline: &'static str,
}

impl<'a, 'f> Wait<'a, 'f> {
    fn of(flake: &'f Flake<'a>, sleep: Node<'a>, nth: usize) -> Option<Self> {
        let statement = flake.code(sleep).sleep(sleep)?.future.unwrap_or(sleep).statement();
        let opened = |statement: Node<'a>| match statement.kind() {
            Kind::Block | Kind::With => statement.statements(),
            _ => vec![statement],
        };
        // JavaScript declares a name only once in a block.
        let names = &["deadline", "giveUp", "giveUpAt"][if flake.language == JavaScript { nth.min(2) } else { 0 }..];
        let deadline = free_name(
            statement.function()?,
            if flake.language == JavaScript { names } else { &["deadline", "give_up"] },
        )?;
        Some(Wait { flake, sleep, statement, later: statement.later_statements().flat_map(opened).collect(), deadline })
    }

    fn edits(&self, is_for_all: bool) -> Option<Vec<Edit>> {
        let code = self.flake.code(self.sleep);
        let is_observation =
            |it: &&Node<'a>| it.binding().is_some() || code.check(**it).is_some() || it.kind() == Kind::Let;
        let observations: Vec<Node> = self.later.iter().take_while(is_observation).copied().collect();
        let calls = || observations.iter().chain(self.later.get(observations.len())).flat_map(|it| it.calls());
        if let Some(connect) =
            calls().find(|call| matches!(call.name(), "connect" | "create_connection" | "open_connection"))
        {
            return self.connected(connect);
        }
        if let Some(take) =
            calls().find(|call| matches!(call.name(), "try_recv" | "get_nowait") && call.arg(0).is_none())
        {
            let blocking = match self.flake.language {
                _ if self.is_async() => None,
                Rust => Some(format!("recv_timeout({}::from_secs(10))", self.duration())),
                _ => Some("get(timeout=10)".to_owned()),
            };
            return Some(vec![
                self.statement.remove(),
                take.replace(&format!("{}.{}", take.receiver()?.quoted(), blocking?)),
            ]);
        }
        let mut checks: Vec<Check> = observations.iter().filter_map(|it| code.check(*it)).collect();
        if !is_for_all {
            checks = narrowed(checks, |check| self.flake.has_failed_at(check.node)).into_iter().take(1).collect();
        }
        let is_repeatable = |check: &Check<'a>| {
            let parts = check.operands.iter().flat_map(|&it| sources_of(code, it)).filter(|it| it.id > self.sleep.id);
            !parts
                .into_iter()
                .any(|it| it.kind() != Kind::Text && it.kind() != Kind::Name && pattern(CONSUMES).is_match(it.text()))
        };
        let first = checks.first().filter(|_| checks.iter().all(is_repeatable))?;
        if self.flake.language == JavaScript && imports(self.sleep.root(), "vitest.vi") && observations[0] == first.node
        {
            return Some(vec![
                self.statement.remove(),
                first.node.replace(&format!("await vi.waitFor(() => {}, 4000)", first.node.quoted())),
            ]);
        }
        let joined = |passes: bool| {
            let each = checks.iter().map(|check| self.condition(check, passes)).collect::<Option<Vec<_>>>()?;
            let word =
                [[" || ", " && "], [" or ", " and "]][usize::from(self.flake.language == Python)][usize::from(passes)];
            Some(if each.len() > 1 && !passes { format!("({})", each.join(word)) } else { each.join(word) })
        };
        if let Some(helper) = self.helper() {
            let closure = match self.flake.language {
                Python => format!("lambda: {}", joined(true)?),
                Rust => format!("|| {}", joined(true)?),
                _ => format!("() => {}", joined(true)?),
            };
            let awaited = if self.is_async() { "await " } else { "" };
            return Some(vec![self.statement.replace(&format!("{awaited}{}({closure})", helper.title()))]);
        }
        let (unmet, [start, in_time, pause]) = (joined(false)?, self.timing()?);
        self.replaced(&match self.flake.language {
            Rust => format!("{start}\nwhile {unmet} && {in_time} {{\n\t{pause}\n}}"),
            Python => format!("{start}\nwhile {unmet} and {in_time}:\n\t{pause}"),
            Go => format!("for {start}; {unmet} && {in_time}; {{\n\t{pause}\n}}"),
            _ => format!("{start}\nwhile ({unmet} && {in_time}) {{\n\t{pause}\n}}"),
        })
    }

    fn replaced(&self, lines: &str) -> Option<Vec<Edit>> {
        let needs_time = self.flake.language == Python && lines.contains("time.monotonic");
        let import = if needs_time { idea::import(self.sleep.root(), "time", "import time") } else { Vec::new() };
        Some([vec![self.statement.replace_statement(lines)], import].concat())
    }

    fn is_async(&self) -> bool {
        self.statement.walk().any(|it| it.is(Kind::Unary, "await"))
    }

    fn duration(&self) -> &'a str {
        let spelled = self.sleep.walk().find(|it| it.text() == "Duration").map(Node::written);
        spelled.unwrap_or(if imports(self.sleep.root(), "std.time.Duration") {
            "Duration"
        } else {
            "std::time::Duration"
        })
    }

    /// The statement that sets the deadline, the condition that it has not passed, and a short pause.
    fn timing(&self) -> Option<[String; 3]> {
        let (deadline, callee) = (self.deadline, self.sleep.child(0)?.written());
        let is_own = !self.flake.project.definitions(self.sleep).is_empty() || self.sleep.name() != "sleep";
        let (now, ten, pause) = match self.flake.language {
            Rust => {
                let is_imported = |it: Node| {
                    it.is(Kind::Import, "std.time.Instant")
                        && it.statement().parent().is_some_and(|up| up.contains(self.sleep))
                };
                let instant = if self.sleep.root().walk().any(is_imported) { "Instant" } else { "std::time::Instant" };
                let callee = if is_own && !self.is_async() { "std::thread::sleep" } else { callee };
                let (duration, awaited) = (self.duration(), if self.is_async() { ".await" } else { "" });
                (
                    format!("{instant}::now()"),
                    format!("{duration}::from_secs(10)"),
                    format!("{callee}({duration}::from_millis(2)){awaited};"),
                )
            }
            Python => {
                let pause = if self.is_async() {
                    format!("await {callee}")
                } else if is_own {
                    "time.sleep".to_owned()
                } else {
                    callee.to_owned()
                };
                ("time.monotonic()".to_owned(), "10".to_owned(), format!("{pause}(0.002)"))
            }
            Go => {
                let start = format!("{deadline} := time.Now().Add(10 * time.Second)");
                return Some([
                    start,
                    format!("time.Now().Before({deadline})"),
                    "time.Sleep(2 * time.Millisecond)".to_owned(),
                ]);
            }
            _ => {
                // Within the 5 s that these frameworks give a test, so that the assertion is what fails.
                let pause = format!("await new Promise((resolve) => setTimeout(resolve, 2)){}", self.sleep.semicolon());
                ("Date.now()".to_owned(), "4000".to_owned(), pause)
            }
        };
        Some([self.sleep.declaration(deadline, &format!("{now} + {ten}")), format!("{now} < {deadline}"), pause])
    }

    fn condition(&self, check: &Check<'a>, passes: bool) -> Option<String> {
        // A file that is not there yet is only a reason to wait on.
        if let (Rust, Some((actual, expected))) = (self.flake.language, check.equated())
            && actual != actual.unwrapped()
            && let read = self.flake.code(actual).follow(actual.unwrapped())
            && read.name().starts_with("read")
        {
            let not = if passes { "" } else { "!" };
            return Some(format!("{not}{}.is_ok_and(|read| read == {})", self.inlined(read), self.inlined(expected)));
        }
        check.condition(passes, |operand| self.inlined(operand))
    }

    /// An expression, with the variables that are only bound after the sleep replaced by their values.
    fn inlined(&self, node: Node<'a>) -> String {
        let (code, mut text, mut done) = (self.flake.code(node), String::new(), node.extent().start);
        for name in node.walk().filter(|it| it.kind() == Kind::Name) {
            let value = code
                .variable(name)
                .and_then(|it| it.value_at(name))
                .filter(|it| it.id > self.sleep.id && it.end() <= name.id);
            let Some(value) = value.filter(|it| it.function() == self.statement.function()) else { continue };
            let needs_brackets = name != node
                && (value.is_loose()
                    || value.written().starts_with(['*', '&'])
                    || value.written().starts_with("await"));
            let inner = self.inlined(value);
            text.extend([
                &node.source()[done..name.span().start],
                &if needs_brackets { format!("({inner})") } else { inner },
            ]);
            done = name.span().end;
        }
        text.push_str(&node.source()[done..node.extent().end]);
        pattern(r"\r?\n\s*(\.)|\r?\n\s*")
            .replace_all(&text, |found: &regex::Captures| found.get(1).map_or(" ", |_| "."))
            .into_owned()
    }

    /// The file's own function for this, if it needs only the condition.
    fn helper(&self) -> Option<Node<'a>> {
        let fits = |function: &Node| {
            let signature = function.signature().map_or("", Node::written);
            let first = function.params().next().map_or("", Node::text);
            function.params().count() == 1 + signature.matches('=').count()
                && function.calls().any(|call| call.name() == first)
                && function.head().contains("async") == self.is_async()
                && (self.flake.language != Rust || !self.is_async())
        };
        let imported = self.sleep.root().walk().filter(|it| it.kind() == Kind::Import).filter_map(|it| it.child(0));
        let imported = imported
            .filter(|name| pattern(HELPERS).is_match(name.text()))
            .flat_map(|name| self.flake.project.definitions(name));
        let own =
            self.flake.project.source_of(self.sleep).functions().filter(|it| pattern(HELPERS).is_match(it.title()));
        own.chain(imported).find(fits).filter(|_| self.flake.language != Go)
    }

    /// Connects until the server is there.
    fn connected(&self, connect: Node<'a>) -> Option<Vec<Edit>> {
        let (statement, [start, in_time, pause]) = (connect.statement(), self.timing()?);
        let attempt = match self.flake.language {
            Rust => {
                let unwrapped = connect
                    .ancestors()
                    .take_while(|up| up.unwrapped() == connect || up.kind() == Kind::Member)
                    .filter(|up| up.unwrapped() == connect)
                    .last()?;
                let call = format!("{}{}", connect.quoted(), if self.is_async() { ".await" } else { "" });
                let arms = format!(
                    "Ok(stream) => break stream,\n\t\tErr(error) => assert!({in_time}, \"cannot connect: {{:?}}\", error),"
                );
                statement.binding().filter(|(_, value)| *value == unwrapped)?;
                unwrapped.replace(&format!("loop {{\n\tmatch {call} {{\n\t\t{arms}\n\t}}\n\t{pause}\n}}"))
            }
            Python if statement.kind() != Kind::With && !names(statement, "^assert") => {
                let (late, inner) = (in_time.replace('<', ">"), statement.quoted().replace('\n', "\n\t\t"));
                statement.replace(&format!("while True:\n\ttry:\n\t\t{inner}\n\t\tbreak\n\texcept OSError:\n\t\tif {late}:\n\t\t\traise\n\t\t{pause}"))
            }
            _ => return None,
        };
        Some([self.replaced(&start)?, vec![attempt]].concat())
    }
}
