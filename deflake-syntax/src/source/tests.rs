use super::*;
use crate::{Relation, Target};

fn source(path: &str, text: &str) -> Source {
    Source::new(path, text.to_owned())
}

/// The condition under which each check in the text fails.
fn unmet(path: &str, text: &str) -> Vec<String> {
    let source = source(path, text);
    let spell = |check: crate::Check| match check.condition(false, |operand| operand.written().to_owned()) {
        None if check.relation == Relation::DeepEqual => "deep".to_owned(),
        condition => condition.unwrap_or_default(),
    };
    source.code().checks(source.root()).into_iter().map(spell).collect()
}

#[test]
fn a_check_is_read_the_same_in_any_style_and_at_any_depth() {
    let rust =
        "fn a() { run(|| { assert_eq!(*x.lock(), (n as u8), \"m\"); }); assert!(!(a || b)); if n < 2 { panic!() } }";
    assert_eq!(unmet("a.rs", rust), ["*x.lock() != (n as u8)", "(a || b)", "n < 2"]);
    let python = "def a():\n with x:\n  assert k not in d, 'm'\n  self.assertFalse(q.empty())\n assert x is None\n m.assert_called_once()";
    assert_eq!(unmet("a.py", python), ["k in d", "q.empty()", "x is not None", "not m.called"]);
    let go = "func A() {\n if got := f(); got != 1 {\n t.Fatal(got)\n }\n require.Less(t, a, b+1)\n}";
    assert_eq!(unmet("a.go", go), ["got != 1", "a >= b+1"]);
    let script = "test('a', () => { expect(a as B).not.toBe(1); expect(b).toEqual([]); assert.ok(c) })";
    assert_eq!(unmet("a.ts", script), ["a as B === 1", "deep", "!c"]);
}

#[test]
fn a_test_is_found_by_its_frameworks_name() {
    let statements = |path, text, name| {
        let source = source(path, text);
        source.test(name, None).unwrap().statements().iter().map(|it| it.compact()).collect::<Vec<_>>().join(" ")
    };
    let rust = "\u{feff}mod x { #[test]\r\nfn a() { no(); } }\r\nmod y { #[test] fn a() { f()\r\n .g(\"; \"); } }";
    assert_eq!(statements("a.rs", rust, "y::a"), "f().g(\"; \")");
    assert_eq!(statements("a.py", "def test_a(x):\n\t'doc'\n\tf(\n1,\n)\n", "a.py::test_a[1]"), "f(1)");
    assert_eq!(statements("a.go", "func TestA(t *T) {\n\ta := 1\n\tb(a)\n}\n", "TestA/b"), "a:=1 b(a)");
    assert_eq!(statements("a.js", "test('adds up', async () => {\n  await b();\n});", "sums > adds up"), "awaitb()");
}

#[test]
fn only_what_outlives_the_function_is_a_write() {
    let text = "import os, shop\ndef a(p):\n global N\n N = 1\n own = {}\n own['k'] = p.x = 2\n if p:\n  os.environ['K'] = 'v'\n shop.FEES.append(1)";
    let source = source("a.py", text);
    let spell = |write: crate::Write| match write.target {
        Target::Variable(name) | Target::Place(name) | Target::Contents(name) => name.written().to_owned(),
        Target::WorkingFolder => String::new(),
    };
    assert_eq!(Vec::from_iter(source.code().writes(source.root()).into_iter().map(spell)), ["N", "'K'", "shop.FEES"]);
}

#[test]
fn an_edit_takes_the_files_layout_and_must_parse() {
    let source = source("a.rs", "fn a() {\r\n\tb(); // why\r\n\tc();\r\n}\r\n");
    let [first, second] = source.functions().next().unwrap().statements()[..] else { panic!("two statements") };
    let edited = source.edited(&[first.lines_after("if x {\n\ty();\n}"), second.remove()]);
    assert_eq!(edited.unwrap().text, "fn a() {\r\n\tb(); // why\r\n\tif x {\r\n\t\ty();\r\n\t}\r\n}\r\n");
    assert!(source.edited(&[first.replace("let")]).is_none());
    assert!(source.edited(&[first.replace("d()"), first.remove()]).is_none());
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]
    #[test]
    fn no_text_makes_it_panic(text in "(fn a|def a|func a|function a|if |assert |#\\[test]|[(){};:=<'\"\n é]){0,20}") {
        for path in ["a.rs", "a.py", "a.go", "a.js"] {
            let source = source(path, &text);
            for node in source.root().walk() {
                let edit = node.remove();
                assert!(text.get(edit.range).is_some() && node.compact().len() <= text.len());
                assert!(node.head().len() + node.quoted().len() <= 8 * text.len());
            }
            assert!(source.product().len() <= text.len());
        }
    }
}
