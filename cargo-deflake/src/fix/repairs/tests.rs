//! The cases are in `cases.txt`: a heading, then a file in which `-` and `+` mark the lines that the repair swaps.

use super::*;
use crate::recipe::Recipe;

/// The heading is `cause | file | the test | its culprit | what they share`. The first proposal must be the one shown.
fn check(case: &str, start: &str, ending: &str) -> String {
    let (heading, body) = case.split_once('\n').unwrap();
    let [cause, path, name, culprit, shared] = heading.split(" | ").collect::<Vec<_>>().try_into().unwrap();
    let side = |left_out: char| -> String {
        let lines = body.lines().filter(|line| !line.starts_with(left_out));
        std::iter::once(start.to_owned())
            .chain(lines.map(|line| format!("{}{ending}", line.get(1..).unwrap_or_default())))
            .collect()
    };
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join(path), side('+')).unwrap();
    // So that the result is the repair's own layout, whether or not rustfmt is installed.
    std::fs::write(root.path().join("rustfmt.toml"), "disable_all_formatting = true\n").unwrap();
    let entry = |name: &str| TestReport {
        id: name.into(),
        name: name.into(),
        file: Some(path.into()),
        ..TestReport::default()
    };
    let diagnosis = Diagnosis {
        cause: serde_json::from_value(cause.trim_end_matches('!').into()).unwrap(),
        product_bug: cause.ends_with('!'),
        culprits: vec![culprit.into()],
        shared: vec![shared.into()],
        ..Diagnosis::default()
    };
    let recipe = Recipe { conditions: shared.parse().into_iter().collect(), ..Recipe::default() };
    let test = TestReport { diagnosis: Some(diagnosis), recipe: Some(recipe), ..entry(name) };
    let proposals =
        propose(&SourceTree::new(root.path()), &test, &Report { tests: vec![entry(culprit)], ..Report::default() });
    let made = proposals.first().map_or_else(|| side('+'), |first| first.files[0].text.clone());
    if made == side('-') { String::new() } else { format!("=== {heading} {ending:?}\n{made}") }
}

#[test]
fn each_repair_writes_what_a_maintainer_would() {
    let cases: Vec<&str> = include_str!("cases.txt").split("=== ").skip(1).collect();
    let wrong = |(start, ending)| cases.iter().map(|case| check(case, start, ending)).collect::<String>();
    for wrong in [("", "\n"), ("\u{feff}\r\n", "\r\n")].map(wrong) {
        assert!(!cases.is_empty() && wrong.is_empty(), "{wrong}");
    }
}
