//! A file name of the test's own, in place of one that another test uses too.

use deflake_syntax::{Kind, Node};

use super::{Flake, Idea};

pub fn propose(flake: &Flake) -> Vec<Idea> {
    let idea = |path: &str| {
        let name = path.rsplit('/').next()?;
        let is_name = |node: &Node| node.kind() == Kind::Text && node.text().rsplit('/').next() == Some(name);
        // The name is only the test's to choose if the culprit chose it as well, and no such file is part of the project.
        let is_chosen = flake.culprits.iter().any(|culprit| culprit.walk().any(|node| is_name(&node)));
        let is_ours = path.starts_with("./") && is_chosen && !flake.project.root.join(path).exists();
        let stem = flake.function.title().replace(|c: char| !c.is_alphanumeric(), "_");
        let own = name.rsplit_once('.').map_or(stem.clone(), |(_, extension)| format!("{stem}.{extension}"));
        let edits =
            flake.function.walk().filter(is_name).map(|string| string.replace(&string.written().replace(name, &own)));
        (is_ours && own != name)
            .then(|| Idea::new(format!("give the test a file of its own in place of {name}"), edits.collect()))
    };
    flake.shared("path:").filter_map(idea).collect()
}
