//! The operating system's own bad luck in plain words, each kind with its usual cure.

use super::{Case, Finding};
use crate::model::condition::{Call, StallPoint};
use crate::model::footprint::Kept;
use crate::model::{Condition, Language, Resource};
use crate::report::Cause;
use crate::text;

pub struct Mechanism {
    pub summary: String,
    pub advice: &'static str,
}

const KEEP_THE_LISTENER: &str =
    "listen on port 0 and pass the listener on, in place of closing it and binding its number again";
const READ_IT_ALL: &str = "read up to a delimiter, a known length or the end, since one read may give only a part";

/// `None` unless the finding rests on one of them.
pub fn of(case: &Case, finding: &Finding) -> Option<Mechanism> {
    let is_race = finding.cause == Cause::Race;
    let (summary, advice) = match *finding.trial.conditions.first().filter(|_| finding.proof.is_some())? {
        Condition::Pair { ref resource, step, .. } => return in_table(case, finding, resource, step),
        Condition::Stall { at: StallPoint::Step(Call::Spawn, _), .. } if is_race => (
            "it fails if its child gets far, or ends, before the test goes on".to_owned(),
            "do not count on getting ahead of the child: accept a broken pipe from one that need not read, and judge it by \
             its exit status and output",
        ),
        Condition::Stall { at: StallPoint::Step(Call::Forked, _), .. } if is_race => (
            "it fails if it goes on before its forked child has set itself up".to_owned(),
            "do that set-up before the fork, or wait until the child says that it is ready",
        ),
        Condition::Stall { at: StallPoint::Step(Call::Create, _), .. } if is_race => (
            "it reads a file that another thread or process has created and not yet filled".to_owned(),
            "write the file under another name and rename it, or wait for its content and not for it to exist",
        ),
        Condition::Stall { at: StallPoint::Step(Call::Write, step), .. } if is_race && step % 2 == 0 => (
            "it goes on before another thread has written to a file".to_owned(),
            match case.unit.language {
                Language::Rust => {
                    "wait for the write: join the thread, or call `flush().await` before an async file is dropped"
                }
                _ => "wait for the write: join the thread, and flush or close the file first",
            },
        ),
        Condition::Stall { at: StallPoint::Step(Call::Write, _), .. } | Condition::Schedule(_)
            if is_race && finding.hinges_on_call =>
        {
            ("what is sent takes several writes, and it fails if the reader looks in between".to_owned(), READ_IT_ALL)
        }
        Condition::FileTimes(grain) => (
            format!(
                "it counts on exact file times, but they may move in steps of {} and so be equal or lag the clock",
                text::duration(grain)
            ),
            "set the times that the test compares, a few seconds apart; code under test should not take equal times \
             for an unchanged file",
        ),
        Condition::Reruns(runs) if finding.culprits.is_empty() => (
            format!("it passes {runs} times, and then fails on the files that those runs have piled up"),
            "work in a fresh temp folder, or remove what the test adds",
        ),
        Condition::SeededUptime => (
            "the result depends on a generator that seeds itself from the clock, as fastrand does".to_owned(),
            "assert only what holds for every draw, or fix the code that can draw a bad value",
        ),
        _ => return None,
    };
    Some(Mechanism { summary, advice })
}

fn in_table(case: &Case, finding: &Finding, resource: &Resource, step: u32) -> Option<Mechanism> {
    let (holder, culprit) = (finding.trial.tests[0], &case.unit.tests[*finding.culprits.first()?].name);
    let releases = &case.footprint(holder).descriptors.releases;
    let kept = releases.iter().find(|(_, nth)| *nth == step / 2).map_or(Kept::Stream, |&(kept, _)| kept);
    let inherited = |what: &str| {
        format!(
            "until its exec, a child that another test starts keeps {what}. Any test that spawns will do, such as {culprit}"
        )
    };
    let (summary, advice) = match (resource, kept) {
        (Resource::DescriptorNumbers, _) if holder != case.test => (
            format!("{culprit} uses a descriptor's number after closing it, and by then that number is this test's"),
            "have the culprit close each descriptor once, and never use its number afterwards",
        ),
        _ if holder != case.test => return None,
        (Resource::DescriptorNumbers, _) => (
            format!(
                "it looks at descriptors by their numbers, which the whole process shares. Any test that opens one \
                 meanwhile will do, such as {culprit}"
            ),
            "check what a descriptor points at and not whether its number is in use, or give the test a process of its own",
        ),
        (Resource::FreePort, _) => (
            format!(
                "it closes a free port and counts on it staying free, but the kernel may give it to {culprit} or any other"
            ),
            KEEP_THE_LISTENER,
        ),
        (Resource::Fork, Kept::Program) => (
            inherited("open the file that this one has just written, and so it cannot be run"),
            "run the file through its interpreter, have a child process write it, or hold one lock around the write and every spawn",
        ),
        (Resource::Fork, Kept::Lock) => (
            inherited("the lock that this one releases by closing its file"),
            "unlock the file before closing it, as in a `Drop`",
        ),
        (Resource::Fork, Kept::Port) => (inherited("the port that this one has closed"), KEEP_THE_LISTENER),
        (Resource::Fork, Kept::Stream) => (
            inherited("open the pipe or connection that this one has closed"),
            "call `shutdown` on a socket before closing it, and wait for the other end to notice",
        ),
        _ => return None,
    };
    Some(Mechanism { summary, advice })
}
