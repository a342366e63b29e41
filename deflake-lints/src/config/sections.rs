//! The jobs, targets, scripts and sections of a config file, by the lines that open them.

use super::Format;
use crate::Scope;

impl Format {
    /// Each ends where the next one starts.
    pub fn sections(self, text: &str) -> Vec<Scope> {
        let (mut sections, mut start): (Vec<Scope>, _) = (Vec::new(), 0);
        // A workflow has its jobs one level below `jobs`; other YAML has them at the top.
        let (mut in_jobs, mut job_indent) = (false, None);
        for line in text.split_inclusive('\n') {
            let (code, indent) = (line.trim(), line.len() - line.trim_start().len());
            let name = match self {
                _ if code.is_empty() || code.starts_with('#') => None,
                Self::Yaml { .. } if indent == 0 => {
                    (in_jobs, job_indent) = (code.starts_with("jobs:"), None);
                    key(code)
                }
                Self::Yaml { .. } if in_jobs && *job_indent.get_or_insert(indent) == indent => key(code),
                Self::Shell if indent == 0 => key(code).or_else(|| Some(code.split_once("()")?.0)),
                Self::Nextest | Self::Toml | Self::Ini if indent == 0 && code.starts_with('[') => {
                    code.trim_start_matches('[').split(']').next()
                }
                Self::PackageJson => code.strip_prefix('"').and_then(|rest| Some(rest.split_once("\":")?.0)),
                _ => None,
            };
            if let Some(name) = name {
                sections.last_mut().into_iter().for_each(|last| last.span.end = start);
                sections.push(Scope { name: name.to_owned(), span: start..text.len() });
            }
            start += line.len();
        }
        sections
    }
}

fn key(line: &str) -> Option<&str> {
    let key = line.split_once(": ").map(|(key, _)| key).or_else(|| line.strip_suffix(':'))?;
    key.chars().all(|c| c.is_alphanumeric() || "_-.:/% ".contains(c)).then_some(key)
}
