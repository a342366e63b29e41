//! The hidden first line of an issue, which says what it is about. Nothing else in an issue is ever read as data.

use serde::{Deserialize, Serialize};

use super::api::Issue;
use crate::report::TestReport;

pub const TITLE_PREFIX: &str = "Flaky: ";
const FORMAT: u32 = 1;
const OPENING: &str = "<!-- deflake ";
const CLOSING: &str = " -->";
/// Leaves most of a body for people.
const LONGEST: usize = 24_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Marker {
    format: u32,
    /// What the tests have in common, if a cause was proved.
    pub cause: Option<String>,
    pub tests: Vec<MarkedTest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MarkedTest {
    pub id: String,
    /// Whether it has failed unprovoked.
    pub plain: bool,
}

impl Marker {
    pub fn new(cause: Option<String>, tests: &[&TestReport]) -> Marker {
        Marker { format: FORMAT, cause: None, tests: Vec::new() }.with(cause, tests)
    }

    /// Only the first line counts: test output further down cannot pose as a marker.
    pub fn of(issue: &Issue) -> Option<Marker> {
        let line = issue.body.as_deref()?.lines().next()?.trim();
        serde_json::from_str(line.strip_prefix(OPENING)?.strip_suffix(CLOSING)?).ok()
    }

    pub fn has(&self, id: &str) -> bool {
        self.tests.iter().any(|test| test.id == id)
    }

    /// This marker with what a later hunt adds, as far as there is room.
    pub fn with(&self, cause: Option<String>, tests: &[&TestReport]) -> Marker {
        let mut marker = Marker { cause: self.cause.clone().or(cause), ..self.clone() };
        let mut length = marker.line().len();
        for test in tests {
            let marked = MarkedTest { id: crate::secrets::mask(&test.id), plain: test.plain.failures > 0 };
            if let Some(known) = marker.tests.iter_mut().find(|known| known.id == marked.id) {
                known.plain |= marked.plain;
            } else if length + inert_json(&marked).len() < LONGEST {
                length += inert_json(&marked).len() + 1;
                marker.tests.push(marked);
            }
        }
        marker
    }

    pub fn line(&self) -> String {
        format!("{OPENING}{}{CLOSING}", inert_json(self))
    }

    /// The issue's body with this marker in place of its old one.
    pub fn replace_in(&self, issue: &Issue) -> String {
        let body = issue.body.as_deref().unwrap_or_default();
        let rest = if Marker::of(issue).is_some() { body.split_once('\n').unwrap_or_default().1 } else { body };
        format!("{}\n\n{}", self.line(), rest.trim_start())
    }
}

/// The test named by the title of an issue that was written by hand.
pub fn titled_test(issue: &Issue) -> Option<&str> {
    let name = issue.title.strip_prefix(TITLE_PREFIX)?.trim().trim_matches('`');
    (!name.is_empty() && Marker::of(issue).is_none()).then_some(name)
}

/// Whether the issue is about this test.
pub fn covers(issue: &Issue, test: &TestReport) -> bool {
    match Marker::of(issue) {
        Some(marker) => marker.has(&crate::secrets::mask(&test.id)),
        None => titled_test(issue).is_some_and(|name| name == test.name || name == test.id),
    }
}

/// JSON that cannot end the comment, mention anyone or refer to an issue.
fn inert_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).unwrap_or_default().replace("--", "-\\u002d");
    ['<', '>', '@', '#'].iter().fold(json, |json, &c| json.replace(c, &format!("\\u{:04x}", u32::from(c))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn issue(body: String) -> Issue {
        Issue { body: Some(body), ..Default::default() }
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn any_id_survives_inside_the_comment(id in r#"[-<>!@#"\\\n aé]{1,20}"#) {
            let marker = Marker::new(None, &[&TestReport { id: id.clone(), ..Default::default() }]);
            let line = marker.line();
            assert_eq!(line.find('>'), Some(line.len() - 1));
            assert!(Marker::of(&issue(format!("{line}\r\nedited in a browser"))).unwrap().has(&id));
        }

        #[test]
        fn a_damaged_marker_is_replaced_by_a_sound_one(body in r#"(<!-- deflake | -->|[{}\[\]:,"é\n]|"(format|tests)":|1){0,12}"#) {
            let marker = Marker::new(None, &[&TestReport::default()]);
            assert_eq!(Marker::of(&issue(marker.replace_in(&issue(body)))), Some(marker));
        }
    }

    #[test]
    fn a_marker_below_the_first_line_is_just_text() {
        let line = Marker::new(None, &[&TestReport::default()]).line();
        assert_eq!(Marker::of(&issue(format!("output:\n{line}"))), None);
    }
}
