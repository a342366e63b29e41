//! The cases are in `cases.txt`: a heading, then a file in which `-` and `+` mark the lines that a change swaps.

use super::*;
use crate::report::Diagnosis;
use crate::report::diagnosis::Proof;

/// The heading is `verdict | cause | file | the test | words that the ruling has`.
fn rule(case: &str, ending: &str) -> Ruling {
    let (heading, body) = case.split_once('\n').unwrap();
    let top = tempfile::tempdir().unwrap();
    let [_, cause, path, name, _] = heading.split(" | ").collect::<Vec<_>>().try_into().unwrap();
    let side = |left_out: char| {
        let lines = body.lines().filter(|line| !line.starts_with(left_out));
        Source::new(path, lines.map(|line| format!("{}{ending}", line.get(1..).unwrap_or_default())).collect())
    };
    let diagnosis = Diagnosis {
        cause: serde_json::from_value(cause.trim_end_matches('!').into()).unwrap(),
        product_bug: cause.ends_with('!'),
        proof: Some(Proof::default()),
        ..Diagnosis::default()
    };
    let test =
        TestReport { name: name.into(), file: Some(path.into()), diagnosis: Some(diagnosis), ..TestReport::default() };
    let changes = [FileChange { before: side('+'), after: side('-'), link: None, is_too_large: false }];
    inspect(&Evidence { top: top.path(), changes: &changes, test: &test, settings: &Settings::default() })
}

fn check(case: &str, ending: &str) -> String {
    let (heading, ruling) = (case.lines().next().unwrap(), rule(case, ending));
    let words = heading.rsplit(" | ").next().unwrap();
    let verdict = match (ruling.holds(), ruling.doubts.is_empty()) {
        (false, _) => "refused",
        (_, false) => "doubted",
        _ => "accepted",
    };
    let said = format!("{}{}\n", ruling.rows(), ruling.doubts.join("\n"));
    if heading.starts_with(verdict) && said.contains(words) {
        String::new()
    } else {
        format!("{heading}\n{verdict}{said}")
    }
}

#[test]
fn cover_ups_are_refused_and_honest_fixes_are_not() {
    let cases: Vec<&str> = include_str!("cases.txt").split("=== ").skip(1).collect();
    let wrong: String = ["\n", "\r\n"].iter().flat_map(|ending| cases.iter().map(|case| check(case, ending))).collect();
    assert!(!cases.is_empty() && wrong.is_empty(), "{wrong}");
}

proptest::proptest! {
    #![proptest_config(crate::model::seed::property_config())]
    #[test]
    fn a_damaged_change_still_gets_a_ruling(
        case: proptest::sample::Index,
        at: proptest::sample::Index,
        damage in "[(){}\\[\\];:'\"`é\n =]{1,4}",
    ) {
        let cases: Vec<&str> = include_str!("cases.txt").split("=== ").skip(1).collect();
        let mut case = (*case.get(&cases)).to_owned();
        let places: Vec<_> = case.char_indices().map(|(at, _)| at).skip(case.find('\n').unwrap() + 2).collect();
        case.insert_str(*at.get(&places), &damage);
        let ruling = rule(&case, "\n");
        assert!(!ruling.checks.is_empty() || !ruling.doubts.is_empty());
    }
}
