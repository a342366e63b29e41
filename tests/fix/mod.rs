//! `verify`, `brief` and `fix`, against real projects.

mod experiments;
mod helpers;
mod repairs;
mod sandbox;
mod verify;

use crate::support::Project;

/// No built-in repair fits it, and the honest cure is in the product.
const SHOP: &str = r#"use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

pub fn number_lines(lines: u32) -> Vec<u32> {
    static NEXT: AtomicU32 = AtomicU32::new(1);
    (0..lines).map(|_| NEXT.fetch_add(1, SeqCst)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_start_at_one() {
        assert_eq!(number_lines(2), [1, 2]);
    }

    #[test]
    fn no_line_is_lost() {
        assert_eq!(number_lines(3).len(), 3);
    }
}
"#;
const FAULT: &str = "(0..lines).map(|_| NEXT.fetch_add(1, SeqCst))";
const CURE: &str = "(1..=lines)";
const QUICK: &str = "without = [\"parallel\", \"pair\", \"preempt\", \"load\", \"stall\"]\n[fix]\nmin-runs = 12\n";

fn shop(settings: &str) -> Project {
    let project = Project::rust(SHOP);
    project.write("deflake.toml", &format!("{QUICK}{settings}"));
    project.write(".gitignore", "Cargo.lock\n.env\n");
    project.commit();
    project
}

fn hunted_shop(settings: &str) -> Project {
    let project = shop(settings);
    project.hunt("--lib --runs 4", 1);
    project
}

/// The files and the git state, which only `--apply` may change.
fn state(project: &Project) -> String {
    project
        .shell("git status --porcelain; git diff; git for-each-ref; git count-objects; git stash list")
        .exits(0)
        .stdout
        .clone()
}
