//! The cases are in `cases.txt`: a heading, then a file in which `-` and `+` mark the lines that the repair swaps.

use super::*;
use crate::recipe::Recipe;
use crate::report::diagnosis::{Place, State};
use crate::text::pattern;

struct Case {
    heading: &'static str,
    before: String,
    after: String,
}

fn cases() -> Vec<Case> {
    let case = |case: &'static str| {
        let (heading, body) = case.split_once('\n').unwrap();
        let side = |left_out: char| {
            let lines = body.lines().filter(|line| !line.starts_with(left_out));
            lines.map(|line| format!("{}\n", line.get(1..).unwrap_or_default())).collect()
        };
        Case { heading, before: side('+'), after: side('-') }
    };
    include_str!("cases.txt").split("=== ").skip(1).map(case).collect()
}

/// The heading is `cause | file | the test | its culprit | what they share`, or last `line:` and the diagnosis's lines,
/// or `value:` and the state that it saw change.
fn first_proposal(heading: &str, text: &str) -> Option<Proposal> {
    let [cause, path, name, culprit, shared] = heading.split(" | ").collect::<Vec<_>>().try_into().unwrap();
    let root = tempfile::tempdir().unwrap();
    std::fs::write(root.path().join(path), text).unwrap();
    // So that the result is the repair's own layout, whether or not rustfmt is installed.
    std::fs::write(root.path().join("rustfmt.toml"), "disable_all_formatting = true\n").unwrap();
    let entry = |name: &str| TestReport {
        id: name.into(),
        name: name.into(),
        file: Some(path.into()),
        ..TestReport::default()
    };
    let place = |line: &str| {
        let (what, test) = Default::default();
        Place { file: path.into(), line: line.parse().unwrap(), what, test, state: None }
    };
    let seen = shared.strip_prefix("value:").map(|name| Place { state: Some(State::Value(name.into())), ..place("0") });
    let lines = shared.strip_prefix("line:").into_iter().flat_map(|lines| lines.split(','));
    let diagnosis = Diagnosis {
        places: lines.map(place).chain(seen).collect(),
        cause: serde_json::from_value(cause.trim_end_matches('!').into()).unwrap(),
        product_bug: cause.ends_with('!'),
        culprits: vec![culprit.into()],
        shared: vec![shared.into()],
        ..Diagnosis::default()
    };
    let recipe = Recipe { conditions: shared.parse().into_iter().collect(), ..Recipe::default() };
    let test = TestReport { diagnosis: Some(diagnosis), recipe: Some(recipe), ..entry(name) };
    let report = Report { tests: vec![entry(culprit)], ..Report::default() };
    propose(&SourceTree::new(root.path()), &test, &report).into_iter().next()
}

fn with_tabs(text: &str) -> String {
    text.replace(if text.contains("test('") { "  " } else { "    " }, "\t")
}

#[test]
fn each_repair_writes_what_a_maintainer_would_in_the_files_own_layout() {
    let layouts: [fn(&str) -> String; 3] =
        [str::to_owned, |text| format!("\u{feff}{text}").replace('\n', "\r\n"), with_tabs];
    let mut wrong = String::new();
    for (case, layout) in cases().iter().flat_map(|case| layouts.map(|layout| (case, layout))) {
        let before = layout(&case.before);
        let made = first_proposal(case.heading, &before).map_or(before, |first| first.files[0].text.clone());
        if made != layout(&case.after) {
            wrong.push_str(&format!("=== {}\n{made}", case.heading));
        }
    }
    assert!(!cases().is_empty() && wrong.is_empty(), "{wrong}");
}

/// Each is a file ending, a pattern and its replacement. None changes what a test means.
const RESPELLINGS: &[(&str, &str, &str)] = &[
    (".rs", r"(?s)^(.*)$", "#[cfg(test)]\nmod tests {\n$1}\n"),
    (".rs", r"(?s)(fn a\(\) \{\n)(.*?\n)\}", "$1    {\n$2    }\n}"),
    (".rs", r"assert_eq!\(([^,]*), (.*)\);", "assert_eq!($2, $1);"),
    (".rs", r"assert_eq!\(([^,]*), (.*)\);", "assert!($1 == $2, \"é, {}\", 1);"),
    (".rs", r"assert_eq!\(([^,]*), (.*)\);", "assert_eq!(\n        $1,\n        $2,\n    );"),
    (".rs", r"assert_eq!\(([^,]*), (.*)\);", "let seen = $1;\n    assert_eq!(seen, $2);"),
    (".rs", r"\.unwrap\(\)", ".expect(\"it works\")"),
    (".rs", r"(?m);$", "; // naïve: sleep(1);"),
    (".py", r"assert (.*) == (.*)", "assert $2 == $1"),
    (".py", r"assert (.*)", "assert (\n        $1\n    ), 'é'"),
    (".py", r"assert (.*) == (.*)", "seen = $1\n    assert seen == $2"),
    (".py", r"(?m)^((async )?def test_.*:)$", "@pytest.mark.slow\n$1  # naïve"),
    (".py", "\"", "'"),
    (".go", r"equal\(t, (.*), ([^,]*)\)\n", "if got := $1; got != $2 {\n\t\tt.Fatal(got)\n\t}\n"),
    (".go", r"(?m)\)$", ") // naïve"),
    (".js", r"(?s)\btest\(.*", "describe('all', () => {\n$0});\n"),
    (".js", r"\btest\(('\w+'), (async )?\(\) =>", "it($1, ${2}function ()"),
    (".js", r"(?m);$", ""),
];

#[test]
fn a_respelled_test_gets_the_same_repair() {
    let (mut wrong, mut used) = (String::new(), std::collections::HashSet::new());
    // A respelling moves lines.
    for case in cases().into_iter().filter(|case| !case.heading.contains("line:")) {
        let summary = |text: &str| first_proposal(case.heading, text).map(|first| first.summary);
        let plain = summary(&case.before);
        for respelling @ (_, from, to) in RESPELLINGS.iter().filter(|it| case.heading.contains(&format!("{} |", it.0)))
        {
            let text = pattern(from).replace_all(&case.before, *to);
            if text != case.before {
                used.insert(respelling);
                wrong.extend((summary(&text) != plain).then(|| format!("=== {}\n{text}", case.heading)));
            }
        }
    }
    assert_eq!(used.len(), RESPELLINGS.len());
    assert!(wrong.is_empty(), "{wrong}");
}
