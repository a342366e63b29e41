//! Fills in the files that `init` writes.

/// Keeps the lines between `%IF name%` and its `%END%` only if `name` is among `switches`, and replaces each `%KEY%`.
/// A key alone on its line may stand for several lines, which keep its indent, or for none.
pub fn fill(template: &str, switches: &[&str], value: &dyn Fn(&str) -> String) -> String {
    let (mut filled, mut blocks) = (String::new(), Vec::new());
    for line in template.lines() {
        if let Some(switch) = line.strip_prefix("%IF ") {
            blocks.push(switches.contains(&switch.trim_end_matches('%')));
        } else if line == "%END%" {
            blocks.pop();
        } else if blocks.iter().all(|&is_on| is_on) {
            let (indent, words) = line.split_at(line.len() - line.trim_start().len());
            let parts = words.split('%').enumerate();
            let words: String =
                parts.map(|(at, part)| if at % 2 == 1 { value(part) } else { part.to_owned() }).collect();
            filled.extend(line.is_empty().then_some('\n'));
            filled.extend(words.lines().map(|words| format!("{indent}{words}\n")));
        }
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_keep_their_indent_and_are_not_filled_in_again() {
        let value = |key: &str| if key == "LINES" { "a %NONE%\nb".to_owned() } else { String::new() };
        let template = "x:\r\n  %LINES%\n  %NONE%\n%IF off%\n%IF on%\nno\n%END%\nno\n%END%\n\n%IF on%\nyes\n%END%\n";
        assert_eq!(fill(template, &["on"], &value), "x:\n  a %NONE%\n  b\n\nyes\n");
    }
}
