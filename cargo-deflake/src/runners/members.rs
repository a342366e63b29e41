//! The members of a pnpm, npm, Yarn or uv workspace.

use std::path::{Path, PathBuf};

use globset::{GlobBuilder, GlobSet};
use yaml_rust2::YamlLoader;

const DEEPEST: usize = 6;

/// The folders that the workspace at `top` lists. A file that does not parse is left for its own tool to explain.
pub fn of(top: &Path) -> Vec<PathBuf> {
    let read =
        |name| std::fs::read_to_string(top.join(name)).unwrap_or_default().trim_start_matches('\u{feff}').to_owned();
    let patterns =
        [of_pnpm(&read("pnpm-workspace.yaml")), of_npm(&read("package.json")), of_uv(&read("pyproject.toml"))];
    let (left_out, wanted): (Vec<String>, _) =
        patterns.into_iter().flatten().flatten().partition(|it| it.starts_with('!'));
    if wanted.is_empty() {
        return Vec::new();
    }
    let [wanted, left_out] = [wanted, left_out].map(|patterns| {
        let plain = patterns.iter().map(|it| it.trim_start_matches('!').trim_start_matches("./").trim_end_matches('/'));
        GlobSet::new(plain.flat_map(|it| GlobBuilder::new(it).literal_separator(true).build())).unwrap_or_default()
    });
    let mut walk = ignore::WalkBuilder::new(top);
    walk.max_depth(Some(DEEPEST)).sort_by_file_name(Ord::cmp).filter_entry(|entry| {
        entry.file_type().is_some_and(|kind| kind.is_dir()) && entry.file_name() != "node_modules"
    });
    let is_member = |folder: &PathBuf| {
        let inside = super::relative(folder, top);
        // `**/test/**` also leaves out the folder `test` itself.
        wanted.is_match(&inside) && !left_out.is_match(&inside) && !left_out.is_match(inside + "/")
    };
    let has_manifest = |folder: &PathBuf| ["package.json", "pyproject.toml"].iter().any(|it| folder.join(it).is_file());
    walk.build().flatten().skip(1).map(ignore::DirEntry::into_path).filter(is_member).filter(has_manifest).collect()
}

fn of_pnpm(text: &str) -> Option<Vec<String>> {
    let packages = YamlLoader::load_from_str(text).ok()?.first()?["packages"].clone();
    Some(packages.into_iter().filter_map(yaml_rust2::Yaml::into_string).collect())
}

fn of_npm(text: &str) -> Option<Vec<String>> {
    let workspaces = serde_json::from_str::<serde_json::Value>(text).ok()?.get("workspaces")?.clone();
    serde_json::from_value(workspaces.get("packages").unwrap_or(&workspaces).clone()).ok()
}

fn of_uv(text: &str) -> Option<Vec<String>> {
    let workspace = text.parse::<toml::Table>().ok()?.get("tool")?.get("uv")?.get("workspace")?.clone();
    let list = |key| workspace.get(key).and_then(|it| it.clone().try_into::<Vec<String>>().ok()).unwrap_or_default();
    Some(list("members").into_iter().chain(list("exclude").iter().map(|it| format!("!{it}"))).collect())
}

/// Whether a folder has settings of its own for a runner.
pub fn has_config(folder: &Path, runner: &str) -> bool {
    match runner {
        "pytest" => super::pytest::config(folder).is_some(),
        _ => super::js::has_config(folder, runner),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(file: &str, text: &str) -> Vec<String> {
        let top = tempfile::tempdir().unwrap();
        for folder in ["libs/a", "libs/a/node_modules/x", "libs/@é/b c", "libs/test", "web"] {
            std::fs::create_dir_all(top.path().join(folder)).unwrap();
            std::fs::write(top.path().join(folder).join("package.json"), "{}").unwrap();
        }
        std::fs::write(top.path().join(file), format!("\u{feff}{text}").replace('\n', "\r\n")).unwrap();
        of(top.path()).iter().map(|folder| crate::runners::relative(folder, top.path())).collect()
    }

    #[test]
    fn each_tools_list_gives_its_folders() {
        let pnpm = "packages:\n  - 'libs/**' # all\n  - \"!**/test/**\"\ncatalog:\n  web: 1\n";
        assert_eq!(members("pnpm-workspace.yaml", pnpm), ["libs/@é/b c", "libs/a"]);
        assert_eq!(members("package.json", r#"{ "workspaces": ["./web/", "libs/*/*"] }"#), ["libs/@é/b c", "web"]);
        assert_eq!(members("package.json", r#"{ "workspaces": { "packages": ["web"] } }"#), ["web"]);
        let uv = "[tool.uv.workspace]\nmembers = ['libs/*']\nexclude = ['libs/test']\n";
        assert_eq!(members("pyproject.toml", uv), ["libs/a"]);
        assert_eq!(members("pnpm-workspace.yaml", "packages: ["), [""; 0]);
    }
}
