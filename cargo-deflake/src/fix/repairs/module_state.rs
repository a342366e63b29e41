//! Has a polluter put back a global that it changes through a call, where there is no setter to undo it with.

use super::{Edit, Flake, Idea, Site, lock, restore};
use crate::model::Language::{Python, Rust};
use crate::source::word;

const MUTATES: &str =
    r"(?:\.(?:append|extend|add|update|insert|setdefault|pop|remove|discard|clear)\(|\[.*\] *[-+]?=[^=])";

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let put_back = |culprit: &Site| match flake.language {
        Rust => rust(flake, *culprit),
        Python => python(flake, *culprit),
        _ => None,
    };
    let restored: Vec<Edit> = flake.culprits.iter().filter_map(put_back).flatten().collect();
    let locks = if flake.language == Rust { lock::edits(flake, &flake.everyone()) } else { Some(Vec::new()) };
    let edits = locks.filter(|_| !restored.is_empty()).map(|locks| [locks, restored].concat());
    edits
        .map(|edits| Idea::new("have the polluter put back the global state that it changes", edits))
        .into_iter()
        .collect()
}

/// Only a static at the top of the test's own file is in its reach.
fn rust(flake: &Flake, culprit: Site) -> Option<Vec<Edit>> {
    let source = culprit.source;
    let reset = |name: &str| {
        let found = source.first(
            &format!(r"(?m)^(?:pub\S* )?static {}\s*:[^=]+=\s*(?:\w+::)*(Mutex|RwLock|Atomic\w+)::new\(", word(name)),
            &source.whole(),
        )?;
        let initial = source.at(&source.inside(found.end() - 1)).trim();
        Some(match found.text(1) {
            "Mutex" => format!("*{name}.lock().unwrap_or_else(|e| e.into_inner()) = {initial};"),
            "RwLock" => format!("*{name}.write().unwrap_or_else(|e| e.into_inner()) = {initial};"),
            _ if source.has(r"\batomic::[^;]*\bOrdering\b[,};]", &source.whole()) => {
                format!("{name}.store({initial}, Ordering::SeqCst);")
            }
            _ => format!("{name}.store({initial}, std::sync::atomic::Ordering::SeqCst);"),
        })
    };
    let resets: Vec<String> = flake.statics().into_iter().filter_map(reset).collect();
    resets.first()?;
    Some(vec![culprit.prepend(&restore::rust_guard(&resets, Vec::new()))?])
}

/// `monkeypatch` puts the original back, and the polluter gets a copy to change.
fn python(flake: &Flake, culprit: Site) -> Option<Vec<Edit>> {
    let source = culprit.source;
    let quote = restore::quote(source);
    let line = |module: &str, name: &str, copy: &str| {
        format!("monkeypatch.setattr({module}, {quote}{name}{quote}, {module}.{name}{copy})")
    };
    let is_imported =
        |module: &str| source.has(&format!(r"(?m)^(import|from \S+ import) .*{}", word(module)), &source.whole());
    let direct = culprit
        .find(&format!(r"\b(\w+)\.(\w+){MUTATES}"))
        .into_iter()
        .filter(|found| is_imported(found.text(1)) && found.text(1) != "os");
    let mut lines: Vec<String> = direct.map(|found| line(found.text(1), found.text(2), ".copy()")).collect();
    for callee in flake.project.reached_from(culprit, 2) {
        let home = callee.source;
        let module = home.path.trim_end_matches(".py").trim_end_matches("/__init__").rsplit('/').next()?;
        if !is_imported(module) || !source.has(&format!(r"{}\.", word(module)), &source.whole()) {
            continue;
        }
        let rebound = callee.find(r"\bglobal ([\w, ]+)").into_iter().flat_map(|found| found.text(1).split(','));
        lines.extend(rebound.map(|name| line(module, name.trim(), "")));
        let is_collection = |name: &str| home.has(&format!(r"(?m)^{name}\b[^=\n]*= *[\[{{\w]"), &home.whole());
        let changed =
            callee.find(&format!(r"[^.\w](\w+){MUTATES}")).into_iter().filter(|found| is_collection(found.text(1)));
        lines.extend(changed.map(|found| line(module, found.text(1), ".copy()")));
    }
    lines.sort();
    lines.dedup();
    lines.first()?;
    Some([vec![culprit.prepend(&lines.join("\n"))?], culprit.with_fixture("monkeypatch")?].concat())
}
