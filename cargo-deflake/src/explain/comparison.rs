//! Sets what a hunt found beside the failure in a log.

use super::signs;
use crate::hunt::command::Session;
use crate::lint::InTests;
use crate::model::{Logged, Test};
use crate::report::diagnosis::Place;
use crate::report::{Cause, Diagnosis, Report, Verdict};
use crate::text;

pub fn is_reproduced(report: &Report, logged: &Logged) -> bool {
    report.tests[0].failure.as_ref().is_some_and(|failure| logged.admits(failure))
}

/// Says whether the logged failure is the one that was reproduced. If none was, all that is left is a guess.
pub fn compare_with_log(report: &mut Report, test: &Test, logged: &Logged, session: &Session) {
    let tried = report.conditions.iter().filter(|used| used.trials > 0);
    let tried = Vec::from_iter(tried.map(|used| used.name.to_string())).join(", ");
    let found = &mut report.tests[0];
    let remark = match &found.failure {
        Some(failure) if logged.confirms(failure) => "it matches the failure in the log, which confirms it".to_owned(),
        Some(_) if !logged.has_detail() => {
            "the log does not say where it failed, so this may be another failure".to_owned()
        }
        Some(failure) if logged.admits(failure) => {
            let values = Vec::from_iter(logged.0.values().map(|line| text::clip(line.trim(), 120))).join(", ");
            format!("it fails where the log shows, but there the values are {values}")
        }
        Some(_) => format!("the log shows a different failure, which was not reproduced: {}", logged.0.message),
        None if found.verdict == Verdict::Passed => {
            let cause = signs::cause(logged, test, &session.suite.root);
            let confidence = if cause == Cause::Unknown { 0.0 } else { 0.2 };
            let runs = text::count(found.runs as usize, "run");
            found.diagnosis = Some(Diagnosis {
                summary: "a guess from the log's words alone, since the failure was not reproduced".to_owned(),
                ruled_out: vec![format!(
                    "nothing for certain. It passed {runs} here, with the log's order and these conditions: {tried}"
                )],
                places: flagged(test, session),
                advice: match cause {
                    Cause::Unknown => {
                        "check that this is the log's commit, with CI's variables and services; then try more --runs"
                    }
                    _ => crate::diagnose::advice(cause, found.language),
                }
                .to_owned(),
                ..Diagnosis::new(&test.id, cause, Vec::new(), confidence, &logged.0, &session.settings.known)
            });
            (found.verdict, found.failure, found.rate) = (Verdict::Unconfirmed, Some(logged.0.clone()), None);
            return;
        }
        None => return,
    };
    found.note = Some([remark].into_iter().chain(found.note.take()).collect::<Vec<_>>().join("; "));
}

fn flagged(test: &Test, session: &Session) -> Vec<Place> {
    let place = |finding: &deflake_lints::Finding| Place {
        file: test.file.clone().unwrap_or_default(),
        line: finding.start.line as u32,
        what: format!("is flagged by the lint: {}", finding.message),
        test: test.id.clone(),
        state: None,
    };
    InTests::find(&session.suite.root, [test].into_iter()).of(test).iter().map(place).collect()
}
