//! The stack that parsing needs.

use std::cell::Cell;
use std::panic::resume_unwind;

/// Room for the deepest input that the parsers accept, in a debug build too. Only what is used is ever mapped.
const STACK_BYTES: usize = 256 << 20;

thread_local! {
    static HAS_ROOM: Cell<bool> = const { Cell::new(false) };
}

/// Runs the work on a thread with the large stack that parsing can need. The linter does this for each file by
/// itself; a caller with many files saves time by doing it once around them all.
pub fn with_large_stack<T: Send>(work: impl FnOnce() -> T + Send) -> std::io::Result<T> {
    if HAS_ROOM.get() {
        return Ok(work());
    }
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
            HAS_ROOM.set(true);
            work()
        })?;
        Ok(thread.join().unwrap_or_else(|panic| resume_unwind(panic)))
    })
}
