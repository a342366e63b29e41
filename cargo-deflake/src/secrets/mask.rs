//! Finds the forms of secrets in a text, and replaces them.

use std::collections::BTreeSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;

use super::forms::{Form, is_plain_word};

pub const STAND_IN: &str = "***";
/// What frameworks put in place of the middle or the end of a long value.
const ELLIPSES: [&str; 2] = ["...", "…"];
/// Fewer characters than this beside an ellipsis would often be chance.
const SHORTEST_END: usize = 4;

pub struct Mask {
    forms: Vec<Form>,
    search: Option<AhoCorasick>,
}

impl Mask {
    pub fn of(forms: BTreeSet<Form>) -> Mask {
        let text = |form: &Form| {
            let (Form::Whole(text) | Form::Stretch(text) | Form::InUrl(text)) = form;
            text.clone()
        };
        let search = (!forms.is_empty()).then(|| AhoCorasick::new(forms.iter().map(text)).expect("the forms are few"));
        Mask { forms: forms.into_iter().collect(), search }
    }

    pub fn extend(&mut self, forms: Vec<Form>) {
        if forms.iter().any(|form| self.forms.binary_search(form).is_err()) {
            *self = Mask::of(self.forms.drain(..).chain(forms).collect());
        }
    }

    /// A secret that is a plain word is left alone inside a longer word, and before `words_from`.
    pub fn apply(&self, text: &str, words_from: usize) -> String {
        let Some(search) = &self.search else { return text.to_owned() };
        let whole = search.find_overlapping_iter(text).map(|found| match self.forms[found.pattern()] {
            Form::InUrl(_) => (found.start() + 1..found.end() - 1, true),
            _ => (found.range(), false),
        });
        let cut = ELLIPSES.iter().flat_map(|ellipsis| text.match_indices(ellipsis));
        let cut =
            cut.flat_map(|(at, ellipsis)| self.ends_around(text, at..at + ellipsis.len())).map(|span| (span, false));
        let is_in_name = |c: char| c.is_alphanumeric() || c == '_';
        let is_masked = |(span, is_in_url): &(Range<usize>, bool)| {
            let is_part = text[..span.start].ends_with(is_in_name) || text[span.end..].starts_with(is_in_name);
            *is_in_url || !is_plain_word(&text[span.clone()]) || (span.start >= words_from && !is_part)
        };
        let mut spans: Vec<_> = whole.chain(cut).filter(is_masked).map(|(span, _)| span).collect();
        spans.sort_by_key(|span| span.start);
        let (mut masked, mut done) = (String::new(), None);
        for span in spans {
            if done.is_none_or(|done| span.start > done) {
                masked.extend([&text[done.unwrap_or(0)..span.start], STAND_IN]);
            }
            done = done.max(Some(span.end));
        }
        masked + &text[done.unwrap_or(0)..]
    }

    /// The starts of secrets that end at `gap`, and the ends of secrets that start after it.
    fn ends_around<'a>(&'a self, text: &'a str, gap: Range<usize>) -> impl Iterator<Item = Range<usize>> {
        /// A longer end is found as a stretch, if it is at all random.
        const LONGEST_END: usize = 128;
        let (before, after) = (&text[..gap.start], &text[gap.end..]);
        // A row of dots is progress, and looking at each would be slow.
        let is_progress = before.ends_with('.') && after.starts_with('.');
        let wholes = self.forms.iter().take_while(move |_| !is_progress);
        wholes.map_while(|form| if let Form::Whole(secret) = form { Some(secret) } else { None }).flat_map(
            move |secret| {
                let lengths = (SHORTEST_END..secret.len().min(LONGEST_END)).rev();
                // `test` at the end of "running the test..." is a word, and not the start of `testing-key`.
                let is_telling =
                    |end: &str| end.len() >= 2 * SHORTEST_END || !end.bytes().all(|byte| byte.is_ascii_lowercase());
                let head = lengths.clone().find(|&length| {
                    secret.get(..length).is_some_and(|head| before.ends_with(head) && is_telling(head))
                });
                let tail = lengths.clone().find(|&length| {
                    secret.get(secret.len() - length..).is_some_and(|tail| after.starts_with(tail) && is_telling(tail))
                });
                [head.map(|length| gap.start - length..gap.start), tail.map(|length| gap.end..gap.end + length)]
                    .into_iter()
                    .flatten()
            },
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::secrets::forms;

    fn mask(variables: &[(&str, &str)], text: &str) -> String {
        Mask::of(variables.iter().flat_map(|(name, value)| forms::of(name, value)).collect()).apply(text, 0)
    }

    #[test]
    fn passwords_are_masked_in_and_out_of_their_url() {
        let urls = [("DATABASE_URL", "postgres://app:hunter2%2Bx@db/app"), ("CACHE_URL", "redis://app:pw@cache")];
        let masked = mask(&urls, "postgres://app:hunter2%2Bx@db hunter2+x app:pw@cache pw");
        assert_eq!(masked, "postgres://app:***@db *** app:***@cache pw");
        assert_eq!(mask(&[("DSN", "Server=db;Password=opensesame")], "db opensesame"), "db ***");
    }

    #[test]
    fn a_name_decides_by_its_words() {
        for name in ["STRIPE_KEY", "DB_PASS", "db_pwd", "PGPASSWORD", "NPM_CONFIG__AUTH", "SSH_PASSPHRASE"] {
            assert_eq!(mask(&[(name, "abc123")], "abc123"), "***", "{name}");
        }
        for name in ["KEYBOARD", "BYPASS_CACHE", "PWD", "GIT_AUTHOR_NAME", "PATH", "GIT_CONFIG_KEY_0"] {
            assert_eq!(mask(&[(name, "abc123")], "abc123"), "abc123", "{name}");
        }
        assert_eq!(forms::of("HOMEPAGE", "https://example.org:8080/a"), []);
        assert_eq!(forms::of("USE_TOKEN", "1"), []);
        assert_eq!(forms::of("TLS_KEY_FILE", env!("CARGO_MANIFEST_PATH")), []);
    }

    #[test]
    fn a_secret_stays_masked_when_it_is_prefixed_escaped_or_shortened() {
        let token = "tk7Qm2xVb9LpR4sWn8KdY3hJ";
        let key = "-----BEGIN KEY-----\r\nfirst line\r\nsecond line\r\n-----END KEY-----";
        let secrets = [("API_TOKEN", token), ("SIGNING_KEY", key), ("DB_PASS", "it's\\a \"päss\"")];
        for (printed, masked) in [
            ("E   first line\nE   second line", "E   ***\nE   ***"),
            (r#"{'p': 'it\'s\\a "päss"'}"#, "{'p': '***'}"),
            (r#"{"p":"it's\\a \"päss\" "}"#, r#"{"p":"*** "}"#),
            (r#"test[it's\\a "p\xe4ss"]"#, "test[***]"),
            ("?p=it%27s%5Ca%20%22p%C3%A4ss%22", "?p=***"),
            ("assert 'tk7Qm...Y3hJ' == 'tk7Q…'", "assert '***...***' == '***…'"),
            ("- xVb9LpR4sWn8K", "- ***"),
            ("the first... of a line", "the first... of a line"),
        ] {
            assert_eq!(mask(&secrets, printed), masked);
        }
    }

    #[test]
    fn an_ordinary_word_stays_in_the_part_of_a_name_that_the_source_gives() {
        let mask = Mask::of(forms::of("URL", "pg://app:postgres@db").into_iter().collect());
        assert_eq!(mask.apply("test_postgres.py said postgres", 0), "test_postgres.py said ***");
        assert_eq!(mask.apply("test_postgres[postgres]", 13), "test_postgres[***]");
        assert_eq!(mask.apply("a > uses u:postgres@db", usize::MAX), "a > uses u:***@db");
    }

    #[test]
    fn a_long_password_is_masked_in_a_name_too() {
        let mask = Mask::of(forms::of("DB_PASS", "correcthorsebattery").into_iter().collect());
        assert_eq!(mask.apply("a > uses correcthorsebattery", usize::MAX), "a > uses ***");
    }

    #[test]
    fn ordinary_settings_are_no_secrets() {
        for (name, value) in [
            ("AUTH_PROVIDER", "google"),
            ("AUTH_URL", "http://localhost:8080"),
            ("SORT_KEY", "created"),
            ("CACHE_KEY_PREFIX", "default"),
            ("POSTGRES_PASSWORD", "postgres"),
        ] {
            assert_eq!(forms::of(name, value), [], "{name}");
        }
    }

    #[test]
    fn a_secret_is_found_inside_an_address_or_json() {
        for (name, value, printed, masked) in [
            ("REPO", "https://ghp_Ab3dEf6hIj9k@example.org/a", "to ghp_Ab3dEf6hIj9k@example.org", "to ***@example.org"),
            ("CHAT_WEBHOOK_URL", "https://example.org/T0/Xy7Zq2Lm9Pw4", "/T0/Xy7Zq2Lm9Pw4", "/T0/***"),
            ("CONN", r#"{"db":{"user":"shopper","password":"Zq8xLm"}}"#, "shopper Zq8xLm", "shopper ***"),
            ("DB_PASS", "pässwörd", r"b'p\xc3\xa4ssw\xc3\xb6rd'", "b'***'"),
        ] {
            assert_eq!(mask(&[(name, value)], printed), masked);
        }
    }

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn no_text_keeps_a_secret(secret in "[!-)+-~é]{6,30}", before in r"(.|\.\.\.){0,9}", after in "(.|…){0,9}") {
            proptest::prop_assume!(!is_plain_word(&secret));
            let masked = mask(&[("A_TOKEN", &secret)], &format!("{before}{secret}{after}"));
            assert!(!masked.contains(&secret) && masked.contains(STAND_IN));
        }
    }
}
