//! The language server, over the wire and in Neovim.

use std::io::BufReader;
use std::process::{Child, ChildStdout, Command, Stdio};

use lsp_server::{Message, Notification, Request};
use serde_json::{Value, json};

use super::{DEFLAKE, Project, SLEEP, is_installed, repository, run};

struct Editor {
    server: Child,
    replies: BufReader<ChildStdout>,
    uri: String,
}

impl Editor {
    fn start(project: &Project, file: &str) -> Self {
        let mut server = Command::new(DEFLAKE).arg("lsp").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let replies = BufReader::new(server.stdout.take().unwrap());
        let uri = format!("file://{}", project.path(file).display()).replace(" café", "%20caf%C3%A9");
        let mut editor = Self { server, replies, uri };
        editor.ask("initialize", json!({ "capabilities": {} }));
        editor.tell("initialized", json!({}));
        editor
    }

    fn send(&mut self, message: Message) {
        message.write(self.server.stdin.as_mut().unwrap()).unwrap();
    }

    fn tell(&mut self, method: &str, params: Value) {
        self.send(Notification::new(method.to_owned(), params).into());
    }

    fn ask(&mut self, method: &str, params: Value) -> Value {
        self.send(Request::new(1.into(), method.to_owned(), params).into());
        self.hear()
    }

    fn hear(&mut self) -> Value {
        serde_json::to_value(Message::read(&mut self.replies).unwrap().expect("the server ended")).unwrap()
    }

    fn open(&mut self, text: &str) -> Value {
        self.tell("textDocument/didOpen", json!({ "textDocument": { "uri": self.uri, "version": 1, "text": text } }));
        self.hear()["params"].take()
    }

    /// The rules of the diagnostics after the text is replaced.
    fn retype(&mut self, text: &str) -> Vec<Value> {
        let document = json!({ "uri": self.uri, "version": 2 });
        self.tell("textDocument/didChange", json!({ "textDocument": document, "contentChanges": [{ "text": text }] }));
        self.hear()["params"]["diagnostics"].as_array().unwrap().iter().map(|found| found["code"].clone()).collect()
    }

    fn quit(mut self) {
        self.ask("shutdown", Value::Null);
        self.tell("exit", Value::Null);
        assert!(self.server.wait().unwrap().success());
    }
}

#[test]
fn unsaved_text_gets_utf16_positions_and_a_suppression_in_its_own_style() {
    let project = Project::with(&[]);
    let mut editor = Editor::start(&project, "test_a.py");
    let range =
        editor.open("def test_a():\r\n\tassert_equal(\r\n\t\tf('é📦'), date.today())\r\n")["diagnostics"][0]["range"]
            .take();
    assert_eq!(range, json!({ "start": { "line": 2, "character": 12 }, "end": { "line": 2, "character": 24 } }));
    let reply = editor.ask("textDocument/codeAction", json!({ "textDocument": { "uri": editor.uri }, "range": range }));
    let edit = &reply["result"][0]["edit"]["changes"][&editor.uri][0];
    assert_eq!(edit["newText"], "\t# deflake: allow(real-clock) TODO: say why this cannot flake\r\n");
    assert_eq!(edit["range"]["start"], json!({ "line": 1, "character": 0 }));
    editor.quit();
}

#[test]
fn a_safe_repair_is_the_first_quick_fix() {
    let rust = |limit| {
        format!(
            "const SOON: Duration = Duration::from_millis(5);\n#[test] fn a() {{ rx.recv_timeout({limit}).unwrap(); }}"
        )
    };
    for (file, text, repaired) in [
        ("tests/a.rs", rust("Duration::from_millis(5)"), Some(rust("Duration::from_secs(10)"))),
        ("tests/a.rs", rust("SOON"), None),
        ("a.test.js", "\nit('é', () => f(50), 50)".into(), Some("\nit('é', () => f(50), 10_000)".into())),
        ("test_a.py", "\r\n@pytest.mark.flaky\r\ndef test_a(): pass".into(), Some("\r\ndef test_a(): pass".into())),
        ("test_a.py", "def test_a(start):\n assert time.time() - start < 0.1".into(), None),
    ] {
        let project = Project::with(&[]);
        let mut editor = Editor::start(&project, file);
        let range = editor.open(&text)["diagnostics"][0]["range"].take();
        let reply =
            editor.ask("textDocument/codeAction", json!({ "textDocument": { "uri": editor.uri }, "range": range }));
        let edit = &reply["result"][0]["edit"]["changes"][&editor.uri][0];
        let offset = |end: &str| {
            let number = |key: &str| edit["range"][end][key].as_u64().unwrap() as usize;
            let line: usize = text.split_inclusive('\n').take(number("line")).map(str::len).sum();
            line + text[line..].chars().take(number("character")).map(char::len_utf8).sum::<usize>()
        };
        let edited = [&text[..offset("start")], edit["newText"].as_str().unwrap(), &text[offset("end")..]].concat();
        assert_eq!((reply["result"][0]["isPreferred"] == true).then_some(edited), repaired, "{text}");
        editor.quit();
    }
}

#[test]
fn half_typed_code_adds_nothing_and_odd_messages_do_no_harm() {
    let project = Project::with(&[]);
    let mut editor = Editor::start(&project, "tests/a.rs");
    editor.open(SLEEP);
    let poll = "#[test] fn b() { while !done() { std::thread::sleep(Duration::from_millis(9)); } }";
    for typed in 0..=poll.len() {
        assert_eq!(editor.retype(&format!("{SLEEP}{}", &poll[..typed])), ["fixed-sleep"], "{}", &poll[..typed]);
    }
    editor.tell("textDocument/didChange", json!([1]));
    editor.tell("textDocument/didOpen", json!({ "textDocument": { "uri": "untitled:1", "text": SLEEP } }));
    assert_eq!(editor.ask("textDocument/hover", json!({}))["error"]["code"], -32601);
    editor.quit();
}

#[test]
fn broken_settings_are_shown_once_and_their_repair_is_picked_up() {
    let project = Project::with(&[("deflake.toml", "[lint]\nexclud = []")]);
    let mut editor = Editor::start(&project, "tests/a.rs");
    assert!(editor.open(SLEEP)["message"].as_str().unwrap().contains("unknown field `exclud`"));
    assert_eq!(editor.hear()["params"]["diagnostics"], json!([]));
    assert_eq!(editor.retype(SLEEP), [""; 0]);
    project.write("deflake.toml", "");
    assert_eq!(editor.retype(SLEEP), ["fixed-sleep"]);
    editor.quit();
}

#[test]
fn neovim_shows_a_diagnostic_and_clears_it() {
    if !is_installed("nvim") {
        return;
    }
    let project = Project::with(&[("tests/a.rs", &SLEEP.replace("    std", "    send(\"é📦\"); std"))]);
    let mut neovim = Command::new("nvim");
    neovim.args(["--headless", "--clean", "-n", "-l"]).arg(repository().join("tests/lint/neovim.lua")).arg(DEFLAKE);
    let ran = run(neovim.current_dir(project.path("")).env("XDG_STATE_HOME", project.0.path()), "");
    assert_eq!(
        (ran.code, &*ran.out),
        (0, "fixed-sleep std::thread::sleep(Duration::from_millis(50))\n"),
        "{}",
        ran.err
    );
}
