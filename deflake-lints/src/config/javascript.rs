//! package.json, and the config of Vitest, Jest, Playwright, Cypress, Mocha and WebdriverIO.

use super::shell::Style;
use super::{commands, unquoted};
use crate::code::Code;
use crate::linter::Scan;
use crate::rules::{Hit, retry, tight_bound};
use crate::syntax::{self, Kind, Node, Tree};
use crate::{Language, Options, Rule};

pub(super) fn package(text: &str, options: &Options) -> Vec<Hit> {
    let tree = syntax::data(text);
    let root = tree.root();
    let scripts = ["scripts", "tasks"].into_iter().filter_map(|key| root.field(key)).flat_map(Node::children);
    let scripts = scripts.filter_map(|script| script.child(0)?.only(Kind::Text));
    let mut hits: Vec<Hit> =
        scripts.flat_map(|script| commands::scan(text, unquoted(text, script.span()), Style::Script)).collect();
    hits.extend(settings(&tree, options, |owners| matches!(owners, ["mocha" | "jest"])));
    hits
}

pub(super) fn runner_json(text: &str, options: &Options) -> Vec<Hit> {
    settings(&syntax::data(text), options, is_runner_level)
}

pub(super) fn runner_script(text: &str, under_test: bool, options: &Options) -> Scan {
    let syntax::Parsed { tree, trouble, comments } =
        syntax::parse(text, Language::JavaScript, crate::rules::interest(true));
    let hits =
        settings(
            &tree,
            options,
            |owners| if under_test { owners.first() == Some(&"test") } else { is_runner_level(owners) },
        );
    Scan { hits, comments, trouble }
}

fn is_runner_level(owners: &[&str]) -> bool {
    owners.iter().all(|owner| matches!(*owner, "projects" | "e2e" | "component" | "mochaOpts"))
}

/// `applies` is given the keys around a setting, innermost first.
fn settings(tree: &Tree, options: &Options, applies: impl Fn(&[&str]) -> bool) -> Vec<Hit> {
    let code = Code::new(tree, Language::JavaScript, true, &|_| None);
    let stays_red = code.root.walk().any(|pair| {
        pair.is(Kind::Pair, "failOnFlakyTests") && pair.child(0).is_some_and(|flag| flag.text() != "false")
    });
    let setting = |pair| {
        let pair = Node::only(pair, Kind::Pair)?;
        let is_retry = match pair.text() {
            "retry" | "retries" | "specFileRetries" => true,
            "testTimeout" | "hookTimeout" | "timeout" | "actionTimeout" | "navigationTimeout" => false,
            _ => return None,
        };
        // An object given to a plugin or a client is not the runner's.
        let owners: Vec<&str> = pair.ancestors().filter(|up| up.kind() == Kind::Pair).map(Node::text).collect();
        let in_code = pair.ancestors().take_while(|up| up.kind() != Kind::Pair).any(|up| up.is(Kind::Call, "new"));
        // Playwright's limits on each assertion and action.
        let is_inner = !is_retry
            && matches!(
                (owners.first(), pair.text()),
                (Some(&"expect"), "timeout") | (Some(&"use"), "actionTimeout" | "navigationTimeout")
            );
        let value = pair.child(0).filter(|_| applies(&owners[usize::from(is_inner)..]) && !in_code)?;
        let hit = if is_retry {
            retry::counted(&code, value, 0).filter(|_| !stays_red)?.on(Hit::at(Rule::Retry, pair, retry::MESSAGE))
        } else if is_inner {
            tight_bound::timeout_hit(pair, code.number(value)?, options)?
        } else {
            tight_bound::test_limit_hit(pair, code.number(value)?, options)?
        };
        Some(Hit { anchor: pair.span().start, ..hit.of_form(pair.text()) })
    };
    code.root.walk().filter_map(setting).collect()
}
