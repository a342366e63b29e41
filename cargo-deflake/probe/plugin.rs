//! What a runner's plugin can tell the probe, by calling `access` on `/.deflake/MESSAGE`.
//!
//! | message | meaning |
//! |---|---|
//! | `test/NAME` | The test begins on this thread. With no name, it is over. |
//! | `pause`, `resume` | What this thread does in between is the framework's work. |
//! | `line/FILE:LINE` | This thread has reached a line of the project. With no line, it has left the project. |
//! | `late-threads` | The runtime has work to do in a new thread, and will send `thread` when that is done. |
//! | `attach` | This is a fork of a process that had no arena, and the environment now names one. |

use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use crate::wire::{Word, touch};
use crate::{arena, hash, preempt, record, stall, threads};

static REPORTS_THREADS: AtomicBool = AtomicBool::new(false);

pub fn reports_threads() -> bool {
    REPORTS_THREADS.load(Relaxed)
}

pub fn hear(message: &[u8]) {
    if message == b"attach" && !arena::is_open() {
        crate::start();
    }
    let Some(thread) = threads::current() else { return };
    match message {
        b"pause" => thread.is_busy.set(true),
        b"resume" => thread.is_busy.set(false),
        b"late-threads" => REPORTS_THREADS.store(true, Relaxed),
        b"thread" => stall::at_thread_start(),
        b"line/" => thread.line.set(0),
        [b't', b'e', b's', b't', b'/', name @ ..] => {
            thread.edges.forget();
            threads::mark_test(name);
        }
        [b'l', b'i', b'n', b'e', b'/', line @ ..] => {
            // Short enough to paste as an edge.
            thread.line.set(hash::mix(hash::name(line), 0) >> 32 | 1);
            if arena::get(Word::Locate) != 0 {
                record::touch(touch::LINE, line, 0);
            }
            preempt::at_edge(thread.line.get());
        }
        _ => {}
    }
}
