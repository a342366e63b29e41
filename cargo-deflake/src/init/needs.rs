//! What the project's suites need in a fresh clone, read from its own lock files and version files.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::model::Language::{self, Go, JavaScript, Python, Rust};
use crate::runners::relative;
use crate::text;

/// The oldest Go that the hooks fit.
const LEAST_GO: u32 = 24;

/// A folder whose dependencies are installed together.
#[derive(Debug, PartialEq)]
pub struct Need {
    pub language: Language,
    /// From the top of the repository.
    pub folder: String,
    /// The committed file that says what is installed, from the top too.
    pub lock_file: Option<String>,
    /// Of Node or Go, as the project spells it.
    pub version: Option<String>,
    /// Shell commands for that folder.
    pub commands: Vec<String>,
}

/// `tests` are the language and the file, or else the folder, of each test.
pub fn of(top: &Path, tests: impl Iterator<Item = (Language, PathBuf)>) -> Vec<Need> {
    let (mut seen, mut needs) = (BTreeSet::new(), Vec::<Need>::new());
    for (language, file) in tests {
        let start = if file.is_dir() { &file } else { file.parent().unwrap_or(top) };
        let need =
            seen.insert((language as u8, start.to_owned())).then(|| Place { top, start }.need(language)).flatten();
        needs.extend(need.filter(|need| !needs.contains(need)));
    }
    needs
}

struct Place<'a> {
    top: &'a Path,
    start: &'a Path,
}

impl Place<'_> {
    /// Those of these files that are in the first folder or above it, nearest first.
    fn files(&self, names: &[&str]) -> impl Iterator<Item = PathBuf> {
        let folders = self.start.ancestors().take_while(|folder| folder.starts_with(self.top));
        folders.flat_map(|folder| names.iter().map(|name| folder.join(name))).filter(|file| file.exists())
    }

    fn need(&self, language: Language) -> Option<Need> {
        let (locks, manifests): (&[&str], &[&str]) = match language {
            Python => (&["uv.lock", "poetry.lock"], &["pyproject.toml", "setup.py", "setup.cfg"]),
            JavaScript => {
                (&["bun.lock", "bun.lockb", "pnpm-lock.yaml", "yarn.lock", "package-lock.json"], &["package.json"])
            }
            Go => (&["go.sum"], &["go.mod"]),
            Rust => (&["Cargo.lock"], &["Cargo.toml"]),
            Language::Other => return None,
        };
        let lock = self.files(locks).next();
        let manifest = self.files(manifests).next();
        let marker = match language {
            Go => manifest.clone(),
            // The outermost list, since the folder of the tests often has one of its own.
            Python => lock.clone().or(manifest.clone()).or_else(|| self.files(&["requirements.txt"]).last()),
            _ => lock.clone().or(manifest.clone()),
        };
        let folder = marker.as_deref().and_then(Path::parent).unwrap_or(self.top);
        let name = lock.as_deref().and_then(|lock| lock.file_name()?.to_str()).unwrap_or_default();
        // A lock file that git ignores names the tool, but a fresh clone must resolve anew.
        let is_committed =
            |file: &&Path| crate::git::ask(self.top, &["check-ignore", &relative(file, self.top)]).is_none();
        let lock = lock.as_deref().filter(is_committed);
        let member = manifest.as_deref().and_then(Path::parent).unwrap_or(folder);
        let (commands, version) = match language {
            Python => (python(folder, name, lock.is_some(), member), None),
            JavaScript => (javascript(folder, name, lock.is_some()), self.node_version(folder)),
            Go => (vec!["go mod download".to_owned()], go_version(&read(&folder.join("go.mod")))),
            _ => (Vec::new(), None),
        };
        let lock_file = lock
            .or(manifest.as_deref().or(marker.as_deref()).filter(is_committed))
            .map(|file| relative(file, self.top));
        Some(Need { language, folder: relative(folder, self.top), lock_file, version, commands })
    }

    fn node_version(&self, folder: &Path) -> Option<String> {
        let pinned = Place { start: folder, ..*self }.files(&[".nvmrc", ".node-version", ".tool-versions"]).next();
        let found = |pattern, text: &str| Some(text::pattern(pattern).captures(text)?[1].to_owned());
        let pinned =
            pinned.and_then(|file| found(r"(?m)^\s*(?:node(?:js)?\s+)?v?(\d+(?:\.\d+){0,2})\s*$", &read(&file)));
        // A range that is open upwards allows the default.
        pinned.or_else(|| found(r"^[\^~v=]?(\d+)[.\dx*]*$", package(folder)["engines"]["node"].as_str()?))
    }
}

fn read(file: &Path) -> String {
    String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).trim_start_matches('\u{feff}').to_owned()
}

fn package(folder: &Path) -> serde_json::Value {
    serde_json::from_str(&read(&folder.join("package.json"))).unwrap_or_default()
}

fn go_version(module: &str) -> Option<String> {
    let stated = text::pattern(r"(?m)^(?:go |toolchain go)1\.(\d+)(?:\.(\d+))?\s*$");
    let number = |part: Option<regex::Match>| part.and_then(|it| it.as_str().parse().ok()).unwrap_or(0);
    let (minor, patch): (u32, u32) =
        stated.captures_iter(module).map(|it| (number(it.get(1)), number(it.get(2)))).max()?;
    (minor >= LEAST_GO).then(|| format!("1.{minor}.{patch}"))
}

fn javascript(folder: &Path, lock: &str, is_frozen: bool) -> Vec<String> {
    let (manifest, locked) = (package(folder), read(&folder.join(lock)));
    let pinned = manifest["packageManager"].as_str().unwrap_or_default().split('+').next().unwrap_or_default();
    let get =
        |tool: &str, package: &str| format!("command -v {tool} || npm install -g {}", text::shell_command(&[package]));
    let pinned_or = |tool: &str, otherwise: &str| get(tool, if pinned.starts_with(tool) { pinned } else { otherwise });
    let install = |tool: &str| format!("{tool} install{}", if is_frozen { " --frozen-lockfile" } else { "" });
    match lock {
        "bun.lock" | "bun.lockb" => vec![pinned_or("bun", "bun"), install("bun")],
        "pnpm-lock.yaml" => {
            let fitting = if locked.starts_with("lockfileVersion: '6") { "pnpm@8" } else { "pnpm@10" };
            vec![pinned_or("pnpm", fitting), install("pnpm")]
        }
        // Images and runners come with Yarn 1.
        "yarn.lock" if locked.contains("__metadata:") => vec![
            "yarn --version | grep -qv '^1\\.' || { npm install -g --force corepack && corepack enable; }".to_owned(),
            format!("yarn install --{}immutable", if is_frozen { "" } else { "no-" }),
        ],
        "yarn.lock" => vec![get("yarn", "yarn@1"), install("yarn")],
        "package-lock.json" if is_frozen => vec!["npm ci".to_owned()],
        _ => vec!["npm install".to_owned()],
    }
}

/// uv makes `.venv` with the Python that the project asks for, and deflake finds it there.
/// `member` is the package that holds the tests, in a workspace.
fn python(folder: &Path, lock: &str, is_frozen: bool, member: &Path) -> Vec<String> {
    let manifests = [folder, member].map(|folder| {
        toml::from_str(&read(&folder.join("pyproject.toml"))).unwrap_or(toml::Value::from(toml::Table::new()))
    });
    let table_in = |at: usize, path: &str| path.split('.').try_fold(&manifests[at], |it, key| it.get(key))?.as_table();
    let table = |path: &str| table_in(0, path);
    let is_workspace = table("tool.uv.workspace").is_some();
    let for_tests = |paths: &[&str]| -> BTreeSet<String> {
        let lists = paths.iter().flat_map(|path| [table(path), table_in(usize::from(is_workspace), path)]).flatten();
        let is_for_tests =
            |(name, list): &(&String, &toml::Value)| name.starts_with("test") || list.to_string().contains("pytest");
        lists.flatten().filter(is_for_tests).map(|(name, _)| name.clone()).collect()
    };
    let groups = for_tests(&["dependency-groups", "tool.poetry.group"]);
    let extras = for_tests(&["project.optional-dependencies", "tool.poetry.extras"]);
    let each = |flag: &str, names: &BTreeSet<String>| {
        Vec::from_iter(names.iter().flat_map(|name| [flag.to_owned(), name.clone()]))
    };
    let command = |start: &str, rest: &[Vec<String>]| {
        format!("{start} {}", text::shell_command(&rest.concat())).trim_end().to_owned()
    };
    match lock {
        "uv.lock" => {
            // Each member's command adds to what the others installed.
            let members = if is_workspace { " --all-packages --inexact" } else { "" };
            let start = format!("uv sync{}{members}", if is_frozen { " --frozen" } else { "" });
            vec![command(&start, &[each("--group", &groups), each("--extra", &extras)])]
        }
        "poetry.lock" => vec![
            command(
                "uv venv --allow-existing",
                &[each("--python", &poetrys_python(table("tool.poetry.dependencies")))],
            ),
            command("VIRTUAL_ENV=$PWD/.venv uvx poetry install", &[each("--with", &groups), each("--extras", &extras)]),
        ],
        _ => {
            let names = ["", "-dev", "_dev", "-test", "_test", "-tests", "/dev", "/test", "/tests"]
                .map(|it| format!("requirements{it}.txt"));
            let lists = names.into_iter().chain(["dev-", "test-", "tests/"].map(|it| format!("{it}requirements.txt")));
            let lists = each("-r", &lists.filter(|list| folder.join(list).is_file()).collect());
            let own = match Vec::from_iter(extras.iter().map(String::as_str)).join(",") {
                _ if table("build-system").is_none() && !folder.join("setup.py").exists() => match table("project") {
                    Some(_) => [vec!["-r".to_owned(), "pyproject.toml".to_owned()], each("--extra", &extras)].concat(),
                    None => Vec::new(),
                },
                extras if extras.is_empty() => vec!["-e".to_owned(), ".".to_owned()],
                extras => vec!["-e".to_owned(), format!(".[{extras}]")],
            };
            let groups = each("--group", &for_tests(&["dependency-groups"]));
            vec!["uv venv --allow-existing".to_owned(), command("uv pip install pytest", &[own, lists, groups])]
        }
    }
}

/// The one minor version that Poetry's own syntax allows, as in `~3.9` or `3.9.*`, or its range. uv reads neither.
fn poetrys_python(dependencies: Option<&toml::Table>) -> BTreeSet<String> {
    let wanted = dependencies.and_then(|it| it.get("python")?.as_str()).unwrap_or_default();
    let minor = text::pattern(r"^(?:~|==)?(3\.\d+)[.\d*]*$").captures(wanted).map(|found| found[1].to_owned());
    let range =
        || wanted.starts_with(['>', '<', '^']).then(|| wanted.replace('^', ">=")).filter(|it| !it.contains('|'));
    minor.or_else(range).into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of tests in `a/b`.
    fn need(language: Language, files: &[(&str, &str)]) -> Need {
        let top = tempfile::tempdir().unwrap();
        fs::create_dir_all(top.path().join("a/b")).unwrap();
        for (path, content) in files {
            fs::write(top.path().join(path), format!("\u{feff}{}", content.replace('\n', "\r\n"))).unwrap();
        }
        let tests = ["a/b/one", "a/b/two", "a/three"].map(|file| (language, top.path().join(file)));
        let [need] = of(top.path(), tests.into_iter()).try_into().unwrap();
        need
    }

    #[test]
    fn python_gets_the_groups_and_extras_that_tests_use() {
        let manifest = "[project.optional-dependencies]\ngpu = ['torch']\ntesting = ['six']\n\
                        [dependency-groups]\ndocs = ['sphinx']\n'q a' = ['pytest']\n";
        let last = |files: &[(&str, &str)]| need(Python, files).commands.pop().unwrap();
        assert_eq!(
            last(&[("uv.lock", ""), ("pyproject.toml", manifest)]),
            "uv sync --frozen --group 'q a' --extra testing"
        );
        assert!(last(&[("poetry.lock", ""), ("pyproject.toml", manifest)]).ends_with("--with 'q a' --extras testing"));
        assert_eq!(
            last(&[("a/setup.py", ""), ("a/pyproject.toml", manifest), ("a/requirements-dev.txt", "")]),
            "uv pip install pytest -e '.[testing]' -r requirements-dev.txt --group 'q a'"
        );
    }

    #[test]
    fn python_is_prepared_at_the_projects_root_with_what_its_members_and_poetry_ask_for() {
        let found = need(Python, &[("setup.py", ""), ("a/requirements.txt", "")]);
        assert_eq!(found.folder, "");
        let member = ("a/pyproject.toml", "[dependency-groups]\ntest = ['pytest']\n");
        let found = need(Python, &[("uv.lock", ""), ("pyproject.toml", "[tool.uv.workspace]\n"), member]);
        assert_eq!(found.commands, ["uv sync --frozen --all-packages --inexact --group test"]);
        let found =
            need(Python, &[("poetry.lock", ""), ("pyproject.toml", "[tool.poetry.dependencies]\npython = '~3.9'")]);
        assert_eq!(found.commands[0], "uv venv --allow-existing --python 3.9");
    }

    #[test]
    fn a_lock_file_that_git_ignores_is_not_demanded() {
        let top = tempfile::tempdir().unwrap();
        crate::git::ask(top.path(), &["init"]).unwrap();
        fs::write(top.path().join(".gitignore"), "package-lock.json").unwrap();
        fs::write(top.path().join("package-lock.json"), "").unwrap();
        assert_eq!(of(top.path(), [(JavaScript, top.path().to_owned())].into_iter())[0].commands, ["npm install"]);
    }

    #[test]
    fn a_member_is_installed_from_its_workspaces_lock_file() {
        let manifest = r#"{ "packageManager": "pnpm@9.1.0+sha512.abc", "engines": { "node": ">=18" } }"#;
        let files =
            [("pnpm-lock.yaml", ""), ("package.json", manifest), ("a/package.json", "{}"), (".nvmrc", "v22.3\n")];
        let found = need(JavaScript, &files);
        assert_eq!((&*found.folder, found.version.as_deref()), ("", Some("22.3")));
        assert_eq!(found.commands, ["command -v pnpm || npm install -g pnpm@9.1.0", "pnpm install --frozen-lockfile"]);
        assert_eq!(need(JavaScript, &files[..3]).version, None);
    }

    #[test]
    fn go_is_as_new_as_the_module_and_the_hooks_need() {
        let version = |module| need(Go, &[("a/go.mod", module)]).version;
        assert_eq!(version("module a\ngo 1.22\ntoolchain go1.25.3\n").as_deref(), Some("1.25.3"));
        assert_eq!(version("module a\ngo 1.21.0\n"), None);
    }
}
