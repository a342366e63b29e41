//! The shell lines and steps with which a CI job installs deflake and prepares the project's suites.

use super::needs::Need;
use super::origin::Origin;
use super::plan::{Ci, InitPlan};
use crate::model::Language::{self, Go, JavaScript, Python, Rust};
use crate::{program, text};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const DEFAULT_NODE: &str = "24";

impl InitPlan {
    fn need(&self, language: Language) -> Option<&Need> {
        self.needs.iter().find(|need| need.language == language)
    }

    fn version(&self, language: Language) -> Option<&str> {
        self.needs.iter().filter(|need| need.language == language).find_map(|need| need.version.as_deref())
    }

    /// The container, for CI systems that have one. Node comes first, since the others are easy to add to any image.
    pub fn image(&self) -> String {
        let node = self.version(JavaScript).unwrap_or(DEFAULT_NODE);
        match () {
            // Forgejo's actions run on the image's Node.
            () if self.ci == Ci::Forgejo || self.origin == Origin::Npm || self.need(JavaScript).is_some() => {
                format!("node:{node}")
            }
            () if self.need(Go).is_some() => format!("golang:{}", self.version(Go).unwrap_or("1")),
            () if self.need(Python).is_some() && self.need(Rust).is_none() => "python:3".to_owned(),
            () => "rust:1".to_owned(),
        }
    }

    /// How the workflow spells deflake.
    pub fn program(&self) -> &'static str {
        match self.origin {
            Origin::Wheel(_) | Origin::Npm => "deflake",
            Origin::Cargo(_) => program::THROUGH_CARGO,
            _ if program::command() == program::THROUGH_CARGO => program::THROUGH_CARGO,
            _ => "deflake",
        }
    }

    /// GitLab caches only what is inside the checkout.
    pub fn home(&self) -> &'static str {
        if self.ci == Ci::Gitlab { "$CI_PROJECT_DIR/.deflake-cache/tool" } else { "$HOME/.deflake-tool" }
    }

    /// Set if deflake is compiled, and so worth keeping.
    pub fn tool_key(&self) -> Option<String> {
        let Origin::Cargo(arguments) = &self.origin else { return None };
        Some(format!("deflake-tool-{}", arguments.last()?))
    }

    pub fn install(&self) -> String {
        let home = self.home();
        let mut lines = Vec::from_iter((self.program() == program::THROUGH_CARGO).then(|| self.get(Rust)));
        lines.extend(match &self.origin {
            Origin::Wheel(wanted) => {
                vec![self.get(Python), format!("UV_TOOL_BIN_DIR=\"{home}/bin\" uv tool install --no-config {wanted}")]
            }
            Origin::Npm => vec![format!("npm install --global --prefix \"{home}\" deflake@{VERSION}")],
            // Outside the checkout, the project's pinned toolchain does not apply.
            Origin::Cargo(arguments) => vec![format!(
                "test -x \"{home}/bin/cargo-deflake\" ||\n  (cd / && cargo install cargo-deflake {} --locked --root \"{home}\")",
                text::shell_command(arguments)
            )],
            Origin::Given(command) => vec![command.clone()],
            Origin::Unknown(_) => vec!["echo 'Put here the command that installs deflake.' >&2 && false".to_owned()],
        });
        if !matches!(self.origin, Origin::Given(_) | Origin::Unknown(_)) {
            lines.push(self.add_to_path(&format!("{home}/bin")));
        }
        // The replays in its reports are for the team's own machines.
        if let Some(wrapped) = program::portable().filter(|it| it.contains(' ') && self.program() == "deflake") {
            lines.push(self.export(program::VARIABLE, wrapped));
        }
        lines.retain(|line| !line.is_empty());
        lines.join("\n")
    }

    /// It starts and ends in the project's folder.
    pub fn prepare(&self) -> String {
        let is_installed = |language| match language {
            Rust => self.program() == program::THROUGH_CARGO,
            _ => language == Python && matches!(self.origin, Origin::Wheel(_)),
        };
        let tools = [Rust, Python, Go].into_iter().filter(|&it| self.need(it).is_some() && !is_installed(it));
        let mut lines: Vec<String> = tools.map(|language| self.get(language)).filter(|it| !it.is_empty()).collect();
        if self.ci == Ci::Circleci && self.has_submodules() {
            lines.push("git submodule update --init --recursive".to_owned());
        }
        for need in self.needs.iter().filter(|need| !need.commands.is_empty()) {
            let way = match format!("{}/", need.folder).trim_start_matches('/').strip_prefix(&self.prefix) {
                Some(inside) => inside.to_owned(),
                None => format!("{}{}", "../".repeat(self.prefix.matches('/').count()), need.folder),
            };
            if way.is_empty() {
                lines.extend(need.commands.clone());
            } else {
                let enter = text::shell_command(&["cd", &format!("./{way}")]);
                lines.push(format!("(\n  {enter}\n  {}\n)", need.commands.join("\n  ")));
            }
        }
        lines.push("# Install or start here whatever else the tests need.".to_owned());
        lines.join("\n")
    }

    pub fn has_submodules(&self) -> bool {
        self.top.join(".gitmodules").exists()
    }

    /// GitHub's own steps that get a toolchain.
    pub fn set_up_actions(&self) -> String {
        let step = |action: &str, key: &str, version: &str| {
            format!("- uses: actions/{action}\n  with:\n    {key}: \"{version}\"\n")
        };
        let node = self.version(JavaScript).unwrap_or(DEFAULT_NODE);
        let node = self
            .need(JavaScript)
            .map(|_| step("setup-node@v6", "node-version", node) + "    package-manager-cache: false\n");
        let go = self
            .need(Go)
            .map(|_| step("setup-go@v6", "go-version", self.version(Go).unwrap_or("stable")) + "    cache: false\n");
        node.into_iter().chain(go).collect()
    }

    /// What builds and downloads leave, from the top or from the home folder.
    pub fn cached_folders(&self) -> Vec<String> {
        let mut folders = Vec::new();
        for need in &self.needs {
            folders.extend(
                (need.language == Rust).then(|| format!("{}/target", need.folder).trim_start_matches('/').to_owned()),
            );
            let shared: &[&str] = match need.language {
                _ if self.ci == Ci::Gitlab => &[],
                Rust => &["~/.cargo/registry", "~/.cargo/git"],
                Go => &["~/.cache/go-build"],
                Python => &["~/.cache/uv"],
                _ => &["~/.npm", "~/.local/share/pnpm/store", "~/.cache/yarn", "~/.yarn/berry/cache"],
            };
            folders.extend(
                shared.iter().map(|&folder| folder.to_owned()).filter(|it| !folders.contains(it)).collect::<Vec<_>>(),
            );
        }
        folders
    }

    /// Those that the cache's key follows, with plain names, since each system has quoting of its own.
    pub fn lock_files(&self) -> Vec<&str> {
        let is_plain = |file: &&str| file.chars().all(|c| c.is_alphanumeric() || " ._-/".contains(c));
        self.needs.iter().filter_map(|need| need.lock_file.as_deref()).filter(is_plain).collect()
    }

    /// Installs cargo, uv or go where the job lacks it.
    fn get(&self, language: Language) -> String {
        let (tool, installer, folder) = match language {
            Rust if self.ci == Ci::Github || self.image().starts_with("rust") => return String::new(),
            Rust => (
                "cargo",
                "curl --proto '=https' -sSf https://sh.rustup.rs | sh -s -- -y --profile minimal".to_owned(),
                "$HOME/.cargo/bin",
            ),
            Python => (
                "uv",
                "curl --proto '=https' -LsSf https://astral.sh/uv/install.sh | sh".to_owned(),
                "$HOME/.local/bin",
            ),
            _ if self.ci == Ci::Github || self.image().starts_with("golang") => return String::new(),
            _ => {
                let newest = "$(curl -sSf 'https://go.dev/VERSION?m=text' | head -n 1)";
                let name = self.version(Go).map_or(newest.to_owned(), |version| format!("go{version}"));
                let address = format!("https://go.dev/dl/{name}.linux-$(dpkg --print-architecture).tar.gz");
                ("go", format!("curl -sSfL \"{address}\" | tar -xz -C /usr/local"), "/usr/local/go/bin")
            }
        };
        format!("command -v {tool} || {installer}\n{}", self.add_to_path(folder))
    }

    /// For this step and the later ones.
    fn add_to_path(&self, folder: &str) -> String {
        match self.ci {
            Ci::Github | Ci::Forgejo => {
                format!("export PATH=\"{folder}:$PATH\"\necho \"{folder}\" >> \"$GITHUB_PATH\"")
            }
            _ => self.export("PATH", &format!("{folder}:$PATH")),
        }
    }

    fn export(&self, name: &str, value: &str) -> String {
        let now = format!("export {name}=\"{value}\"");
        match self.ci {
            Ci::Github | Ci::Forgejo => format!("echo '{name}={value}' >> \"$GITHUB_ENV\""),
            Ci::Circleci => format!("{now}\necho '{now}' >> \"$BASH_ENV\""),
            Ci::Gitlab => now,
        }
    }
}
