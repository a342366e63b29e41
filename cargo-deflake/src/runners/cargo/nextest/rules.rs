//! One profile's rules, and what they ask for each test.

use std::cell::OnceCell;
use std::process::Command;
use std::str::FromStr;

use cargo_metadata::cargo_platform::{self, Cfg};

use super::config::{Config, Platform, Profile};
use super::filterset::{Facts, Filterset, Members};
use crate::model::suite::{Limit, Needs};
use crate::sys::{self, RunOptions};

pub const NO_GROUP: &str = "@global";

pub struct Rules<'a> {
    config: &'a Config,
    /// In order of precedence: the overrides, and then the profiles themselves, which apply to every test.
    settings: Vec<(Filterset, &'a Profile)>,
    /// Each with the places of its scripts in the order of definition.
    scripts: Vec<(Filterset, Vec<usize>)>,
    default_filter: Filterset,
    cpus: usize,
    pub test_threads: usize,
    pub has_wrappers: bool,
}

/// How nextest would run one test.
pub struct Terms {
    pub needs: Needs,
    pub scripts: Vec<usize>,
    pub extra_args: Vec<String>,
    pub passes_at_limit: bool,
}

/// A platform that rules may be confined to.
pub struct Machine<'a> {
    triple: &'a str,
    cfg: OnceCell<Vec<Cfg>>,
}

impl<'a> Rules<'a> {
    pub fn new(
        config: &'a Config,
        name: &'a str,
        members: &Members,
        [host, target]: [Machine; 2],
    ) -> Result<Rules<'a>, String> {
        let lineage = config.lineage(name)?;
        // Values come down the whole line of inheritance, but rules only from the profile and the default one.
        let ruling = || lineage.iter().enumerate().filter(|&(at, profile)| at == 0 || is_default(config, profile));
        let applicable = |rules: fn(&'a Profile) -> &'a [Profile]| {
            let mut found = Vec::new();
            for rule in ruling().flat_map(|(_, profile)| rules(profile)) {
                let is_here = match &rule.platform {
                    None => true,
                    Some(Platform::Target(wanted)) => target.is(Some(wanted))?,
                    Some(Platform::Both { host: one, target: other }) => {
                        host.is(one.as_deref())? && target.is(other.as_deref())?
                    }
                };
                if is_here {
                    found.push((Filterset::parse(rule.filter.as_deref().unwrap_or("all()"), members)?, rule));
                }
            }
            Ok::<_, String>(found)
        };
        let mut settings = applicable(|profile| &profile.overrides)?;
        settings.extend(lineage.iter().map(|&profile| (Filterset::All(Vec::new()), profile)));
        let mut groups = settings.iter().filter_map(|(_, rule)| rule.test_group.as_ref());
        if let Some(group) = groups.find(|&group| group != NO_GROUP && !config.test_groups.contains_key(group)) {
            return Err(format!("there is no test group `{group}`"));
        }
        let (defined, script_rules) = (config.setup_scripts(), applicable(|profile| &profile.scripts)?);
        let has_wrappers = script_rules.iter().any(|(_, rule)| rule.run_wrapper.is_some());
        let mut scripts = Vec::new();
        for (filter, rule) in script_rules {
            let place = |name: &String| {
                defined.iter().position(|(known, _)| known == name).ok_or(format!("there is no set-up script `{name}`"))
            };
            let names = rule.setup.iter().flat_map(|names| names.as_slice());
            scripts.push((filter, names.map(place).collect::<Result<_, _>>()?));
        }
        let default_filter = settings.iter().find_map(|(_, rule)| rule.default_filter.as_deref());
        let default_filter = Filterset::parse(default_filter.unwrap_or("all()"), members)?;
        // Tests are tried side by side even on one core, since another machine will have more.
        let cpus = sys::cpus().max(2);
        let threads = lineage.iter().find_map(|profile| profile.test_threads.as_ref());
        let test_threads = threads.map_or(cpus, |threads| threads.count(cpus, cpus));
        Ok(Rules { config, settings, scripts, default_filter, cpus, test_threads, has_wrappers })
    }

    /// Fills in what only the rules know about a test.
    pub fn complete<'f>(&self, facts: Facts<'f>) -> Facts<'f>
    where
        'a: 'f,
    {
        let facts = Facts { is_default: self.default_filter.holds(&facts), ..facts };
        Facts { group: self.first(&facts, |rule| rule.test_group.as_deref()).unwrap_or(NO_GROUP), ..facts }
    }

    pub fn terms(&self, facts: &Facts) -> Terms {
        let required = self.first(facts, |rule| rule.threads_required.as_ref());
        let weight = required.map_or(1, |threads| threads.count(self.cpus, self.test_threads));
        let limit =
            |name: &str, capacity: usize| Limit { name: name.to_owned(), capacity, weight: weight.min(capacity) };
        let group = self.config.test_groups.get(facts.group);
        let timeout = self.first(facts, |rule| rule.slow_timeout.as_ref());
        let matching = self.scripts.iter().filter(|(filter, _)| filter.holds(facts));
        let scripts: Vec<usize> = matching.flat_map(|(_, scripts)| scripts).copied().collect();
        Terms {
            needs: Needs {
                threads: Some(limit(NO_GROUP, self.test_threads)),
                group: group.map(|group| limit(facts.group, group.max_threads.count(self.cpus, self.test_threads))),
                is_rationed: group.is_some() || self.test_threads < self.cpus,
                has_set_up: !scripts.is_empty(),
                timeout: timeout.and_then(|timeout| timeout.limit()),
            },
            scripts,
            extra_args: self.first(facts, |rule| rule.run_extra_args.clone()).unwrap_or_default(),
            passes_at_limit: timeout.is_some_and(|timeout| timeout.passes_at_limit()),
        }
    }

    /// Each setting comes from the first rule that both matches and has it.
    fn first<T>(&self, facts: &Facts, setting: impl Fn(&'a Profile) -> Option<T>) -> Option<T> {
        self.settings.iter().find_map(|(filter, rule)| setting(rule).filter(|_| filter.holds(facts)))
    }
}

fn is_default(config: &Config, profile: &Profile) -> bool {
    config.profile.get("default").is_some_and(|default| std::ptr::eq(default, profile))
}

impl<'a> Machine<'a> {
    pub fn new(triple: &'a str) -> Machine<'a> {
        Machine { triple, cfg: OnceCell::new() }
    }

    fn is(&self, wanted: Option<&str>) -> Result<bool, String> {
        let Some(wanted) = wanted else { return Ok(true) };
        let platform = cargo_platform::Platform::from_str(wanted).map_err(|error| error.to_string())?;
        let cfg = self.cfg.get_or_init(|| {
            let mut rustc = Command::new(std::env::var_os("RUSTC").unwrap_or("rustc".into()));
            let printed = sys::finish(rustc.args(["--print=cfg", "--target", self.triple]), RunOptions::LISTING);
            printed.iter().flat_map(|done| done.stdout.lines()).filter_map(|line| line.parse().ok()).collect()
        });
        match cfg.is_empty() {
            true => Err(format!("rustc does not say whether {} is {wanted}", self.triple)),
            false => Ok(platform.matches(self.triple, cfg)),
        }
    }
}
