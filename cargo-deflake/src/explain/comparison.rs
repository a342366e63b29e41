//! Sets what a hunt found beside the failure in a log.

use crate::hunt::command::Session;
use crate::model::Failure;
use crate::report::{Cause, Diagnosis, TestReport, Verdict};
use crate::text;

/// Says whether the logged failure is the one that was reproduced. If none was, all that is left is a guess.
pub fn compare_with_log(test: &mut TestReport, seen: &Failure, session: &Session) {
    let file =
        |failure: &Failure| failure.location.as_ref().and_then(|place| Some(place.rsplit('/').next()?.to_owned()));
    match &test.failure {
        Some(failure) if file(seen).is_none() || file(failure) == file(seen) => {}
        Some(_) => {
            test.note = Some(format!("the log shows a different failure, which was not reproduced: {}", seen.message))
        }
        None if test.verdict == Verdict::Passed => {
            let cause = guess_from_output(&seen.output);
            let mut diagnosis = Diagnosis::new(
                &test.id,
                cause,
                Vec::new(),
                if cause == Cause::Unknown { 0.0 } else { 0.2 },
                seen,
                &session.settings.known,
            );
            diagnosis.summary = "a guess from the log's words alone, since the failure was not reproduced".to_owned();
            diagnosis.ruled_out = vec![format!(
                "nothing for certain: it passed {} here, in the log's order too",
                text::count(test.runs as usize, "run")
            )];
            diagnosis.advice = crate::diagnose::advice(cause, test.language).to_owned();
            test.verdict = Verdict::Unconfirmed;
            (test.diagnosis, test.failure, test.rate) = (Some(diagnosis), Some(seen.clone()), None);
        }
        None => {}
    }
}

fn guess_from_output(output: &str) -> Cause {
    const SIGNS: [(Cause, &[&str]); 5] = [
        (Cause::Port, &["address already in use", "eaddrinuse"]),
        (
            Cause::Network,
            &["connection refused", "connection reset", "dns error", "name resolution", "network is unreachable"],
        ),
        (Cause::Timing, &["timed out", "timeout", "elapsed", "deadline"]),
        (Cause::Race, &["data race", "deadlock"]),
        (Cause::Leftover, &["already exists", "duplicate key", "file exists"]),
    ];
    let output = output.to_lowercase();
    SIGNS
        .iter()
        .find(|(_, signs)| signs.iter().any(|sign| output.contains(sign)))
        .map_or(Cause::Unknown, |(cause, _)| *cause)
}
