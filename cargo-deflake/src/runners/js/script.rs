//! What the project's own test script passes to its framework: variables, Node's flags, and the flags that matter.

use std::collections::{BTreeMap, BTreeSet};

use super::Framework;

/// Flags that say which tests there are and how they load. The rest are about reporting, watching and retrying.
const KEPT_WITH_VALUE: &[&str] = &[
    "-c",
    "--config",
    "--root",
    "--rootDir",
    "--dir",
    "--project",
    "--mode",
    "--pool",
    "--env",
    "--environment",
    "--testEnvironment",
    "--exclude",
    "--testTimeout",
    "--test-timeout",
    "--timeout",
    "--preload",
    "--conditions",
    "--env-file",
];
/// Those of Jest's that take all the words up to the next flag.
const KEPT_WITH_LIST: &[&str] = &[
    "--testPathPattern",
    "--testPathPatterns",
    "--testPathIgnorePatterns",
    "--selectProjects",
    "--testMatch",
    "--testRegex",
];
/// The same, with paths that the shell may have to expand.
const KEPT_WITH_PATHS: &[&str] = &["--projects", "--roots"];
const KEPT: &[&str] =
    &["--globals", "--dom", "--no-isolate", "--isolate", "--clearMocks", "--resetMocks", "--restoreMocks"];
const SERIAL: &[&str] =
    &["-i", "--runInBand", "--no-file-parallelism", "--fileParallelism=false", "--maxWorkers=1", "-w=1"];
const LAUNCHERS: &[&str] = &["npx", "pnpm", "yarn", "bunx", "exec", "cross-env", "env", "--"];
const SCRIPT_RUNNERS: &[&str] = &["npm", "pnpm", "yarn", "bun", "run-s", "npm-run-all"];
/// Other flags that take no value, so that the next word is a file filter.
const SWITCHES: &[&str] = &[
    "--ci",
    "--coverage",
    "--collectCoverage",
    "--colors",
    "--detectOpenHandles",
    "--forceExit",
    "--logHeapUsage",
    "--passWithNoTests",
    "--run",
    "--silent",
    "--verbose",
];
/// What some of those may still be followed by.
const SWITCH_VALUES: &[&str] = &["true", "false", "passed-only"];
/// With one of these, the framework runs no test.
const OTHER_JOBS: &[&str] =
    &["--clearCache", "--listTests", "--showConfig", "--version", "--merge-reports", "--mergeReports"];

#[derive(Debug, Default, PartialEq)]
pub struct Script {
    pub env: Vec<(String, String)>,
    pub node_flags: Vec<String>,
    pub arguments: Vec<String>,
    pub is_serial: bool,
    /// It measures coverage, so a threshold in the config can fail it.
    pub has_coverage: bool,
    /// Each later command that starts the framework on other tests, or with other variables.
    pub further: Vec<String>,
}

impl Script {
    /// From the script `test`, or one that it runs.
    pub fn of(scripts: &BTreeMap<String, String>, framework: Framework) -> Option<Script> {
        let mut all = follow(scripts, "test", framework, &mut BTreeSet::new()).into_iter();
        let first = all.next()?;
        let differs = |other: &Script| (&other.env, &other.arguments) != (&first.env, &first.arguments);
        let further = all.filter(differs).map(|other| other.spelling(framework)).collect();
        Some(Script { further, ..first })
    }

    fn spelling(&self, framework: Framework) -> String {
        let variables = self.env.iter().map(|(name, _)| format!("{name}=.."));
        variables.chain([framework.command().to_owned()]).chain(self.arguments.clone()).collect::<Vec<_>>().join(" ")
    }

    /// From one command, if it starts the framework. `keeps_all` keeps every argument.
    pub fn read(words: &[String], framework: Framework, keeps_all: bool) -> Option<Script> {
        let (mut script, mut words, mut is_node) = (Script::default(), words.iter().peekable(), false);
        loop {
            let word = words.next()?;
            let program = word.rsplit('/').next().unwrap_or(word).split('.').next().unwrap_or_default();
            match word.split_once('=') {
                _ if is_node && word.starts_with('-') => {
                    script.node_flags.push(word.clone());
                    script
                        .node_flags
                        .extend(words.next_if(|_| ["-r", "--require", "--import"].contains(&&**word)).cloned());
                }
                // The shell would have to expand it.
                Some((_, value)) if value.contains('$') => {
                    let known = |part: &&str| !part.contains('$');
                    let (name, value) = word.split_once('=')?;
                    let flags: Vec<_> = value.split(' ').filter(known).collect();
                    script.env.extend((name == "NODE_OPTIONS").then(|| (name.to_owned(), flags.join(" "))));
                }
                Some((name, value)) => script.env.push((name.to_owned(), value.to_owned())),
                None if program == framework.name() => break,
                None if program == "node" => is_node = true,
                None if LAUNCHERS.contains(&word.as_str()) => {}
                None => return None,
            }
        }
        match framework {
            Framework::Bun => _ = words.next_if(|word| *word == "test")?,
            Framework::Vitest
                if words.next_if(|word| ["bench", "list", "typecheck"].contains(&word.as_str())).is_some() =>
            {
                return None;
            }
            Framework::Vitest => _ = words.next_if(|word| ["run", "watch", "dev"].contains(&word.as_str())),
            Framework::Jest => {}
        }
        let rest: Vec<String> = words.cloned().collect();
        if rest.iter().any(|flag| OTHER_JOBS.contains(&flag.as_str())) {
            return None;
        }
        script.is_serial = is_serial(&rest);
        let measures = ["--coverage", "--coverage=true", "--coverage.enabled", "--collectCoverage"];
        script.has_coverage = rest.iter().any(|flag| measures.contains(&flag.as_str()));
        script.arguments = if keeps_all { rest } else { kept(&rest) };
        Some(script)
    }
}

pub fn is_serial(arguments: &[String]) -> bool {
    let joined = arguments.windows(2).map(|pair| pair.join("="));
    arguments.iter().cloned().chain(joined).any(|flag| SERIAL.contains(&flag.as_str()))
}

/// The file filters come first, where no flag can take them for its values.
fn kept(arguments: &[String]) -> Vec<String> {
    let (mut filters, mut flags, mut words) = (Vec::new(), Vec::new(), arguments.iter().map(String::as_str).peekable());
    let needs_shell = |word: &&str| word.contains(['*', '$']);
    while let Some(word) = words.next() {
        let (flag, value) = word.split_once('=').map_or((word, None), |(flag, value)| (flag, Some(value)));
        let mut next_value = || words.next_if(|word| !word.starts_with('-'));
        if !word.starts_with('-') {
            filters.push(word);
        } else if KEPT_WITH_VALUE.contains(&flag) {
            let flag = if flag == "-c" { "--config" } else { flag };
            flags.extend(value.or_else(next_value).map(|value| format!("{flag}={value}")));
        } else if KEPT_WITH_LIST.contains(&flag) || KEPT_WITH_PATHS.contains(&flag) {
            let values: Vec<_> = value.into_iter().chain(std::iter::from_fn(next_value)).collect();
            let is_usable = KEPT_WITH_LIST.contains(&flag) || !values.iter().any(needs_shell);
            flags.extend(values.iter().filter(|_| is_usable).map(|value| format!("{flag}={value}")));
        } else if KEPT.contains(&flag) {
            flags.push(word.to_owned());
        } else if SWITCHES.contains(&flag) || SERIAL.contains(&flag) || flag.starts_with("--no-") {
            words.next_if(|word| SWITCH_VALUES.contains(word));
        } else if value.is_none() {
            next_value();
        }
    }
    // Leaving out one filter would leave out its tests. Leaving out all of them leaves out none.
    if filters.iter().any(needs_shell) {
        filters.clear();
    }
    filters.into_iter().map(str::to_owned).chain(flags).collect()
}

/// Each command that starts the framework, in the script `name` and in those that it runs.
fn follow(
    scripts: &BTreeMap<String, String>,
    name: &str,
    framework: Framework,
    seen: &mut BTreeSet<String>,
) -> Vec<Script> {
    let line = scripts.get(name).filter(|_| seen.insert(name.to_owned()));
    let words = line.and_then(|line| shlex::split(&line.replace("; ", " ; "))).unwrap_or_default();
    let (mut found, mut is_fallback) = (Vec::new(), false);
    let is_operator = |word: &String| ["&&", "||", ";", "|"].contains(&word.as_str());
    let operators = words.iter().filter(|word| is_operator(word)).map(String::as_str).chain([""]);
    for (command, operator) in words.split(is_operator).zip(operators) {
        // What follows `||` runs only once the tests have failed.
        if std::mem::replace(&mut is_fallback, operator == "||") && !found.is_empty() {
            continue;
        }
        match Script::read(command, framework, false) {
            Some(script) => found.push(script),
            None => {
                let named = command.iter().skip_while(|word| !SCRIPT_RUNNERS.contains(&word.as_str())).skip(1);
                found.extend(named.flat_map(|other| follow(scripts, other, framework, seen)));
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(framework: Framework, scripts: &[(&str, &str)]) -> Option<Script> {
        Script::of(&scripts.iter().map(|&(name, line)| (name.to_owned(), line.to_owned())).collect(), framework)
    }

    #[test]
    fn what_loads_the_tests_is_kept_and_what_reports_on_them_is_not() {
        let line = "tsc && cross-env TZ=UTC node --experimental-vm-modules node_modules/jest/bin/jest.js \
                    -c unit.json src --coverage --reporters junit -w 1";
        let found = script(Framework::Jest, &[("test", "npm run lint && npm run unit"), ("unit", line)]).unwrap();
        assert_eq!(found.env, [("TZ".to_owned(), "UTC".to_owned())]);
        assert_eq!(found.node_flags, ["--experimental-vm-modules"]);
        assert_eq!(found.arguments, ["src", "--config=unit.json"]);
        assert!(found.is_serial);
    }

    #[test]
    fn a_word_after_a_switch_is_a_file_filter() {
        for line in ["jest --runInBand unit", "jest --no-cache unit", "jest --coverage false unit", "jest -t a unit"] {
            assert_eq!(script(Framework::Jest, &[("test", line)]).unwrap().arguments, ["unit"], "{line}");
        }
    }

    #[test]
    fn later_commands_count_only_if_they_may_run_other_tests() {
        let all = [("test", "run-s a b"), ("a", "jest unit || jest unit --onlyFailures"), ("b", "jest -c e2e.json")];
        let found = script(Framework::Jest, &all).unwrap();
        assert_eq!(found.arguments, ["unit"]);
        assert_eq!(found.further, ["jest --config=e2e.json"]);
        for (line, further) in [
            ("MODE=unit jest && MODE=e2e jest", &["MODE=.. jest"][..]),
            ("jest a; jest b", &["jest b"]),
            ("jest --clearCache && jest unit", &[]),
            ("jest || DEBUG=1 jest", &[]),
        ] {
            assert_eq!(script(Framework::Jest, &[("test", line)]).unwrap().further, further, "{line}");
        }
        assert!(script(Framework::Vitest, &[("test", "vitest run && vitest bench")]).unwrap().further.is_empty());
    }

    #[test]
    fn no_filter_or_pattern_is_lost_or_taken_for_another() {
        for (line, arguments) in [
            ("jest --testPathIgnorePatterns e2e --runInBand b/", &["b/", "--testPathIgnorePatterns=e2e"][..]),
            ("jest --testMatch '**/a' '**/b' --ci", &["--testMatch=**/a", "--testMatch=**/b"]),
            ("jest --projects a b", &["--projects=a", "--projects=b"]),
            ("jest --projects a packages/*", &[]),
            ("jest a b/*.js", &[]),
        ] {
            assert_eq!(script(Framework::Jest, &[("test", line)]).unwrap().arguments, arguments, "{line}");
        }
    }

    #[test]
    fn other_commands_and_scripts_that_run_themselves_give_nothing() {
        assert_eq!(script(Framework::Bun, &[("test", "bun run test")]), None);
        assert_eq!(script(Framework::Jest, &[("test", "echo jest")]), None);
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn any_script_is_read_without_its_reporting_flags(
            line in r#"((npm run test|jest|node|-r|--config|--coverage|-c=|A=|NODE_OPTIONS=\$|&&|'|"|\\|.) ?){0,10}"#,
        ) {
            let found = script(Framework::Jest, &[("test", &line)]).unwrap_or_default();
            assert!(!found.arguments.iter().any(|flag| flag == "--coverage"));
        }
    }
}
