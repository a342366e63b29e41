//! Tells apart the places at which a test reads the monotonic clock.
//!
//! A *call site* is the chain of the project's own calls that leads to a reading. Sites are numbered as the test first
//! reaches them, so neither a library's loop nor a rebuild changes their numbers.

use core::sync::atomic::Ordering::SeqCst;

use crate::arena::{self, TestState};
use crate::wire::{Word, stall, touch};
use crate::{hash, image, record};

/// A backtrace takes tens of microseconds, so a loop gets only a few: so many at one depth of the stack, and in all.
const MOST_AT_ONE_DEPTH: u64 = 24;
const MOST_BACKTRACES: u64 = 300;

pub fn are_needed() -> bool {
    arena::get(Word::StallPoint) == stall::SITE
}

/// Whether an offset in the program is inside one of the project's functions.
pub fn is_own(offset: usize) -> bool {
    let spans = arena::text(Word::OwnCode).as_chunks().0.as_chunks().0;
    let bounds = |span: &[[u8; 4]; 2]| span.map(|bound| u32::from_ne_bytes(bound) as usize);
    spans.get(spans.partition_point(|span| bounds(span)[1] < offset)).is_some_and(|span| bounds(span)[0] < offset)
}

/// The number of the calling thread's site, if the test has not been there before.
#[inline]
pub fn reach(test: &TestState) -> Option<u64> {
    if are_needed() { reach_slowly(test) } else { None }
}

#[inline(never)]
fn reach_slowly(test: &TestState) -> Option<u64> {
    let (mut frames, own) = ([0; record::MOST_FRAMES], core::ptr::from_ref(test).addr() as u64);
    let visits = arena::count(hash::mix(own, frames.as_ptr().addr() as u64));
    if (visits > MOST_AT_ONE_DEPTH && !visits.is_power_of_two())
        || test.backtraces.fetch_add(1, SeqCst) >= MOST_BACKTRACES
    {
        return None;
    }
    let offsets = record::backtrace_in_program(&mut frames).iter().map(|frame| frame - image::base());
    let chain = offsets.filter(|&offset| is_own(offset)).map(|offset| offset as u64).reduce(hash::mix);
    let site = chain.filter(|&chain| arena::count(hash::mix(own, chain)) == 1).map(|_| test.sites.fetch_add(1, SeqCst));
    record::touch(touch::SITE, b"", site.map_or(0, |site| site + 1));
    site
}
