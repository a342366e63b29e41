//! Makes a commit on top of the forge's own base branch, and pushes it. All of it happens in a scratch repository, so
//! the user's tree, index, branches and unpushed commits are out of reach.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use base64::Engine;
use tempfile::TempDir;

use super::api::Forge;
use crate::exit::Problem;
use crate::{git, secrets, text};

const AUTHOR: &str = "deflake";
const EMAIL: &str = "deflake@noreply.invalid";
const BASE: &str = "refs/heads/base";
const THEIRS: &str = "refs/heads/theirs";
/// A git hook sets these, and they would lead back to the user's repository.
const REPOSITORY_VARIABLES: &[&str] =
    &["GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_NAMESPACE"];

pub struct BranchRepo {
    pub base: String,
    scratch: TempDir,
    remote: String,
    authorization: String,
}

/// The files of a commit that is not made yet.
pub struct Tree(String);

#[derive(PartialEq)]
pub enum Pushed {
    Changed,
    Unchanged,
    /// Someone else has committed to the branch.
    TakenOver,
}

impl BranchRepo {
    pub fn open(forge: &Forge) -> Result<BranchRepo> {
        let token = forge.client.token().map_or("", |token| &token.value);
        let basic = base64::engine::general_purpose::STANDARD.encode(format!("x-access-token:{token}"));
        secrets::learn("DEFLAKE_FORGE_TOKEN", &basic);
        let repo = BranchRepo {
            base: forge.base_branch()?,
            scratch: tempfile::Builder::new().prefix("deflake-").tempdir().context("cannot make a scratch folder")?,
            remote: format!("{}.git", forge.location.web()),
            authorization: format!("Authorization: Basic {basic}"),
        };
        repo.git(&["init", "--quiet", "--bare", "--template="], b"")?;
        repo.fetch(&repo.base, BASE)?;
        Ok(repo)
    }

    /// A file of the base branch, by its path from the top of the repository.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        if self.git(&["ls-tree", BASE, "--", path], b"")?.is_empty() {
            return Ok(None);
        }
        self.run(&["cat-file", "blob", &format!("{BASE}:{path}")], b"").map(Some)
    }

    pub fn with_file(&self, path: &str, content: &[u8]) -> Result<Tree> {
        self.git(&["read-tree", BASE], b"")?;
        let blob = self.git(&["hash-object", "-w", "--no-filters", "--stdin"], content)?;
        self.git(&["update-index", "--add", "--cacheinfo", "100644", &blob, path], b"")?;
        self.git(&["write-tree"], b"").map(Tree)
    }

    /// `prefix` leads from the top of the repository to the folder in which `git apply` takes the patch.
    pub fn with_patch(&self, prefix: &str, patch: &[u8]) -> Result<Tree> {
        self.git(&["read-tree", BASE], b"")?;
        // Git reads the paths of its own kind of patch from the top, wherever it runs.
        let is_from_top = patch.split(|&byte| byte == b'\n').any(|line| line.starts_with(b"diff --git "));
        let directory = format!("--directory={}", if is_from_top { "" } else { prefix });
        self.git(&["apply", "--cached", "--whitespace=nowarn", &directory, "-"], patch)?;
        self.git(&["write-tree"], b"").map(Tree)
    }

    /// Makes `branch` one commit on top of the base, unless a person has worked on it and it is not `spent`.
    pub fn push(&self, branch: &str, tree: &Tree, message: &str, spent: bool) -> Result<Pushed> {
        let name = format!("refs/heads/{branch}");
        let mut old = String::new();
        if !self.git(&["ls-remote", &self.remote, &name], b"")?.is_empty() {
            self.fetch(branch, THEIRS)?;
            let tip = self.git(&["log", "-1", "--no-show-signature", "--format=%H %T %ce", THEIRS], b"")?;
            match tip.split(' ').collect::<Vec<_>>()[..] {
                [_, files, _] if files == tree.0 => return Ok(Pushed::Unchanged),
                [commit, _, committer] if spent || committer == EMAIL => old = commit.to_owned(),
                _ => return Ok(Pushed::TakenOver),
            }
        }
        let commit = self.git(&["commit-tree", "--no-gpg-sign", "-p", BASE, &tree.0], message.as_bytes())?;
        let lease = format!("--force-with-lease={name}:{old}");
        self.git(&["push", "--quiet", "--no-verify", &lease, &self.remote, &format!("{commit}:{name}")], b"")?;
        Ok(Pushed::Changed)
    }

    /// The files that differ between the base and `tree`.
    pub fn changed_files(&self, tree: &Tree) -> Result<Vec<String>> {
        let names = self.git(&["diff-tree", "-r", "-z", "--name-only", BASE, &tree.0], b"")?;
        Ok(names.split_terminator('\0').map(str::to_owned).collect())
    }

    fn fetch(&self, branch: &str, into: &str) -> Result<String> {
        let refspec = format!("+refs/heads/{branch}:{into}");
        self.git(&["fetch", "--quiet", "--depth=1", "--no-tags", &self.remote, &refspec], b"")
    }

    fn git(&self, args: &[&str], input: &[u8]) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.run(args, input)?).trim_end().to_owned())
    }

    fn run(&self, args: &[&str], input: &[u8]) -> Result<Vec<u8>> {
        let mut git = Command::new("git");
        secrets::withhold_tokens(&mut git).args(args).current_dir(self.scratch.path());
        for name in REPOSITORY_VARIABLES {
            git.env_remove(name);
        }
        git.env("GIT_DIR", self.scratch.path()).env("GIT_TERMINAL_PROMPT", "0");
        git.envs([("GIT_AUTHOR_NAME", AUTHOR), ("GIT_AUTHOR_EMAIL", EMAIL)]);
        git.envs([("GIT_COMMITTER_NAME", AUTHOR), ("GIT_COMMITTER_EMAIL", EMAIL)]);
        // The token goes through the environment, never a command line or a file, and to this one address.
        let header = format!("http.{}.extraHeader", self.remote);
        // CircleCI has git rewrite HTTPS to SSH, with a key that can only read. The longest such rule wins.
        let rewrites = ["insteadOf", "pushInsteadOf"].map(|rule| format!("url.{}.{rule}", self.remote));
        let rewrites = rewrites.iter().filter(|_| std::env::var_os("CIRCLECI").is_some());
        let mut config = vec![
            (header.as_str(), ""),
            (&header, &self.authorization),
            ("http.followRedirects", "false"),
            ("http.lowSpeedLimit", "1"),
            ("http.lowSpeedTime", "120"),
            ("credential.helper", ""),
            ("core.hooksPath", "no-hooks"),
            ("maintenance.auto", "false"),
        ];
        config.extend(rewrites.map(|rule| (rule.as_str(), self.remote.as_str())));
        git.env("GIT_CONFIG_COUNT", config.len().to_string());
        for (at, (key, value)) in config.into_iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{at}"), key).env(format!("GIT_CONFIG_VALUE_{at}"), value);
        }
        let mut stdin = tempfile::tempfile_in(self.scratch.path())?;
        stdin.write_all(input)?;
        std::io::Seek::rewind(&mut stdin)?;
        let output = git.stdin(Stdio::from(stdin)).output().context("cannot run git, which a pull request needs")?;
        if output.status.success() {
            return Ok(output.stdout);
        }
        let said = text::one_line(String::from_utf8_lossy(&output.stderr).trim());
        let hint = if args[0] == "push" { "; the token must be allowed to write to the repository" } else { "" };
        Err(Problem::Incomplete(format!("git {} failed: {}{hint}", args[0], secrets::mask(&said))).into())
    }
}

/// The way from the top of the repository to `folder`: empty, or ending in a slash.
pub fn prefix_of(folder: &Path) -> String {
    git::ask(folder, &["rev-parse", "--show-prefix"]).unwrap_or_default()
}
