//! Gathers flaky tests by cause, so that one fault gets one issue.

use std::collections::HashMap;

use crate::model::seed;
use crate::report::{Cause, Diagnosis, Report, TestReport, Verdict};

pub struct Group<'a> {
    /// Names the proved cause, in a way that outlasts edits and seeds.
    pub cause: Option<String>,
    /// The test that shows the fault best comes first.
    pub tests: Vec<&'a TestReport>,
}

/// The flaky tests that fail the hunt. Those that cost the most builds come first.
pub fn by_cause(report: &Report) -> Vec<Group<'_>> {
    let mut flaky: Vec<_> = report.with_verdict(Verdict::Flaky).filter(|test| !test.advisory).collect();
    flaky.sort_by(|a, b| b.plain.rate().total_cmp(&a.plain.rate()).then(a.id.cmp(&b.id)));
    let by_id: HashMap<&str, &TestReport> = flaky.iter().map(|&test| (test.id.as_str(), test)).collect();
    let mut groups: Vec<Group> = Vec::new();
    let mut group_of = HashMap::new();
    for test in flaky {
        // A test that fails because another did belongs with that one.
        let origin = proved(test)
            .filter(|diagnosis| diagnosis.fallout)
            .and_then(|diagnosis| by_id.get(diagnosis.culprits.first()?.as_str()).copied())
            .unwrap_or(test);
        let cause = cause_key(origin);
        let at = *group_of.entry(cause.clone().unwrap_or_else(|| origin.id.clone())).or_insert_with(|| {
            groups.push(Group { cause, tests: Vec::new() });
            groups.len() - 1
        });
        groups[at].tests.push(test);
    }
    for group in &mut groups {
        group.tests.sort_by_key(|test| proved(test).is_some_and(|diagnosis| diagnosis.fallout));
    }
    groups
}

/// The diagnosis, if an experiment backs it.
pub fn proved(test: &TestReport) -> Option<&Diagnosis> {
    test.diagnosis.as_ref().filter(|diagnosis| diagnosis.proof.is_some() && diagnosis.cause != Cause::Unknown)
}

fn cause_key(test: &TestReport) -> Option<String> {
    let diagnosis = proved(test)?;
    let mut subject = match diagnosis.cause {
        Cause::Polluted | Cause::NeedsSetup => diagnosis.culprits.clone(),
        Cause::Port | Cause::Contention if !diagnosis.shared.is_empty() => {
            diagnosis.shared.iter().map(|shared| format!("{} {shared}", test.unit)).collect()
        }
        Cause::Port | Cause::Contention => diagnosis.culprits.iter().chain([&test.id]).cloned().collect(),
        // A helper's sleep or a race in the product is one fault, however many tests reach it.
        Cause::Timing | Cause::Race | Cause::Clock => {
            diagnosis.places.iter().map(|place| format!("{}:{}", place.file, place.line)).collect()
        }
        _ => Vec::new(),
    };
    if subject.is_empty() {
        subject.push(test.id.clone());
    }
    subject.sort();
    subject.dedup();
    Some(format!("{}:{:016x}", diagnosis.cause.name(), seed::of_name(&subject.join("\n"))))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flaky(id: &str, cause: Cause, culprits: &[&str]) -> TestReport {
        let culprits = culprits.iter().map(|&id| id.to_owned()).collect();
        let diagnosis = Diagnosis { cause, culprits, proof: Some(Default::default()), ..Default::default() };
        TestReport { id: id.to_owned(), verdict: Verdict::Flaky, diagnosis: Some(diagnosis), ..Default::default() }
    }

    #[test]
    fn tests_share_a_group_only_when_they_share_a_proved_fault() {
        let mut fallout = flaky("a-fallout", Cause::Polluted, &["hash-1"]);
        fallout.diagnosis.as_mut().unwrap().fallout = true;
        let mut guessed = flaky("guessed", Cause::Polluted, &["polluter"]);
        guessed.diagnosis.as_mut().unwrap().proof = None;
        let tests = vec![
            flaky("victim-1", Cause::Polluted, &["polluter"]),
            flaky("victim-2", Cause::Polluted, &["polluter"]),
            flaky("left", Cause::Contention, &["right"]),
            flaky("right", Cause::Contention, &["left"]),
            flaky("hash-1", Cause::Randomness, &[]),
            flaky("hash-2", Cause::Randomness, &[]),
            TestReport { verdict: Verdict::Broken, ..flaky("broken", Cause::Unknown, &[]) },
            fallout,
            guessed,
        ];
        let report = Report { tests, ..Default::default() };
        let ids = |group: &Group| group.tests.iter().map(|test| test.id.as_str()).collect::<Vec<_>>().join(" ");
        let groups: Vec<_> = by_cause(&report).iter().map(ids).collect();
        assert_eq!(groups, ["hash-1 a-fallout", "guessed", "hash-2", "left right", "victim-1 victim-2"]);
    }
}
