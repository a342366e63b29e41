//! Requests to the forge: the token, redirects, paging, rate limits and outages.

use std::cell::Cell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use jiff::Timestamp;
use serde::de::DeserializeOwned;
use serde_json::Value;
use ureq::Agent;
use ureq::http::{Method, Request};
use ureq::tls::{RootCerts, TlsConfig};

use super::location::{is_loopback, origin};
use super::reply::Reply;
use crate::exit::Problem;
use crate::{sys, text};

const LARGEST_REPLY: u64 = 256 << 20;
const MOST_PAGES: usize = 2000;
const MOST_REDIRECTS: u32 = 5;
/// How often a request is sent again, after an outage or a rate limit.
const MOST_RESENDS: u32 = 3;
const LONGEST_WAIT: Duration = Duration::from_secs(300);

/// An HTTP client that trusts the system's certificates, follows no redirect, and returns any status as a reply.
pub fn agent(url: &str, timeout: Duration) -> Agent {
    #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but every adopter of the hook compiles this")]
    let crypto = Arc::new(rustls::crypto::ring::default_provider());
    let tls = TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).unversioned_rustls_crypto_provider(crypto);
    let config = Agent::config_builder()
        .tls_config(tls.build())
        .http_status_as_error(false)
        .max_redirects(0)
        .user_agent(concat!("cargo-deflake/", env!("CARGO_PKG_VERSION")))
        .timeout_connect(Some(Duration::from_secs(20)))
        .timeout_global(Some(timeout));
    if is_loopback(url) { config.proxy(None) } else { config }.build().new_agent()
}

pub struct Client {
    agent: Agent,
    /// The API's address. Only its origin is ever sent the token.
    api: String,
    token: Option<Token>,
    headers: &'static [(&'static str, &'static str)],
    /// The least time between two writes.
    pace: Duration,
    last_write: Cell<Option<Instant>>,
}

pub struct Token {
    pub variable: &'static str,
    pub value: String,
}

impl Client {
    pub fn new(api: String, token: Option<Token>, headers: &'static [(&str, &str)], pace: Duration) -> Client {
        Client { agent: agent(&api, Duration::from_secs(120)), api, token, headers, pace, last_write: Cell::new(None) }
    }

    pub fn token(&self) -> Option<&Token> {
        self.token.as_ref()
    }

    pub fn get(&self, path: &str) -> Result<Reply> {
        self.exchange(&Method::GET, format!("{}{path}", self.api), None, false)
    }

    /// A file that the forge may keep on another server, which is then not sent the token.
    pub fn download(&self, url: String) -> Result<Reply> {
        self.exchange(&Method::GET, url, None, true)
    }

    pub fn write(&self, method: Method, path: &str, body: &Value) -> Result<Reply> {
        if let Some(last) = self.last_write.get() {
            pause(self.pace.saturating_sub(last.elapsed()))?;
        }
        let reply = self.exchange(&method, format!("{}{path}", self.api), Some(body), false);
        self.last_write.set(Some(Instant::now()));
        reply
    }

    /// Every page of a list, or an error: never some of them.
    pub fn list<T: DeserializeOwned>(&self, path: &str, query: &str) -> Result<Vec<T>> {
        let (mut items, mut query) = (Vec::new(), query.to_owned());
        for _ in 0..MOST_PAGES {
            let reply = self.get(&format!("{path}?{query}"))?;
            items.extend(reply.json::<Vec<T>>()?);
            match reply.next_page() {
                Some(next) if next == query => break,
                Some(next) => query = next.to_owned(),
                None => return Ok(items),
            }
        }
        Err(Problem::Incomplete(format!("the forge's list at {path} does not end within {MOST_PAGES} pages")).into())
    }

    fn exchange(&self, method: &Method, mut url: String, body: Option<&Value>, may_leave: bool) -> Result<Reply> {
        let (mut resends, mut redirects) = (0, 0);
        loop {
            sys::check_interrupt()?;
            let sent = self.send(method, &url, body);
            let wait = match &sent {
                Ok(reply) if reply.status == 401 => return Err(self.refused_token().into()),
                Ok(reply) if reply.redirects(method) && redirects < MOST_REDIRECTS => {
                    redirects += 1;
                    url = self.follow(&url, reply.header("location").unwrap_or_default(), may_leave)?;
                    continue;
                }
                Ok(reply) if matches!(reply.status, 403 | 429) => reply.rate_limit_wait(resends, Timestamp::now()),
                Ok(reply) if reply.status < 500 => None,
                Err(error) if error.to_string().contains("certificate") => {
                    let way_out = "if the forge has a private authority, install it or name it in SSL_CERT_FILE";
                    return Err(Problem::Usage(format!("cannot trust the forge: {error}; {way_out}")).into());
                }
                Err(ureq::Error::BodyExceedsLimit(_)) => None,
                // A write that got no clear answer may have happened, so only a read is sent again.
                _ => (method == Method::GET).then(|| Duration::from_millis(500 << resends)),
            };
            match wait {
                Some(wait) if wait > LONGEST_WAIT => {
                    let why = format!("the forge's rate limit is used up; run again in {}", text::duration(wait));
                    return Err(Problem::Incomplete(why).into());
                }
                Some(wait) if resends < MOST_RESENDS => {
                    let why = sent.map_or_else(|error| error.to_string(), |reply| format!("HTTP {}", reply.status));
                    text::say(&format!("the forge is not ready ({why}); waiting {}", text::duration(wait)));
                    pause(wait)?;
                    resends += 1;
                }
                _ => {
                    let server = origin(&url).unwrap_or_default();
                    let why = |error| format!("no answer from {server}: {error}; it is safe to run this again");
                    return sent.map_err(|error| Problem::Incomplete(why(error)).into());
                }
            }
        }
    }

    fn send(&self, method: &Method, url: &str, body: Option<&Value>) -> Result<Reply, ureq::Error> {
        let mut request = Request::builder().method(method).uri(url);
        if origin(url) == origin(&self.api) {
            request = self.headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
            if let Some(token) = &self.token {
                request = request.header("authorization", format!("Bearer {}", token.value));
            }
        }
        let path = request.uri_ref().map(|uri| uri.path().to_owned()).unwrap_or_default();
        let response = match body {
            Some(body) => self.agent.run(request.header("content-type", "application/json").body(body.to_string())?),
            None => self.agent.run(request.body(())?),
        };
        let (head, body) = response?.into_parts();
        let body = body.into_with_config().limit(LARGEST_REPLY).read_to_vec()?;
        Ok(Reply { status: head.status.as_u16(), body, headers: head.headers, request: format!("{method} {path}") })
    }

    fn follow(&self, from: &str, to: &str, may_leave: bool) -> Result<String, Problem> {
        let to = if to.starts_with('/') { origin(from).unwrap_or_default() + to } else { to.to_owned() };
        match origin(&to) {
            Some(server) if may_leave || Some(&server) == origin(&self.api).as_ref() => Ok(to),
            server => Err(Problem::Usage(format!(
                "the forge redirects to {}, which is not sent the token; if it has moved, change `url` under [forge]",
                server.as_deref().unwrap_or("an address that is not valid")
            ))),
        }
    }

    fn refused_token(&self) -> Problem {
        Problem::Usage(match &self.token {
            Some(token) => format!("the forge refused the token in {}: it has expired or is not valid", token.variable),
            None => "the forge asks for a token; set DEFLAKE_FORGE_TOKEN".to_owned(),
        })
    }
}

/// A sleep that Ctrl-C ends.
pub fn pause(time: Duration) -> Result<(), Problem> {
    let end = Instant::now() + time;
    while Instant::now() < end {
        sys::check_interrupt()?;
        std::thread::sleep(end.saturating_duration_since(Instant::now()).min(Duration::from_millis(50)));
    }
    Ok(())
}

/// Percent-encodes one part of an address.
pub fn encode(part: &str) -> String {
    let encoded = |byte: u8| match byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02X}"),
    };
    part.bytes().map(encoded).collect()
}
