//! Compiles the probe with a bare `rustc` call, so that installing needs no C compiler for it and no second file.

use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

fn main() {
    println!("cargo::rerun-if-changed=cargo-deflake/probe");
    let variable = |name: &str| env::var(name).unwrap_or_default();
    let (target, library) = (variable("TARGET"), PathBuf::from(variable("OUT_DIR")).join("probe.so"));
    if !matches!(target.as_str(), "x86_64-unknown-linux-gnu" | "aarch64-unknown-linux-gnu") {
        return fs::write(library, []).expect("OUT_DIR is writable");
    }
    let mut rustc = Command::new(variable("RUSTC"));
    rustc.args(["cargo-deflake/probe/lib.rs", "--crate-name=deflake_probe", "--crate-type=cdylib", "--edition=2024"]);
    // Without fat LTO an undefined `rust_eh_personality` kills the host. Unwind tables let `pthread_exit` through.
    rustc.args(["-Copt-level=2", "-Cpanic=abort", "-Clto=fat", "-Cforce-unwind-tables", "-Cstrip=symbols"]);
    // The scheduler follows frame pointers out through its own hooks.
    rustc.arg("-Cforce-frame-pointers=yes");
    // The name lets the instrumented build's copy and the preloaded one count as one library.
    rustc.args(["-Clink-arg=-Wl,-soname,libdeflake_probe.so", "--target", &target]);
    // Imports are bound at load, since binding one in a signal handler takes kilobytes of its stack.
    rustc.arg("-Crelro-level=full");
    // Before glibc 2.34 some originals are in these, which a program may load late or never. Since then they are empty.
    rustc.arg("-Clink-args=-Wl,--no-as-needed -ldl -lpthread -lrt");
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    let status = rustc.arg("-o").arg(library).status().expect("cargo names a rustc that runs");
    assert!(status.success(), "the probe did not compile");
}
