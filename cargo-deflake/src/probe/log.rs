//! Reads the probe's log, and notices what is missing from it.

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;

use super::touch::{Touch, What, what};
use super::wire::{self, touch};

/// Stands for a test that lost a record, if its name is not known.
pub const ANY_TEST: u64 = 0;

struct Record<'a> {
    kind: u8,
    test: u64,
    thread: u64,
    value: u64,
    count: u32,
    frames: Vec<u64>,
    subject: &'a [u8],
}

/// `incomplete` holds the tests whose records the probe had to drop.
pub fn parse(log: &[u8], mut incomplete: BTreeSet<u64>) -> Vec<Touch> {
    let (mut touches, mut rest, mut lines) = (Vec::new(), log, HashMap::new());
    while !rest.is_empty() {
        let Some((Record { kind, test, thread, value, count, frames, subject }, after)) = split_record(rest) else {
            // A process died while it wrote here. Others may have written after it.
            incomplete.insert(ANY_TEST);
            rest = rest.get(8..).unwrap_or_default();
            continue;
        };
        rest = after;
        // The nearest text would name another file, which the clean-up might remove.
        if touch::is_change(kind) && str::from_utf8(subject).is_err() {
            incomplete.insert(test);
            continue;
        }
        let subject = String::from_utf8_lossy(subject).into_owned();
        if kind == touch::LINE
            && let Some((file, line)) = subject.rsplit_once(':')
        {
            lines.extend(frames.first().copied().zip(line.parse().ok().map(|line| (PathBuf::from(file), line))));
        }
        let line = frames.first().and_then(|frame| lines.get(frame)).cloned();
        if kind == touch::EXCHANGE {
            touches.extend(exchange(&subject).into_iter().flatten().map(|what| Touch::of(test, what, count, None)));
        } else {
            touches.extend(what(kind, subject, value).map(|what| Touch { test, thread, what, count, frames, line }));
        }
    }
    touches.extend(losses(incomplete));
    touches
}

fn split_record(log: &[u8]) -> Option<(Record<'_>, &[u8])> {
    let word = |at: usize| Some(u64::from_ne_bytes(*log.get(at * 8..)?.first_chunk()?));
    let shape = word(0).filter(|shape| shape >> 32 == wire::SHAPE_MARK)?;
    let (kind, depth, length) = (shape as u8, usize::from((shape >> 8) as u8), usize::from((shape >> 16) as u16));
    let subject_at = wire::RECORD_WORDS + depth;
    let (padded, after) = log.get(subject_at * 8..)?.split_at_checked(length.next_multiple_of(8))?;
    let frames = (wire::RECORD_WORDS..subject_at).filter_map(word).collect();
    let (test, thread, value, count) = (word(1)?, word(2)?, word(3)?, word(4)? as u32);
    Some((Record { kind, test, thread, value, count, frames, subject: &padded[..length] }, after))
}

/// Three moves, by way of a name that never exists, leave both files where an exchange does.
fn exchange(subject: &str) -> Option<[What; 3]> {
    let (one, other) = subject.split_once('\0')?;
    let aside = format!("{}.deflake-exchange", one.trim_end_matches('/'));
    let moves = [(one, aside.as_str()), (other, one), (&aside, other)];
    Some(moves.map(|(from, to)| What::Move { from: from.to_owned(), to: to.to_owned() }))
}

/// As `What::Lost` describes them.
fn losses(incomplete: BTreeSet<u64>) -> Vec<Touch> {
    let lost = |test, count| Touch::of(test, What::Lost, count, None);
    match incomplete.first() {
        None => Vec::new(),
        Some(&ANY_TEST) => vec![lost(0, 0)],
        Some(_) => incomplete.iter().map(|&test| lost(test, 1)).chain([lost(0, incomplete.len() as u32)]).collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(kind: u8, test: u64, subject: &[u8]) -> Vec<u8> {
        let words = [wire::shape(kind, 0, subject.len() as u16), test, 0, 5, 1].map(u64::to_ne_bytes);
        let mut bytes = [words.as_flattened(), subject].concat();
        bytes.resize(bytes.len().next_multiple_of(8), 0);
        bytes
    }

    fn read(records: &[Vec<u8>], incomplete: &[u64]) -> Vec<(u64, What, u32)> {
        let touches = parse(&records.concat(), incomplete.iter().copied().collect());
        touches.into_iter().map(|touch| (touch.test, touch.what, touch.count)).collect()
    }

    fn created(path: &str) -> (u64, What, u32) {
        (7, What::Create(path.to_owned()), 1)
    }

    #[test]
    fn a_whole_log_has_no_loss() {
        let log = [record(touch::CREATE, 7, b"/a"), record(touch::EDIT, 7, b"/b")];
        assert_eq!(read(&log, &[]), [created("/a"), (7, What::Edit { path: "/b".to_owned(), length: 5 }, 1)]);
    }

    #[test]
    fn a_torn_record_is_a_loss_and_those_after_it_are_read() {
        let whole = record(touch::CREATE, 7, b"/project/half/written");
        for written in 8..=whole.len() {
            let mut torn = vec![0; whole.len()];
            torn[8..written].copy_from_slice(&whole[8..written]);
            let log = [record(touch::CREATE, 7, b"/a"), torn.clone(), record(touch::CREATE, 7, b"/b")];
            assert_eq!(read(&log, &[]), [created("/a"), created("/b"), (0, What::Lost, 0)]);
            assert_eq!(read(&[torn], &[9]), [(0, What::Lost, 0)]);
        }
    }

    #[test]
    fn an_overflow_names_the_tests_that_lost_records() {
        let lost = [(8, What::Lost, 1), (9, What::Lost, 1), (0, What::Lost, 2)];
        assert_eq!(read(&[record(touch::CREATE, 7, b"/a")], &[9, 8]), [&[created("/a")][..], &lost].concat());
    }

    #[test]
    fn a_changed_path_that_is_not_utf8_is_lost() {
        for kind in [touch::CREATE, touch::EDIT, touch::MOVE, touch::EXCHANGE] {
            assert_eq!(read(&[record(kind, 7, b"/a\xff\0/b")], &[]), [(7, What::Lost, 1), (0, What::Lost, 1)]);
        }
    }

    #[test]
    fn an_exchange_leaves_each_file_at_the_other_path() {
        let mut files = HashMap::from([("/a".to_owned(), 1), ("/b".to_owned(), 2)]);
        for (_, what, _) in read(&[record(touch::EXCHANGE, 7, b"/a\0/b")], &[]) {
            let What::Move { from, to } = what else { panic!("{what:?}") };
            let file = files.remove(&from).unwrap();
            assert_eq!(files.insert(to, file), None);
        }
        assert_eq!(files, HashMap::from([("/a".to_owned(), 2), ("/b".to_owned(), 1)]));
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn a_shape_that_a_test_scribbled_on_is_never_followed_out_of_the_log(depth in 0..12_u8, length in 0..99_u16) {
            let mut log = record(touch::CREATE, 7, &[b'a'; 48]);
            log[..8].copy_from_slice(&wire::shape(touch::CREATE, depth, length).to_ne_bytes());
            let fits = usize::from(depth) * 8 + usize::from(length).next_multiple_of(8) == 48;
            assert_eq!(read(&[log], &[]).contains(&(0, What::Lost, 0)), !fits);
        }
    }
}
