//! Files that decide what is checked, which a fix has no reason to touch.

use std::path::{Component, Path};

use deflake_syntax::Source;

use super::Evidence;
use crate::fix::judge::{Mark, Ruling};
use crate::text::pattern;

pub fn check(evidence: &Evidence, ruling: &mut Ruling) {
    let settings = evidence.settings;
    let hooks = [&settings.setup, &settings.before_run, &settings.after_run, &settings.teardown];
    for change in evidence.changes {
        let path = &change.after.path;
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_hook = hooks
            .iter()
            .copied()
            .flatten()
            .flat_map(|hook| hook.split_whitespace())
            .any(|word| Path::new(word).ends_with(name));
        let is_script =
            change.before.language.is_none() && !pattern(r"\.(md|rst|txt|lock)$|^Cargo\.toml$").is_match(name);
        let what = if pattern(r"^deflake(-\w+)?\.toml$").is_match(name)
            || metadata(&change.before) != metadata(&change.after)
        {
            "edits deflake's settings or lists"
        } else if is_hook
            || (is_script && calls_deflake(&change.before) != calls_deflake(&change.after))
            || is_check_script(&change.before)
        {
            "edits a script that runs the checks"
        } else if change.link.as_ref().is_some_and(|target| leaves_tree(path, target)) {
            "makes a link that reaches outside the tree"
        } else {
            continue;
        };
        ruling.add(Mark::Refused, format!("the change {what}: {path}"));
        ruling.guarded_files.push(path.to_owned());
    }
}

fn calls_deflake(source: &Source) -> Vec<&str> {
    source.text.lines().filter(|line| pattern(r"cargo[ -]deflake\b|\bid: *deflake").is_match(line)).collect()
}

/// Any edit to a script that runs deflake could keep its verdict from counting. A manifest has other jobs too.
fn is_check_script(source: &Source) -> bool {
    let is_manifest = pattern(r"(^|/)(package\.json|[^/]*\.(toml|md|rst|txt|lock))$").is_match(&source.path);
    source.language.is_none() && !is_manifest && !calls_deflake(source).is_empty()
}

fn metadata(source: &Source) -> Vec<toml::Value> {
    let text = if source.path.ends_with("Cargo.toml") { source.text.trim_start_matches('\u{feff}') } else { "" };
    let manifest: toml::Table = text.parse().unwrap_or_default();
    ["workspace", "package"]
        .iter()
        .filter_map(|table| manifest.get(*table)?.get("metadata")?.get("deflake").cloned())
        .collect()
}

fn leaves_tree(link: &str, target: &str) -> bool {
    let step = |depth: usize, part| match part {
        Component::ParentDir => depth.checked_sub(1),
        Component::CurDir => Some(depth),
        Component::Normal(_) => Some(depth + 1),
        Component::RootDir | Component::Prefix(_) => None,
    };
    Path::new(target).components().try_fold(link.matches('/').count(), step).is_none()
}
