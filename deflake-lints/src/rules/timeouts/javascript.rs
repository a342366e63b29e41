//! JavaScript's timeouts, which reject.

use super::{Needed, Timeout};
use crate::code::{Clock, Code, mentions};
use crate::syntax::{Kind, Node};

/// Playwright's methods that wait for the page, and throw when their `timeout` runs out.
const PAGE_ACTIONS: &[&str] = &[
    "goto",
    "reload",
    "click",
    "dblclick",
    "tap",
    "hover",
    "fill",
    "press",
    "check",
    "uncheck",
    "selectOption",
    "textContent",
    "innerText",
];

pub(super) fn timeout<'a>(code: &Code<'a>, call: Node<'a>) -> Option<Timeout> {
    let name = call.name();
    if name == "setTimeout" {
        let timer = code.promised_timer(call, 1)?;
        let race = timer.future?.parent()?.passed_to().filter(|race| race.name() == "race")?;
        let fatal = race.parent()?.is(Kind::Unary, "await") && code.raises_to_test(race);
        return fatal.then_some((code.millis(timer.length?, 1.0)?, Clock::Timer, Needed::Always));
    }
    if name == "timeout" && call.receiver()?.text() == "AbortSignal" {
        let options = call.parent().filter(|pair| pair.is(Kind::Pair, "signal"))?.parent()?;
        let request = options.passed_to().filter(|request| request.name() == "fetch")?;
        let awaited = request.parent()?.is(Kind::Unary, "await");
        return awaited.then_some((code.millis(call.arg(0)?, 1.0)?, Clock::Blocking, Needed::IfUncaught));
    }
    let retries = ["waitFor", "waitUntil", "findBy", "findAllBy"].iter().any(|prefix| name.starts_with(prefix))
        && name != "waitForTimeout";
    let is_web_assertion = (name.starts_with("to") || name == "poll") && call.chain().last() == Some("expect");
    let is_action = PAGE_ACTIONS.contains(&name) && code.follow(call.receiver()?).chain().any(|name| name == "page");
    let options = call.args().last().filter(|_| retries || is_web_assertion || is_action)?;
    let takes_number = call.receiver().is_some_and(|on| on.text() == "vi") && call.arg(1).is_some();
    let is_data =
        is_web_assertion && mentions(name, &["equal", "match", "called", "contain", "property"]) || name == "toBe";
    let limit = if takes_number && options.kind() != Kind::Record { options } else { options.field("timeout")? };
    let awaited = call.local_ancestors().take(4).any(|up| up.is(Kind::Unary, "await"));
    (awaited && !is_data).then_some((code.millis(limit, 1.0)?, Clock::Timer, Needed::IfUncaught))
}
