//! Tells a narrowed schedule in the project's own lines: the two operations that race, and the few around them.

use std::collections::BTreeSet;

use super::places::own_file;
use super::race::Narrowed;
use crate::model::schedule::{Event, Op, Trace, thread_name};
use crate::model::{Resource, Trial, Unit};
use crate::report::diagnosis::{Move, Place};
use crate::sources::Sources;
use crate::sys::{Frame, Symbols};

/// How far back to look for a line of the project's, from an operation that has none.
const LOOK_BACK: usize = 200;
const MOST_STUCK: usize = 4;

pub struct Teller<'a> {
    pub sources: &'a Sources,
    pub unit: &'a Unit,
    pub trial: &'a Trial,
    pub test: usize,
    pub trace: &'a Trace,
    pub symbols: &'a Symbols,
}

#[derive(Default)]
pub struct Story {
    /// Such as `the test reads at a.rs:5 before thread 1 writes at a.rs:9`.
    pub order: Option<String>,
    pub moves: Vec<Move>,
    pub places: Vec<Place>,
    /// The statics that the operations which race are on.
    pub statics: Vec<Resource>,
    /// One call from the test into the product goes wrong only if it is interrupted in the middle.
    pub is_product_bug: bool,
}

/// An event in the project's own code.
struct Spot {
    /// Innermost first, and not empty.
    lines: Vec<(String, u32)>,
    /// The function outside the project that the innermost line calls.
    callee: Option<String>,
}

impl Teller<'_> {
    pub fn tell(&self, narrowed: &Narrowed) -> Story {
        let events = &self.trace.events;
        let holds = &narrowed.schedule.holds;
        let (mut shown, mut pair, mut opener) = (BTreeSet::new(), None, None);
        for (nth, hold) in holds.iter().enumerate() {
            let is_own =
                |op: Op| move |it: &Event| it.op == op && it.thread == hold.thread && it.step == hold.step & !1;
            let Some(held) = events.iter().position(is_own(Op::Held)) else { continue };
            let released = events.iter().position(is_own(Op::Released));
            // A test that ends during the hold leaves no more of that thread than where it was held.
            let late = released.and_then(|at| self.first_after(at, hold.thread)).unwrap_or(held);
            if nth + 1 < holds.len() {
                shown.extend(self.last_before(held, |it| it.thread == hold.thread));
                continue;
            }
            opener = narrowed.too_early.and_then(|step| self.operation(hold.thread, step));
            let decisive = released.filter(|_| narrowed.schedule.stall().is_none()).and_then(|at| {
                let (thread, step) = ((events[at].address >> 32) as u32, events[at].address as u32);
                self.operation(thread, step).map(|it| (it, at))
            });
            let is_meanwhile = |it: &Event| it.thread != hold.thread && self.spot(it).is_some();
            let early = match decisive {
                Some((at, _)) => self.placed(at),
                None => self.last_before(released.unwrap_or(events.len()), is_meanwhile).filter(|&at| at > held),
            };
            pair = early.zip(self.placed(late)).filter(|&(early, late)| events[early].thread != events[late].thread);
        }
        shown.extend(opener.and_then(|at| self.placed(at)));
        let pair = pair.map(|(early, late)| if narrowed.passes { [late, early] } else { [early, late] });
        let is_context = |at: &usize| pair.is_some_and(|pair| !pair.contains(at)) && !narrowed.passes;
        let stuck = (0..events.len()).filter(|&at| events[at].op == Op::Stuck && self.spot(&events[at]).is_some());
        let (racing, stuck) = (Vec::from_iter(pair.into_iter().flatten()), stuck.take(MOST_STUCK).collect::<Vec<_>>());
        let all = shown.into_iter().filter(is_context).chain(racing.iter().chain(&stuck).copied());
        let mut moves: Vec<Move> = all.filter_map(|at| self.describe(&events[at], racing.contains(&at))).collect();
        moves.dedup_by(|next, last| {
            (&next.thread, &next.file, next.line, &next.what) == (&last.thread, &last.file, last.line, &last.what) && {
                last.races |= next.races;
                true
            }
        });
        let place = |at: usize| self.place(&events[at]);
        let phrase = |it: &Move| format!("{} {} at {}:{}", it.thread, it.what, it.file, it.line);
        let statics = racing.iter().map(|&at| &events[at]).filter(|it| it.is_static);
        Story {
            statics: statics.filter_map(|it| self.symbols.name(it.address)).map(Resource::Static).collect(),
            order: pair.map(|_| moves.iter().filter(|it| it.races).map(phrase).collect::<Vec<_>>().join(" before ")),
            places: if racing.is_empty() { &stuck } else { &racing }.iter().copied().filter_map(place).collect(),
            is_product_bug: !narrowed.passes
                && narrowed.schedule.stall().is_none()
                && pair.zip(opener).is_some_and(|([early, late], opener)| self.breaks_one_call([opener, early, late])),
            moves,
        }
    }

    /// The operation that a step is just before or just after.
    fn operation(&self, thread: u32, step: u32) -> Option<usize> {
        self.trace.events.iter().rposition(|it| it.op.is_operation() && (it.thread, it.step) == (thread, step & !1))
    }

    fn first_after(&self, at: usize, thread: u32) -> Option<usize> {
        let events = &self.trace.events;
        (at..events.len()).find(|&at| events[at].thread == thread && events[at].op.is_operation())
    }

    fn last_before(&self, at: usize, is_it: impl Fn(&Event) -> bool) -> Option<usize> {
        let events = &self.trace.events;
        (at.saturating_sub(LOOK_BACK)..at)
            .rfind(|&at| events[at].op.is_operation() && is_it(&events[at]) && self.spot(&events[at]).is_some())
    }

    /// The event if it has a line of the project's, or else its thread's last one that has.
    fn placed(&self, at: usize) -> Option<usize> {
        let event = &self.trace.events[at];
        self.spot(event).map(|_| at).or_else(|| self.last_before(at, |it| it.thread == event.thread))
    }

    fn spot(&self, event: &Event) -> Option<Spot> {
        let frames: Vec<Frame> =
            self.trace.frames.get(&event.site)?.iter().flat_map(|&at| self.symbols.frames(at)).collect();
        let own =
            |frame: &Frame| Some((own_file(&self.sources.root, &frame.file)?, frame.line)).filter(|_| frame.line > 0);
        let first = frames.iter().position(|frame| own(frame).is_some())?;
        // libtest calls a test through a closure that is named after it, and that has the line of its heading.
        let is_wrapper = |at: usize| {
            let [inner, outer] = [at - 1, at].map(|at| frames[at].function.as_deref().unwrap_or_default());
            outer.strip_suffix("::{{closure}}") == Some(inner)
        };
        let calls = (first..frames.len()).filter(|&at| at == first || !is_wrapper(at));
        let mut lines: Vec<_> = calls.filter_map(|at| own(&frames[at])).collect();
        lines.dedup();
        // A library has one clock for all its callers, so the test's own line says more.
        if let Some(at) =
            lines.iter().position(|(file, line)| event.op == Op::Clock && !self.sources.is_product(file, *line))
            && at > 0
        {
            return Some(Spot { lines: lines.split_off(at), callee: None });
        }
        Some(Spot { lines, callee: first.checked_sub(1).and_then(|inner| frames[inner].function.clone()) })
    }

    fn name(&self, thread: u32) -> String {
        match self.trial.tests.get(thread as usize).filter(|_| self.trial.tests.len() > 1) {
            Some(&test) if test == self.test => thread_name(0),
            Some(_) => "the culprit".to_owned(),
            None => thread_name(thread),
        }
    }

    fn describe(&self, event: &Event, races: bool) -> Option<Move> {
        let Spot { lines, callee } = self.spot(event)?;
        let callee = callee.filter(|name| !name.contains("sync::atomic"));
        let what = match (event.op, callee.as_deref().map(short_name)) {
            (Op::Stuck, _) if event.address != 0 => format!("waits for {} to end", self.name(event.address as u32 - 1)),
            (Op::Stuck, callee) => {
                format!("waits for ever{}", callee.map(|it| format!(" in {it}")).unwrap_or_default())
            }
            (_, Some(dropped)) if callee.is_some_and(|name| name.contains("drop_in_place")) => {
                format!("drops {dropped}")
            }
            (_, Some(callee)) => format!("calls {callee}"),
            (Op::Read, None) => "reads".to_owned(),
            (Op::Write | Op::CountUp | Op::CountDown, None) => "writes".to_owned(),
            (Op::Wake, None) => "wakes those that wait".to_owned(),
            (Op::Wait | Op::Poll | Op::Join | Op::Sleep, None) => "waits".to_owned(),
            (Op::Receive, None) => "receives".to_owned(),
            (Op::Clock, None) => "measures time".to_owned(),
            (Op::Send, None) => "sends".to_owned(),
            (_, None) => "goes on".to_owned(),
        };
        let caller = lines.get(1).map(|(file, line)| format!("{file}:{line}"));
        let (file, line) = lines.into_iter().next()?;
        Some(Move { thread: self.name(event.thread), what, file, line, caller, races })
    }

    fn place(&self, event: &Event) -> Option<Place> {
        let Move { thread, what, file, line, caller, .. } = self.describe(event, false)?;
        let is_spawn = |it: &&Event| it.op == Op::Spawn && it.address == u64::from(event.thread);
        let start =
            self.trace.events.iter().find(is_spawn).and_then(|spawn| self.spot(spawn)?.lines.into_iter().next());
        let start = start.map(|(file, line)| format!("{file}:{line}"));
        let caller = caller.filter(|caller| Some(caller) != start.as_ref()).map(|at| format!(", called from {at}"));
        let thread = (event.thread as usize >= self.trial.tests.len()).then(|| format!(", in {thread}"));
        let start = start.map(|at| format!(" (started at {at})"));
        let what = [Some(what), caller, thread, start].into_iter().flatten().collect::<String>();
        let test = self.trial.tests.get(event.thread as usize).copied().unwrap_or(self.test);
        Some(Place { file, line, what, test: self.unit.tests[test].id.clone(), state: None })
    }

    /// Holding the thread before `opener` or after `late` passes. If both are inside one call that the test makes, no
    /// order of the test's own calls explains the failure.
    fn breaks_one_call(&self, [opener, early, late]: [usize; 3]) -> bool {
        let from_the_test = |at: usize| {
            let lines = self.spot(&self.trace.events[at])?.lines;
            let inside = lines.iter().take_while(|(file, line)| self.sources.is_product(file, *line)).count();
            (inside > 0).then(|| lines[inside..].to_vec())
        };
        let is_one_visit = || {
            let (events, site) = (&self.trace.events, self.trace.events[late].site);
            events[opener].site != site
                && !events[opener..late].iter().any(|it| it.op.is_operation() && it.site == site)
        };
        let call = from_the_test(late).filter(|callers| !callers.is_empty());
        call.is_some()
            && from_the_test(opener) == call
            && from_the_test(early).is_some()
            && opener < late
            && is_one_visit()
    }
}

/// `Mutex::lock` for `std::sync::Mutex<T>::lock`, and the type alone for the code that drops one.
fn short_name(function: &str) -> String {
    let dropped = function.split_once("drop_in_place<").map(|(_, inner)| inner);
    if dropped.is_some_and(|dropped| dropped.ends_with("}}>")) {
        return "what a closure holds".to_owned();
    }
    let (mut depth, mut plain) = (0_u32, String::new());
    let name = dropped.unwrap_or(function);
    // In `<Type as Trait>::method`, the type says more.
    let name = name
        .strip_prefix('<')
        .and_then(|rest| Some(format!("{}::{}", rest.split_once(" as ")?.0, rest.rsplit_once(">::")?.1)))
        .unwrap_or(name.to_owned());
    for letter in name.chars() {
        match letter {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            _ if depth == 0 && letter != '&' => plain.push(letter),
            _ => {}
        }
    }
    let parts: Vec<&str> = plain.split("::").filter(|part| !part.is_empty() && !part.starts_with('{')).collect();
    let has_type =
        dropped.is_none() && parts.iter().nth_back(1).is_some_and(|part| part.starts_with(char::is_uppercase));
    parts[parts.len().saturating_sub(1 + usize::from(has_type))..].join("::")
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_function_is_named_by_its_type_and_itself() {
        let names = [
            ("std::sync::poison::mutex::Mutex<T>::lock", "Mutex::lock"),
            ("<&std::net::tcp::TcpStream as std::io::Read>::read", "TcpStream::read"),
            ("<alloc::sync::Arc<T,A> as core::ops::drop::Drop>::drop", "Arc::drop"),
            ("tokio::sync::mutex::Mutex<T>::lock::{{closure}}", "Mutex::lock"),
            ("core::ptr::drop_in_place<std::sync::MutexGuard<alloc::vec::Vec<u8>>>", "MutexGuard"),
            ("std::thread::scoped::scope", "scope"),
        ];
        names.into_iter().for_each(|(whole, short)| assert_eq!(super::short_name(whole), short));
    }
}
