//! The moments in a test at which a neighbour, a thread or a child could get in between. Only the order of its
//! touches shows which of them matter.

use std::collections::BTreeMap;

use super::touch::{Touch, What};
use crate::model::condition::Call;
use crate::model::footprint::Kept;
use crate::model::{Footprint, Resource};

/// Of each kind, in one run.
const MOST: usize = 4;

/// `touches` are one test's, in order, and `footprint` is their sum.
pub fn add(footprint: &mut Footprint, touches: &[&Touch]) {
    let all = || touches.iter().enumerate();
    let check = |touch: &&Touch| if let What::NumberCheck(nth) = touch.what { Some(nth) } else { None };
    footprint.descriptors.checks.extend(touches.iter().filter_map(check).take(MOST));
    let releases: Vec<_> = all().filter_map(|(at, touch)| release(touch, &touches[at..])).collect();
    for kept in [Kept::Program, Kept::Lock, Kept::Port, Kept::Stream] {
        footprint.descriptors.releases.extend(releases.iter().filter(|it| it.0 == kept).take(MOST));
    }
    let is_watched = |at: usize, file: &Resource| {
        // A reader that first waits for the writer to end can never be early. One that polls may not have had to wait.
        let reaped = || all().skip(at).find(|(_, it)| it.what == What::Reap).map_or(touches.len(), |(at, _)| at);
        let may_be_early = match (footprint.waits.is_empty(), footprint.children.is_empty()) {
            (true, true) => &touches[..at],
            (true, false) => &touches[..reaped()],
            (false, _) => touches,
        };
        let reads = |other: &Touch| matches!(&other.what, What::Read(it) | What::List(it) if it.covers(file));
        may_be_early.iter().any(|other| other.thread != touches[at].thread && reads(other))
    };
    let gap = |(at, touch): (usize, &&Touch)| match &touch.what {
        What::Gap(call, step, file) if file.as_ref().is_none_or(|file| is_watched(at, file)) => Some((*call, *step)),
        _ => None,
    };
    let gaps: Vec<_> = all().filter(|_| footprint.is_concurrent()).filter_map(gap).collect();
    for (call, most) in [(Call::Spawn, 1), (Call::Forked, 2), (Call::Create, MOST), (Call::Write, MOST)] {
        let alike = || gaps.iter().filter(|it| it.0 == call);
        footprint.gaps.extend(alike().take(most - 1).chain(alike().next_back()));
    }
    footprint.gaps.extend(last_fed(touches).into_values().take(MOST).map(|step| (Call::Spawn, step)));
}

/// For each program, the last spawn after which the test writes to a pipe. Some programs never read theirs.
fn last_fed<'a>(touches: &[&'a Touch]) -> BTreeMap<&'a str, u32> {
    let (mut fed, mut program) = (BTreeMap::new(), None);
    for touch in touches.iter().filter(|touch| touch.thread == 0) {
        match &touch.what {
            What::Child(name) => program = Some(name.as_str()),
            &What::Feed(step) => fed.extend(program.take().map(|name| (name, step))),
            _ => {}
        }
    }
    fed
}

fn release(touch: &Touch, later: &[&Touch]) -> Option<(Kept, u32)> {
    let What::Release { subject, nth } = &touch.what else { return None };
    let uses = |it: &&Touch| matches!(&it.what, What::Run(it) | What::Listen(it) | What::Connect(it) if it == subject);
    let kept = match subject.split(':').next()? {
        "lock" => Kept::Lock,
        "stream" => Kept::Stream,
        _ if !later.iter().any(uses) => return None,
        "port" => Kept::Port,
        _ => Kept::Program,
    };
    Some((kept, *nth))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn footprint(story: &[(u64, What)]) -> Footprint {
        let touch = |(thread, what): &(u64, What)| Touch { thread: *thread, ..Touch::of(1, what.clone(), 1, None) };
        let (touches, mut footprint) = (Vec::from_iter(story.iter().map(touch)), Footprint::default());
        footprint.threads = 1;
        footprint.children.extend(story.iter().any(|it| it.1 == What::Reap).then(|| "sh".to_owned()));
        add(&mut footprint, &Vec::from_iter(&touches));
        footprint
    }

    #[test]
    fn a_closed_file_or_port_matters_only_if_it_is_used_again() {
        let closed = |subject: &str, nth| (0, What::Release { subject: subject.to_owned(), nth });
        let story = [
            (0, What::Listen("port:9".to_owned())),
            closed("port:9", 0),
            closed("file:7", 1),
            closed("file:8", 2),
            (1, What::Run("file:8".to_owned())),
        ];
        assert_eq!(footprint(&story).descriptors.releases, [(Kept::Program, 2)].into());
    }

    #[test]
    fn each_program_that_is_fed_gets_a_pause_among_many_spawns() {
        let spawn = |(nth, program): (u32, &str)| {
            let step = 2 * nth + 1;
            let feed = (program != "ls").then_some(What::Feed(step));
            [What::Child(program.to_owned()), What::Gap(Call::Spawn, step, None)].into_iter().chain(feed)
        };
        let story = (0..).zip(["cat", "true", "cat", "ls", "ls"]).flat_map(spawn).map(|what| (0, what));
        assert_eq!(footprint(&Vec::from_iter(story)).gaps, [3, 5, 9].map(|step| (Call::Spawn, step)).into());
    }

    #[test]
    fn an_empty_file_matters_only_if_another_thread_may_look_too_soon() {
        let file = Resource::Path("$TMP/pid".to_owned());
        let (made, read) = ((1, What::Gap(Call::Create, 1, Some(file.clone()))), What::Read(file));
        assert_eq!(footprint(&[(0, read.clone()), made.clone()]).gaps, [(Call::Create, 1)].into());
        assert!(footprint(&[(1, read.clone()), made.clone(), (0, read.clone())]).gaps.is_empty());
        assert!(!footprint(&[made.clone(), (0, read.clone()), (0, What::Reap)]).gaps.is_empty());
        assert!(footprint(&[made, (0, What::Reap), (0, read)]).gaps.is_empty());
    }
}
