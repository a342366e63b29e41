//! Which repository on which forge is the project's, and which token may be sent there.

use std::net::IpAddr;

use ureq::http::Uri;

use crate::exit::Problem;
use crate::settings::{ForgeKind, ForgeSettings};

const GITHUB: &str = "https://github.com";
const CODEBERG: &str = "https://codeberg.org";

/// Looks up an environment variable that is set and not empty.
pub type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub fn environment(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    pub kind: ForgeKind,
    /// The forge's web address, with any path that it is served under.
    pub server: String,
    pub owner: String,
    pub name: String,
}

impl Location {
    /// From the settings, else from the forge's own CI, else from the git remote.
    pub fn find(settings: &ForgeSettings, variable: Variables, remote: Option<&str>) -> Result<Location, Problem> {
        let of_ci = variable("GITHUB_SERVER_URL").zip(variable("GITHUB_REPOSITORY"));
        let url = (settings.url.clone())
            .or_else(|| of_ci.map(|(server, repository)| format!("{}/{repository}", server.trim_end_matches('/'))))
            .or_else(|| remote.and_then(web_address))
            .ok_or_else(|| usage("no forge is known; set `url` and `kind` under [forge] in deflake.toml"))?;
        let (server, owner, name) = split(&url).ok_or_else(|| {
            usage("the forge's `url` must read https://HOST/OWNER/REPOSITORY, with no user or password in it")
        })?;
        let kind = settings.kind.or_else(|| kind_of(&server, variable)).ok_or_else(|| {
            usage(&format!("set `kind` under [forge] to github, gitea or forgejo, to say what {server} is"))
        })?;
        Ok(Location { kind, server, owner, name })
    }

    pub fn web(&self) -> String {
        format!("{}/{}/{}", self.server, self.owner, self.name)
    }

    pub fn api(&self) -> String {
        match (self.kind, self.server.strip_prefix("https://")) {
            (ForgeKind::Gitea, _) => format!("{}/api/v1", self.server),
            (_, Some(host)) if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
            _ => format!("{}/api/v3", self.server),
        }
    }

    /// The variables that may hold this forge's token, best first. GitHub's are for github.com, or for the forge
    /// whose CI this is: a project's settings cannot send them anywhere else.
    pub fn token_variables(&self, variable: Variables) -> Vec<&'static str> {
        let mut names = vec!["DEFLAKE_FORGE_TOKEN"];
        if self.kind == ForgeKind::Gitea {
            names.extend(["FORGEJO_TOKEN", "GITEA_TOKEN"]);
        }
        let issuer = variable("GITHUB_SERVER_URL").unwrap_or_else(|| GITHUB.to_owned());
        if origin(&issuer) == origin(&self.server) {
            names.extend(["GITHUB_TOKEN", "GH_TOKEN"]);
        }
        names
    }

    /// The account that a CI job's own token acts as, if this is such a job on this forge.
    pub fn ci_account(&self, variable: Variables) -> Option<&'static str> {
        runs_ci_of(&self.server, variable).then(|| match self.kind {
            ForgeKind::GitHub => "github-actions[bot]",
            ForgeKind::Gitea if variable("FORGEJO_ACTIONS").is_some() => "forgejo-actions",
            ForgeKind::Gitea => "gitea-actions",
        })
    }
}

/// The page of the CI run that this process is part of.
pub fn run_url(variable: Variables) -> Option<String> {
    let actions = || {
        // Gitea and Forgejo address a run by its number within the repository.
        let run = variable(if is_gitea_ci(variable) { "GITHUB_RUN_NUMBER" } else { "GITHUB_RUN_ID" })?;
        Some(format!("{}/{}/actions/runs/{run}", variable("GITHUB_SERVER_URL")?, variable("GITHUB_REPOSITORY")?))
    };
    let others = ["CI_PIPELINE_URL", "CIRCLE_BUILD_URL", "BUILDKITE_BUILD_URL", "BUILD_URL"];
    actions().or_else(|| others.into_iter().find_map(variable)).filter(|url| origin(url).is_some())
}

/// The scheme, host and port of a web address, in one spelling.
pub fn origin(url: &str) -> Option<String> {
    let uri: Uri = url.parse().ok()?;
    let scheme = uri.scheme_str().filter(|scheme| matches!(*scheme, "http" | "https"))?;
    let host = uri.host().filter(|host| !host.is_empty())?.to_ascii_lowercase();
    if uri.authority()?.as_str().contains('@') {
        return None;
    }
    Some(match uri.port_u16().filter(|&port| port != if scheme == "https" { 443 } else { 80 }) {
        Some(port) => format!("{scheme}://{host}:{port}"),
        None => format!("{scheme}://{host}"),
    })
}

pub fn is_loopback(url: &str) -> bool {
    let is_local = |host: &str| {
        host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback())
    };
    url.parse::<Uri>().is_ok_and(|uri| uri.host().is_some_and(is_local))
}

/// The web address that a git remote stands for, without any password in it.
pub fn web_address(remote: &str) -> Option<String> {
    let without_user = |authority: &str| authority.rsplit('@').next().unwrap_or(authority).to_owned();
    let (scheme, host, path) = match remote.split_once("://") {
        Some((scheme @ ("http" | "https"), rest)) => {
            let (authority, path) = rest.split_once('/')?;
            (scheme, without_user(authority), path)
        }
        Some(("ssh", rest)) => {
            let (authority, path) = rest.split_once('/')?;
            ("https", without_user(authority).split(':').next()?.to_owned(), path)
        }
        Some(_) => return None,
        None => {
            let (authority, path) = remote.split_once(':').filter(|(host, _)| host.len() > 1 && !host.contains('/'))?;
            ("https", without_user(authority), path.trim_start_matches('/'))
        }
    };
    Some(format!("{scheme}://{host}/{}", path.trim_end_matches('/').trim_end_matches(".git")))
}

fn split(url: &str) -> Option<(String, String, String)> {
    let path = url.trim().parse::<Uri>().ok()?.path().to_owned();
    let (rest, name) = path.trim_end_matches('/').trim_end_matches(".git").rsplit_once('/')?;
    let (prefix, owner) = rest.rsplit_once('/')?;
    let server = format!("{}{prefix}", origin(url.trim())?);
    (!owner.is_empty() && !name.is_empty()).then(|| (server, owner.to_owned(), name.to_owned()))
}

fn kind_of(server: &str, variable: Variables) -> Option<ForgeKind> {
    match server {
        GITHUB => Some(ForgeKind::GitHub),
        CODEBERG => Some(ForgeKind::Gitea),
        _ if !runs_ci_of(server, variable) => None,
        _ if is_gitea_ci(variable) => Some(ForgeKind::Gitea),
        _ => Some(ForgeKind::GitHub),
    }
}

fn runs_ci_of(server: &str, variable: Variables) -> bool {
    variable("GITHUB_SERVER_URL").is_some_and(|ci| origin(&ci) == origin(server))
}

fn is_gitea_ci(variable: Variables) -> bool {
    variable("GITEA_ACTIONS").or_else(|| variable("FORGEJO_ACTIONS")).is_some()
}

fn usage(why: &str) -> Problem {
    Problem::Usage(why.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn variables(set: &'static [(&str, &str)]) -> impl Fn(&str) -> Option<String> {
        move |name| set.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned())
    }

    fn configured(url: &str, kind: ForgeKind) -> Result<Location, Problem> {
        let settings = ForgeSettings { url: Some(url.to_owned()), kind: Some(kind), ..Default::default() };
        Location::find(&settings, &variables(&[]), None)
    }

    #[test]
    fn every_spelling_of_a_remote_names_the_same_repository() {
        for remote in [
            "git@github.com:acme/shop.git",
            "ssh://git@github.com:22/acme/shop",
            "https://me:password@GitHub.com/acme/shop.git/",
        ] {
            let found = Location::find(&ForgeSettings::default(), &variables(&[]), Some(remote)).unwrap();
            assert_eq!([found.web(), found.api()], ["https://github.com/acme/shop", "https://api.github.com"]);
        }
        assert_eq!(web_address("/srv/git/shop"), None);
        assert_eq!(web_address(r"C:\git\shop"), None);
    }

    #[test]
    fn an_unknown_host_is_not_guessed_at() {
        let error = Location::find(&ForgeSettings::default(), &variables(&[]), Some("git@git.test:acme/shop"));
        assert!(error.unwrap_err().to_string().contains("set `kind`"));
    }

    #[test]
    fn a_forge_may_be_served_under_a_path() {
        let found = configured("https://git.test:8443/forge/acme/shop/", ForgeKind::Gitea).unwrap();
        assert_eq!(found.api(), "https://git.test:8443/forge/api/v1");
        for bad in ["git.test/acme/shop", "https://git.test/shop", "https://me:pw@git.test/acme/shop"] {
            assert!(configured(bad, ForgeKind::Gitea).is_err(), "{bad}");
        }
    }

    #[test]
    fn a_ci_job_knows_its_forge_and_its_run() {
        let ci = variables(&[
            ("GITHUB_SERVER_URL", "https://git.test"),
            ("GITHUB_REPOSITORY", "acme/shop"),
            ("GITHUB_RUN_ID", "9000"),
            ("GITHUB_RUN_NUMBER", "12"),
            ("FORGEJO_ACTIONS", "true"),
        ]);
        let found = Location::find(&ForgeSettings::default(), &ci, None).unwrap();
        assert_eq!((found.kind, found.ci_account(&ci)), (ForgeKind::Gitea, Some("forgejo-actions")));
        assert!(found.token_variables(&ci).contains(&"GITHUB_TOKEN"));
        assert_eq!(run_url(&ci).unwrap(), "https://git.test/acme/shop/actions/runs/12");
    }

    #[test]
    fn githubs_token_is_not_offered_to_another_server() {
        let elsewhere = configured("https://git.test/acme/shop", ForgeKind::GitHub).unwrap();
        assert_eq!(elsewhere.token_variables(&variables(&[])), ["DEFLAKE_FORGE_TOKEN"]);
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn no_remote_makes_it_panic_or_keeps_a_password(
            remote in r"((https?|ssh)://(me:secret@)?|git@)?(a|é|:|/|@|\.git|\[::1\]|%|\?|#|99999| ){0,10}",
        ) {
            let settings = ForgeSettings { kind: Some(ForgeKind::Gitea), ..Default::default() };
            if let Ok(found) = Location::find(&settings, &variables(&[]), Some(&remote)) {
                assert!(origin(&found.api()).is_some() && !found.web().contains("secret"), "{found:?}");
            }
        }
    }
}
