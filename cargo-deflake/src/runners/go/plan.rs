//! Spells a job for the code in the overlay: a `name value` on each line, with times in nanoseconds.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::condition::{Preempt, StallPoint};
use crate::model::{Condition, Kind};
use crate::runners::Job;

/// A clock that is to cross a boundary starts this far short of it, which leaves time for the process to start.
const LEAD: Duration = Duration::from_secs(20);

pub fn spell(job: &Job) -> String {
    // The hooks' own locks would hide races from the detector.
    let is_detecting = job.conditions.iter().any(|condition| condition.kind() == Kind::RaceDetector);
    let mut lines = vec![
        format!("threads {}", job.threads),
        format!("hooks {}", u8::from(!job.bare && !is_detecting)),
        format!("seed {}", job.seed as i64),
        format!("observe {}", u8::from(job.observe)),
        format!("locate {}", u8::from(job.locate)),
        format!("root {}", job.root.display()),
        format!("max-stall {}", job.max_stall.as_nanos()),
    ];
    lines.extend(job.conditions.iter().filter_map(|condition| spell_condition(condition, job)));
    let names = || job.tests.iter().map(|&test| job.unit.tests[test].real_name());
    // The culprits come before their victim.
    let culprits = names().take(if job.locate { job.tests.len().saturating_sub(1) } else { 0 });
    lines.extend(culprits.map(|name| format!("watch {name}")).chain(names().map(|name| format!("test {name}"))));
    lines.join("\n")
}

fn spell_condition(condition: &Condition, job: &Job) -> Option<String> {
    Some(match *condition {
        Condition::Stall { at, length } => {
            let (point, which) = match at {
                StallPoint::Outlast(wait) => ("outlast", wait.as_nanos()),
                StallPoint::Wait(nth) => ("wait", nth.into()),
                StallPoint::Reading(nth) | StallPoint::Calendar(nth) => ("reading", nth.into()),
                StallPoint::Thread(nth) => ("thread", nth.into()),
                StallPoint::Step(..) => return None,
            };
            // A replay may come from a hunt that allowed longer stalls than today's settings do.
            let (most, length) = (job.max_stall.max(length).as_nanos(), length.as_nanos());
            format!("stall {point}\nstall-which {which}\nstall-length {length}\nmax-stall {most}")
        }
        Condition::Pair { ref resource, step, swap, limit } => {
            let (holder, partners) = (job.unit.tests[*job.tests.first()?].real_name(), job.tests.len() - 1);
            let (most, limit) = (job.max_stall.max(limit).as_nanos(), limit.as_nanos());
            let swap = swap.map(|swap| swap.to_string()).unwrap_or_default();
            format!(
                "pair {}\npair-holder {holder}\npair-partners {partners}\npair-step {step}\npair-swap {swap}\n\
                 pair-limit {limit}\nmax-stall {most}",
                resource.to_string().replace('\n', "?")
            )
        }
        Condition::Clock { at, crossing } => {
            let (at, now) = (at.as_nanosecond(), Timestamp::now().as_nanosecond());
            match crossing {
                None => format!("clock-offset {}", at - now),
                Some(nth) => format!(
                    "clock-offset {}\nclock-boundary {at}\nclock-crossing {nth}",
                    at - now - LEAD.as_nanos() as i128
                ),
            }
        }
        Condition::Listing(order) => format!("listing {order}"),
        Condition::Cpus(cpus) => format!("cpus {cpus}"),
        Condition::Preempt(Preempt::Seeded(seed)) => format!("naps seeded\nnaps-value {}", seed as i64),
        Condition::Preempt(Preempt::At(edge)) => format!("naps edge\nnaps-value {edge}"),
        Condition::Offline => "offline 1".to_owned(),
        _ => return None,
    })
}
