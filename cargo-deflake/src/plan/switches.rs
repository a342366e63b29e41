//! Which conditions the user allows.

use crate::model::{Kind, Test, Unit};
use crate::settings::Settings;

/// What any rerun varies. `--plain` and `--only` leave these on; `--without` can switch them off.
const PLAIN: [Kind; 3] = [Kind::Order, Kind::Parallel, Kind::Leftover];

#[derive(Clone, Copy)]
pub struct Switches<'a> {
    pub settings: &'a Settings,
    pub is_plain: bool,
}

impl Switches<'_> {
    pub fn allows(self, kind: Kind) -> bool {
        (!self.is_plain || PLAIN.contains(&kind)) && passes(kind, self.settings.only.as_deref(), &self.settings.without)
    }

    pub fn allows_test(self, kind: Kind, unit: &Unit, test: &Test) -> bool {
        unit.abilities.conditions.contains(&kind)
            && self.allows(kind)
            && self.settings.rules_for(test).all(|rule| passes(kind, rule.only.as_deref(), &rule.without))
    }

    /// Whether the user named `kind`, as conditions that could do harm require.
    pub fn asks_for(self, kind: Kind, test: &Test) -> bool {
        let names = |only: &Option<Vec<Kind>>, also: &[Kind]| {
            also.contains(&kind) || only.iter().flatten().any(|&named| named == kind)
        };
        names(&self.settings.only, &self.settings.also)
            || self.settings.rules_for(test).any(|rule| names(&rule.only, &rule.also))
    }

    /// The conditions that may be aimed at a test.
    pub fn for_test(self, unit: &Unit, test: &Test, uses_servers: bool) -> Vec<Kind> {
        // A cut network fails every test that is meant to go online. A moved clock writes wrong dates to a server.
        let needs_asking =
            |kind| matches!(kind, Kind::Offline | Kind::WholeSeconds) || (kind == Kind::Clock && uses_servers);
        let is_allowed =
            |&kind: &Kind| self.allows_test(kind, unit, test) && (!needs_asking(kind) || self.asks_for(kind, test));
        unit.abilities.conditions.iter().copied().filter(is_allowed).collect()
    }
}

fn passes(kind: Kind, only: Option<&[Kind]>, without: &[Kind]) -> bool {
    // `--without preempt` is the way to skip the second build.
    let is_off = without.contains(&kind) || (kind == Kind::Schedule && without.contains(&Kind::Preempt));
    !is_off && (PLAIN.contains(&kind) || only.is_none_or(|only| only.contains(&kind)))
}
