//! Writes a schedule's operations to the arena. Of a long loop it keeps only the start and the end.
//!
//! Every atomic is called from the same few functions, so a *site* is a hash of the thread and its return addresses.

use core::sync::atomic::Ordering::Relaxed;

use super::Op;
use crate::wire::{self, Word};
use crate::{arena, image, sites};

const MOST_FRAMES: usize = 48;
/// What is kept: a site's first visits, and the operations around any of those.
const EARLY_VISITS: u64 = 3;
const AFTER: u32 = 24;
const BEFORE: usize = 8;
/// Room for the events that end a full trace.
const RESERVE: usize = 2048;
/// A site's lowest bits are free for its count of visits.
const VISITS: u64 = 7;

#[derive(Clone, Copy)]
pub struct Event {
    pub op: Op,
    pub thread: u32,
    pub step: u32,
    pub address: usize,
    pub site: u64,
    /// Whether another thread might run, before the operation and after it.
    pub rivals: [bool; 2],
}

pub struct Trace {
    sites: [u64; 1 << 14],
    /// How many more events are kept whatever their site.
    keeps: u32,
    /// The latest that were not kept, in a ring.
    skipped: [Option<Event>; BEFORE],
    skips: usize,
}

impl Trace {
    pub const fn new() -> Trace {
        Trace { sites: [0; _], keeps: 0, skipped: [None; _], skips: 0 }
    }

    /// Counts a visit to the calling thread's site.
    pub fn site(&mut self, thread: u32, stack: (usize, usize)) -> u64 {
        let stir = |hash: u64, frame: usize| (hash.rotate_left(23) ^ frame as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let site = frames(stack).fold(stir(1, thread as usize), stir) & !VISITS;
        let mut cells = (0..16).map(|probe| ((site >> 40) as usize + probe) % self.sites.len());
        let Some(cell) = cells.find(|&cell| self.sites[cell] == 0 || self.sites[cell] & !VISITS == site) else {
            return site;
        };
        let visits = self.sites[cell] & VISITS;
        if visits < EARLY_VISITS {
            self.sites[cell] = site | (visits + 1);
            self.keeps = self.keeps.max(if visits == 0 { AFTER } else { 1 });
        }
        if visits == 0 {
            let remark = |op, address| append(Event { op, thread, step: 0, address, site, rivals: [false; 2] });
            frames(stack).position(sites::is_own).inspect(|&distance| remark(Op::Distance, distance));
            if arena::get(Word::Locate) != 0 {
                frames(stack).for_each(|address| remark(Op::Frame, address));
            }
        }
        site
    }

    pub fn record(&mut self, event: Event) {
        if matches!(event.op, Op::Held | Op::Released | Op::Stuck) {
            self.keeps = AFTER;
        }
        if self.keeps == 0 {
            self.skipped[self.skips % BEFORE] = Some(event);
            self.skips += 1;
            return;
        }
        self.keeps -= 1;
        (0..BEFORE).filter_map(|nth| self.skipped[(self.skips + nth) % BEFORE].take()).for_each(append);
        append(event);
    }
}

fn append(Event { op, thread, step, address, site, rivals }: Event) {
    let length = arena::word(Word::TraceLength).load(Relaxed) as usize;
    if length + if matches!(op, Op::Held | Op::Released | Op::Stuck) { 0 } else { RESERVE } >= wire::MOST_EVENTS {
        return;
    }
    let is_static = !matches!(op, Op::Frame | Op::Distance) && image::holding(address, 1).is_some();
    let address = if is_static { address - image::base() } else { address };
    let head = wire::event_head(op as u8, [rivals[0], rivals[1], is_static], thread);
    for (nth, word) in [head, step.into(), address as u64, site].into_iter().enumerate() {
        arena::atomic(wire::TRACE_AT + (length * wire::EVENT_WORDS + nth) * 8).store(word, Relaxed);
    }
    arena::word(Word::TraceLength).store(length as u64 + 1, Relaxed);
}

/// The return addresses in the program, as offsets, innermost first. The second build keeps frame pointers.
#[inline(always)]
fn frames((bottom, top): (usize, usize)) -> impl Iterator<Item = usize> {
    let mut frame: usize;
    // SAFETY: it only copies a register.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        core::arch::asm!("mov {}, rbp", out(reg) frame, options(nomem, nostack, preserves_flags));
        #[cfg(target_arch = "aarch64")]
        core::arch::asm!("mov {}, x29", out(reg) frame, options(nomem, nostack, preserves_flags));
    }
    let (mut floor, program) = (bottom, image::range());
    let all = core::iter::from_fn(move || {
        if frame < floor || frame.saturating_add(16) > top || !frame.is_multiple_of(8) {
            return None;
        }
        // SAFETY: both words are on this thread's stack.
        let [outer, address] = unsafe { *(frame as *const [usize; 2]) };
        (floor, frame) = (frame + 16, outer);
        Some(address)
    });
    all.take(MOST_FRAMES).filter(move |address| program.contains(address)).map(|address| address - image::base())
}
