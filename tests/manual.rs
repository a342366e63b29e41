//! Runs the commands in the manual's shell blocks, in the order of their page, on a small project.

use std::fs;
use std::path::Path;

use crate::forge::{TOKEN, fake_github::GitHub};
use crate::support::{Project, Ran, has_tool};
use crate::{js, suites};

/// Commands that name someone else's service or program. A unit test parses them, and their features have stand-ins.
const NOT_RUN: [&str; 4] = ["https://", "--model-url", "--agent", "rspec"];
/// Pages that need more than a Cargo project. `team::retries_off` follows the end of the last.
const OTHER_PAGES: [&str; 7] =
    ["install.md", "pytest.md", "go.md", "javascript.md", "command.md", "nextest.md", "start.md"];

fn docs() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/docs"))
}

fn commands(page: &str) -> Vec<String> {
    let text = fs::read_to_string(docs().join(page)).unwrap().replace("\\\n", " ");
    let blocks = text.split("```sh\n").skip(1).flat_map(|block| block.split("```").next().unwrap().lines());
    let is_run = |line: &&str| !line.starts_with("export ") && !NOT_RUN.iter().any(|sign| line.contains(sign));
    blocks.filter(is_run).map(str::to_owned).collect()
}

/// Each command must do its work, whether or not it then finds something.
#[track_caller]
fn follow(page: &str, run: impl Fn(&str) -> Ran) {
    let commands = commands(page);
    assert!(!commands.is_empty(), "{page}");
    for command in commands {
        let ran = run(&command);
        assert!(matches!(ran.code, Some(0 | 1)) && !ran.stderr.contains("error:"), "{page}: {command}\n{ran:#?}");
    }
}

fn with_few_runs(project: Project, files: &[(&str, &str)]) -> Project {
    project.write("deflake.toml", "runs = 4\n");
    files.iter().for_each(|(path, content)| project.write(path, content));
    project
}

#[test]
#[ignore = "slow"]
fn the_pages_on_cargo_projects() {
    let (github, project) = (GitHub::start(), Project::copy_of("tests/fixtures/manual"));
    project.write("deflake.toml", &format!("runs = 4\n[forge]\nurl = '{}/acme/shop'\nkind = 'github'\n", github.url));
    project.write(".gitignore", "Cargo.lock\n");
    project.commit();
    let run = |command: &str| {
        let mut shell = project.command("sh");
        shell.env("GIT_CONFIG_GLOBAL", project.root.with_file_name("gitconfig")).env("no_proxy", "127.0.0.1");
        Ran::of(shell.env("DEFLAKE_FORGE_TOKEN", TOKEN).args(["-c", command]))
    };
    let remote = format!("{}/acme/shop.git", github.url);
    run(&format!(
        "git config --global user.name test && git config --global user.email test@example.invalid && \
         git config --global \"url.$PWD/../forge.git.insteadOf\" {remote} && git branch -M main && \
         git clone -q --bare . ../forge.git && git remote add origin {remote} && git fetch -q origin"
    ))
    .exits(0);
    let pages = fs::read_dir(docs()).unwrap().map(|page| page.unwrap().file_name().into_string().unwrap());
    let mut pages: Vec<_> =
        pages.filter(|page| !OTHER_PAGES.contains(&&**page) && !commands(page).is_empty()).collect();
    pages.sort();
    assert!(pages.len() > 5);
    // Some pages start from a hunt, or show one shard of three.
    run("cargo deflake").exits(1);
    for shard in [2, 3] {
        run(&format!("cargo deflake --shard {shard}/3 --seed 7 --budget 45m --out shards/{shard}"));
    }
    project.write(".git/info/exclude", "target\nshards\nreport\n");
    for page in pages {
        follow(&page, run);
        run("git reset -q --hard && git clean -qdf && mkdir -p .github").exits(0);
    }
}

#[cfg(target_os = "linux")]
#[test]
#[ignore = "slow"]
fn the_first_two_walks() {
    let project = with_few_runs(Project::copy_of("examples/shop"), &[(".gitignore", "Cargo.lock\njob.log\n")]);
    project.commit();
    let page = fs::read_to_string(docs().join("start.md")).unwrap();
    let commands: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("$ ")).collect();
    let [explain, _, hunt, fix, ..] = commands[..] else { panic!("{commands:?}") };
    project.shell(hunt).exits(1).says("3 flaky");
    let log = "test tests::tea_sells_best ... FAILED\n\nfailures:\n\n---- tests::tea_sells_best stdout ----\n\n\
               thread 'tests::tea_sells_best' panicked at src/lib.rs:45:9:\nassertion `left == right` failed\n  \
               left: Some(\"mugs\")\n right: Some(\"tea\")\n";
    project.write("job.log", log);
    project.shell(fix).exits(0).says("FIXED");
    project.shell(explain).exits(1).says("it matches the failure in the log");
}

#[test]
fn every_link_leads_to_a_page_and_a_heading() {
    let link = regex::Regex::new(r"\]\(([\w/.-]*)(?:#([\w-]+))?\)").unwrap();
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && c != '-', "")
    };
    let pages = fs::read_dir(docs()).unwrap().map(|page| page.unwrap().path());
    for page in pages.chain([docs().with_file_name("README.md")]) {
        for found in link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if found[1].is_empty() { page.clone() } else { page.with_file_name(&found[1]) };
            let text = fs::read_to_string(target).unwrap_or_else(|_| panic!("{}: {}", page.display(), &found[0]));
            let mut headings = text.lines().filter(|line| line.starts_with('#')).map(anchor);
            let is_there = found.get(2).is_none_or(|wanted| headings.any(|it| it == wanted.as_str()));
            assert!(is_there, "{}: {}", page.display(), &found[0]);
        }
    }
}

#[test]
fn the_page_on_installing() {
    let project = Project::empty();
    project.shell("mkdir -p home/.zfunc home/.config/fish/conf.d").exits(0);
    follow("install.md", |command| project.shell(&command.replace("~/", "home/")));
    assert!(project.read("home/.zfunc/_cargo-deflake").starts_with("#compdef"));
}

#[test]
fn the_page_on_nextest() {
    if has_tool("cargo", &["nextest", "--version"]) {
        let project =
            with_few_runs(Project::copy_of("tests/fixtures/manual"), &[(".config/nextest.toml", "[profile.ci]\n")]);
        follow("nextest.md", |command| project.shell(command));
    }
}

#[test]
#[ignore = "slow"]
fn the_page_on_pytest() {
    if suites::has_pytest() {
        let files =
            [("pytest.ini", "[pytest]\n"), ("tests/unit/test_cart.py", "def test_total():\n    assert 1 + 1 == 2\n")];
        let project = with_few_runs(Project::empty(), &files);
        follow("pytest.md", |command| suites::run(&project, command));
    }
}

#[test]
#[ignore = "slow"]
fn the_page_on_go() {
    if suites::has_go() {
        let test = "package cart\nimport \"testing\"\nfunc TestTotal(t *testing.T) {}\n";
        let project =
            with_few_runs(Project::empty(), &[("go.mod", "module shop\ngo 1.22\n"), ("cart/cart_test.go", test)]);
        follow("go.md", |command| project.shell(command));
    }
}

#[test]
#[ignore = "slow"]
fn the_pages_on_javascript() {
    let files = [
        ("src/cart.test.ts", "test('total', () => expect(1 + 1).toBe(2));\n"),
        ("unit.config.js", "module.exports = { testMatch: ['**/*.test.ts'] };\n"),
    ];
    let Some(project) = js::install(with_few_runs(Project::empty(), &files), "jest") else { return };
    follow("javascript.md", |command| project.shell(command));
    let project = with_few_runs(Project::empty(), &[("cart.test.js", "require('node:test')('total', () => {});\n")]);
    follow("command.md", |command| project.shell(command));
}
