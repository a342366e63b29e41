//! `cargo deflake init`: sets a project up, after showing that its suite runs.

mod needs;
mod origin;
mod plan;
mod set_up;
mod template;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::Result;

use crate::ci;
use crate::exit::{Exit, Problem};
use crate::forge::location::{self, Location};
use crate::report::folder::write_whole;
use crate::report::{Report, Verdict};
use crate::settings::committed;
use crate::settings::{self, Settings};
use crate::sys::RealPath;
use crate::{git, program, text};
use origin::Origin;
use plan::{Ci, InitPlan, Schedule};

const BASELINE: &str = "deflake-baseline.toml";
const HOOKS: &str = ".pre-commit-config.yaml";

const EXAMPLES: &str = "\
Examples:
  cargo deflake init                                    a daily hunt
  cargo deflake init --schedule weekly -- --workspace   a weekly one, with hunt flags";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct InitArgs {
    /// The CI system to write a workflow for [default: the one that the repository uses]
    #[arg(long, value_enum)]
    ci: Option<Ci>,
    /// How often the workflow hunts
    #[arg(long, value_enum, default_value = "daily")]
    schedule: Schedule,
    /// Have the workflow write fixes too, and propose those that hold
    #[arg(long)]
    fix: bool,
    /// How many jobs share the hunt [default: from the time that the suite takes]
    #[arg(long, value_name = "M", value_parser = clap::value_parser!(u32).range(1..=200))]
    shards: Option<u32>,
    /// The shell command that installs deflake in CI [default: from where this one was installed]
    #[arg(long, value_name = "COMMAND")]
    install: Option<String>,
    /// Flags for every hunt, such as --workspace or --runner pytest
    #[arg(last = true, value_name = "HUNT FLAGS", help_heading = "After --")]
    hunt_flags: Vec<String>,
}

pub fn run(args: &InitArgs) -> Result<Exit> {
    let here = std::env::current_dir()?;
    let settings = settings::load(&here)?;
    let root = committed::root(&here);
    let prefix = git::ask(&root, &["rev-parse", "--show-prefix"]).unwrap_or_default();
    let top = root.ancestors().nth(prefix.matches('/').count()).unwrap_or(&root).to_owned();
    // CI systems expand these before any shell quoting applies.
    let is_unsafe = |word: &&String| word.contains("${{") || word.contains("<<") || word.contains(char::is_control);
    if let Some(word) = args.hunt_flags.iter().chain([&prefix]).find(is_unsafe) {
        return Err(Problem::Usage(format!("{word:?} cannot be written into a workflow as plain text")).into());
    }
    let report = run_suite_once(&root, &args.hunt_flags)?;

    let remote = git::ask(&root, &["remote", "get-url", "origin"]);
    let seconds = report.tests.iter().map(|test| test.seconds).sum();
    let place = |file: &Option<String>| root.join(file.as_deref().unwrap_or_default());
    let needs = needs::of(&top, report.tests.iter().map(|test| (test.language, place(&test.file))));
    if let Some(need) = needs.iter().find(|need| need.commands.iter().chain([&need.folder]).any(|it| is_unsafe(&it))) {
        return Err(Problem::Usage(format!(
            "the set-up of {:?} cannot be written into a workflow as plain text",
            need.folder
        ))
        .into());
    }
    let plan = InitPlan {
        ci: args.ci.unwrap_or_else(|| ci_in_use(&top, remote.as_deref())),
        schedule: args.schedule,
        fix: args.fix,
        shards: args.shards.unwrap_or_else(|| plan::shards_for(seconds, settings.runs.map_or(50, u32::from))),
        needs,
        origin: match &args.install {
            Some(command) => Origin::Given(command.clone()),
            None => Origin::of(&std::env::current_exe()?.real_path()?).if_published(),
        },
        has_old_artifacts: is_enterprise_server(remote.as_deref()),
        hunt_flags: args.hunt_flags.clone(),
        has_forge: Location::find(&settings.forge, &|_| None, remote.as_deref()).is_ok(),
        top,
        prefix,
    };
    let steps = write_files(&plan, &root, &settings)?;
    ci::print(&format!("\nnext:\n{}", steps.iter().map(|step| format!("  - {step}\n")).collect::<String>()));
    Ok(Exit::Clean)
}

/// Returns what is left for the user to do.
fn write_files(plan: &InitPlan, root: &Path, settings: &Settings) -> Result<Vec<String>> {
    let show = |verb: &str, path: &Path, what: &str| {
        ci::print(&format!("{verb:<6}{}  ({what})", path.strip_prefix(&plan.top).unwrap_or(path).display()));
    };
    let create = |path: PathBuf, content: &str, what: &str| {
        let is_new = create_new(&path, content)?;
        if is_new {
            show("wrote", &path, what)
        } else {
            show("kept", &path, "it exists already")
        }
        anyhow::Ok(is_new)
    };
    match settings_file(settings) {
        Some(path) => show("kept", &path, "it has the settings"),
        None => drop(create(root.join("deflake.toml"), &plan.settings(), "settings")?),
    }
    match root.ancestors().take_while(|it| it.starts_with(&plan.top)).map(|it| it.join(BASELINE)).find(|it| it.exists())
    {
        Some(path) => show("kept", &path, "it exists already"),
        None => {
            write_baseline(root)?;
            show("wrote", &root.join(BASELINE), "the lint's findings so far");
        }
    }
    let (workflow, mut steps) = plan.workflow_home();
    let what = format!("a hunt in {}", text::count(plan.shards as usize, "shard"));
    if let (true, Origin::Unknown(source)) = (create(plan.top.join(workflow), &plan.workflow(), &what)?, &plan.origin) {
        steps.insert(0, format!(
            "the workflow cannot install deflake yet, since this one came from {source}: put the command in its place \
             in {workflow}, or delete that file and run `init --install COMMAND`"
        ));
    }
    if create(plan.top.join(HOOKS), &plan.hooks(), "hooks")? {
        steps.push("run `pre-commit install`".to_owned());
    } else if !fs::read_to_string(plan.top.join(HOOKS)).is_ok_and(|hooks| hooks.contains("deflake")) {
        let hooks: String = plan
            .hooks()
            .lines()
            .skip_while(|line| !line.starts_with(' '))
            .map(|line| format!("\n    {line}"))
            .collect();
        steps.push(format!("add this to `repos` in {HOOKS}:{hooks}"));
    }
    steps
        .push(program::respelled("make `cargo deflake gate` the test step of your CI, so that the quarantine applies"));
    steps.push("commit the new files".to_owned());
    Ok(steps)
}

/// Writes a file unless anything is at its path. Returns whether it did.
fn create_new(path: &Path, content: &str) -> Result<bool> {
    let is_new = path.symlink_metadata().is_err();
    // Half a file would be kept by the next try.
    is_new.then(|| write_whole(path, |file| Ok(file.write_all(content.as_bytes())?))).transpose().map(|_| is_new)
}

fn write_baseline(root: &Path) -> Result<()> {
    let lint = Command::new(std::env::current_exe()?).args(["lint", "--update-baseline"]).current_dir(root).output()?;
    let why = format!("the lint could not write its baseline:\n{}", String::from_utf8_lossy(&lint.stderr).trim_end());
    if lint.status.success() { Ok(()) } else { Err(Problem::Incomplete(why).into()) }
}

fn run_suite_once(root: &Path, flags: &[String]) -> Result<Report> {
    text::say("running the suite once, to see that the set-up works");
    let out = tempfile::tempdir()?;
    let mut hunt = Command::new(std::env::current_exe()?);
    let own = ["--runs", "--seed", "--out", "--shard", "--budget", "--file-issues"];
    let before_runner_args = || flags.iter().take_while(|flag| *flag != "--");
    if let Some(flag) = before_runner_args().find(|flag| own.contains(&flag.split('=').next().unwrap_or_default())) {
        return Err(
            Problem::Usage(format!("{flag} is set by the workflow or the settings; edit those afterwards")).into()
        );
    }
    let quick = ["--plain", "--no-explain"].into_iter().filter(|quick| before_runner_args().all(|flag| flag != quick));
    hunt.args(["--runs", "1"]).args(quick).arg("--out").arg(out.path()).args(flags);
    let status = hunt.current_dir(root).stdin(Stdio::null()).stdout(Stdio::null()).status()?;
    let why = "the suite did not run, so nothing was written; hunt flags such as --runner go after `--`".to_owned();
    let report = match status.code() {
        Some(0 | 1 | 3) => Report::load(out.path())?,
        Some(2) => return Err(Problem::Usage(why).into()),
        Some(4) => return Err(Problem::NoSuite(why).into()),
        Some(130) => return Err(Problem::Interrupted.into()),
        _ => return Err(Problem::Incomplete(why).into()),
    };
    let failed: Vec<_> = report.findings().iter().map(|test| text::one_line(&test.name)).collect();
    let passed = text::count(report.with_verdict(Verdict::Passed).count(), "test");
    ci::print(&match failed.len() {
        0 => format!("the suite runs: {passed} passed"),
        count => format!("the suite runs: {passed} passed, and {count} failed ({})", text::some_of(&failed, 3)),
    });
    Ok(report)
}

fn settings_file(settings: &Settings) -> Option<PathBuf> {
    let (own, manifest) = (settings.root.join("deflake.toml"), settings.root.join("Cargo.toml"));
    let table: toml::Table = fs::read_to_string(&manifest).ok().and_then(|text| text.parse().ok()).unwrap_or_default();
    let in_section = |section| table.get(section)?.get("metadata")?.get("deflake");
    let in_manifest = in_section("workspace").or(in_section("package")).map(|_| manifest);
    in_manifest.or(own.exists().then_some(own))
}

fn ci_in_use(top: &Path, remote: Option<&str>) -> Ci {
    let server = remote.and_then(location::web_address).and_then(|url| location::origin(&url)).unwrap_or_default();
    let has = |name: &str| top.join(name).exists();
    if has(".forgejo") || has(".gitea") || ["codeberg", "forgejo", "gitea"].iter().any(|name| server.contains(name)) {
        Ci::Forgejo
    } else if has(".gitlab-ci.yml") || server.contains("gitlab") {
        Ci::Gitlab
    } else if has(".circleci") && !has(".github/workflows") {
        Ci::Circleci
    } else {
        Ci::Github
    }
}

fn is_enterprise_server(remote: Option<&str>) -> bool {
    let server = remote.and_then(location::web_address).and_then(|url| location::origin(&url));
    server.is_some_and(|server| {
        // `github.com-work` is the usual alias for a second SSH key.
        !text::pattern(r"[/.](github\.com(-[^.]*)?|ghe\.com)(:\d+)?$").is_match(&server)
            && server.contains('.')
            && !location::is_loopback(&server)
    })
}
