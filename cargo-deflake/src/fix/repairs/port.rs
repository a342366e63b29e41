//! Port 0 in place of a fixed port.

use super::{Edit, Flake, Idea, Site};
use crate::model::Language;
use crate::source::Span;
use crate::text::pattern;

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let idea = |port: &str| {
        let edits: Vec<Edit> =
            flake.everyone().into_iter().filter_map(|site| free_port(flake, site, port)).flatten().collect();
        Idea::new(format!("listen on port 0, so that the system picks a free port in place of {port}"), edits)
    };
    flake.shared("port:").map(idea).collect()
}

/// The first mention becomes 0. Any later one must ask the listener.
fn free_port(flake: &Flake, site: Site, port: &str) -> Option<Vec<Edit>> {
    let (source, mentions) = (site.source, mentions(flake, site, port));
    let (first, later) = mentions.split_first()?;
    let mut edits = vec![Edit::replace(source, first.clone(), "0")];
    for mention in later {
        let binding = site.statement_at(first.start).filter(|binding| !binding.contains(&mention.start))?;
        let string = source.strings(&site.function.body).into_iter().find(|string| string.contains(&mention.start));
        let is_address = |string: &Span| pattern(r#"^"[\w.]+:\d+"$"#).is_match(source.at(string));
        let name = |regex| source.first(regex, &binding).map(|found| found.text(1));
        let (span, text) = match (flake.language, string) {
            (Language::Rust, string) => {
                let listener = name(r"^let (?:mut )?(\w+) = [\w:]*(?:Listener|Socket)::bind\(")?;
                let address = site.free_name(&["addr", "address"])?;
                edits.push(Edit::insert(
                    source,
                    binding.end,
                    &format!("\nlet {address} = {listener}.local_addr().unwrap();"),
                ));
                match string {
                    Some(string) => (Some(string).filter(is_address)?, address.to_owned()),
                    None => (mention.clone(), format!("{address}.port()")),
                }
            }
            (Language::Python, None) => {
                let asked = name(r"^(\w+)\.bind\(").map(|socket| format!("{socket}.getsockname()[1]"));
                (
                    mention.clone(),
                    asked.or_else(|| Some(format!("{}.server_address[1]", name(r"^(\w+) = [\w.]*Server\(")?)))?,
                )
            }
            (Language::Go, Some(string)) if is_address(&string) => {
                (string, format!("{}.Addr().String()", name(r"^(\w+), \w+ :?= net\.Listen\(")?))
            }
            _ => return None,
        };
        edits.push(Edit::replace(source, span, &text));
    }
    Some(edits)
}

/// Where the test names the port: as a number, in an address, or by a constant.
fn mentions(flake: &Flake, site: Site, port: &str) -> Vec<Span> {
    let body = &site.function.body;
    let is_port = |name: &str| {
        let definition = format!(r"\b{name}\b[^=\n]*= *{port}\b");
        flake.project.mentioning(name, flake.language).iter().any(|source| source.has(&definition, &source.whole()))
    };
    let numbers = pattern(&format!(r"\b{port}\b"))
        .find_iter(site.source.at(body))
        .map(|found| body.start + found.start()..body.start + found.end())
        .collect::<Vec<_>>();
    let names = site
        .find(r"\b(?:\w+(?:::|\.))*(\w*(?:PORT|Port)\w*)\b")
        .into_iter()
        .filter(|found| is_port(found.text(1)))
        .map(|found| found.span(0));
    let mut all: Vec<Span> =
        numbers.into_iter().filter(|span| site.source.code.as_bytes()[span.start] != b' ').chain(names).collect();
    all.sort_by_key(|span| span.start);
    all
}
