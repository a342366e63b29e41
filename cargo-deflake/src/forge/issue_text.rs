//! What an issue says: all that a person needs to start on the fault.

use super::group::{Group, proved};
use super::marker::{Marker, TITLE_PREFIX};
use super::markup::{self, block, code, list, prose};
use crate::report::{Diagnosis, Report, TestReport};
use crate::text;

const OUTPUT_BYTES: usize = 9000;
const COMMAND_BYTES: usize = 6000;

const THINGS_TO_CHECK: &str = "\
- [ ] **A shared port.** Does it listen on a fixed port? Bind port 0 and read back the port that the system chose.
- [ ] **The real clock.** Does it read the date or time? Pass the time in, or read it once and reuse the value.
- [ ] **Test order.** Does it use a global, a variable, a file or a row that another test changes? Give each test its \
own, and restore what it changes.
- [ ] **A server left running.** Does a test start a server, thread or process that outlives it? Stop it and wait for \
it in a guard that also runs on failure.
- [ ] **A timeout close to the real duration.** Would a busy machine miss it? Wait for the event itself, under a limit \
many times the usual time.
- [ ] **A tight bound.** Does it assert on elapsed time, or sleep to let other work finish? Join or poll, use a fake \
clock, and move speed checks to a benchmark.";

/// Where the findings come from.
pub struct Provenance<'a> {
    pub report: &'a Report,
    pub run_url: Option<String>,
}

pub fn title(group: &Group) -> String {
    markup::title(&format!("{TITLE_PREFIX}{}", group.tests[0].name))
}

/// `earlier` is a closed issue about the same tests.
pub fn body(group: &Group, source: &Provenance, earlier: Option<u64>) -> String {
    let marker = Marker::new(group.cause.clone(), &group.tests).line();
    let returned = earlier.map(|number| format!("This is flaky again after #{number} was closed."));
    markup::body([marker, returned.unwrap_or_default()].into_iter().chain(sections(group, source)))
}

/// A comment for an open issue, when a later hunt knows more.
pub fn update(group: &Group, source: &Provenance) -> String {
    markup::body(["A later hunt found more.".to_owned()].into_iter().chain(sections(group, source)))
}

fn sections(group: &Group, source: &Provenance) -> Vec<String> {
    let test = group.tests[0];
    let mut sections = vec![format!("{}{} {}.", code(&test.id), at(test), record(test))];
    let is_shared = "It fails only in a shared process, as under `cargo test`, and not under nextest.";
    sections.extend(test.only_in_shared_process.then(|| is_shared.to_owned()));
    sections.extend(test.note.as_deref().map(prose));
    let known = test.diagnosis.iter().flat_map(|diagnosis| &diagnosis.known).take(3);
    sections.extend(known.map(|pattern| format!("**Known pattern:** {}", prose(pattern))));
    match proved(test) {
        Some(diagnosis) => sections.extend([format!("## Cause\n\n{}", cause(diagnosis)), cure(test, diagnosis)]),
        None => sections.push(unproved(test)),
    }
    sections.extend(test.replay.as_deref().map(|replay| reproduce(test, replay, &source.report.selection)));
    sections.extend(test.failure.iter().map(|failure| {
        let output = if failure.output.trim().is_empty() { &failure.message } else { &failure.output };
        format!("## Output\n\n{}", block("text", output.trim_start_matches(['\r', '\n']), OUTPUT_BYTES))
    }));
    if group.tests.len() > 1 {
        let others = group.tests[1..].iter().map(|test| format!("{} {}", code(&test.id), record(test)));
        sections.push(format!("## Other tests with this cause\n\n{}", list(others, 30)));
    }
    sections.push(format!("---\n{}", provenance(source)));
    sections
}

fn at(test: &TestReport) -> String {
    match (&test.file, test.line) {
        (Some(file), Some(line)) => format!(" ({})", code(&format!("{file}:{line}"))),
        (Some(file), None) => format!(" ({})", code(file)),
        _ => String::new(),
    }
}

pub fn record(test: &TestReport) -> String {
    let (plain, provoked) = (test.plain, test.provoked);
    let plainly = format!("failed {} of {} plain runs", plain.failures, plain.runs);
    match provoked.runs {
        0 => plainly,
        runs => format!("{plainly}, and {} of {runs} provoked ones", provoked.failures),
    }
}

pub fn cause(diagnosis: &Diagnosis) -> String {
    let mut facts = Vec::new();
    facts.extend(diagnosis.proof.iter().map(|proof| format!("Proof: {}", prose(&proof.to_string()))));
    facts.extend(diagnosis.culprits.iter().take(5).map(|culprit| format!("Other test involved: {}", code(culprit))));
    facts.extend(diagnosis.shared.iter().take(5).map(|shared| format!("Shared: {}", code(shared))));
    let places = diagnosis.places.iter().take(5);
    facts.extend(places.map(|at| {
        let who = if at.test == diagnosis.test { "" } else { "the other test " };
        format!("{}: {who}{}", code(&format!("{}:{}", at.file, at.line)), prose(&at.what))
    }));
    format!("**{}**: {}\n\n{}", diagnosis.cause.name(), prose(&diagnosis.summary), list(facts.into_iter(), 20))
}

fn cure(test: &TestReport, diagnosis: &Diagnosis) -> String {
    let mut cure = format!("## Fix\n\n{}", prose(&diagnosis.advice));
    if diagnosis.product_bug {
        cure += "\n\n**The fault is in the code under test.** A change to the test would only hide it.";
    }
    if let Some(fix) = test.fix.as_ref().filter(|fix| fix.held) {
        cure += &format!("\n\nA patch held under the same experiment: {}", prose(&fix.summary));
    }
    cure
}

fn unproved(test: &TestReport) -> String {
    let mut section = "## Things to check\n\nNo experiment has proved a cause.".to_owned();
    if let Some(diagnosis) = &test.diagnosis {
        if diagnosis.cause != crate::report::Cause::Unknown {
            section += &format!(" A guess is **{}**: {}", diagnosis.cause.name(), prose(&diagnosis.summary));
        }
        if !diagnosis.ruled_out.is_empty() {
            section += &format!(" Ruled out: {}.", prose(&diagnosis.ruled_out.join(", ")));
        }
    }
    if test.seconds > 0.0 {
        let usual = std::time::Duration::try_from_secs_f64(test.seconds).unwrap_or_default();
        section += &format!(" A run of it takes about {}.", text::duration(usual));
    }
    format!("{section}\n\n{THINGS_TO_CHECK}")
}

fn reproduce(test: &TestReport, replay: &str, selection: &[String]) -> String {
    let verify = format!(
        "{} verify {}",
        crate::program::command(),
        text::shell_command(&[std::slice::from_ref(&test.id), selection].concat())
    );
    // Half a command would be worse than none.
    let replay = match replay.len() > COMMAND_BYTES {
        true => "The replay command is too long to show here; it is in the run's `report.json`.\n".to_owned(),
        false => block("sh", replay, COMMAND_BYTES),
    };
    format!("## Replay\n\n{replay}\nA fix is done when {} passes. A retry is not a fix.", code(&verify))
}

pub fn provenance(source: &Provenance) -> String {
    let Report { commit, dirty, seed, machine, started, .. } = source.report;
    let mut line = format!("Found by deflake on {}", started.strftime("%Y-%m-%d"));
    if let Some(commit) = commit.as_deref().filter(|commit| commit.chars().all(|c| c.is_ascii_hexdigit())) {
        line += &format!(" at commit {commit}{}", if *dirty { " with local changes" } else { "" });
    }
    line += &format!(", seed {seed}");
    if !machine.os.is_empty() {
        line += &format!(", on {}", prose(&format!("{} {}", machine.os, machine.arch)));
    }
    match &source.run_url {
        Some(url) => format!("{line}, in [this run](<{url}>)."),
        None => format!("{line}, outside CI."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Failure, Status};

    #[test]
    fn the_body_fits_however_much_there_is_to_say() {
        let long = "`<é>` ".repeat(40_000);
        let tests: Vec<_> = (0..300)
            .map(|n| TestReport {
                id: format!("{n}{}", &long[..700]),
                failure: (n == 0).then(|| Failure::from_output(Status::Failed, long.clone())),
                replay: (n == 0).then(|| long.clone()),
                ..Default::default()
            })
            .collect();
        let group = Group { cause: None, tests: tests.iter().collect() };
        let body = body(&group, &Provenance { report: &Report::default(), run_url: None }, None);
        assert!(body.len() < 65_536, "{}", body.len());
        assert!(body.contains("## Output") && body.contains("too long to show") && body.ends_with("outside CI."));
    }
}
