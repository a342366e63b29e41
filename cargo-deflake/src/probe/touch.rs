//! What the probe's records mean, and their sum as footprints.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use super::wire::touch;
use crate::model::condition::Call;
use crate::model::footprint::{FORK, Wait};
use crate::model::{Footprint, Resource, Test, Unit, seed};
use crate::{secrets, text};

/// These change files only through libc. Any other program may load the probe and still bypass it, as Go's do.
const PLAIN_PROGRAMS: &[&str] = &[
    FORK, "sh", "bash", "dash", "env", "sleep", "echo", "printf", "cat", "true", "false", "yes", "seq", "head", "tail",
    "tr", "wc", "grep",
];

/// One thing that a test did.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Touch {
    /// The hash of the test's name or id.
    pub test: u64,
    /// 0 for the test's own thread.
    pub thread: u64,
    pub what: What,
    /// How often the test has done it so far. Beyond 16, only powers of two are recorded, except of
    /// creations and moves.
    pub count: u32,
    /// Return addresses in the test binary, innermost first.
    pub frames: Vec<u64>,
    /// The file and line, where a plugin tells them. A relative path starts at the suite's root.
    pub line: Option<(PathBuf, u32)>,
}

#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum What {
    Thread,
    Child(String),
    /// It learns that a child has ended.
    Reap,
    /// Every child of the test has loaded the probe.
    ProbedChildren,
    Wait(Wait),
    TimerReading,
    ClockReading,
    Zone,
    Locale,
    CpuCount,
    OutsideView,
    Entropy,
    Read(Resource),
    Write(Resource),
    List(Resource),
    /// An absolute path.
    Create(String),
    Move {
        from: String,
        to: String,
    },
    /// A file outside the temp folder that the test opened for writing, truncated, removed or replaced. The path is
    /// absolute, and the length is from just before the test first did so.
    Edit {
        path: String,
        length: u64,
    },
    /// Records are missing. A process's touches then end in one of these for test 0. Its count is the number of tests
    /// that have one of their own, or 0 if the records may have been any test's.
    Lost,
    /// The count is of all the threads that it has started, where nothing else is observed.
    AllThreads,
    Listen(String),
    Connect(String),
    /// Counted from 0.
    Request(u32),
    /// It reads the monotonic clock at a call site that is new to it, counted from 0; or at any other place.
    Site(Option<u32>),
    /// A step at which a stall could show its work half done. After a creation, the file.
    Gap(Call, u32, Option<Resource>),
    /// It writes to a pipe after this step of a spawn.
    Feed(u32),
    /// It closes a descriptor, whose effect `touch::RELEASE` spells.
    Release {
        subject: String,
        nth: u32,
    },
    Run(String),
    NumberCheck(u32),
    Close,
    FreePort,
    Nap {
        edge: u64,
    },
    StaticChanged {
        address: u64,
    },
    /// State that a plugin saw the test leave changed.
    Changed {
        name: String,
        before: String,
        after: String,
        /// It is the default value of a function's argument.
        #[serde(default)]
        is_default: bool,
    },
}

impl What {
    /// From a name and its two values, as a test's process gave them.
    pub fn changed(texts: [&str; 3], is_default: bool) -> What {
        let [name, before, after] = texts.map(|text| text::one_line(&secrets::mask(text)));
        let [before, after] = [before, after].map(|value| secrets::mask_value(&name, &value));
        What::Changed { name, before, after, is_default }
    }
}

impl Touch {
    /// As a plugin reports it. `test` is the test's key.
    pub fn of(test: u64, what: What, count: u32, line: Option<(PathBuf, u32)>) -> Touch {
        Touch { test, thread: 0, what, count, frames: Vec::new(), line }
    }

    pub fn is_by(&self, test: &Test) -> bool {
        aliases(test).contains(&self.test)
    }
}

/// A runner may tell the probe a test's name or its id.
fn aliases(test: &Test) -> [u64; 2] {
    [seed::of_name(test.real_name()), test.key]
}

/// The meaning of a record's kind, subject and value.
pub fn what(kind: u8, subject: String, value: u64) -> Option<What> {
    Some(match kind {
        touch::THREAD => What::Thread,
        touch::CHILD => What::Child(subject),
        touch::SLEEP | touch::TIMEOUT => {
            What::Wait(Wait { length: Duration::from_nanos(value), is_sleep: kind == touch::SLEEP })
        }
        touch::TIMER_READING => What::TimerReading,
        touch::CLOCK_READING => What::ClockReading,
        touch::ZONE => What::Zone,
        touch::LOCALE => What::Locale,
        touch::OUTSIDE_VIEW => What::OutsideView,
        touch::MOVE => {
            subject.split_once('\0').map(|(from, to)| What::Move { from: from.to_owned(), to: to.to_owned() })?
        }
        touch::CPU_COUNT => What::CpuCount,
        touch::ENTROPY => What::Entropy,
        touch::READ => What::Read(subject.parse().ok()?),
        touch::WRITE => What::Write(subject.parse().ok()?),
        touch::LIST => What::List(subject.parse().ok()?),
        touch::CREATE => What::Create(subject),
        touch::EDIT => What::Edit { path: subject, length: value },
        touch::LISTEN => What::Listen(subject),
        touch::CONNECT => What::Connect(subject),
        touch::REQUEST => What::Request(value as u16 as u32),
        touch::SITE => What::Site((value as u32).checked_sub(1)),
        touch::SPAWN_STEP => What::Gap(Call::Spawn, value as u16 as u32, None),
        touch::FORKED_STEP => What::Gap(Call::Forked, value as u16 as u32, None),
        touch::FEED => What::Feed(value as u16 as u32),
        touch::WRITE_STEP => What::Gap(Call::Write, value as u16 as u32, None),
        touch::EMPTY_FILE => What::Gap(Call::Create, value as u16 as u32, subject.parse().ok()),
        touch::RELEASE => What::Release { subject, nth: value as u16 as u32 },
        touch::RUN => What::Run(subject),
        touch::NUMBER_CHECK => What::NumberCheck(value as u16 as u32),
        touch::CLOSE => What::Close,
        touch::REAP => What::Reap,
        touch::FREE_PORT => What::FreePort,
        touch::NAP => What::Nap { edge: value },
        touch::STATIC_CHANGED => What::StaticChanged { address: value },
        _ => return None,
    })
}

/// The footprint of each test that touched anything or may have, by its index in the unit.
pub fn footprints(unit: &Unit, tests: &[usize], touches: &[Touch]) -> HashMap<usize, Footprint> {
    let by_name: HashMap<u64, usize> =
        tests.iter().flat_map(|&test| aliases(&unit.tests[test]).map(|hash| (hash, test))).collect();
    let listening = |touch: &Touch| if let What::Listen(address) = &touch.what { Some(address.clone()) } else { None };
    let own_servers: BTreeSet<String> = touches.iter().filter_map(listening).collect();
    let probed: BTreeSet<u64> = touches.iter().filter(|it| it.what == What::ProbedChildren).map(|it| it.test).collect();
    let mut footprints: HashMap<usize, Footprint> = HashMap::new();
    let mut stories: HashMap<usize, Vec<&Touch>> = HashMap::new();
    for touch in touches {
        if let Some(&test) = by_name.get(&touch.test) {
            stories.entry(test).or_default().push(touch);
            add(footprints.entry(test).or_default(), touch, &own_servers, probed.contains(&touch.test));
        } else if matches!(touch, Touch { test: 0, what: What::Lost, count: 0, .. }) {
            tests.iter().for_each(|&test| footprints.entry(test).or_default().merge(Footprint::unknown()));
        }
    }
    stories.into_iter().for_each(|(test, own)| super::windows::add(footprints.entry(test).or_default(), &own));
    if shares_a_server(touches) {
        tests.iter().for_each(|&test| footprints.entry(test).or_default().may_start_server = true);
    }
    footprints
}

/// Whether a test connects to a fixed port that only other tests have bound.
fn shares_a_server(touches: &[Touch]) -> bool {
    let mut binders = HashMap::<String, BTreeSet<u64>>::new();
    for touch in touches {
        if let What::Write(port @ Resource::Port(_)) = &touch.what {
            binders.entry(port.to_string()).or_default().insert(touch.test);
        }
    }
    touches.iter().any(|touch| match &touch.what {
        What::Connect(address) => binders.get(address).is_some_and(|tests| !tests.contains(&touch.test)),
        _ => false,
    })
}

fn add(footprint: &mut Footprint, touch: &Touch, own_servers: &BTreeSet<String>, are_children_probed: bool) {
    match &touch.what {
        What::Thread => footprint.threads = footprint.threads.max(touch.count),
        What::AllThreads => footprint.counted_threads = footprint.counted_threads.max(Some(touch.count)),
        What::Child(program) => {
            footprint.has_unseen_child |= !(are_children_probed && PLAIN_PROGRAMS.contains(&program.as_str()));
            footprint.children.insert(program.clone());
        }
        What::Wait(wait) => {
            footprint.waits.insert(*wait);
            footprint.wait_calls += 1;
        }
        What::TimerReading => footprint.timer_readings = footprint.timer_readings.max(touch.count),
        What::ClockReading => footprint.clock_readings = footprint.clock_readings.max(touch.count),
        What::Request(nth) => footprint.requests = footprint.requests.max(nth + 1),
        What::Site(site) => footprint.sites = footprint.sites.max(Some(site.map_or(0, |site| site + 1))),
        What::Close => footprint.descriptors.closes_any = true,
        What::FreePort => footprint.descriptors.takes_free_port = true,
        What::Zone => footprint.zone = true,
        What::Locale => footprint.locale = true,
        What::CpuCount => footprint.cpu_count = true,
        What::OutsideView => footprint.has_outside_view = true,
        What::Entropy => footprint.entropy = true,
        What::Read(resource) | What::Write(resource) | What::List(resource) => {
            let usage = footprint.resources.entry(resource.clone()).or_default();
            usage.calls += 1;
            usage.written |= matches!(touch.what, What::Write(_));
            usage.listed |= matches!(touch.what, What::List(_));
        }
        What::Connect(address) if !own_servers.contains(address) && !address.starts_with("path:$TMP") => {
            footprint.servers.insert(address.replace("port:", "localhost:").replace("path:", ""));
        }
        What::Lost => footprint.merge(Footprint::unknown()),
        What::Connect(_)
        | What::ProbedChildren
        | What::Reap
        | What::Listen(_)
        | What::Gap(..)
        | What::Feed(_)
        | What::Release { .. }
        | What::Run(_)
        | What::NumberCheck(_)
        | What::Create(_)
        | What::Move { .. }
        | What::Edit { .. }
        | What::Nap { .. }
        | What::StaticChanged { .. }
        | What::Changed { .. } => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Abilities, Language};

    #[test]
    fn only_a_plain_child_that_loaded_the_probe_lets_trials_overlap() {
        let tests = vec![Test::new("shop::lib", "a")];
        let unit =
            Unit { id: "shop::lib".to_owned(), language: Language::Rust, tests, abilities: Abilities::default() };
        let is_hazard = |all: &[What]| {
            let touches = Vec::from_iter(all.iter().map(|what| Touch::of(seed::of_name("a"), what.clone(), 1, None)));
            footprints(&unit, &[0], &touches)[&0].changes_the_machine()
        };
        let child = |name: &str| What::Child(name.to_owned());
        assert!(!is_hazard(&[child("sh"), What::ProbedChildren]));
        assert!(is_hazard(&[child("sh")]));
        assert!(is_hazard(&[child("sh"), child("docker"), What::ProbedChildren]));
    }

    #[test]
    fn tests_that_share_a_server_on_a_fixed_port_may_each_start_it() {
        let tests = ["a", "b", "c"].map(|name| Test::new("shop::lib", name)).into();
        let unit =
            Unit { id: "shop::lib".to_owned(), language: Language::Rust, tests, abilities: Abilities::default() };
        let binds = |test| Touch::of(seed::of_name(test), What::Write(Resource::Port(80)), 1, None);
        let connects = |test| Touch::of(seed::of_name(test), What::Connect("port:80".to_owned()), 1, None);
        let is_hazard =
            |all: &[Touch]| footprints(&unit, &[0, 1, 2], all).get(&2).is_some_and(Footprint::changes_the_machine);
        assert!(is_hazard(&[binds("a"), connects("a"), connects("b")]));
        assert!(!is_hazard(&[binds("a"), connects("a"), binds("b"), connects("b")]));
    }

    #[test]
    fn a_loss_makes_unknown_the_footprints_that_it_may_concern() {
        let tests = ["a", "b", "not_run"].map(|name| Test::new("shop::lib", name)).into();
        let unit =
            Unit { id: "shop::lib".to_owned(), language: Language::Rust, tests, abilities: Abilities::default() };
        let lost = |test, count| Touch::of(test, What::Lost, count, None);
        let unknown = |test| (test, Footprint::unknown());
        assert_eq!(footprints(&unit, &[0, 1], &[lost(seed::of_name("b"), 1), lost(0, 1)]), [unknown(1)].into());
        assert_eq!(footprints(&unit, &[0, 1], &[lost(0, 0)]), [unknown(0), unknown(1)].into());
    }
}
