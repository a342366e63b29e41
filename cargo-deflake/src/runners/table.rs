//! The runners that deflake has. A new one is a module and a line here.

use std::path::Path;

use anyhow::Result;
use clap::builder::PossibleValue;

use super::{Request, Suite};

#[derive(Clone, Copy, Debug)]
pub struct Runner {
    pub name: &'static str,
    /// Whether this very folder is the top of one of its projects.
    pub(super) detect: fn(&Path) -> bool,
    /// Lists the tests of `request.spec`. Their files are relative to the suite's root, which starts as its folder.
    pub(super) add_to: fn(&mut Suite, Request) -> Result<()>,
}

pub(super) const CARGO: Runner = Runner { name: "cargo", detect: super::cargo::detect, add_to: super::cargo::add_to };

#[rustfmt::skip]
pub(super) const RUNNERS: &[Runner] = &[
    CARGO,
    Runner { name: "pytest", detect: super::pytest::detect, add_to: super::pytest::add_to },
    Runner { name: "go", detect: super::go::detect, add_to: super::go::add_to },
    Runner { name: "vitest", detect: super::js::detect_vitest, add_to: super::js::add_vitest },
    Runner { name: "jest", detect: super::js::detect_jest, add_to: super::js::add_jest },
    Runner { name: "bun", detect: super::js::detect_bun, add_to: super::js::add_bun },
    Runner { name: "command", detect: |_| false, add_to: super::command::add_to },
];

impl PartialEq for Runner {
    fn eq(&self, other: &Runner) -> bool {
        self.name == other.name
    }
}

impl clap::ValueEnum for Runner {
    fn value_variants<'a>() -> &'a [Runner] {
        RUNNERS
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(self.name))
    }
}

impl Runner {
    pub(super) fn named(name: &str) -> Result<Runner, String> {
        RUNNERS.iter().copied().find(|runner| runner.name == name).ok_or_else(|| {
            let known: Vec<_> = RUNNERS.iter().map(|runner| runner.name).collect();
            format!("there is no runner `{name}`; the runners are {}", known.join(", "))
        })
    }
}
