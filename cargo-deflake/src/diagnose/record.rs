//! Writes a finding up as a diagnosis record.

use std::collections::BTreeSet;
use std::path::Path;

use deflake_syntax::Language;

use super::places::{Locator, SymbolCache};
use super::story::{Story, Teller};
use super::{Case, Finding, advice, guess, mechanism};
use crate::exec::Run;
use crate::model::condition::{Preempt, StallPoint};
use crate::model::footprint::{FORK, Usage};
use crate::model::outcome::test_seed_in;
use crate::model::schedule::{Schedule, thread_name};
use crate::model::{Condition, Failure, Footprint, Kind, Resource, Status, Trait, seed};
use crate::report::diagnosis::{Category, Context, Place, State};
use crate::report::{Cause, Diagnosis};
use crate::settings::KnownPattern;
use crate::sources::Sources;
use crate::stats::chance_of_luck;
use crate::{git, text};

/// Below this confidence a person should look before anything is done.
const REVIEW_BELOW: f64 = 0.8;

pub struct Inquiry<'a> {
    pub case: &'a Case<'a>,
    pub finding: &'a Finding,
    pub failure: &'a Failure,
    /// A run of the tests involved with backtraces, where the probe can give them.
    pub located: Option<&'a Run>,
    pub root: &'a Path,
    pub known: &'a [KnownPattern],
}

pub fn write_up(inquiry: &Inquiry, symbols: &mut SymbolCache) -> Diagnosis {
    let Inquiry { case, finding, failure, root, .. } = *inquiry;
    let (unit, test) = (case.unit, case.test);
    let sources = &Sources::new(root);
    let Story { order, moves, mut places, statics, is_product_bug: product_bug } =
        story(inquiry, sources, symbols).unwrap_or_default();
    let mut shared = shared(case, finding);
    shared.extend(statics.into_iter().filter(|_| finding.cause == Cause::Contention));
    let (mechanism, mut starts_late) = (mechanism::of(case, finding), false);
    // A stall's own lines do not say which sleep or timeout it outlasts.
    if let Some(run) = inquiry.located.filter(|_| places.is_empty() || finding.cause == Cause::Timing) {
        let locator = Locator { sources, unit, test, finding, shared: &shared, run };
        let mut more = locator.places(symbols);
        starts_late = locator.starts_stopwatch_late(symbols);
        more.retain(|new| places.iter().all(|old| (&old.file, old.line) != (&new.file, new.line)));
        places.extend(more.into_iter().take(if places.is_empty() { usize::MAX } else { 2 }));
    }
    let culprits: Vec<String> = finding.culprits.iter().map(|&culprit| unit.tests[culprit].id.clone()).collect();
    let servers = |test| &case.footprint(test).servers;
    let shares_server = finding.culprits.iter().any(|&culprit| !servers(culprit).is_disjoint(servers(test)));
    let advice = match (&mechanism, product_bug) {
        _ if finding.is_fallout => advice::FALLOUT,
        (Some(mechanism), _) => mechanism.advice,
        _ if starts_late => advice::LATE_STOPWATCH,
        _ if finding.trial.schedule().is_some() && failure.status == Status::TimedOut => advice::DEADLOCK,
        (_, true) => advice::PRODUCT_BUG,
        _ if finding.cause == Cause::Randomness && test_seed_in(&failure.output).is_some() => advice::BAD_SEED,
        _ if places.iter().any(|place| matches!(place.state, Some(State::DefaultArgument(_)))) => {
            advice::MUTABLE_DEFAULT
        }
        _ if finding.cause == Cause::Randomness && finding.proof.is_none() => advice::UNSEEDED,
        _ if finding.cause == Cause::Polluted && shared.is_empty() && shares_server => advice::LEAKED_DATA,
        _ => advice::advice(finding.cause, unit.language),
    };
    let mut diagnosis = Diagnosis {
        summary: match (mechanism, finding.trial.schedule().filter(|_| finding.proof.is_some())) {
            (Some(mechanism), _) if !finding.is_fallout => mechanism.summary,
            _ if starts_late => {
                "its stopwatch starts after what it times has begun, so a pause in between makes the time too short"
                    .to_owned()
            }
            (_, Some(schedule)) => scheduled_summary(inquiry, schedule, order, &shared),
            (_, None) => summary(case, finding, &shared, &places) + &also_needed(case, finding),
        },
        interleaving: moves,
        proof: finding.proof.clone(),
        fallout: finding.is_fallout,
        product_bug,
        shared: shared.iter().map(Resource::to_string).collect(),
        ruled_out: finding.ruled_out.clone(),
        advice: advice.to_owned(),
        context: context(inquiry, &places),
        places,
        ..Diagnosis::new(&unit.tests[test].id, finding.cause, culprits, confidence(finding), failure, inquiry.known)
    };
    if product_bug {
        diagnosis.no_patch_reason = Some("the race is in the code under test".to_owned());
    }
    diagnosis
}

fn story(
    &Inquiry { case, finding, located, .. }: &Inquiry,
    sources: &Sources,
    symbols: &mut SymbolCache,
) -> Option<Story> {
    let (narrowed, run) = finding.narrowed.as_ref().zip(located)?;
    let (trace, symbols) = (run.trace.as_ref()?, symbols.of(run.program.as_deref()?)?);
    Some(Teller { sources, unit: case.unit, trial: &finding.trial, test: case.test, trace, symbols }.tell(narrowed))
}

fn scheduled_summary(
    &Inquiry { case, finding, failure, .. }: &Inquiry,
    schedule: &Schedule,
    order: Option<String>,
    shared: &BTreeSet<Resource>,
) -> String {
    let verb = if failure.status == Status::TimedOut { "deadlocks" } else { "fails" };
    let beside =
        finding.culprits.first().map(|&it| format!("beside {}, ", case.unit.tests[it].name)).unwrap_or_default();
    let things = Vec::from_iter(shared.iter().take(3).map(Resource::describe)).join(" and ");
    let sharing = if things.is_empty() { things } else { format!("; they share {things}") };
    match (schedule.stall(), order) {
        (Some((thread, time)), order) => {
            let order = order.map(|order| format!(", since then {order}")).unwrap_or_default();
            format!("it {verb} if {} is {} late{order}", thread_name(thread), text::duration(time))
        }
        (None, Some(order)) => format!("{beside}it {verb} if {order}{sharing}"),
        (None, None) => format!("{beside}it {verb} in some orders of the threads{sharing}"),
    }
}

impl Diagnosis {
    /// A record with all that the schema requires.
    pub fn new(
        test: &str,
        cause: Cause,
        culprits: Vec<String>,
        confidence: f64,
        failure: &Failure,
        known: &[KnownPattern],
    ) -> Diagnosis {
        let random = (0..4).flat_map(|_| (seed::hash::mix(seed::fresh(), seed::fresh()) as u32).to_le_bytes());
        let id =
            uuid::Builder::from_random_bytes(random.collect::<Vec<_>>().try_into().unwrap_or_default()).into_uuid();
        let has_polluter = matches!(cause.category(), Category::StateLeak | Category::OrderDependency);
        Diagnosis {
            id: id.to_string(),
            test: test.to_owned(),
            cause,
            category: cause.category(),
            confidence,
            evidence: evidence(failure),
            polluter: has_polluter.then(|| culprits.first().map_or(test, String::as_str).to_owned()),
            culprits,
            known: known
                .iter()
                .filter(|known| known.signature.is_match(&failure.output))
                .map(|known| known.pattern.clone())
                .collect(),
            no_patch_reason: Some(crate::program::respelled("`cargo deflake fix` has not been run")),
            requires_human_review: confidence < REVIEW_BELOW || cause == Cause::Unknown,
            ..Diagnosis::default()
        }
    }
}

/// For a proof, how unlikely it is to be luck, lowered by failures in the control, which the cause does not explain.
/// A guess gains a little with each failure that was reproduced, and stays under a half.
fn confidence(finding: &Finding) -> f64 {
    let confidence = match &finding.proof {
        Some(proof) => {
            (1.0 - chance_of_luck(proof.on.tally, proof.off.tally)).min(0.99) * (1.0 - proof.off.tally.rate())
        }
        None if finding.cause == Cause::Unknown => 0.0,
        None => 0.5 * f64::from(finding.tally.failures) / f64::from(finding.tally.failures + 3),
    };
    (confidence * 100.0).round() / 100.0
}

/// The line with the message and those around it.
fn evidence(failure: &Failure) -> Vec<String> {
    let lines: Vec<&str> =
        failure.output.lines().filter(|line| !line.trim().is_empty() && !line.starts_with("note: run with")).collect();
    let start = failure.message.chars().take(40).collect::<String>();
    let at = lines.iter().position(|line| line.contains(&start)).unwrap_or(0);
    let around = lines.iter().skip(at.saturating_sub(1)).take(6).map(|line| line.chars().take(500).collect());
    let evidence: Vec<String> = around.collect();
    if evidence.is_empty() { vec![failure.message.clone()] } else { evidence }
}

fn shared(case: &Case, finding: &Finding) -> BTreeSet<Resource> {
    if let Some(Condition::Pair { resource, .. }) = finding.trial.conditions.first() {
        return [resource.clone()].into();
    }
    let own = case.footprint(case.test);
    let is_own_leftover = matches!(finding.cause, Cause::Leftover | Cause::Port) && finding.culprits.is_empty();
    let others = finding.culprits.iter().copied().chain(is_own_leftover.then_some(case.test));
    let all: BTreeSet<&Resource> =
        others.filter(|_| !own.is_unknown()).flat_map(|other| own.conflicts(case.footprint(other))).collect();
    let is_outermost = |resource: &&&Resource| !all.iter().any(|other| other != *resource && other.covers(resource));
    all.iter().filter(is_outermost).take(4).map(|&resource| resource.clone()).collect()
}

fn summary(case: &Case, finding: &Finding, shared: &BTreeSet<Resource>, places: &[Place]) -> String {
    let culprits = finding
        .culprits
        .iter()
        .map(|&culprit| case.unit.tests[culprit].name.as_str())
        .collect::<Vec<_>>()
        .join(" and ");
    // Of several values that a culprit has changed, only one may matter.
    let is_one_value = places.iter().filter(|place| matches!(place.state, Some(State::Value(_)))).count() == 1;
    let statics = places.iter().filter_map(|place| match place.state.clone()? {
        State::Static(name) => Some(format!("the static {name}")),
        State::DefaultArgument(name) => Some(name),
        State::Value(name) => is_one_value.then_some(name),
    });
    let is_common =
        |server: &&String| finding.culprits.iter().all(|&other| case.footprint(other).servers.contains(*server));
    let servers = case.footprint(case.test).servers.iter().filter(is_common).map(|at| format!("the server at {at}"));
    let things = shared.iter().map(Resource::describe).chain(statics).chain(servers);
    let things = things.collect::<BTreeSet<_>>().into_iter().take(3).collect::<Vec<_>>().join(" and ");
    let thing = |otherwise: &str| if things.is_empty() { otherwise.to_owned() } else { things.clone() };
    let condition = finding.trial.conditions.first();
    let under = condition.map(Condition::describe).unwrap_or_default();
    if finding.proof.is_none() {
        return guess::summary(finding, case.footprint(case.test));
    }
    let is_script = case.unit.has(Trait::EventLoop);
    match (finding.cause, condition) {
        _ if finding.is_fallout => {
            format!("it fails only in the wake of {culprits}, which fails first and leaves a mess")
        }
        (Cause::Polluted, _) => {
            format!("it fails after {culprits}, because of what is left in {}", thing("shared state"))
        }
        (Cause::NeedsSetup, _) => {
            format!("it passes only after {culprits}, and relies on what is left in {}", thing("shared state"))
        }
        (Cause::Leftover | Cause::Port, _) if culprits.is_empty() => {
            format!("it passes once, then fails on what it left in {}", thing("memory, files or processes"))
        }
        (Cause::Leftover, _) => {
            format!("it fails on what an earlier run of {culprits} left in {}", thing("files or processes"))
        }
        (Cause::Port, _) => format!("it and {culprits} both need {}", thing("one fixed port")),
        (Cause::Contention, _) => {
            let unseen = if case.footprint(case.test).is_unknown() { "memory or a file" } else { "memory" };
            format!("it fails while {culprits} runs beside it; they share {}", thing(unseen))
        }
        (Cause::Timing, Some(Condition::Stall { at: StallPoint::Outlast(wait), .. })) => {
            let work = match case.footprint(case.test) {
                _ if is_script => "background work",
                Footprint { threads: 0, .. } => "its child",
                _ => "another thread",
            };
            format!("it counts on {work} being done within a {} sleep or timeout", text::duration(*wait))
        }
        (Cause::Timing, Some(Condition::Stall { at: StallPoint::Thread(1..), length })) => {
            format!("it counts on background work being done in under {}", text::duration(*length))
        }
        (Cause::Timing, Some(Condition::Stall { length, .. })) => {
            format!("it has a time limit that one pause of {} breaks", text::duration(*length))
        }
        (Cause::Timing, Some(Condition::Preempt(_))) => "it fails if it is held up for a moment".to_owned(),
        (Cause::Timing, Some(Condition::Clock { .. })) => {
            "it measures time, and a short pause between two readings of the clock breaks its limit".to_owned()
        }
        (Cause::Race, _) if is_script => "the result depends on the order in which its background work finishes".to_owned(),
        (Cause::Randomness, _) if is_script => "the result depends on what `Math.random` or `crypto` draws".to_owned(),
        (Cause::Randomness, _) if case.unit.abilities.runs_whole => {
            "the result follows the command's seed, so it depends on the order of the tests or on what else the seed decides".to_owned()
        }
        (Cause::Timing, Some(Condition::LateReply { length, .. })) => {
            format!("it counts on a server answering, or having acted, within {}", text::duration(*length))
        }
        (Cause::Race, _) => "the result depends on how its threads interleave".to_owned(),
        (Cause::Clock, Some(Condition::Clock { crossing: Some(_), .. })) => {
            "it reads the clock more than once, and fails if it ticks over in between".to_owned()
        }
        (Cause::Randomness, _) if case.unit.abilities.conditions.contains(&Kind::HashSeed) => {
            "the result depends on entropy: the order of a set, which follows PYTHONHASHSEED, or `random`".to_owned()
        }
        (Cause::Randomness, _) => {
            "the result depends on entropy: the order of a hash map or set, or an unseeded generator".to_owned()
        }
        (Cause::DirOrder, _) => "the result depends on the order in which a folder is listed".to_owned(),
        (Cause::Clock, Some(_)) => format!("the result depends on the date or hour; it fails with the {under}"),
        (_, Some(_)) => format!("it fails {under}"),
        (cause, None) => format!("it fails on this machine as it is, and passes once its {} is changed", cause.name()),
    }
}

/// The rest of what the proved trial needs, which its cause does not name.
fn also_needed(case: &Case, finding: &Finding) -> String {
    let Finding { trial, culprits, cause, .. } = finding;
    let is_named =
        |condition: &Condition| matches!(condition, Condition::Preempt(Preempt::Idle) | Condition::SharedProcess);
    let conditions = trial.conditions.iter().filter(|condition| *cause == Cause::Polluted && !is_named(condition));
    let company =
        trial.tests.iter().filter(|test| **test != case.test && !culprits.contains(test) && trial.threads == 1);
    let company = company.map(|&test| format!("after {}", case.unit.tests[test].name));
    let needs: Vec<String> = conditions.map(Condition::describe).chain(company).collect();
    if needs.is_empty() || finding.proof.is_none() {
        String::new()
    } else {
        format!("; this shows only {}", text::some_of(&needs, 3))
    }
}

/// What a test uses by its own choice, and in every run.
fn notable(footprint: &Footprint, root: &Path) -> Vec<Resource> {
    /// Standard libraries and runtimes read these by themselves.
    const READ_UNASKED: &str =
        r"^(RUST_(LIB_)?BACKTRACE|RUST_MIN_STACK|TMPDIR|TE?MP|(TOKIO|RAYON|NODE|PYTEST)_\w+|PYTHON\w+)$";
    let is_notable = |(resource, usage): &(&Resource, &Usage)| match resource {
        Resource::Path(path) if path.starts_with('/') || path.starts_with("$TMP") => false,
        // An import looks at folders and for modules.
        Resource::Path(path) => {
            usage.written || usage.listed || !(root.join(path).is_dir() || Language::of(path).is_some())
        }
        Resource::Variable(name) => usage.written || !text::pattern(READ_UNASKED).is_match(name),
        // The other ports are its own, and every relative path reads the working folder.
        Resource::Port(_) | Resource::WorkingFolder => usage.written,
        _ => true,
    };
    let temp = Resource::Path("$TMP".to_owned());
    let writes_temp = |(resource, usage): (&Resource, &Usage)| usage.written && temp.covers(resource);
    let temp = footprint.resources.iter().any(writes_temp).then(|| temp.clone());
    footprint.resources.iter().filter(is_notable).map(|(resource, _)| resource.clone()).chain(temp).collect()
}

fn context(inquiry: &Inquiry, places: &[Place]) -> Context {
    let test = &inquiry.case.unit.tests[inquiry.case.test];
    let footprint = inquiry.case.footprint(inquiry.case.test);
    let files: BTreeSet<&str> = places.iter().map(|place| place.file.as_str()).chain(test.file.as_deref()).collect();
    let mut uses: Vec<String> = files.iter().map(|file| format!("code in {file}")).collect();
    if !footprint.is_unknown() {
        let shared =
            shared(inquiry.case, inquiry.finding).into_iter().filter(|it| footprint.resources.contains_key(it));
        let notable = BTreeSet::from_iter(notable(footprint, inquiry.root).into_iter().take(10).chain(shared));
        uses.extend(notable.iter().map(Resource::describe));
        uses.extend(footprint.servers.iter().map(|server| format!("the server at {server}")));
        uses.extend(footprint.children.iter().filter(|it| *it != FORK).map(|program| format!("the program {program}")));
    }
    let log = [&["log", "-3", "--format=%h %as %s", "--"], Vec::from_iter(files.iter().copied()).as_slice()].concat();
    let commits = (!files.is_empty()).then(|| git::ask(inquiry.root, &log)).flatten().unwrap_or_default();
    Context { uses, recent_commits: commits.lines().map(str::to_owned).collect(), record: Vec::new() }
}
