//! Imports point one way: a module uses only those that come before it in the code map of ARCHITECTURE.md.

use std::fs;
use std::path::Path;

use regex::Regex;

#[test]
fn each_module_is_in_the_code_map_and_uses_only_earlier_ones() {
    let map = include_str!("../ARCHITECTURE.md").split("## Code map of `cargo-deflake/src`").nth(1).unwrap();
    let first_cells =
        map.split("\n## ").next().unwrap().lines().filter_map(|row| row.strip_prefix("| ")?.split('|').next());
    let order: Vec<&str> = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).chain(["main"]).collect();
    let rank = |module: &str| {
        order.iter().position(|known| *known == module).unwrap_or_else(|| panic!("no `{module}` in the map"))
    };
    let paths = Regex::new(r"\bcrate::(?:\{([^}]*)\}|(\w+))").unwrap();
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("cargo-deflake/src");
    let mut upwards = Vec::new();
    for file in walkdir::WalkDir::new(&source).into_iter().map(|entry| entry.unwrap().into_path()) {
        if file.extension().is_none_or(|extension| extension != "rs") || file.ends_with("tests.rs") {
            continue;
        }
        let inner = file.strip_prefix(&source).unwrap();
        let module = inner.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        let text = fs::read_to_string(&file).unwrap();
        for found in paths.captures_iter(text.split("#[cfg(test)]\nmod tests {").next().unwrap()) {
            let used = found.get(1).or(found.get(2)).unwrap().as_str().split(',');
            let used = used.map(|path| path.trim().split("::").next().unwrap()).filter(|used| order.contains(used));
            upwards.extend(
                used.filter(|used| rank(used) > rank(module)).map(|used| format!("{} uses {used}", inner.display())),
            );
        }
    }
    assert_eq!(upwards, [""; 0]);
}
