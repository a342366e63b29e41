//! The second build turns each atomic operation into a call to one of these, by LLVM's pass for ThreadSanitizer.
//! All of them are sequentially consistent.

use core::ffi::c_int;
use core::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64, Ordering::SeqCst, fence};

use super::decide::Effect;
use super::{Op, Turn};

/// The orders with which `Arc` counts.
const RELAXED: c_int = 0;
const RELEASE: c_int = 3;

#[inline(always)]
fn atomic<T>(address: usize, operation: impl FnOnce() -> (T, Op)) -> T {
    let turn = Turn::take();
    let (result, op) = operation();
    if let Some(turn) = turn {
        turn.finish(op, address, if op == Op::Read { Effect::Read } else { Effect::Write });
    }
    result
}

fn write_if(has_changed: bool) -> Op {
    if has_changed { Op::Write } else { Op::Read }
}

macro_rules! export {
    ($bits:literal $name:literal $signature:tt -> $result:ty, $body:expr) => {
        const _: () = {
            #[unsafe(export_name = concat!("__tsan_atomic", $bits, "_", $name))]
            extern "C" fn exported $signature -> $result {
                $body
            }
        };
    };
}

macro_rules! of_width {
    ($bits:literal, $atomic:ty, $number:ty) => {
        export!($bits "load"(at: &$atomic, _order: c_int) -> $number, {
            atomic(at.as_ptr() as usize, || (at.load(SeqCst), Op::Read))
        });
        export!($bits "store"(at: &$atomic, value: $number, _order: c_int) -> (), {
            atomic(at.as_ptr() as usize, || (at.store(value, SeqCst), Op::Write))
        });
        export!($bits "fetch_add"(at: &$atomic, value: $number, order: c_int) -> $number, {
            let op = if (value, order) == (1, RELAXED) { Op::CountUp } else { write_if(value != 0) };
            atomic(at.as_ptr() as usize, || (at.fetch_add(value, SeqCst), op))
        });
        export!($bits "fetch_sub"(at: &$atomic, value: $number, order: c_int) -> $number, {
            let op = if (value, order) == (1, RELEASE) { Op::CountDown } else { write_if(value != 0) };
            atomic(at.as_ptr() as usize, || (at.fetch_sub(value, SeqCst), op))
        });
        export!($bits "compare_exchange_val"(at: &$atomic, old: $number, new: $number, _order: c_int, _on_failure: c_int) -> $number, {
            atomic(at.as_ptr() as usize, || match at.compare_exchange(old, new, SeqCst, SeqCst) {
                Ok(found) => (found, write_if(found != new)),
                Err(found) => (found, Op::Read),
            })
        });
        of_width!($bits, $atomic, $number: "exchange" swap, "fetch_and" fetch_and, "fetch_or" fetch_or, "fetch_xor" fetch_xor, "fetch_nand" fetch_nand);
    };
    ($bits:literal, $atomic:ty, $number:ty: $($name:literal $method:ident),+) => {
        $(export!($bits $name(at: &$atomic, value: $number, _order: c_int) -> $number, {
            atomic(at.as_ptr() as usize, || {
                let old = at.$method(value, SeqCst);
                (old, write_if(old != at.load(SeqCst)))
            })
        });)+
    };
}

of_width!("8", AtomicU8, u8);
of_width!("16", AtomicU16, u16);
of_width!("32", AtomicU32, u32);
of_width!("64", AtomicU64, u64);

/// The only atomic of this width that stable Rust can spell.
#[cfg(target_arch = "x86_64")]
#[unsafe(no_mangle)]
#[target_feature(enable = "cmpxchg16b")]
pub unsafe extern "C" fn __tsan_atomic128_compare_exchange_val(at: *mut u128, old: u128, new: u128) -> u128 {
    atomic(at as usize, || {
        // SAFETY: the program was about to run this instruction on this address.
        let found = unsafe { core::arch::x86_64::cmpxchg16b(at, old, new, SeqCst, SeqCst) };
        (found, write_if(found == old && old != new))
    })
}

#[unsafe(no_mangle)]
pub extern "C" fn __tsan_atomic_thread_fence(_order: c_int) {
    fence(SeqCst);
}

#[unsafe(no_mangle)]
pub extern "C" fn __tsan_atomic_signal_fence(_order: c_int) {}
