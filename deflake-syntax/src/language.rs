//! The languages, and what a path says about a source file.

#[derive(Clone, Copy, PartialEq, Eq, Debug)]
pub enum Language {
    Rust,
    Python,
    Go,
    /// TypeScript and JSX too.
    JavaScript,
    Java,
    Kotlin,
}

impl Language {
    pub fn of(file_name: &str) -> Option<Self> {
        Some(match file_name.rsplit_once('.')?.1 {
            // Declarations and tests of types never run.
            _ if [".d.ts", "-d.ts", ".tst.ts", ".min.js"].iter().any(|ending| file_name.ends_with(ending)) => {
                return None;
            }
            "rs" => Self::Rust,
            "py" => Self::Python,
            "go" => Self::Go,
            "js" | "mjs" | "cjs" | "jsx" | "ts" | "mts" | "cts" | "tsx" => Self::JavaScript,
            "java" => Self::Java,
            "kt" => Self::Kotlin,
            _ => return None,
        })
    }

    pub fn is_jvm(self) -> bool {
        matches!(self, Self::Java | Self::Kotlin)
    }

    /// Whether a file is test code by convention, given the folders between it and its package.
    pub fn is_test_path(self, folders: &[&str], file_name: &str, text: &str) -> bool {
        let stem = file_name.rsplit_once('.').map_or(file_name, |(stem, _)| stem);
        let under = |names: &[&str]| folders.iter().any(|folder| names.contains(folder));

        match self {
            // Below `src`, a module's declaration decides.
            Self::Rust => folders.iter().take_while(|&&folder| folder != "src").any(|&folder| folder == "tests"),
            Self::Python => {
                let named = stem.starts_with("test_") || stem.ends_with("_test") || stem == "tests";
                // A class may inherit all of its tests.
                let defines_test = || ["def test", "class Test", "class test"].iter().any(|start| text.contains(start));
                (named && defines_test()) || stem == "conftest" || under(&["test", "tests"])
            }
            Self::Go => stem.ends_with("_test"),
            // These are the inputs of other tests, whatever their names.
            Self::JavaScript if under(&["fixtures", "__fixtures__"]) => false,
            Self::JavaScript => {
                [".test", ".spec", ".cy", ".e2e", ".e2e-spec", "_test", "_spec"]
                    .iter()
                    .any(|ending| stem.ends_with(ending))
                    || matches!(
                        stem,
                        "test"
                            | "setupTests"
                            | "jest.setup"
                            | "jest-setup"
                            | "vitest.setup"
                            | "vitest-setup"
                            | "test-setup"
                    )
                    || under(&["test", "tests", "__tests__", "e2e", "spec", "cypress"])
            }
            Self::Java | Self::Kotlin => {
                let is_test_set = |set: &str| {
                    matches!(set, "test" | "it" | "testFixtures" | "integration-test") || set.ends_with("Test")
                };
                // Kotlin's multiplatform projects also have `jvm/test` beside `jvm/src`.
                let mut outer = folders.iter().take_while(|folder| !matches!(**folder, "src" | "main" | "java"));
                folders.windows(2).any(|pair| pair[0] == "src" && is_test_set(pair[1]))
                    || folders.first() == Some(&"test")
                    || (self == Self::Kotlin && outer.any(|folder| *folder == "test"))
            }
        }
    }

    /// Whether the text could have tests of its own, when its path says nothing.
    pub fn may_hold_tests(self, text: &str) -> bool {
        let places = |marker: &'static str| memchr::memmem::find_iter(text.as_bytes(), marker);
        match self {
            // Doc comments often speak of tests.
            Self::Rust => places("test").chain(places("quickcheck")).any(|at| {
                let line = text[..at].bytes().rev().take(200).take_while(|&byte| byte != b'\n').count();
                !text.get(at - line..at).is_some_and(|before| before.trim_start().starts_with("//"))
            }),
            Self::JavaScript => places("import.meta.vitest").next().is_some(),
            Self::Java | Self::Kotlin => places("@Test").next().is_some(),
            Self::Python | Self::Go => false,
        }
    }
}
