//! What a log says about how cargo built a test. The log is untrusted, so only flags that choose code are taken.

use std::sync::LazyLock;

use regex::Regex;

use crate::runners::cargo::{CargoFlags, Targets};
use crate::text::pattern;

/// How far from a failure its command, and cargo's hint for a rerun, are looked for.
const MOST_LINES: usize = 200_000;

static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\bcargo (?:\+\S+ )?(?:llvm-cov )?(?<tool>test|nextest(?: run)?|llvm-cov)\b(?<flags>[^|&;>`]*)")
});
static HINT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^error: (?:doc)?test failed, to rerun pass [`'](.+)[`']"));
static RUNNING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\s*(?:Doc-tests \S+$|Running (?:unittests )?(?<file>\S+) \(.*?(?<profile>[\w-]+)[/\\]deps[/\\](?<name>\w+)-)",
    )
});
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\w[\w+./@, -]*$"));

#[derive(Debug, Default, PartialEq)]
pub struct Build(CargoFlags);

impl Build {
    /// For the failure in line `at`. `binary` is nextest's name for its test binary.
    pub fn around(lines: &[String], at: usize, binary: Option<&str>) -> Build {
        let before = || lines[..at].iter().rev().take(MOST_LINES);
        let command = before().find_map(|line| COMMAND.captures(line));
        let mut flags =
            command.map(|it| read_flags(&it["flags"], it["tool"].starts_with("nextest"))).unwrap_or_default();
        let running = before().find_map(|line| RUNNING.captures(line));
        if flags.profile.is_none()
            && running.as_ref().and_then(|it| it.name("profile")).is_some_and(|it| it.as_str() == "release")
        {
            flags.release = true;
        }
        let hint = || lines[at..].iter().take(MOST_LINES).find_map(|line| HINT.captures(line));
        let narrow = match binary.map(|binary| binary.split_once("::").unwrap_or((binary, ""))) {
            Some((package, "")) => format!("-p {package} --lib"),
            Some((package, target)) => match target.split_once('/') {
                Some((kind, name)) => format!("-p {package} --{kind} {name}"),
                None => format!("-p {package} --test {target}"),
            },
            None if let Some(hint) = hint() => hint[1].to_owned(),
            None => running
                .map(|it| it.name("file").map_or("--doc".to_owned(), |file| target_of(file.as_str(), &it["name"])))
                .unwrap_or_default(),
        };
        let narrow = read_flags(&narrow, false);
        // The features of a command for several packages may be those of another.
        if !narrow.package.is_empty() && flags.features.is_empty() {
            (flags.package, flags.workspace, flags.exclude) = (narrow.package, false, Vec::new());
        }
        if narrow.targets != Targets::default() {
            flags.targets = narrow.targets;
        }
        Build(flags)
    }

    /// Fills in what the user has left open, so as to build all of `builds`. Gives the flags that it has added.
    pub fn complete<'a>(given: &mut CargoFlags, builds: impl Iterator<Item = &'a Build> + Clone) -> Vec<String> {
        let (before, all) = (given.arguments(), builds.map(|build| &build.0));
        let Some(first) = all.clone().next() else { return Vec::new() };
        let any = |is_on: fn(&CargoFlags) -> bool| all.clone().any(is_on);
        let joined = |names: fn(&CargoFlags) -> &Vec<String>| {
            Vec::from_iter(all.clone().flat_map(names).cloned().collect::<std::collections::BTreeSet<_>>())
        };
        if given.package.is_empty() && !given.workspace {
            given.workspace = any(|it| it.workspace);
            (given.package, given.exclude) = (joined(|it| &it.package), joined(|it| &it.exclude));
        }
        // Cargo takes `--doc` only by itself, and with no target it builds them all.
        let is_narrow =
            !any(|it| it.targets == Targets::default()) && any(|it| it.targets.doc) != any(|it| !it.targets.doc);
        if given.targets == Targets::default() && is_narrow {
            given.targets = Targets {
                lib: any(|it| it.targets.lib),
                bins: any(|it| it.targets.bins),
                tests: any(|it| it.targets.tests),
                doc: first.targets.doc,
                bin: joined(|it| &it.targets.bin),
                test: joined(|it| &it.targets.test),
                example: joined(|it| &it.targets.example),
                bench: joined(|it| &it.targets.bench),
                ..Targets::default()
            };
        }
        if given.features.is_empty() && !given.all_features && !given.no_default_features {
            (given.features, given.all_features, given.no_default_features) =
                (first.features.clone(), first.all_features, first.no_default_features);
        }
        if !given.release && given.profile.is_none() {
            (given.release, given.profile) = (first.release, first.profile.clone());
        }
        given.include_ignored |= first.include_ignored && !given.ignored;
        given.arguments().into_iter().filter(|word| !before.contains(word)).collect()
    }
}

/// Cargo names a binary and its first file, but not its target.
fn target_of(file: &str, binary: &str) -> String {
    match file.split(['/', '\\', '.']).collect::<Vec<_>>()[..] {
        ["src", "lib", "rs"] => "--lib".to_owned(),
        ["src", "main" | "bin", ..] => "--bins".to_owned(),
        ["tests", name, ..] if name.replace('-', "_") == binary => format!("--test {name}"),
        _ => "--tests".to_owned(),
    }
}

fn read_flags(text: &str, is_nextest: bool) -> CargoFlags {
    let (mut flags, mut words) = (CargoFlags::default(), shlex::split(text).unwrap_or_default().into_iter());
    while let Some(word) = words.next() {
        let (name, attached) = word.split_once('=').map_or((&*word, None), |(name, value)| (name, Some(value)));
        let mut value = || attached.map(str::to_owned).or_else(|| words.next()).filter(|value| NAME.is_match(value));
        match name {
            "-p" | "--package" => flags.package.extend(value()),
            "--exclude" => flags.exclude.extend(value()),
            "-F" | "--features" => flags.features.extend(value()),
            "--profile" if !is_nextest => flags.profile = value(),
            "--cargo-profile" => flags.profile = value(),
            "--bin" => flags.targets.bin.extend(value()),
            "--test" => flags.targets.test.extend(value()),
            "--example" => flags.targets.example.extend(value()),
            "--bench" => flags.targets.bench.extend(value()),
            "--workspace" | "--all" => flags.workspace = true,
            "--all-features" => flags.all_features = true,
            "--no-default-features" => flags.no_default_features = true,
            "-r" | "--release" => flags.release = true,
            "--lib" => flags.targets.lib = true,
            "--bins" => flags.targets.bins = true,
            "--tests" => flags.targets.tests = true,
            "--doc" => flags.targets.doc = true,
            "--ignored" | "--include-ignored" | "--run-ignored" => flags.include_ignored = true,
            _ => {}
        }
    }
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    fn added(log: &str, mut given: CargoFlags) -> String {
        let log = super::super::log::parse(log).unwrap();
        Build::complete(&mut given, log.failed.iter().flat_map(|failed| &failed.build)).join(" ")
    }

    #[test]
    fn the_command_gives_features_and_profile_and_the_hint_narrows_it() {
        let log = "Run cargo test --doc\n$ cargo +beta test --workspace --all-features -r --config x && echo -p no\n\
                   test a ... FAILED\nerror: test failed, to rerun pass `-p shop --test api`";
        assert_eq!(added(log, CargoFlags::default()), "--all-features --release --package=shop --test=api");
        let given =
            CargoFlags { features: vec!["x".to_owned()], profile: Some("ci".to_owned()), ..CargoFlags::default() };
        assert_eq!(added(log, given), "--package=shop --test=api");
    }

    #[test]
    fn nextest_names_the_target_and_its_profile_is_not_cargos() {
        let log = "cargo nextest run --profile ci --workspace -F 'a b' -F $MORE\n  FAIL [ 0.1s] shop::bin/till x\n  FAIL [ 0.1s] shop y";
        assert_eq!(added(log, CargoFlags::default()), "--workspace --features=a b --lib --bin=till");
    }

    #[test]
    fn with_no_command_the_binary_that_ran_is_a_guide() {
        let log = "   Running unittests src/lib.rs (target/release/deps/shop-0a1b)\ntest a ... FAILED";
        assert_eq!(added(log, CargoFlags::default()), "--release --lib");
        let log = "Running tests/big-api.rs (target/debug/deps/big_api-0a1b)\ntest a ... FAILED";
        assert_eq!(added(log, CargoFlags::default()), "--test=big-api");
        assert_eq!(added("cargo test --all-features\nFAILED a.py::b - no", CargoFlags::default()), "");
    }
}
