//! Hunts, replays and explanations of Rust projects. They rely on the probe.
#![cfg(all(target_os = "linux", target_env = "gnu"))]

mod attributes;
mod cargo;
mod causes;
mod errors;
mod explain;
mod faults;
mod harm;
#[cfg(unix)]
mod loss;
mod probe;
mod replay;
mod schedules;
mod settings;
mod system;
mod verdicts;

/// A polluter and its victim, among bystanders.
const POLLUTED: &str = r#"
    static FLAG: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    #[test] fn polluter() { FLAG.store(true, std::sync::atomic::Ordering::SeqCst); }
    #[test] fn a_victim() { assert!(!FLAG.load(std::sync::atomic::Ordering::SeqCst), "flag is set"); }
    #[test] fn b() {} #[test] fn c() {} #[test] fn d() {} #[test] fn e() {} #[test] fn f() {} #[test] fn g() {}
"#;
