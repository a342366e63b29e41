//! What a test touches, as the probe saw it.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;
use std::time::Duration;

use super::condition::{Call, Condition, StallPoint};

/// The probe's name for a child that has run no other program yet.
pub const FORK: &str = "a fork";

/// Something that two tests can share.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub enum Resource {
    Variable(String),
    /// `$TMP/..` in the trial's temp folder, `./..` in the project, otherwise absolute.
    Path(String),
    Port(u16),
    WorkingFolder,
    /// A Rust `static`, by its path.
    Static(String),
    /// The copies of every descriptor that a child has until it execs.
    Fork,
    DescriptorNumbers,
    /// The ports that the kernel hands out.
    FreePort,
}

/// What stays in force for as long as any copy of a descriptor is open.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Kept {
    /// A file that is open for writing, and so cannot be run.
    Program,
    Lock,
    Port,
    /// One end of a pipe or connection.
    Stream,
}

/// A test's use of its process's table of descriptors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Descriptors {
    pub closes_any: bool,
    pub takes_free_port: bool,
    /// The calls on the table that ask what is behind a number.
    pub checks: BTreeSet<u32>,
    /// The closes that it counts on having had their effect.
    pub releases: BTreeSet<(Kept, u32)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub written: bool,
    pub listed: bool,
    pub calls: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize)]
pub struct Wait {
    pub length: Duration,
    /// A sleep always takes its length; a timeout may end early.
    pub is_sleep: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Footprint {
    pub threads: u32,
    /// In a footprint that is otherwise unknown: the threads that run the project's code, once a trial has counted them.
    pub counted_threads: Option<u32>,
    pub children: BTreeSet<String>,
    /// One of them may do what the probe does not see.
    pub has_unseen_child: bool,
    pub waits: BTreeSet<Wait>,
    pub wait_calls: u32,
    /// Readings of the monotonic clock.
    pub timer_readings: u32,
    /// Readings of the calendar clock.
    pub clock_readings: u32,
    pub zone: bool,
    pub locale: bool,
    pub cpu_count: bool,
    /// It sees the machine in a way that the probe cannot fake, which a faked listing or CPU count would contradict.
    pub has_outside_view: bool,
    pub entropy: bool,
    pub resources: BTreeMap<Resource, Usage>,
    /// Addresses of servers that the test connected to and did not start.
    pub servers: BTreeSet<String>,
    /// Its unit's tests share a server on a fixed port, which whichever runs first may start.
    pub may_start_server: bool,
    /// Writes to TCP connections that its process made.
    pub requests: u32,
    /// Its call sites that read the monotonic clock, once a trial has counted them.
    pub sites: Option<u32>,
    /// The steps at which another thread or process could find its work half done.
    pub gaps: BTreeSet<(Call, u32)>,
    pub descriptors: Descriptors,
}

impl Footprint {
    /// Stands in where nothing can be observed: any condition may matter, and nothing is safe to overlap.
    pub fn unknown() -> Footprint {
        let everything = Usage { written: true, listed: true, calls: 0 };
        Footprint {
            threads: 1,
            timer_readings: 2,
            clock_readings: 2,
            zone: true,
            locale: true,
            cpu_count: true,
            entropy: true,
            resources: [(Resource::Path("./".to_owned()), everything)].into(),
            ..Footprint::default()
        }
    }

    pub fn is_unknown(&self) -> bool {
        *self == Footprint { counted_threads: self.counted_threads, ..Footprint::unknown() }
    }

    /// Adds what another run of the same test showed.
    pub fn merge(&mut self, other: Footprint) {
        /// Random file names differ in every run, and must not pile up.
        const MOST_RESOURCES: usize = 400;
        const MOST_WAITS: usize = 16;
        self.threads = self.threads.max(other.threads);
        self.counted_threads = self.counted_threads.max(other.counted_threads);
        self.wait_calls = self.wait_calls.max(other.wait_calls);
        self.timer_readings = self.timer_readings.max(other.timer_readings);
        self.clock_readings = self.clock_readings.max(other.clock_readings);
        self.requests = self.requests.max(other.requests);
        self.sites = self.sites.max(other.sites);
        self.gaps.extend(other.gaps);
        self.descriptors.closes_any |= other.descriptors.closes_any;
        self.descriptors.takes_free_port |= other.descriptors.takes_free_port;
        self.descriptors.checks.extend(other.descriptors.checks);
        self.descriptors.releases.extend(other.descriptors.releases);
        self.has_unseen_child |= other.has_unseen_child;
        self.may_start_server |= other.may_start_server;
        self.zone |= other.zone;
        self.locale |= other.locale;
        self.cpu_count |= other.cpu_count;
        self.has_outside_view |= other.has_outside_view;
        self.entropy |= other.entropy;
        self.children.extend(other.children);
        self.servers.extend(other.servers);
        self.waits.extend(other.waits.into_iter().take(MOST_WAITS.saturating_sub(self.waits.len())));
        for (resource, usage) in other.resources {
            let first_hazard = resource.is_hazard(usage) && !self.resources.iter().any(|(r, &u)| r.is_hazard(u));
            if self.resources.len() < MOST_RESOURCES || self.resources.contains_key(&resource) || first_hazard {
                let known = self.resources.entry(resource).or_default();
                known.written |= usage.written;
                known.listed |= usage.listed;
                known.calls = known.calls.max(usage.calls);
            }
        }
    }

    /// False for a stall at a call site that it is known to lack. A pause after one site is needless if it has a next.
    pub fn can_feel(&self, condition: &Condition) -> bool {
        let Condition::Stall { at: StallPoint::Step(Call::Site, step), .. } = *condition else { return true };
        self.sites.is_none_or(|sites| if step % 2 == 0 { step / 2 < sites } else { step / 2 + 1 == sites })
    }

    pub fn is_concurrent(&self) -> bool {
        self.threads > 0 || !self.children.is_empty()
    }

    /// Whether it depends on a child or a server that runs by itself.
    pub fn has_outsiders(&self) -> bool {
        !self.children.is_empty() || !self.servers.is_empty()
    }

    pub fn uses_timers(&self) -> bool {
        self.timer_readings > 0 || !self.waits.is_empty()
    }

    /// Whether a later run could find anything that this one left.
    pub fn leaves_traces(&self) -> bool {
        self.reaches_outside() || self.writes_files()
    }

    pub fn writes_files(&self) -> bool {
        self.resources.iter().any(|(resource, usage)| usage.written && matches!(resource, Resource::Path(_)))
    }

    pub fn goes_online(&self) -> bool {
        self.servers.iter().any(|server| !server.starts_with("localhost:") && !server.starts_with(['/', '.', '@']))
    }

    /// Whether it uses another machine of a private network, as a CI job's service container is.
    pub fn uses_private_server(&self) -> bool {
        self.servers.iter().any(|server| is_private(server))
    }

    pub fn lists_folders(&self) -> bool {
        self.resources.values().any(|usage| usage.listed)
    }

    /// Whether two runs of the test at once could trip over each other.
    pub fn reaches_outside(&self) -> bool {
        !self.servers.is_empty() || self.changes_the_machine()
    }

    /// The same, if each run had servers of its own.
    pub fn changes_the_machine(&self) -> bool {
        self.has_unseen_child
            || self.may_start_server
            || self.resources.iter().any(|(resource, &usage)| resource.is_hazard(usage))
    }

    /// What both tests use and at least one changes.
    pub fn conflicts<'a>(&'a self, other: &'a Footprint) -> BTreeSet<&'a Resource> {
        let one_way = |mine: &'a Footprint, theirs: &'a Footprint| {
            mine.resources.iter().filter_map(move |(resource, usage)| {
                let clashes = |(inner, their): (&Resource, &Usage)| {
                    resource.covers(inner) && (usage.written || (usage.listed && their.written))
                };
                theirs.resources.iter().any(clashes).then_some(resource)
            })
        };
        one_way(self, other).chain(one_way(other, self)).collect()
    }
}

impl Resource {
    /// Whether `other` is this resource, or lies inside this folder.
    pub fn covers(&self, other: &Resource) -> bool {
        match (self, other) {
            (Resource::Path(folder), Resource::Path(path)) => {
                path.strip_prefix(folder.as_str()).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            }
            _ => self == other,
        }
    }

    fn is_hazard(&self, usage: Usage) -> bool {
        match self {
            Resource::Path(path) => usage.written && !path.starts_with("$TMP"),
            Resource::Port(_) => usage.written,
            _ => false,
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Resource::Variable(name) => format!("the environment variable {name}"),
            Resource::Path(path) if path == "$TMP" => "the temp folder".to_owned(),
            Resource::Path(path) => format!("the path {path}"),
            Resource::Port(port) => format!("port {port}"),
            Resource::Static(path) => format!("the static {}", path.rsplit("::").next().unwrap_or(path)),
            Resource::WorkingFolder => "the working folder".to_owned(),
            Resource::Fork => "the descriptors that a child inherits".to_owned(),
            Resource::DescriptorNumbers => "the numbers of descriptors".to_owned(),
            Resource::FreePort => "the machine's free ports".to_owned(),
        }
    }
}

/// The probe spells resources in the same way.
impl fmt::Display for Resource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Resource::Variable(name) => write!(f, "env:{name}"),
            Resource::Path(path) => write!(f, "path:{path}"),
            Resource::Port(port) => write!(f, "port:{port}"),
            Resource::Static(path) => write!(f, "static:{path}"),
            Resource::WorkingFolder => f.write_str("cwd"),
            Resource::Fork => f.write_str("fork"),
            Resource::DescriptorNumbers => f.write_str("fd"),
            Resource::FreePort => f.write_str("free-port"),
        }
    }
}

impl FromStr for Resource {
    type Err = String;

    fn from_str(text: &str) -> Result<Resource, String> {
        match text.split_once(':') {
            Some(("env", name)) => Ok(Resource::Variable(name.to_owned())),
            Some(("path", path)) => Ok(Resource::Path(path.to_owned())),
            Some(("port", port)) => port.parse().map(Resource::Port).map_err(|_| format!("`{port}` is not a port")),
            Some(("static", path)) => Ok(Resource::Static(path.to_owned())),
            _ => [Resource::WorkingFolder, Resource::Fork, Resource::DescriptorNumbers, Resource::FreePort]
                .into_iter()
                .find(|resource| resource.to_string() == text)
                .ok_or_else(|| format!("`{text}` is not a resource; docs/conditions.md gives the spellings")),
        }
    }
}

fn is_private(server: &str) -> bool {
    let host = server.rsplit_once(':').map_or(server, |(host, _)| host);
    match host.parse() {
        Ok(IpAddr::V4(host)) => host.is_private(),
        Ok(IpAddr::V6(host)) => host.is_unique_local(),
        Err(_) => host != "localhost" && !host.contains(['.', '/', '@']),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_service_container_is_private_and_a_public_host_or_this_machine_is_not() {
        assert!(["postgres", "172.18.0.2:5432", "fd00:0:0:0:0:0:0:2:5432"].into_iter().all(super::is_private));
        assert!(!["example.com", "203.0.113.9:443", "localhost:5432", "/run/db"].into_iter().any(super::is_private));
    }
}
