//! What a forge's answer means: its content, its next page, its refusal or its rate limit.

use std::time::Duration;

use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::http::{HeaderMap, Method};

use crate::exit::Problem;
use crate::text;

pub struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
    pub(super) headers: HeaderMap,
    /// The method and path, for messages.
    pub(super) request: String,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub(super) fn next_page(&self) -> Option<&str> {
        self.header("link").and_then(next_query)
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Problem> {
        self.check()?;
        serde_json::from_slice(&self.body).map_err(|error| {
            let why = format!("the answer to {} is not the forge's API: {error}", self.request);
            Problem::Incomplete(format!("{}; check `url` and `kind` under [forge]", text::one_line(&why)))
        })
    }

    pub fn check(&self) -> Result<(), Problem> {
        if self.is_success() {
            return Ok(());
        }
        let said = format!("the forge answered {} with HTTP {}{}", self.request, self.status, self.message());
        Err(match self.status {
            403 if !self.is_rate_limit() => Problem::Usage(format!("{said}; the token needs permission for this")),
            404 => Problem::Usage(format!("{said}; check `url` under [forge], and that the token can see it")),
            403 | 429 | 500.. => Problem::Incomplete(format!("{said}; it is safe to run this again")),
            _ => Problem::Incomplete(said),
        })
    }

    /// The forge's own words, in brackets.
    fn message(&self) -> String {
        let body: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let words = [&body["message"], &body["errors"][0]["message"]].map(Value::as_str);
        match words.into_iter().flatten().collect::<Vec<_>>().join(": ") {
            said if said.is_empty() => said,
            said => format!(" ({})", text::clip(&text::one_line(&crate::secrets::mask(&said)), 300)),
        }
    }

    pub(super) fn redirects(&self, method: &Method) -> bool {
        matches!(self.status, 307 | 308) || (matches!(self.status, 301..=303) && method == Method::GET)
    }

    pub fn is_rate_limit(&self) -> bool {
        self.rate_limit_wait(0, Timestamp::UNIX_EPOCH).is_some()
    }

    /// GitHub's rule: `retry-after`, else the reset of a used-up limit, else a minute that doubles.
    pub(super) fn rate_limit_wait(&self, resends: u32, now: Timestamp) -> Option<Duration> {
        let number = |name| self.header(name)?.trim().parse::<i64>().ok();
        let reset = number("x-ratelimit-reset").filter(|_| number("x-ratelimit-remaining") == Some(0));
        let is_named = self.status == 429 || self.message().to_lowercase().contains("rate limit");
        let seconds = number("retry-after")
            .or_else(|| Some(reset?.saturating_sub(now.as_second()).max(0).saturating_add(1)))
            .or_else(|| is_named.then(|| 60 << resends))?;
        Some(Duration::from_secs(seconds.max(0).unsigned_abs()))
    }
}

/// Only the query of the next page's link is used: a forge behind a proxy may not know its own address.
fn next_query(links: &str) -> Option<&str> {
    let (target, _) = (links.split('<').filter_map(|link| link.split_once('>')))
        .find(|(_, relation)| relation.contains("rel=\"next\""))?;
    Some(target.split_once('?').map_or("", |(_, query)| query))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn wait(status: u16, headers: &[(&'static str, &str)], message: &str, resends: u32) -> Option<u64> {
        let headers = headers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let body = serde_json::json!({ "message": message }).to_string().into_bytes();
        let reply = Reply { status, body, headers, request: String::new() };
        reply.rate_limit_wait(resends, Timestamp::from_second(1000).unwrap()).map(|wait| wait.as_secs())
    }

    #[test]
    fn a_rate_limit_is_waited_out_as_github_says() {
        let used_up = [("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", "1030")];
        assert_eq!(wait(403, &[("retry-after", "7"), used_up[0], used_up[1]], "", 0), Some(7));
        assert_eq!(wait(403, &used_up, "", 0), Some(31));
        assert_eq!(wait(403, &[], "You have exceeded a secondary rate limit", 1), Some(120));
        assert_eq!(wait(429, &[], "", 0), Some(60));
        assert_eq!(wait(403, &[("x-ratelimit-remaining", "9"), used_up[1]], "Resource not accessible", 0), None);
    }

    #[test]
    fn the_next_page_is_found_among_the_links() {
        let links = r#"<https://a.test/x?page=1>; rel="prev", <https://b.test/x?labels=a,b&page=3>; rel="next""#;
        assert_eq!(next_query(links), Some("labels=a,b&page=3"));
        assert_eq!(next_query(r#"<https://a.test/x?page=1>; rel="first""#), None);
    }
}
