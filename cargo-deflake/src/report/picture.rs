//! An interleaving in two columns: the first thread on the left, and all the others on the right.

use super::diagnosis::Move;
use crate::text::one_line;

/// A line of headings, then a line for each move. The two that race are marked.
pub fn lines(moves: &[Move]) -> Vec<String> {
    let Some(first) = moves.first() else { return Vec::new() };
    let other = moves.iter().find(|it| it.thread != first.thread);
    let is_crowd =
        moves.iter().any(|it| it.thread != first.thread && other.is_some_and(|other| it.thread != other.thread));
    let cell = |it: &Move| {
        let name = if is_crowd && it.thread != first.thread { format!("{} ", it.thread) } else { String::new() };
        let (mark, file) = (if it.races { '>' } else { ' ' }, it.file.rsplit('/').next().unwrap_or_default());
        format!("{mark} {}", one_line(&format!("{file}:{} {name}{}", it.line, it.what)))
    };
    let heading = |name: &str| format!("  {}", one_line(name));
    let right = other.map(|other| heading(if is_crowd { "other threads" } else { &other.thread })).unwrap_or_default();
    let row = |it: &Move| if it.thread == first.thread { [cell(it), String::new()] } else { [String::new(), cell(it)] };
    let rows: Vec<[String; 2]> = [[heading(&first.thread), right]].into_iter().chain(moves.iter().map(row)).collect();
    let width = rows.iter().map(|[left, _]| left.chars().count()).max().unwrap_or(0);
    rows.iter().map(|[left, right]| format!("{left:<width$}  | {right}").trim_end().to_owned()).collect()
}
