//! A package's variables, for the code in `overlay/state.go` that sees which of them a test leaves changed.

use std::path::{Path, PathBuf};

use deflake_syntax::{Kind, Node, Source};

use crate::runners::relative;

/// An entry of a Go slice for each variable at the top of these files.
pub fn entries(files: impl Iterator<Item = PathBuf>, root: &Path) -> String {
    let of_file = |file: PathBuf| {
        let source = Source::new(&relative(&file, root), std::fs::read_to_string(&file).unwrap_or_default());
        let statements = source.root().statements().into_iter().filter(|it| it.written().starts_with("var"));
        let declared = statements.flat_map(Node::children).filter_map(|it| it.only(Kind::Let)?.child(0));
        let names = declared.flat_map(Node::walk).filter(|it| it.kind() == Kind::Name && it.text() != "_");
        let entry = |name: Node| {
            let place = serde_json::json!(serde_json::json!([source.path, name.lines().start()]).to_string());
            format!("{{\"{0}\", {place}, &{0}}},", name.text())
        };
        names.map(entry).collect::<String>()
    };
    files.map(of_file).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_variables_at_the_top_of_a_file_are_listed() {
        let folder = tempfile::tempdir().unwrap();
        let text = "package a\r\nconst k = 1\nvar _ I = T{}\nvar (\n\ta, b []int\n\tc = `\nvar no = 1`\n)\nvar é *T\n\
                    func f() { var local = 1 }\n";
        std::fs::write(folder.path().join("a.go"), text).unwrap();
        assert_eq!(
            super::entries([folder.path().join("a.go")].into_iter(), folder.path()),
            r#"{"a", "[\"a.go\",5]", &a},{"b", "[\"a.go\",5]", &b},{"c", "[\"a.go\",6]", &c},{"é", "[\"a.go\",9]", &é},"#
        );
    }
}
