use super::*;
use crate::model::Status::{Failed, Passed, Skipped};

fn refusal(xml: &str) -> String {
    read_text(xml).unwrap_err()
}

#[test]
fn a_file_cut_anywhere_is_refused() {
    let xml = r#"<?xml version="1.0"?><testsuite name="s"><testcase name="a"><failure message="x &amp; y"><![CDATA[z]]></failure></testcase></testsuite>"#;
    assert_eq!(read_text(xml).unwrap().cases[0].failure(), Some(("x & y", "z")));
    for end in 0..xml.len() {
        let why = refusal(&xml[..end]);
        assert!(why.contains("cut off") || why.contains("empty"), "{end}: {why}");
    }
}

#[test]
fn entities_deep_nesting_and_other_xml_are_refused() {
    let bomb = r#"<!DOCTYPE t [<!ENTITY a "aaaa"><!ENTITY b "&a;&a;">]><testsuite><testcase name="&b;"/></testsuite>"#;
    assert!(refusal(bomb).contains("entities"));
    assert!(refusal(&"<testsuite>".repeat(100_000)).contains("nest more than"));
    assert!(refusal("<html></html>").contains("starts with <html>"));
}

/// `expected` has our id for each test, with its last status and its failed attempts.
fn check(runner: &str, expected: &[(&str, Status, u32)], broken_message: &str) {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/junit/{runner}.xml"));
    let results = read(&path).unwrap();
    assert_eq!((results.cases.len(), &results.shortfall), (expected.len(), &None), "{runner}");
    for &(id, status, failures) in expected {
        let found: Vec<_> = results.cases.iter().filter(|case| names::spellings(id).contains(&case.id)).collect();
        assert_eq!(found.len(), 1, "{id} in {:#?}", results.cases);
        assert_eq!((found[0].status, found[0].failed_attempts()), (status, failures), "{id}");
        if id.to_lowercase().ends_with("broken") {
            assert!(found[0].message.contains(broken_message), "{id}: {}", found[0].message);
        }
    }
}

#[test]
fn nextest() {
    let expected = [
        ("shop-core::lib::tests::ok", Passed, 0),
        ("shop-core::lib::tests::retry", Passed, 1),
        ("shop-core::lib::tests::broken", Failed, 3),
        ("shop-core::test/api::outside", Passed, 0),
        ("shop-core::bin/till::in_bin", Passed, 0),
    ];
    check("nextest", &expected, "totals <differ>");
}

#[test]
fn pytest() {
    let expected = [
        ("pytest::tests/sub/test_cart.py::test_ok", Passed, 0),
        ("pytest::tests/sub/test_cart.py::test_retry", Passed, 2),
        ("pytest::tests/sub/test_cart.py::test_broken", Failed, 3),
        ("pytest::tests/sub/test_cart.py::test_skip", Skipped, 0),
        ("pytest::tests/sub/test_cart.py::test_teardown", Failed, 3),
        ("pytest::tests/sub/test_cart.py::TestCart::test_param[a.b::c]", Passed, 0),
        (r"pytest::tests/sub/test_cart.py::TestCart::test_param[\xe9]", Passed, 0),
    ];
    check("pytest", &expected, "totals <differ>");
}

#[test]
fn surefire() {
    let expected = [
        ("shop.CartTest::ok", Passed, 0),
        ("shop.CartTest::retry", Passed, 1),
        ("shop.CartTest::broken", Failed, 3),
        ("shop.CartTest::skip", Skipped, 0),
    ];
    check("surefire", &expected, "totals <differ>");
}

#[test]
fn go() {
    for (runner, broken_attempts) in [("gotestsum", 3), ("go-junit-report", 1)] {
        let expected = [
            ("example.com/shop/cart::TestOk", Passed, 0),
            ("example.com/shop/cart::TestRetry", Passed, 1),
            ("example.com/shop/cart::TestBroken", Failed, broken_attempts),
            ("example.com/shop/cart::TestSkip", Skipped, 0),
        ];
        check(runner, &expected, "totals <differ>");
    }
}

/// Of these, only bun writes its retries down.
#[test]
fn javascript() {
    for (runner, retried, broken_attempts) in [("jest", 0, 1), ("vitest", 0, 1), ("bun", 1, 3)] {
        let expected = [
            ("js::src/cart.test.js > cart > totals > adds up", Passed, 0),
            ("js::src/cart.test.js > cart > totals > retry", Passed, retried),
            ("js::src/cart.test.js > cart > totals > broken", Failed, broken_attempts),
            ("js::src/cart.test.js > cart > totals > skip", Skipped, 0),
            ("js::src/cart.test.js > top", Passed, 0),
        ];
        check(runner, &expected, "xpect");
    }
}

#[test]
fn two_jest_tests_with_one_title_are_not_a_retry() {
    let case = |inner| format!(r#"<testcase classname="a b" name="a b">{inner}</testcase>"#);
    let results = read_text(&format!("<testsuite>{}{}</testsuite>", case("<failure/>"), case(""))).unwrap();
    assert_eq!((results.cases[0].status, results.cases[0].reruns.len()), (Failed, 0));
}

#[test]
fn every_line_ending_gives_the_same_failure() {
    for ending in ["\n", "\r\n", "\r"] {
        let xml = format!("<testsuite><testcase name='a'><failure>one{ending}two</failure></testcase></testsuite>");
        assert_eq!(read_text(&xml).unwrap().cases[0].output, "one\ntwo");
    }
}

#[test]
fn every_encoding_gives_the_same_name() {
    let xml = "<testsuite>\r\n<testcase classname='A' name='café “x”'/></testsuite>";
    let utf16 = |unit: fn(u16) -> [u8; 2]| format!("\u{feff}{xml}").encode_utf16().flat_map(unit).collect();
    let windows = b"<?xml version='1.0' encoding='windows-1252'?><testsuite><testcase classname='A' name='caf\xe9 \x93x\x94'/></testsuite>".to_vec();
    for bytes in [format!("\u{feff}{xml}").into_bytes(), utf16(u16::to_le_bytes), utf16(u16::to_be_bytes), windows] {
        assert_eq!(read_text(&decode(&bytes)).unwrap().cases[0].id, "A::café “x”");
    }
}

const PIECES: &str = concat!(
    r#"(</?(testsuites?|testcase|failure|error|skipped|flakyFailure|rerunError|system-out|property)"#,
    r#"( (name|classname|file|time|tests|failures|timestamp|message|value)="(é|::|\.|/|\[|\]| > |&#x0;|&|-1|1e999|4294967295|NaN|Test|a.py|\$){0,4}"){0,4}/?>"#,
    r#"|<!\[CDATA\[|\]\]>|&amp;|é){0,8}"#
);

proptest::proptest! {
    #![proptest_config(crate::model::seed::property_config())]
    #[test]
    fn no_damage_to_a_file_makes_it_panic(
        runner in "(bun|go-junit-report|gotestsum|jest|nextest|pytest|surefire|vitest)",
        pieces in PIECES,
        at: proptest::sample::Index,
        stray: Option<u8>,
    ) {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/junit/{runner}.xml"));
        let mut bytes = std::fs::read(path).unwrap();
        let seams: Vec<_> = (0..bytes.len()).filter(|&at| b"<\"".contains(&bytes[at])).collect();
        bytes.splice(*at.get(&seams)..*at.get(&seams), pieces.bytes().chain(stray));
        let closed = format!("<testsuite>{}</testsuite>", pieces.replace("</", "<").replace("\">", "\"/>"));
        for text in [decode(&bytes), closed.into()] {
            match read_text(&text) {
                Ok(results) => assert!(results.cases.iter().all(|case| names::spellings(&case.id).contains(&case.id))),
                Err(why) => assert!(!why.is_empty()),
            }
        }
    }
}
