//! `explain --log URL`: the log of a failed CI job, from the project's own forge.

use anyhow::Result;
use serde::Deserialize;

use super::api::{FULL_PAGES, Forge};
use super::location::origin;
use crate::exit::Problem;
use crate::settings::ForgeKind;
use crate::settings::Settings;
use crate::text;

/// How far back a run is looked for, and how many jobs it may have, in pages.
const MOST_PAGES: u32 = 100;
const MOST_LOGS: usize = 10;

pub struct JobLog {
    pub bytes: Vec<u8>,
    /// The commit that the job ran on, if the forge says.
    pub commit: Option<String>,
}

/// The numbers in the address of a run's or a job's page.
#[derive(Debug, PartialEq)]
struct Page {
    run: u64,
    attempt: Option<u64>,
    job: Option<u64>,
}

/// A run or a job.
#[derive(Deserialize)]
struct Item {
    id: u64,
    html_url: Option<String>,
    name: Option<String>,
    head_sha: Option<String>,
    conclusion: Option<String>,
    /// Forgejo gives the conclusion here.
    status: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Items {
    /// Forgejo's list of a run's jobs.
    Whole(Vec<Item>),
    Page {
        total_count: usize,
        #[serde(alias = "jobs", alias = "workflow_runs")]
        items: Option<Vec<Item>>,
    },
}

pub fn is_url(source: &str) -> bool {
    source.starts_with("https://") || source.starts_with("http://")
}

/// The log of the job at `url`, or of all the failed jobs of the run there.
pub fn fetch(settings: &Settings, url: &str) -> Result<JobLog> {
    let forge = Forge::of(settings)?;
    let web = forge.location.web();
    let page = Page::parse(url, &web).ok_or_else(|| {
        let form = format!("{web}/actions/runs/...");
        Problem::Usage(format!(
            "only a run or job of the project's forge ({form}) is fetched; save any other log to a file"
        ))
    })?;
    let jobs = match forge.location.kind {
        ForgeKind::GitHub => github_jobs(&forge, &page)?,
        ForgeKind::Gitea => {
            let job = format!("{web}/actions/runs/{}/jobs/{}", page.run, page.job.unwrap_or(0));
            let of_attempt = |attempt: u64| download(&forge, format!("{job}/attempt/{attempt}/logs"));
            // The API gives only a job's last attempt, which may be the rerun that passed.
            if let Some(bytes) = page.attempt.filter(|_| page.job.is_some()).and_then(|it| of_attempt(it).ok()) {
                return Ok(JobLog { bytes, commit: None });
            }
            match gitea_jobs(&forge, &page)? {
                Some(jobs) => jobs,
                // Older forges serve a log only beside the job's page, and Forgejo from 15 only by attempt.
                None => {
                    let bytes =
                        download(&forge, format!("{job}/logs")).or_else(|error| of_attempt(1).or(Err(error)))?;
                    return Ok(JobLog { bytes, commit: None });
                }
            }
        }
    };
    if jobs.is_empty() {
        return Err(Problem::Usage(format!("run {} has no such job, or none that failed", page.run)).into());
    }
    if jobs.len() > MOST_LOGS {
        text::say(&format!("{} jobs failed; reading the first {MOST_LOGS}", jobs.len()));
    }
    let mut bytes = Vec::new();
    for job in jobs.iter().take(MOST_LOGS) {
        text::say(&format!("fetching the log of job {}", text::one_line(job.name.as_deref().unwrap_or_default())));
        let path = forge.path(&format!("/actions/jobs/{}/logs", job.id));
        bytes.extend(download(&forge, forge.location.api() + &path)?);
        bytes.push(b'\n');
    }
    Ok(JobLog { bytes, commit: jobs[0].head_sha.clone() })
}

fn github_jobs(forge: &Forge, page: &Page) -> Result<Vec<Item>> {
    if let Some(job) = page.job {
        return Ok(vec![forge.client.get(&forge.path(&format!("/actions/jobs/{job}")))?.json()?]);
    }
    let attempt = page.attempt.map(|attempt| format!("/attempts/{attempt}")).unwrap_or_default();
    let jobs = items(forge, &format!("/actions/runs/{}{attempt}/jobs", page.run), |_| false)?;
    Ok(jobs.unwrap_or_default().into_iter().filter(Item::has_failed).collect())
}

/// The numbers on Gitea's pages are not the API's ids, so runs and jobs are matched by their pages.
fn gitea_jobs(forge: &Forge, page: &Page) -> Result<Option<Vec<Item>>> {
    let is_the_run = |run: &Item| run.page().is_some_and(|other| other.run == page.run);
    let runs = items(forge, "/actions/runs", is_the_run)?.unwrap_or_default();
    let Some(run) = runs.into_iter().find(is_the_run) else { return Ok(None) };
    // Forgejo gives no page for a job, and numbers the pages by their place in the run.
    let is_wanted = |(at, job): &(usize, Item)| match page.job {
        Some(wanted) => job.page().map_or(*at as u64 == wanted, |other| other.job == page.job),
        None => job.has_failed(),
    };
    let jobs = items(forge, &format!("/actions/runs/{}/jobs", run.id), |_| false)?;
    Ok(jobs.map(|jobs| jobs.into_iter().enumerate().filter(is_wanted).map(|(_, job)| job).collect()))
}

/// A list, up to the page that has an item which is `enough`. `None` if the forge has no such list.
fn items(forge: &Forge, path: &str, enough: impl Fn(&Item) -> bool) -> Result<Option<Vec<Item>>> {
    let mut all = Vec::new();
    for number in 1..=MOST_PAGES {
        let reply = forge.client.get(&forge.path(&format!("{path}?{FULL_PAGES}&page={number}")))?;
        if reply.status == 404 && forge.location.kind == ForgeKind::Gitea {
            return Ok(None);
        }
        let (total_count, items) = match reply.json()? {
            Items::Whole(items) => return Ok(Some(items)),
            Items::Page { total_count, items } => (total_count, items.unwrap_or_default()),
        };
        let is_last = items.is_empty() || all.len() + items.len() >= total_count || items.iter().any(&enough);
        all.extend(items);
        if is_last {
            break;
        }
    }
    Ok(Some(all))
}

fn download(forge: &Forge, url: String) -> Result<Vec<u8>> {
    let reply = forge.client.download(url)?;
    let is_a_page = reply.header("content-type").is_some_and(|kind| kind.starts_with("text/html"));
    if matches!(reply.status, 404 | 410) || (reply.is_success() && is_a_page) {
        let why = "the forge has no log for that job: it has expired, or the token may not read it; \
                   download it from the job's page, and pass the file";
        return Err(Problem::Usage(why.to_owned()).into());
    }
    reply.check()?;
    Ok(reply.body)
}

impl Item {
    fn has_failed(&self) -> bool {
        matches!(self.conclusion.as_deref().or(self.status.as_deref()), Some("failure" | "timed_out"))
    }

    fn page(&self) -> Option<Page> {
        Page::from_tail(self.html_url.as_deref()?.rsplit_once("/actions/runs/")?.1)
    }
}

impl Page {
    /// `None` unless `url` is a page of the repository at `web`.
    fn parse(url: &str, web: &str) -> Option<Page> {
        let (repository, tail) = url.split(['?', '#']).next()?.rsplit_once("/actions/runs/")?;
        let path = |url: &str| url.splitn(4, '/').nth(3).map(str::to_lowercase);
        (origin(repository) == origin(web) && path(repository) == path(web)).then(|| Page::from_tail(tail))?
    }

    fn from_tail(tail: &str) -> Option<Page> {
        let parts: Vec<_> = tail.split('/').collect();
        let after = |names: &[&str]| parts.windows(2).find(|pair| names.contains(&pair[0]))?[1].parse().ok();
        Some(Page {
            run: parts[0].parse().ok()?,
            attempt: after(&["attempts", "attempt"]),
            job: after(&["job", "jobs"]),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_projects_own_pages_are_understood() {
        let parse = |url| Page::parse(url, "https://git.test/acme/shop").map(|page| (page.run, page.attempt, page.job));
        assert_eq!(parse("https://git.test/Acme/shop/actions/runs/7/job/9?pr=3#step:4:1"), Some((7, None, Some(9))));
        assert_eq!(parse("https://git.test/acme/shop/actions/runs/7/attempts/2"), Some((7, Some(2), None)));
        assert_eq!(parse("https://git.test/acme/shop/actions/runs/7/jobs/0"), Some((7, None, Some(0))));
        assert_eq!(parse("https://git.test/acme/other/actions/runs/7"), None);
        assert_eq!(parse("https://git.test@other.test/acme/shop/actions/runs/7"), None);
        assert_eq!(parse("http://git.test/acme/shop/actions/runs/7"), None);
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn no_address_of_another_server_is_understood(
            host in r"(git\.test|other\.test|@|:|é|/|\?){1,3}",
            tail in r"(/|7|99999999999999999999|jobs?|attempts|é|#|/actions/runs/){0,8}",
        ) {
            let page = Page::parse(&format!("https://{host}/acme/shop/actions/runs/{tail}"), "https://git.test/acme/shop");
            assert!(page.is_none() || host.trim_end_matches(':') == "git.test", "{page:?}");
        }
    }
}
