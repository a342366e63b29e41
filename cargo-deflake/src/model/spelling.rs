//! How conditions are spelled in replay commands. A spelling, once released, is read for good.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use jiff::Timestamp;

use super::condition::{Call, Condition, Kind, Listing, Preempt, StallPoint};
use super::schedule::Schedule;

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(clap::ValueEnum::to_possible_value(self).ok_or(fmt::Error)?.get_name())
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Listing::Sorted => "sorted",
            Listing::Reversed => "reversed",
            Listing::Shuffled => "shuffled",
        })
    }
}

impl Call {
    const ALL: [Call; 5] = [Call::Site, Call::Spawn, Call::Forked, Call::Create, Call::Write];

    fn name(self) -> &'static str {
        match self {
            Call::Site => "site",
            Call::Spawn => "spawn",
            Call::Forked => "forked",
            Call::Create => "create",
            Call::Write => "write",
        }
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let time = |time: &Duration| match time.as_micros() {
            micros if micros % 1000 == 0 => format!("{}ms", micros / 1000),
            micros => format!("{micros}us"),
        };
        write!(f, "{}", self.kind())?;
        match self {
            Condition::Stall { at, length } => match at {
                StallPoint::Outlast(wait) => write!(f, "=outlast:{}:{}", time(wait), time(length)),
                StallPoint::Wait(nth) => write!(f, "=wait:{nth}:{}", time(length)),
                StallPoint::Reading(nth) => write!(f, "=reading:{nth}:{}", time(length)),
                StallPoint::Calendar(nth) => write!(f, "=calendar:{nth}:{}", time(length)),
                &StallPoint::ALL_THREADS => write!(f, "=thread:all:{}", time(length)),
                StallPoint::Thread(nth) => write!(f, "=thread:{nth}:{}", time(length)),
                StallPoint::Step(call, step) => write!(f, "={}:{step}:{}", call.name(), time(length)),
            },
            Condition::Pair { resource, step, swap, limit } => {
                let swap = swap.map(|swap| format!("+{swap}")).unwrap_or_default();
                write!(f, "={step}{swap}:{}:{resource}", time(limit))
            }
            Condition::Clock { at, crossing: None } => write!(f, "={at}"),
            Condition::Clock { at, crossing: Some(reading) } => write!(f, "={at}@{reading}"),
            Condition::Zone(name) | Condition::Locale(name) => write!(f, "={name}"),
            Condition::Listing(order) => write!(f, "={order}"),
            Condition::FileTimes(grain) => write!(f, "={}", time(grain)),
            Condition::Reruns(runs) => write!(f, "={runs}"),
            Condition::SeededUptime => f.write_str("=uptime"),
            Condition::Cpus(cpus) => write!(f, "={cpus}"),
            Condition::Preempt(Preempt::Seeded(seed)) | Condition::TestSeed(seed) => write!(f, "={seed}"),
            Condition::Preempt(Preempt::At(edge)) => write!(f, "=edge:{edge}"),
            Condition::Preempt(Preempt::Idle) => f.write_str("=idle"),
            Condition::Schedule(schedule) => write!(f, "={schedule}"),
            Condition::LateReply { request, length } => write!(f, "={request}:{}", time(length)),
            Condition::Load | Condition::Offline | Condition::RaceDetector | Condition::SharedProcess => Ok(()),
        }
    }
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Condition, String> {
        parse(text).ok_or_else(|| format!("`{text}` is not a condition; docs/conditions.md gives the spellings"))
    }
}

fn parse(text: &str) -> Option<Condition> {
    let time = |text: &str| humantime::parse_duration(text).ok().filter(|time| time.as_secs() < 3600);
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    let parts: Vec<&str> = value.splitn(3, ':').collect();
    Some(match (name, parts.as_slice()) {
        ("stall", &[point, which, length]) => {
            let at = match point {
                "outlast" => StallPoint::Outlast(time(which)?),
                "wait" => StallPoint::Wait(which.parse().ok()?),
                "reading" => StallPoint::Reading(which.parse().ok()?),
                "calendar" => StallPoint::Calendar(which.parse().ok()?),
                "forked" => StallPoint::Step(Call::Forked, which.parse().ok().filter(|step| step % 2 == 0)?),
                "thread" if which == "all" => StallPoint::ALL_THREADS,
                "thread" => StallPoint::Thread(which.parse().ok()?),
                _ => StallPoint::Step(Call::ALL.into_iter().find(|call| call.name() == point)?, which.parse().ok()?),
            };
            Condition::Stall { at, length: time(length)? }
        }
        ("pair", &[step, limit, resource]) => {
            let (step, swap) = with_number(step, '+')?;
            Condition::Pair { resource: resource.parse().ok()?, step: step.parse().ok()?, swap, limit: time(limit)? }
        }
        ("clock", _) => {
            let (at, crossing) = with_number(value, '@')?;
            let in_range = |at: &Timestamp| at.as_second() > 0 && i64::try_from(at.as_nanosecond()).is_ok();
            Condition::Clock { at: at.parse().ok().filter(in_range)?, crossing }
        }
        ("zone", _) if !value.is_empty() => Condition::Zone(value.to_owned()),
        ("locale", _) if !value.is_empty() => Condition::Locale(value.to_owned()),
        ("listing", ["sorted"]) => Condition::Listing(Listing::Sorted),
        ("listing", ["reversed"]) => Condition::Listing(Listing::Reversed),
        ("listing", ["shuffled"]) => Condition::Listing(Listing::Shuffled),
        ("file-times", [grain]) => Condition::FileTimes(time(grain).filter(|grain| grain.as_micros() > 0)?),
        ("leftover", [runs]) => Condition::Reruns(runs.parse().ok().filter(|runs| (1..=1000).contains(runs))?),
        ("entropy", ["uptime"]) => Condition::SeededUptime,
        ("cpus", [cpus]) => Condition::Cpus(cpus.parse().ok().filter(|cpus| (1..=1024).contains(cpus))?),
        ("preempt", ["idle"]) => Condition::Preempt(Preempt::Idle),
        ("preempt", ["edge", edge]) => Condition::Preempt(Preempt::At(edge.parse().ok()?)),
        ("preempt", [seed]) => Condition::Preempt(Preempt::Seeded(seed.parse().ok()?)),
        ("schedule", _) => Condition::Schedule(Schedule::parse(value)?),
        ("test-seed", [seed]) => Condition::TestSeed(seed.parse().ok()?),
        ("race-detector", [""]) => Condition::RaceDetector,
        ("late-reply", [request, length]) => {
            Condition::LateReply { request: request.parse().ok()?, length: time(length)? }
        }
        ("shared-process", [""]) => Condition::SharedProcess,
        ("load", [""]) => Condition::Load,
        ("offline", [""]) => Condition::Offline,
        _ => return None,
    })
}

/// Splits off the number that may follow `separator`.
fn with_number(text: &str, separator: char) -> Option<(&str, Option<u32>)> {
    match text.split_once(separator) {
        Some((head, number)) => Some((head, Some(number.parse().ok()?))),
        None => Some((text, None)),
    }
}

impl TryFrom<String> for Condition {
    type Error = String;

    fn try_from(text: String) -> Result<Condition, String> {
        text.parse()
    }
}

impl From<Condition> for String {
    fn from(condition: Condition) -> String {
        condition.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// People paste these into issues, so each must parse for good.
    const SPELLINGS: &[&str] = &[
        "stall=outlast:25ms:35ms",
        "stall=outlast:200us:10ms",
        "stall=wait:0:150ms",
        "stall=reading:3:150ms",
        "stall=calendar:0:150ms",
        "stall=thread:1:5ms",
        "stall=thread:all:70ms",
        "pair=3:20ms:env:PAGE_SIZE",
        "pair=0:20ms:path:$TMP/a:b",
        "pair=1:20ms:port:8080",
        "pair=1+3:20ms:cwd",
        "pair=0:150ms:fork",
        "pair=4+0:150ms:fd",
        "pair=1:150ms:free-port",
        "stall=site:2:150ms",
        "stall=spawn:1:150ms",
        "stall=forked:0:5ms",
        "stall=create:3:30ms",
        "stall=write:0:5ms",
        "file-times=4ms",
        "leftover=12",
        "entropy=uptime",
        "clock=2028-02-29T12:00:00Z",
        "clock=2027-01-01T00:00:00Z@1",
        "zone=Asia/Kolkata",
        "listing=reversed",
        "locale=de_DE.UTF-8",
        "cpus=1",
        "preempt=7",
        "preempt=edge:12",
        "preempt=idle",
        "schedule=fixed",
        "schedule=fixed,real",
        "schedule=1@17,2@5+30,0@9:150ms",
        "load",
        "race-detector",
        "late-reply=2:150ms",
        "shared-process",
        "test-seed=18446744073709551615",
        "offline",
    ];

    #[test]
    fn every_spelling_reads_back() {
        for spelling in SPELLINGS {
            assert_eq!(spelling.parse::<Condition>().unwrap().to_string(), *spelling);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn a_damaged_spelling_is_refused_or_means_one_thing(which in 0..SPELLINGS.len(), cut in 0..30_usize, tail in ".{0,6}") {
            let text = format!("{}{tail}", &SPELLINGS[which][..cut.min(SPELLINGS[which].len())]);
            if let Ok(condition) = text.parse::<Condition>() {
                assert_eq!(condition.to_string().parse(), Ok(condition));
            }
        }
    }
}
