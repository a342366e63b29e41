//! Tries a proved culprit or condition on other tests that have failed, all of them in the same few trials.

use super::experiment::{Counts, Observation, reseeded};
use super::verdict::{Attempt, Evidence, locate};
use super::{Case, Finding, Halt, Lab, Witness};
use crate::exec::Run;
use crate::model::Trial;
use crate::plan::{Purpose, Task};
use crate::report::diagnosis::{Arm, Proof};

/// So many failures against as many passes are luck one time in 3,432, which allows for the many victims.
const PROOF_RUNS: u64 = 7;

/// Whether a test failed in the company or under the conditions that `finding` has proved for another.
pub fn is_likely_victim(finding: &Finding, test: usize, witness: &Witness) -> bool {
    let has_conditions = finding.trial.conditions.iter().all(|condition| witness.trial.conditions.contains(condition));
    let ran_before =
        |culprit: &usize| witness.order.iter().take_while(|&&other| other != test).any(|other| other == culprit);
    finding.control.is_some()
        && has_conditions
        && !finding.trial.tests.contains(&test)
        && finding.culprits.iter().all(ran_before)
}

/// An attempt for each case. One that this does not explain is left as it was.
pub async fn try_on_victims(lab: &Lab, finding: &Finding, cases: &[Case<'_>]) -> Vec<Attempt> {
    let mut attempts: Vec<Attempt> = cases.iter().map(|_| Attempt::default()).collect();
    // A halt leaves the rest to searches of their own.
    let _ = prove_together(lab, finding, cases, &mut attempts).await;
    let proved = cases.iter().zip(&attempts).filter(|(_, attempt)| attempt.evidence.is_some());
    let proved: Vec<usize> = proved.map(|(case, _)| case.test).collect();
    if let Some(case) = cases.first().filter(|case| case.explains && !proved.is_empty()) {
        let located = locate(lab, case.unit, finding, &proved).await;
        attempts.iter_mut().flat_map(|attempt| &mut attempt.evidence).for_each(|it| it.located.clone_from(&located));
    }
    attempts
}

async fn prove_together(
    lab: &Lab,
    finding: &Finding,
    cases: &[Case<'_>],
    attempts: &mut [Attempt],
) -> Result<(), Halt> {
    let (Some(control), Some(proof)) = (&finding.control, &finding.proof) else { return Ok(()) };
    let with = |trial: &Trial, open: &[usize]| {
        let company = trial.tests[..trial.tests.len() - 1].iter().copied();
        trial.with_tests(company.chain(open.iter().map(|&at| cases[at].test)).collect())
    };
    let observe = |runs: &[Run], at: usize| Observation::of(runs, cases[at].test, &cases[at].witnesses[0].failure);
    let mut open: Vec<usize> = (0..cases.len()).collect();
    let mut arms = [Counts::default(); 2];
    for nth in 0..PROOF_RUNS {
        for (arm, (trial, expected)) in
            [(&finding.trial, Observation::Failed), (control, Observation::Passed)].into_iter().enumerate()
        {
            // Each pair has its own seed, or a test that fails by its draws could follow the company that shifts them.
            let is_quiet = nth + 1 == PROOF_RUNS && arm == 0;
            let task = Task::new(reseeded(&with(trial, &open), nth), Purpose::Experiment);
            let runs = lab.run(Task { is_quiet, is_fresh: is_quiet, ..task }).await?;
            open.retain(|&at| observe(&runs, at) == expected);
            arms[arm].add(expected);
            if open.is_empty() {
                return Ok(());
            }
        }
    }
    for at in open {
        // Its replay has none of the other victims in it.
        let trial = with(&finding.trial, &[at]);
        let runs = lab.run(Task::new(trial.clone(), Purpose::Experiment)).await?;
        let failure = runs.iter().rev().find_map(|run| run.outcome(cases[at].test)?.failure.as_deref());
        if let (Observation::Failed, Some(failure)) = (observe(&runs, at), failure) {
            let off = if finding.culprits.is_empty() { &proof.off.label } else { "without that" };
            let [on, off] = [(&*proof.on.label, arms[0]), (off, arms[1])]
                .map(|(label, counts)| Arm { label: label.to_owned(), tally: counts.tally });
            let own =
                Finding { trial, tally: on.tally, proof: Some(Proof { on, off }), control: None, ..finding.clone() };
            attempts[at].evidence = Evidence::of(&cases[at], own, failure.clone());
            attempts[at].runs = arms[0].tally + arms[1].tally;
        }
    }
    Ok(())
}
