//! The forge's API. Gitea copies GitHub's closely, so one client serves both and names where they differ.

use std::cell::OnceCell;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use ureq::http::Method;

use super::http::{Client, Token, encode};
use super::location::{Location, environment, is_loopback};
use crate::exit::{Exit, Problem};
use crate::settings::Settings;
use crate::settings::{ForgeKind, ForgeSettings};
use crate::{git, text};

const GITHUB_HEADERS: &[(&str, &str)] =
    &[("accept", "application/vnd.github+json"), ("x-github-api-version", "2022-11-28")];
/// Each forge reads one of these and ignores the other.
pub const FULL_PAGES: &str = "per_page=100&limit=50";

pub struct Forge {
    pub location: Location,
    pub settings: ForgeSettings,
    pub client: Client,
    trusted: OnceCell<Vec<String>>,
    labels: OnceCell<Value>,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Issue {
    pub number: u64,
    pub title: String,
    pub body: Option<String>,
    pub state: String,
    pub user: Option<User>,
    pub html_url: String,
    pub created_at: Option<Timestamp>,
    pub closed_at: Option<Timestamp>,
    pub state_reason: Option<String>,
    pub labels: Option<Vec<Label>>,
    pub pull_request: Option<Value>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Pull {
    pub number: u64,
    pub body: Option<String>,
    pub state: String,
    pub user: Option<User>,
    pub html_url: String,
    pub merged_at: Option<Timestamp>,
    pub head: Head,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Head {
    #[serde(rename = "ref")]
    pub branch: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct User {
    pub login: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Label {
    pub id: u64,
    pub name: String,
}

impl Forge {
    /// The project's forge, with its token if one is set. Nothing is sent yet.
    pub fn of(settings: &Settings) -> Result<Forge, Problem> {
        let remote = git::ask(&settings.root, &["remote", "get-url", "origin"]);
        let location = Location::find(&settings.forge, &environment, remote.as_deref())?;
        let token = (location.token_variables(&environment).into_iter())
            .find_map(|variable| Some(Token { variable, value: environment(variable)? }));
        if let Some(Token { variable, value }) = &token {
            if !value.bytes().all(|byte| byte.is_ascii_graphic()) {
                return Err(Problem::Usage(format!("{variable} holds more than a token: a space or a second line")));
            }
            crate::secrets::learn(variable, value);
        }
        let client = match location.kind {
            // GitHub asks for a second between writes.
            ForgeKind::GitHub => Client::new(location.api(), token, GITHUB_HEADERS, Duration::from_secs(1)),
            ForgeKind::Gitea => Client::new(location.api(), token, &[], Duration::ZERO),
        };
        let settings = settings.forge.clone();
        Ok(Forge { location, settings, client, trusted: OnceCell::new(), labels: OnceCell::new() })
    }

    /// As `of`, for work that needs a token.
    pub fn signed_in(settings: &Settings) -> Result<Forge, Problem> {
        let forge = Forge::of(settings)?;
        let server = &forge.location.server;
        if forge.client.token().is_none() {
            let names = forge.location.token_variables(&environment).join(" or ");
            return Err(Problem::Usage(format!("no token for {server}; set {names}")));
        }
        if server.starts_with("http:") && !is_loopback(server) {
            text::say(&format!("warning: {server} is not https, so the token is sent unencrypted"));
        }
        Ok(forge)
    }

    /// As `signed_in`, before long work: a refused token is an error now, but a forge that is down may be back by then.
    pub fn checked(settings: &Settings) -> Result<Forge> {
        let forge = Forge::signed_in(settings)?;
        let refusal = forge.trusted().err().filter(|why| Exit::of(why) == Exit::Usage);
        refusal.map_or(Ok(forge), Err)
    }

    /// The API path of something in the repository.
    pub fn path(&self, rest: &str) -> String {
        format!("/repos/{}/{}{rest}", self.location.owner, self.location.name)
    }

    /// Whether `user` is the token's own account or a configured bot.
    pub fn trusts(&self, user: Option<&User>) -> Result<bool> {
        let trusted = self.trusted()?;
        Ok(user.is_some_and(|user| trusted.iter().any(|login| login.eq_ignore_ascii_case(&user.login))))
    }

    pub fn trusted(&self) -> Result<&[String]> {
        if let Some(known) = self.trusted.get() {
            return Ok(known);
        }
        let mut logins = self.settings.bots.clone();
        let reply = self.client.get("/user")?;
        // A CI job's token, or one without the user scope, may not ask whose it is.
        if reply.status == 403 && !reply.is_rate_limit() {
            logins.extend(self.location.ci_account(&environment).map(str::to_owned));
        } else {
            logins.push(reply.json::<User>()?.login);
        }
        if logins.is_empty() {
            let why =
                "the token may not ask whose it is; let it read the user, or list its account in `bots` under [forge]";
            return Err(Problem::Usage(why.to_owned()).into());
        }
        Ok(self.trusted.get_or_init(|| logins))
    }

    /// The open issues that trusted accounts wrote, oldest first.
    pub fn open_issues(&self) -> Result<Vec<Issue>> {
        self.issues("state=open")
    }

    /// The closed ones that carry our first label.
    pub fn closed_issues(&self) -> Result<Vec<Issue>> {
        let label = self.settings.labels.first().map(|label| format!("&labels={}", encode(label)));
        self.issues(&format!("state=closed{}", label.unwrap_or_default()))
    }

    fn issues(&self, filter: &str) -> Result<Vec<Issue>> {
        self.trusted()?;
        // Gitea takes `type=issues` to leave pull requests out; to GitHub, `type` is a kind of issue.
        let only_issues = if self.location.kind == ForgeKind::Gitea { "&type=issues" } else { "" };
        let query = format!("{filter}{only_issues}&{FULL_PAGES}");
        let mut issues: Vec<Issue> = self.client.list(&self.path("/issues"), &query)?;
        issues.retain(|issue| issue.pull_request.is_none() && self.trusts(issue.user.as_ref()).unwrap_or(false));
        issues.sort_by_key(|issue| issue.number);
        issues.dedup_by_key(|issue| issue.number);
        Ok(issues)
    }

    /// `None` if it was deleted, or never was.
    pub fn issue(&self, number: u64) -> Result<Option<Issue>> {
        let reply = self.client.get(&self.path(&format!("/issues/{number}")))?;
        Ok(if matches!(reply.status, 404 | 410) { None } else { Some(reply.json()?) })
    }

    pub fn create_issue(&self, title: &str, body: &str) -> Result<Issue> {
        let issue = json!({ "title": title, "body": body, "labels": self.labels()? });
        Ok(self.client.write(Method::POST, &self.path("/issues"), &issue)?.json()?)
    }

    pub fn edit_issue(&self, number: u64, body: &str) -> Result<()> {
        let path = self.path(&format!("/issues/{number}"));
        Ok(self.client.write(Method::PATCH, &path, &json!({ "body": body }))?.check()?)
    }

    pub fn comment(&self, number: u64, body: &str) -> Result<()> {
        let path = self.path(&format!("/issues/{number}/comments"));
        Ok(self.client.write(Method::POST, &path, &json!({ "body": body }))?.check()?)
    }

    /// GitHub takes labels by name and makes the missing ones. Gitea takes ids.
    fn labels(&self) -> Result<&Value> {
        if let Some(known) = self.labels.get() {
            return Ok(known);
        }
        if self.location.kind == ForgeKind::GitHub || self.settings.labels.is_empty() {
            return Ok(self.labels.get_or_init(|| json!(self.settings.labels)));
        }
        let existing: Vec<Label> = self.client.list(&self.path("/labels"), FULL_PAGES)?;
        let mut ids = Vec::new();
        for name in &self.settings.labels {
            if let Some(label) = existing.iter().find(|label| label.name.eq_ignore_ascii_case(name)) {
                ids.push(label.id);
                continue;
            }
            let label = json!({ "name": name, "color": "#d4a72c" });
            match self.client.write(Method::POST, &self.path("/labels"), &label)?.json::<Label>() {
                Ok(label) => ids.push(label.id),
                Err(why) => text::say(&format!("warning: issues will lack the label {name}: {why}")),
            }
        }
        Ok(self.labels.get_or_init(|| json!(ids)))
    }

    /// The branch that pull requests go to.
    pub fn base_branch(&self) -> Result<String> {
        #[derive(Deserialize)]
        struct Repository {
            default_branch: String,
        }
        match &self.settings.base {
            Some(base) => Ok(base.clone()),
            None => Ok(self.client.get(&self.path(""))?.json::<Repository>()?.default_branch),
        }
    }

    /// The open pull requests that trusted accounts made.
    pub fn open_pulls(&self) -> Result<Vec<Pull>> {
        self.trusted()?;
        let mut pulls: Vec<Pull> = self.client.list(&self.path("/pulls"), &format!("state=open&{FULL_PAGES}"))?;
        pulls.retain(|pull| self.trusts(pull.user.as_ref()).unwrap_or(false));
        Ok(pulls)
    }

    /// A closed pull request from `branch`, merged or not.
    pub fn closed_pull(&self, base: &str, branch: &str) -> Result<Option<Pull>> {
        let pulls: Vec<Pull> = match self.location.kind {
            ForgeKind::GitHub => {
                let head = encode(&format!("{}:{branch}", self.location.owner));
                self.client.list(&self.path("/pulls"), &format!("state=closed&head={head}"))?
            }
            ForgeKind::Gitea => match self.client.get(&self.path(&format!("/pulls/{}/{branch}", encode(base))))? {
                reply if reply.status == 404 => Vec::new(),
                reply => vec![reply.json()?],
            },
        };
        Ok(pulls.into_iter().find(|pull| pull.state == "closed"))
    }

    pub fn create_pull(&self, base: &str, branch: &str, title: &str, body: &str) -> Result<Pull> {
        let pull = json!({ "base": base, "head": branch, "title": title, "body": body });
        let reply = self.client.write(Method::POST, &self.path("/pulls"), &pull)?;
        // Another run may have opened it since we looked.
        if matches!(reply.status, 409 | 422)
            && let Some(pull) = self.open_pulls()?.into_iter().find(|pull| pull.head.branch == branch)
        {
            return Ok(pull);
        }
        match reply.json() {
            Err(Problem::Usage(why)) if reply.status == 403 && self.location.kind == ForgeKind::GitHub => {
                let setting = "Settings > Actions > General must allow Actions to create pull requests";
                Err(Problem::Usage(format!("{why}. For a workflow's own token, {setting}")).into())
            }
            pull => Ok(pull?),
        }
    }

    pub fn edit_pull(&self, number: u64, changes: &Value) -> Result<()> {
        Ok(self.client.write(Method::PATCH, &self.path(&format!("/pulls/{number}")), changes)?.check()?)
    }

    /// Stops a run whose own issues or pull requests the next run would not recognise.
    pub fn require_trusted(&self, author: Option<&User>) -> Result<()> {
        if self.trusts(author)? {
            return Ok(());
        }
        let login = text::one_line(author.map_or("an unknown account", |user| &user.login));
        let why = format!("the token acts as {login}; add that to `bots` under [forge], or each run repeats this");
        Err(Problem::Usage(why).into())
    }
}
