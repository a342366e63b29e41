//! The built-in repairs. Each reads a diagnosis and the source, and proposes edits. None runs anything: the judge does.

mod bound;
mod cleaner;
mod clock;
mod edit;
mod lock;
mod module_state;
mod mutable_default;
mod own_name;
mod poll;
mod port;
mod restore;
mod set_up;
mod sort;
mod stable_order;
mod temp_path;

pub use edit::Proposal;

use super::project::{Site, SourceTree};
use crate::model::Language;
use crate::report::Cause::{self, *};
use crate::report::{Diagnosis, Report, TestReport};
use edit::{Edit, Idea};

type Repair = fn(&Flake) -> Vec<Idea>;

/// In the order that they are tried, each with the causes that it is for.
const REPAIRS: &[(&[Cause], Repair)] = &[
    (&[Port, Leftover], port::propose),
    (&[Leftover, Contention, Polluted], temp_path::propose),
    (&[Contention, Polluted], own_name::propose),
    (&[Polluted, Leftover], mutable_default::propose),
    (&[Polluted], restore::propose),
    (&[Polluted, Leftover], cleaner::propose),
    (&[Polluted], module_state::propose),
    (&[NeedsSetup], set_up::propose),
    (&[Contention], lock::propose),
    (&[Timing, Race], poll::propose),
    (&[Timing], bound::propose),
    (&[DirOrder, Randomness], stable_order::propose),
    (&[DirOrder, Randomness], sort::propose),
    (&[Clock], clock::propose),
];
/// Each costs a build and a verification.
const MOST_PROPOSALS: usize = 4;

/// A diagnosed test, found in the source.
struct Flake<'a> {
    project: &'a SourceTree,
    test: &'a TestReport,
    diagnosis: &'a Diagnosis,
    language: Language,
    site: Site<'a>,
    culprits: Vec<Site<'a>>,
}

pub fn propose(project: &SourceTree, test: &TestReport, report: &Report) -> Vec<Proposal> {
    // No repair knows how to mend a race in the product, and one in the test would only hide it.
    let Some(diagnosis) = test.diagnosis.as_ref().filter(|diagnosis| !diagnosis.product_bug) else { return Vec::new() };
    let Some(site) = project.locate(test) else { return Vec::new() };
    let culprits = report.tests.iter().filter(|other| diagnosis.culprits.contains(&other.id));
    let culprits = culprits.filter_map(|culprit| project.locate(culprit)).filter(|culprit| *culprit != site).collect();
    let flake = Flake { project, test, diagnosis, language: site.source.language, site, culprits };
    let repairs = REPAIRS.iter().filter(|(causes, _)| causes.contains(&diagnosis.cause));
    let mut proposals: Vec<Proposal> = Vec::new();
    for proposal in repairs.flat_map(|(_, repair)| repair(&flake)).filter_map(|idea| idea.worked_out(project)) {
        if proposals.len() < MOST_PROPOSALS && proposals.iter().all(|other| other.files != proposal.files) {
            proposals.push(proposal);
        }
    }
    proposals
}

impl<'a> Flake<'a> {
    /// The test and its culprits.
    fn everyone(&self) -> Vec<Site<'a>> {
        [self.site].into_iter().chain(self.culprits.iter().copied()).collect()
    }

    /// The shared resources of one kind, such as `port:`, without it.
    fn shared(&self, kind: &'a str) -> impl Iterator<Item = &'a str> + use<'a> {
        self.diagnosis.shared.iter().filter_map(move |resource| resource.strip_prefix(kind))
    }

    /// The names of the statics that the diagnosis saw change.
    fn statics(&self) -> Vec<&'a str> {
        let placed = self.diagnosis.places.iter().filter_map(|place| place.static_name());
        let mut names: Vec<_> =
            placed.chain(self.shared("static:").filter_map(|path| path.rsplit("::").next())).collect();
        let mut seen = std::collections::HashSet::new();
        names.retain(|name| seen.insert(*name));
        names
    }

    /// Whether a function, or one that it calls, names one of those statics.
    fn touches_statics(&self, site: Site<'a>) -> bool {
        let mut reached = self.project.reached_from(site, 1).into_iter().chain([site]);
        reached.any(|site| self.statics().iter().any(|name| site.has(&crate::source::word(name))))
    }
}

#[cfg(test)]
mod tests;
