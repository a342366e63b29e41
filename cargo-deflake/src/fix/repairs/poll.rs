//! A join or a poll, in place of a sleep that stands in for other work.

use super::{Edit, Flake, Idea, Site};
use crate::model::Language::{Go, JavaScript, Python, Rust};
use crate::source::{Source, Span};

const SLEEP: &str = r"^((?:await )?(?:\w+(?:::|\.))*[sS]leep)\(|^await new Promise\(.*setTimeout\(";
/// Asking again would use up what is asked for.
const CONSUMES: &str = r"(?i)\b(try_)?(recv|next|pop|take|drain|read|shift|get_nowait|send|push|fetch_)\w*\(|<-";

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let (site, statements) = (flake.site, flake.site.statements());
    let sleeps: Vec<usize> = (0..statements.len()).filter(|&nth| site.source.has(SLEEP, &statements[nth])).collect();
    let joins = sleeps.first().and_then(|&nth| join(site, &statements[nth]));
    let polls =
        sleeps.iter().filter_map(|&nth| poll(site, &statements[nth], statements.get(nth + 1)?, nth == sleeps[0]));
    let joined = joins.map(|edits| Idea::new("join the thread in place of sleeping", edits));
    joined
        .into_iter()
        .chain([Idea::new(
            "wait until the expected state is reached, for at most 10 s, in place of a fixed sleep",
            polls.collect(),
        )])
        .collect()
}

fn join(site: Site, sleep: &Span) -> Option<Vec<Edit>> {
    let source = site.source;
    let earlier = site.statements().into_iter().filter(|statement| statement.start < sleep.start);
    let (mut edits, mut joins) = (Vec::new(), Vec::new());
    for statement in earlier {
        let start = match source.language {
            // A thread that serves in a loop never ends.
            Rust if !source.has(r"\b(loop|while|for)\b", &statement) => {
                source.first(r"^(?:let (\w+) = )?(?:std::)?thread::spawn\(", &statement)
            }
            Python if site.has(r"\b(Thread|Timer)\(") && !site.has(r"daemon|forever") => {
                source.first(r"^(\w+)\.start\(\)$", &statement)
            }
            _ => None,
        };
        let Some(start) = start else { continue };
        let name = match start.text(1) {
            "" if edits.is_empty() => site
                .free_name(&["worker", "handle"])
                .inspect(|name| edits.push(Edit::insert(source, statement.start, &format!("let {name} = "))))?,
            name => Some(name).filter(|name| !name.is_empty() && !name.starts_with('_'))?,
        };
        let later = site.statements().into_iter().find(|later| source.has(&format!(r"^{name}\.join\("), later));
        let usual = if source.language == Rust {
            format!("{name}.join().unwrap();")
        } else {
            format!("{name}.join(timeout=10)")
        };
        joins.push(later.as_ref().map_or(usual, |later| source.at(later).to_owned()));
        edits.extend(later.map(|later| Edit::remove_lines(source, &later)));
    }
    joins.first()?;
    edits.push(Edit::replace(source, sleep.clone(), &joins.join("\n")));
    Some(edits)
}

fn poll(site: Site, sleep: &Span, check: &Span, is_first: bool) -> Option<Edit> {
    let source = site.source;
    let (unmet, pause) = (unmet(source, check)?, source.first(SLEEP, sleep)?.text(1));
    let deadline = site.free_name(&["deadline", "give_up"])?;
    let text = match source.language {
        _ if source.has(CONSUMES, check) => return None,
        Rust => {
            let duration =
                source.first(r"\b(\w+::)*Duration\b", sleep).map_or("std::time::Duration", |found| found.text(0));
            let instant =
                if source.has(r"\buse [^;]*\bInstant\b", &source.whole()) { "Instant" } else { "std::time::Instant" };
            let awaited = if source.has(r"\.await;$", sleep) { ".await" } else { "" };
            format!(
                "let {deadline} = {instant}::now() + {duration}::from_secs(10);\nwhile {unmet} && {instant}::now() < {deadline} {{\n\t{pause}({duration}::from_millis(2)){awaited};\n}}"
            )
        }
        Python => {
            let clock = if source.has(r"(?m)^import time\b", &source.whole()) {
                "time.monotonic()"
            } else {
                Some("asyncio.get_running_loop().time()").filter(|_| pause.contains("asyncio"))?
            };
            format!("{deadline} = {clock} + 10\nwhile {unmet} and {clock} < {deadline}:\n\t{pause}(0.002)")
        }
        Go => format!(
            "for {deadline} := time.Now().Add(10 * time.Second); {unmet} && time.Now().Before({deadline}); {{\n\t{pause}(2 * time.Millisecond)\n}}"
        ),
        JavaScript => {
            let end = super::restore::semicolon(site);
            let start = if is_first { format!("const {deadline} = Date.now() + 10_000{end}\n") } else { String::new() };
            format!(
                "{start}while ({unmet} && Date.now() < {deadline}) {{\n\tawait new Promise((resolve) => setTimeout(resolve, 2)){end}\n}}"
            )
        }
        _ => return None,
    };
    Some(Edit::replace(source, sleep.clone(), &text))
}

/// The condition under which an assertion would fail.
fn unmet(source: &Source, check: &Span) -> Option<String> {
    let text = |span: &Span| source.at(span).split_whitespace().collect::<Vec<_>>().join(" ");
    let text = |span: &Span| if source.at(span).contains('\n') { text(span) } else { source.at(span).to_owned() };
    let arguments = |regex| source.first(regex, check).map(|found| source.arguments(found.end() - 1));
    let negated = |condition: &Span, not: &str| match source.split(condition, "==").as_slice() {
        _ if source.has(r"&&|\|\||\b(and|or|not)\b", condition) => format!("{not}({})", text(condition)),
        [one, other] => format!("{} != {}", text(one), text(other)),
        _ if source.outermost(condition).any(|(_, byte)| byte == b' ') => format!("{not}({})", text(condition)),
        _ => format!("{not}{}", text(condition)).trim_start_matches("!!").to_owned(),
    };
    if let Some([one, other, ..]) = arguments(r"^(assert_eq!|self\.assertEqual)\(").as_deref() {
        return Some(format!("{} != {}", text(one), text(other)));
    }
    if let Some([_, one, other]) = arguments(r"^[\w.]*[eE]qual\w*\(").as_deref().filter(|_| source.language == Go) {
        return Some(format!("{} != {}", text(one), text(other)));
    }
    match source.language {
        Rust => Some(negated(arguments(r"^assert!\(")?.first()?, "!")),
        Python => {
            Some(negated(source.split(&(source.first(r"^assert\s", check)?.end()..check.end), ",").first()?, "not "))
        }
        Go => source.first(r"^if ([^;{|]+) \{\s*t\.(Fatal|Error)", check).map(|found| found.text(1).to_owned()),
        _ => source
            .first(r"^expect\((.+)\)\.toBe\((.+)\);?$", check)
            .map(|found| format!("{} !== {}", found.text(1), found.text(2))),
    }
}
