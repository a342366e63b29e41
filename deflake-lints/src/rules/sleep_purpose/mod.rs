//! The part of `fixed-sleep` that asks what a sleep is for. It can be too short only if work is under way during it,
//! and the test then takes that work to be done.

mod absence;
mod prompt;
mod sequel;
mod steps;
mod words;

use crate::Language;
use crate::code::{Clock, Code, Sleep, mentions, says};
use crate::syntax::{Kind, Node};
use prompt::{is_detached, is_listening, is_prompt};
use sequel::{Look, Sequel, sequel};
use steps::{checks_error, comment, connects_once, does, following, is_aside, preceding, starts, waits};
use words::{AGEING, AWAITING, DENIAL, SENDS, STOPS, TIMING};

/// On an event loop so short a sleep only lets the tasks that are ready run.
const YIELDS_MS: f64 = 10.0;
/// This only lets a clock tick.
const TICKS_MS: f64 = 1.0;

pub(super) fn synchronises<'a>(code: &Code<'a>, site: Node<'a>, sleep: &Sleep<'a>, millis: Option<f64>) -> bool {
    let least = if sleep.clock == Clock::Timer && code.language != Language::Go { YIELDS_MS } else { TICKS_MS };
    // Go also polls with `goto`.
    let jumps = |function: Node| code.once("jumps", function, || function.walk().any(|it| it.is(Kind::Name, "goto")));
    if millis.is_some_and(|millis| millis <= least || outlasts_timer(millis))
        || is_prompt(code, site, sleep, millis)
        || lets_time_pass(code, site, sleep)
        || site.function().is_some_and(jumps)
    {
        return false;
    }
    // `setTimeout(() => { expect(..) }, n)`
    match site.arg(0).and_then(|callback| callback.only(Kind::Function)).filter(|_| sleep.future.is_none()) {
        Some(callback) => matches!(sequel(code, site, callback.statements()), Sequel::Checks(_)),
        None => is_relied_on(code, site, 2),
    }
}

/// No one waits 10 s, or 1.1 s, for work to end.
fn outlasts_timer(millis: f64) -> bool {
    millis >= 10_000.0 || (millis > 1000.0 && millis.round() % 500.0 != 0.0)
}

fn lets_time_pass<'a>(code: &Code<'a>, site: Node<'a>, sleep: &Sleep<'a>) -> bool {
    let is_of_time = |text: &str| says(text, AGEING) || says(text, TIMING);
    let mut length = sleep.length.into_iter().flat_map(|it| it.walk().take(32)).flat_map(|it| [it, code.follow(it)]);
    let is_about_ageing = |owner: Node<'a>| {
        let ages = |text: &str| text.len() < 200 && (says(text, AGEING) || mentions(text, &["expir"]));
        let is_benchmark = code.language == Language::Go && owner.params().any(|param| param.text() == "b");
        is_benchmark
            || is_of_time(owner.title())
            || code.once("ages", owner, || owner.walk().take(2000).map(Node::text).any(ages))
    };
    length.any(|part| part.chain().any(|name| name != "Duration" && is_of_time(name)))
        || is_of_time(&comment(site))
        || site.later_statements().next().is_some_and(|next| says(&comment(next), AGEING))
        || site.owner().is_some_and(is_about_ageing)
}

/// A sleep that ends a helper is judged by up to `callers` levels of its calls.
fn is_relied_on<'a>(code: &Code<'a>, site: Node<'a>, callers: u8) -> bool {
    let is_starting = || {
        preceding(site).next().is_some_and(|last| starts(last) && is_detached(code, last)) && !is_listening(code, site)
    };
    match sequel(code, site, following(site)) {
        Sequel::Checks(_) if preceding(site).next().is_some_and(starts) && is_listening(code, site) => false,
        Sequel::Checks(look) => has_work_under_way(code, site, look),
        Sequel::Acts(action) => is_starting() && connects_once(action) && !says(&comment(site), DENIAL),
        Sequel::NeedsNothing => false,
        Sequel::Ends => {
            let is_helper = |it: &Node| !it.is_test() && !says(it.title(), &["after", "tear", "clean"]);
            let Some(helper) = site.owner().filter(|it| is_helper(it) && !says(it.title(), STOPS)) else {
                return false;
            };
            let uses = code.variable_of(helper).map_or(&[][..], |variable| &variable.uses);
            let mut calls = uses.iter().take(16).filter_map(|read| read.called());
            site.local_ancestors().all(|up| up.kind() != Kind::Loop)
                && (is_starting() || (callers > 0 && calls.any(|call| is_relied_on(code, call, callers - 1))))
        }
    }
}

/// If the last step has ended, there is no work to wait for.
fn has_work_under_way<'a>(code: &Code<'a>, site: Node<'a>, look: Look) -> bool {
    if says(&comment(site), AWAITING) {
        return true;
    }
    let only_yields = |step: &Node<'a>| {
        code.sleep(step.unwrapped()).is_some_and(|it| it.length.and_then(|length| code.number(length)) == Some(0.0))
    };
    let Some(last) = preceding(site).find(|step| !only_yields(step)) else {
        // It waits for what a fixture or a caller has started.
        return look == Look::Direct && site.local_ancestors().all(|up| up.kind() != Kind::Loop);
    };
    let sets_off = |step: Node| {
        starts(step) || does(step, SENDS) || does(step, STOPS) || (step.name() == "set" && step.arg(0).is_none())
    };
    let has_checked = last.calls().take(32).any(|it| code.is_check(it)) && !checks_error(last);
    let has_waited = || waits(code, last) || (!sets_off(last) && last.walk().take(64).any(|it| waits(code, it)));
    if has_checked || look == Look::Awaited || has_waited() {
        return false;
    }
    let is_awaited = code.language != Language::Rust && last.walk().take(32).any(|it| it.is(Kind::Unary, "await"));
    preceding(site).take(2).any(sets_off) || (look == Look::Direct && !is_awaited && may_leave_work(code, site, last))
}

/// A bare command such as `refresh()` may, and so may a call on, or the making of, the object that is checked next.
fn may_leave_work<'a>(code: &Code<'a>, site: Node<'a>, step: Node<'a>) -> bool {
    let (made, value) = step.binding().map_or((None, step), |(name, value)| (Some(name), value));
    let acts = |call: &Node<'a>| !code.is_check(*call) && !does(*call, &["get", "read", "now "]);
    let Some(call) = value.unwrapped().only(Kind::Call).filter(acts) else { return false };
    let is_checked = |object: Node| {
        let next = following(site).into_iter().find(|next| !is_aside(*next));
        next.is_some_and(|next| next.walk().take(64).any(|part| part.name() == object.name()))
    };
    (made.is_none() && call.child(1).is_none()) || made.or(call.receiver()).is_some_and(is_checked)
}
