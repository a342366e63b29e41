//! What follows `--`: packages and flags, as for `go test`.

use crate::exit::Problem;

const BUILD_VALUES: [&str; 8] = ["tags", "ldflags", "gcflags", "asmflags", "mod", "modfile", "pgo", "p"];
const BUILD_SWITCHES: [&str; 5] = ["race", "msan", "asan", "trimpath", "buildvcs"];
/// Deflake decides these itself, so a command copied from a Makefile may keep them.
const DROPPED_VALUES: [&str; 6] = ["count", "shuffle", "timeout", "coverprofile", "covermode", "coverpkg"];
const DROPPED_SWITCHES: [&str; 4] = ["v", "json", "failfast", "cover"];

#[derive(Debug, Default)]
pub struct GoArgs {
    pub packages: Vec<String>,
    pub build: Vec<String>,
    /// For the test binary.
    pub test: Vec<String>,
    pub is_serial: bool,
    /// Only the gate vets.
    pub vet: Option<String>,
    run: Option<regex::Regex>,
    skip: Option<regex::Regex>,
}

impl GoArgs {
    pub fn parse(words: &[String]) -> Result<GoArgs, Problem> {
        let (mut args, mut words) = (GoArgs::default(), words.iter());
        while let Some(word) = words.next() {
            let flag = word.trim_start_matches('-');
            let (name, attached) = flag.split_once('=').map_or((flag, None), |(name, value)| (name, Some(value)));
            let mut value = || {
                let value = attached.or_else(|| words.next().map(String::as_str));
                value.ok_or(Problem::Usage(format!("-{name} needs a value")))
            };
            match name {
                _ if !word.starts_with('-') => args.packages.push(word.clone()),
                _ if BUILD_VALUES.contains(&name) => args.build.push(format!("-{name}={}", value()?)),
                _ if BUILD_SWITCHES.contains(&name) => args.build.push(word.clone()),
                _ if DROPPED_VALUES.contains(&name) => _ = value()?,
                _ if DROPPED_SWITCHES.contains(&name) => {}
                "parallel" => args.is_serial = value()? == "1",
                "vet" => args.vet = Some(value()?.to_owned()),
                "short" => args.test.push(format!("-test.{flag}")),
                "run" | "skip" => args.select(name, value()?)?,
                "args" => args.test.extend(words.by_ref().cloned()),
                "overlay" | "cpu" | "bench" | "fuzz" | "list" | "exec" | "c" | "o" => {
                    return Err(Problem::Usage(format!("deflake builds and runs the tests itself; leave out -{name}")));
                }
                _ => args.test.push(word.clone()),
            }
        }
        Ok(args)
    }

    fn select(&mut self, flag: &str, pattern: &str) -> Result<(), Problem> {
        let (top, subtests) = pattern.split_once('/').map_or((pattern, None), |(top, rest)| (top, Some(rest)));
        let top = regex::Regex::new(top).map_err(|error| Problem::Usage(format!("-{flag}: {error}")))?;
        match flag {
            "run" => self.run = Some(top),
            _ if subtests.is_none() => self.skip = Some(top),
            _ => {}
        }
        self.test.push(format!("-test.{flag}={pattern}"));
        Ok(())
    }

    pub fn allows(&self, name: &str) -> bool {
        self.run.as_ref().is_none_or(|run| run.is_match(name))
            && !self.skip.as_ref().is_some_and(|skip| skip.is_match(name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_makefile_command_is_split_between_the_build_and_the_binary() {
        let words = shlex::split("-v -count 1 -tags db -run Cart/empty -skip=Slow ./shop/... -short -args -x").unwrap();
        let args = GoArgs::parse(&words).unwrap();
        assert_eq!((args.packages.join(" "), args.build.join(" ")), ("./shop/...".to_owned(), "-tags=db".to_owned()));
        assert_eq!(args.test, ["-test.run=Cart/empty", "-test.skip=Slow", "-test.short", "-x"]);
        assert_eq!(["TestCart", "TestCartSlow", "TestTill"].map(|name| args.allows(name)), [true, false, false]);
    }
}
