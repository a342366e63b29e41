//! Where this deflake was installed from, so that a CI job can install the same one.

use std::fs;
use std::path::Path;

use serde_json::Value;

use crate::forge::location::web_address;
use crate::git;

const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Debug, PartialEq)]
pub enum Origin {
    /// What to ask pip for.
    Wheel(String),
    Npm,
    /// The arguments of `cargo install`.
    Cargo(Vec<String>),
    /// The user's own shell command.
    Given(String),
    /// Where it came from instead, in words.
    Unknown(&'static str),
}

impl Origin {
    /// `program` has no links in its path.
    pub fn of(program: &Path) -> Origin {
        let Some(prefix) = program.ancestors().nth(2) else { return Origin::Unknown("a file") };
        (of_npm(program).or_else(|| of_wheel(prefix)).or_else(|| of_cargo(prefix)))
            .unwrap_or(Origin::Unknown("a file or a build of its own"))
    }

    /// Until a release names its repository, our names in a public registry are anyone's to take.
    pub fn if_published(self) -> Origin {
        match self {
            Origin::Wheel(_) | Origin::Npm if env!("CARGO_PKG_REPOSITORY").is_empty() => {
                Origin::Unknown("a package that is not published")
            }
            origin => origin,
        }
    }
}

fn json(file: &Path) -> Option<Value> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

fn of_npm(program: &Path) -> Option<Origin> {
    let modules = program.ancestors().filter(|folder| folder.ends_with("node_modules")).last()?;
    let manifest = json(&modules.with_file_name("package.json")).unwrap_or_default();
    let wanted = ["dependencies", "devDependencies"].iter().find_map(|list| manifest[list]["deflake"].as_str());
    let is_local = wanted.is_some_and(|wanted| wanted.contains([':', '/']));
    Some(if is_local { Origin::Unknown("an npm package that is in no registry") } else { Origin::Npm })
}

fn of_wheel(prefix: &Path) -> Option<Origin> {
    let pythons = fs::read_dir(prefix.join("lib")).into_iter().flatten().flatten().map(|entry| entry.path());
    let record = |library: std::path::PathBuf| library.join(format!("site-packages/deflake_cli-{VERSION}.dist-info"));
    let record = pythons.chain([prefix.join("Lib")]).map(record).find(|record| record.exists())?;
    // An installer writes this for anything but an index, and such a wheel is for this machine's platform alone.
    Some(match record.join("direct_url.json").exists() {
        true => Origin::Unknown("a wheel that is in no index"),
        false => Origin::Wheel(format!("deflake-cli=={VERSION}")),
    })
}

fn of_cargo(root: &Path) -> Option<Origin> {
    let start = format!("cargo-deflake {VERSION} (");
    let installs = json(&root.join(".crates2.json"))?;
    let source =
        installs["installs"].as_object()?.keys().find_map(|key| key.strip_prefix(&start)?.strip_suffix(')'))?;
    let from_git = |remote: &str, commit: &str| {
        // This also drops any password.
        let address = web_address(remote)?;
        Some(Origin::Cargo(["--git", &address, "--rev", commit].map(str::to_owned).into()))
    };
    let found = match source.split_once('+')? {
        ("git", address) => {
            let (remote, commit) = address.split_once('#')?;
            from_git(remote.split('?').next()?, commit)
        }
        ("path", address) => {
            let folder = percent_encoding::percent_decode_str(address.strip_prefix("file://")?).decode_utf8().ok()?;
            let folder = Path::new(&*folder);
            let is_pushed =
                git::ask(folder, &["branch", "--remotes", "--contains", "HEAD"]).is_some_and(|it| !it.is_empty());
            let remote = git::ask(folder, &["remote", "get-url", "origin"]).filter(|_| is_pushed);
            remote.zip(git::commit(folder)).and_then(|(remote, commit)| from_git(&remote, &commit))
        }
        _ => Some(Origin::Cargo(vec!["--version".to_owned(), VERSION.to_owned()])),
    };
    Some(found.unwrap_or(Origin::Unknown("source code that only this machine has")))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(program: &str, files: &[(&str, &str)]) -> Origin {
        let top = tempfile::tempdir().unwrap();
        for (path, content) in files {
            let path = top.path().join(path.replace('V', VERSION));
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content.replace('V', VERSION)).unwrap();
        }
        Origin::of(&top.path().join(program))
    }

    #[test]
    fn each_installer_is_known_by_its_record() {
        let cargo = |source: &str| {
            origin("bin/x", &[(".crates2.json", &format!(r#"{{"installs":{{"cargo-deflake V ({source})":{{}}}}}}"#))])
        };
        let arguments = |words: &[&str]| Origin::Cargo(words.iter().map(|&word| word.to_owned()).collect());
        assert_eq!(cargo("sparse+https://index.test/"), arguments(&["--version", VERSION]));
        assert_eq!(
            cargo("git+https://me:secret@git.test/a/b.git?branch=c#abc"),
            arguments(&["--git", "https://git.test/a/b", "--rev", "abc"])
        );
        let record = "lib/python3.12/site-packages/deflake_cli-V.dist-info";
        assert_eq!(
            origin("bin/x", &[(&format!("{record}/RECORD"), "")]),
            Origin::Wheel(format!("deflake-cli=={VERSION}"))
        );
        let npm = |wanted| {
            let manifest = format!(r#"{{"devDependencies":{{"deflake":"{wanted}"}}}}"#);
            origin("node_modules/deflake-linux-x64/bin/x", &[("package.json", &manifest)])
        };
        assert_eq!(npm("^0.1.0"), Origin::Npm);
        let of_file = origin("bin/x", &[(&format!("{record}/direct_url.json"), "{}")]);
        for local in [
            cargo("git+file:///a#b"),
            cargo("path+file:///no/such"),
            npm("file:../a.tgz"),
            of_file,
            origin("a/b/x", &[]),
        ] {
            assert!(matches!(local, Origin::Unknown(_)), "{local:?}");
        }
    }
}
