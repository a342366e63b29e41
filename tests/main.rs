//! End-to-end tests: the built command against real projects.

#[cfg(unix)]
mod command;
#[cfg(target_os = "linux")]
mod conformance;
mod fix;
mod forge;
mod hunt;
#[cfg(unix)]
mod js;
mod layers;
mod lint;
#[cfg(unix)]
mod manual;
#[cfg(target_os = "linux")]
mod released;
mod service;
mod suites;
mod support;
mod team;
