//! End-to-end tests: the built command against real projects.

#[cfg(unix)]
mod command;
mod fix;
mod forge;
mod hunt;
#[cfg(unix)]
mod js;
mod layers;
mod lint;
#[cfg(unix)]
mod manual;
mod service;
mod suites;
mod support;
mod team;
