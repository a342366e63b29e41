//! Lays out text for the terminal.

use console::measure_text_width;

use crate::text;

/// Columns as wide as their widest cell.
pub fn table<const N: usize>(rows: &[[String; N]]) -> String {
    let width = |column: usize| rows.iter().map(|row| measure_text_width(&row[column])).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |row: &[String; N]| {
        let padded =
            |(cell, width): (&String, usize)| format!("{cell}{}", " ".repeat(width - measure_text_width(cell)));
        format!("{}\n", row.iter().zip(widths).map(padded).collect::<Vec<_>>().join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

/// A heading and labelled lines, in the style of a hunt's findings.
pub fn finding(label: &str, id: &str, details: &[(&str, String)]) -> String {
    let details = details.iter().map(|(label, line)| format!("  {label:9} {}\n", text::one_line(line)));
    format!("{label}  {}\n{}", text::one_line(id), details.collect::<String>())
}

/// The way out for a name that matches no test, if it is a part of some ids.
pub fn did_you_mean<'a>(query: &str, ids: impl Iterator<Item = &'a str>) -> Option<String> {
    let query = query.to_lowercase();
    let near: Vec<_> = ids.filter(|id| id.to_lowercase().contains(&query)).map(text::one_line).collect();
    (!near.is_empty()).then(|| format!("did you mean {}?", text::some_of(&near, 3)))
}
