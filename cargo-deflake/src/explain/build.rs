//! What a log says about how cargo built a test. The log is untrusted, so only flags that choose code are taken.

use std::sync::LazyLock;

use regex::Regex;

use crate::runners::cargo::{CargoFlags, Targets};
use crate::text::pattern;

/// How far from a failure its command, and cargo's hint for a rerun, are looked for.
const MOST_LINES: usize = 200_000;
const MOST_COMMANDS: usize = 20;

/// Only at the start of a line, after what a CI system or a shell puts there, since tests and notes quote commands too.
static COMMAND: LazyLock<Regex> = LazyLock::new(|| {
    let start = r"^\s*(?:##\[group\])?(?:Run |[$+>]+ |\[command\]|Running `)?(?:\w+=\S* )*(?:\S*/)?";
    pattern(&format!(r"{start}cargo (?:\+\S+ )?(?<rest>(?:test|nextest|llvm-cov)\b[^|&;>`]*)"))
});
static HINT: LazyLock<Regex> = LazyLock::new(|| pattern(r"^error: (?:doc)?test failed, to rerun pass [`'](.+)[`']"));
static RUNNING: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^\s*(?:Doc-tests \S+$|Running (?:unittests )?(?<file>\S+) \(.*?(?<profile>[\w-]+)[/\\]deps[/\\](?<name>\w+)-)",
    )
});
static NAME: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\w[\w+./@, -]*$"));

#[derive(Debug, Default, PartialEq)]
pub struct Build {
    flags: CargoFlags,
    /// The one that holds the test, if the log says.
    pub package: Option<String>,
}

impl Build {
    /// For the failure in line `at`. `binary` is nextest's name for its test binary.
    pub fn around(lines: &[String], at: usize, binary: Option<&str>) -> Build {
        let before = || (0..at).rev().take(MOST_LINES);
        let running = before().find_map(|at| RUNNING.captures(&lines[at]));
        let is_release = running.as_ref().and_then(|it| Some(it.name("profile")?.as_str() == "release"));
        let hint = || lines[at..].iter().take(MOST_LINES).find_map(|line| HINT.captures(line));
        let narrow = match binary.map(|binary| binary.split_once("::").unwrap_or((binary, ""))) {
            Some((package, "")) => format!("-p {package} --lib"),
            Some((package, target)) => match target.split_once('/') {
                Some((kind, name)) => format!("-p {package} --{kind} {name}"),
                None => format!("-p {package} --test {target}"),
            },
            None => (hint().map(|hint| hint[1].to_owned()))
                .or(running
                    .map(|it| it.name("file").map_or("--doc".to_owned(), |file| target_of(file.as_str(), &it["name"]))))
                .unwrap_or_default(),
        };
        let narrow = read_flags(&narrow, false);
        // GitHub shows all the commands of a step before it runs any.
        let fits = |flags: &CargoFlags| {
            (flags.package.is_empty() || narrow.package.iter().all(|name| flags.package.contains(name)))
                && (flags.profile.is_some() || is_release.is_none_or(|is_release| is_release == flags.release))
                && (!flags.targets.doc || narrow.targets.doc || narrow.targets == Targets::default())
        };
        // Its packages stay as they are, since each may turn on features of the others.
        let command = before().filter_map(|at| command_at(&lines[at..])).take(MOST_COMMANDS).find(fits);
        let mut flags = command.unwrap_or(CargoFlags { release: is_release == Some(true), ..narrow.clone() });
        if narrow.targets != Targets::default() {
            flags.targets = narrow.targets;
        }
        Build { flags, package: narrow.package.into_iter().next() }
    }

    /// Fills in what the user has left open, so as to build all of `builds`. Gives the flags that it has added.
    pub fn complete<'a>(given: &mut CargoFlags, builds: impl Iterator<Item = &'a Build> + Clone) -> Vec<String> {
        let (before, all) = (given.arguments(), builds.map(|build| &build.flags));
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
        given.arguments().into_iter().filter(|word| !before.contains(word)).collect()
    }
}

fn command_at(lines: &[String]) -> Option<CargoFlags> {
    COMMAND.find(&lines[0])?;
    let length = lines.iter().take(MOST_COMMANDS).take_while(|line| line.trim_end().ends_with('\\')).count() + 1;
    let whole = Vec::from_iter(lines.iter().take(length).map(|line| line.trim_end().trim_end_matches('\\'))).join(" ");
    let rest = &COMMAND.captures(&whole)?["rest"];
    Some(read_flags(rest, rest.split_whitespace().any(|word| word == "nextest")))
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
            "--" => break,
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
        assert_eq!(added(log, CargoFlags::default()), "--workspace --all-features --release --test=api");
        let given =
            CargoFlags { features: vec!["x".to_owned()], profile: Some("ci".to_owned()), ..CargoFlags::default() };
        assert_eq!(added(log, given), "--workspace --test=api");
    }

    #[test]
    fn a_quoted_command_and_one_for_another_package_are_passed_over() {
        let log = "##[group]Run cargo test -p a \\\n  --features x -- --ignored\ncargo test -p b --release\n\
                   test slow ... ignored, run with cargo test --all-features\ntest t ... FAILED\n\
                   error: test failed, to rerun pass `-p a --lib`";
        assert_eq!(added(log, CargoFlags::default()), "--package=a --features=x --lib");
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
