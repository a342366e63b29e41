//! The probe: a library preloaded into test processes. It observes what each test touches and applies a trial's
//! conditions. The build script compiles it with a bare `rustc` call, and the command embeds the result.
//!
//! Every exported function replaces the libc function of the same name and has that function's contract. Hooks can run
//! before `start`, in signal handlers and after `vfork`, so where that contract allows such a call they take no lock,
//! allocate nothing from the heap and use little stack.
#![no_std]
#![allow(clippy::missing_safety_doc)]

#[macro_use]
mod original;

mod arena;
mod c;
mod changes;
mod children;
mod clock;
mod descriptors;
mod entropy;
mod environment;
mod file_times;
mod files;
mod forks;
mod harness;
mod hash;
mod image;
mod listing;
mod network;
mod order;
mod outputs;
mod pair;
mod paths;
mod plugin;
mod preempt;
mod record;
mod requests;
mod schedule;
mod shared_memory;
mod sites;
mod spawn_actions;
mod stall;
mod statics;
mod status;
mod syscalls;
mod text;
mod threads;
mod waits;
mod wire;

use core::ffi::{c_char, c_int};

use wire::Word;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn(c_int, *mut *const c_char) = on_load;

/// glibc passes it what `main` gets.
extern "C" fn on_load(_count: c_int, arguments: *mut *const c_char) {
    original::find_all();
    harness::remember(arguments);
    start();
}

fn start() {
    if !arena::open() {
        return;
    }
    children::count_programs(-i64::from(arena::get(Word::FirstProcess) != 0));
    arena::set_once(Word::FirstProcess, c::process_id());
    image::measure();
    record::prepare();
    let identity = children::take_identity();
    if identity == Some((0, 0)) && arena::get(Word::Private) == 0 {
        children::die_with_parent();
    }
    let is_harness = identity.is_some_and(|(slot, _)| slot == 0) && harness::is_this_process();
    threads::adopt_main(identity, is_harness);
    if is_harness {
        arena::set(Word::HarnessProcess, c::process_id());
        order::arrange();
        harness::take_over_stdout();
        schedule::start();
    }
    descriptors::record_own_program();
    preempt::start();
}

#[panic_handler]
fn on_panic(_: &core::panic::PanicInfo) -> ! {
    c::abort()
}
