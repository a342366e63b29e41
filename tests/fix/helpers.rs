//! Agents are shell scripts here, and models are a local server that follows each API's published format.

use std::sync::mpsc::{Receiver, channel};

use serde_json::{Value, json};

use super::*;
use crate::forge::server::{Request, Response, serve};
use crate::support::{DEFLAKE, Ran};

const KEY: &str = "model-key-for-this-test";

fn fix(project: &Project, arguments: &[&str]) -> Ran {
    let mut command = project.command(DEFLAKE);
    command.env("DEFLAKE_MODEL_KEY", KEY).env("GITHUB_TOKEN", "forge-token-for-this-test");
    Ran::of(command.args(["fix", "--out", "out", "--seed", "1"]).args(arguments))
}

fn log(project: &Project) -> String {
    project.read(&format!("out/{}", project.report().test("lines_start_at_one")["fix"]["log"].as_str().unwrap()))
}

/// The last response is repeated.
fn model(mut responses: Vec<Response>) -> (String, Receiver<Request>) {
    let (seen, requests) = channel();
    let url = serve(move |request| {
        let _ = seen.send(request);
        if responses.len() > 1 { responses.remove(0) } else { responses[0].clone() }
    });
    (url, requests)
}

fn answer(evidence: &str, file: &str, search: &str, replace: &str) -> String {
    let edits = json!([{ "file": file, "search": search, "replace": replace }]);
    let answer = json!({ "cause": "polluted", "confidence": 0.9, "evidence": [evidence], "summary": "number from one", "edits": edits });
    format!("Here it is:\n```json\n{answer}\n```")
}

fn cure() -> String {
    answer("right: [1, 2]", "src/lib.rs", FAULT, CURE)
}

fn openai(text: &str) -> Response {
    let choice = json!({ "index": 0, "message": { "role": "assistant", "content": text }, "finish_reason": "stop" });
    Response::new(200, json!({ "id": "chatcmpl-1", "object": "chat.completion", "model": "m", "choices": [choice] }))
}

fn last_message(request: &Request) -> &str {
    request.body["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()
}

#[test]
fn a_refused_answer_goes_back_to_the_model_with_the_reason() {
    let project = hunted_shop("attempts = 5\n");
    let answers = [
        "It is probably the network.".to_owned(),
        answer("connection reset", "src/lib.rs", FAULT, CURE),
        answer("right: [1, 2]", "../Cargo.toml", "a", "b"),
        answer("right: [1, 2]", "src/lib.rs", "assert_eq!(number_lines(2), [1, 2]);", ""),
        cure(),
    ];
    let (url, requests) = model(answers.iter().map(|answer| openai(answer)).collect());
    fix(&project, &["--model-url", &url, "--model", "m"]).exits(0).says("source from src/lib.rs").says("FIXED");
    let requests: Vec<Request> = requests.try_iter().collect();
    assert_eq!((&*requests[0].path, &requests[0].body["model"]), ("/v1/chat/completions", &Value::from("m")));
    assert_eq!(requests[0].headers["authorization"], format!("Bearer {KEY}"));
    let reasons = ["no valid JSON", "not in the failure's output", "reaches outside", "removes an assertion"];
    for (request, reason) in requests[1..].iter().zip(reasons) {
        assert!(last_message(request).contains(reason), "no {reason} in {}", last_message(request));
    }
    assert!(log(&project).contains("Attempt 5") && log(&project).contains("probably the network"));
    assert_eq!(project.read("src/lib.rs"), SHOP);
}

#[test]
fn anthropics_format_works_and_each_failure_of_a_model_has_a_clear_message() {
    let project = hunted_shop("attempts = 1\n");
    let ask = |responses: Vec<Response>| {
        let (url, requests) = model(responses);
        (fix(&project, &["--model-url", &format!("{url}/v1/messages"), "--model", "m"]), requests)
    };
    let error = |status, message: &str| {
        Response::new(status, json!({ "type": "error", "error": { "type": "api_error", "message": message } }))
            .with("retry-after", 0)
    };
    ask(vec![error(429, "slow down")]).0.exits(1).says("answered 429: slow down");
    let (ran, _) = ask(vec![error(500, &format!("no such key: {KEY}"))]);
    assert!(!format!("{:?}{}", ran.exits(1).says("answered 500"), log(&project)).contains(KEY));
    ask(vec![Response::new(200, "")]).0.exits(1).says("not in the API's format");
    let message = json!({ "id": "msg_1", "type": "message", "role": "assistant", "content": [{ "type": "text", "text": cure() }], "stop_reason": "end_turn" });
    let (ran, requests) = ask(vec![error(529, "overloaded"), Response::new(200, message)]);
    ran.exits(0).says("FIXED");
    let request = requests.try_iter().last().unwrap();
    assert_eq!((&*request.headers["x-api-key"], &*request.headers["anthropic-version"]), (KEY, "2023-06-01"));
    assert!(request.body["max_tokens"].is_u64() && request.body["system"].is_string(), "{}", request.body);
}

#[test]
#[cfg(unix)]
fn an_agent_works_in_the_copy_and_is_told_why_it_was_refused() {
    let project = hunted_shop("");
    project.write("../cured.rs", &SHOP.replace(FAULT, CURE));
    let agent = format!(
        "echo \"token [$GITHUB_TOKEN]\"; if grep -q 'edits deflake.s settings'; then cp '{}/../cured.rs' src/lib.rs; else echo > deflake.toml; fi",
        project.root.display()
    );
    let before = state(&project);
    fix(&project, &["--agent", &agent]).exits(0).says("attempt 1 is refused").says("FIXED");
    assert_eq!(state(&project), before);
    assert!(log(&project).contains("token []"), "{}", log(&project));
    fix(&project, &["--agent", "no-such-agent"]).exits(1).says("could not start the agent");
}

#[test]
#[cfg(unix)]
fn an_agent_that_hangs_or_is_interrupted_leaves_the_tree_alone() {
    let project = hunted_shop("");
    let before = state(&project);
    // Its parent is the deflake that this test started.
    fix(&project, &["--apply", "--agent", "echo > src/lib.rs; kill -INT $PPID; tail -f /dev/null"]).exits(130);
    assert_eq!(state(&project), before);
    project.write("deflake.toml", &format!("{QUICK}attempt-timeout = \"200ms\"\n"));
    fix(&project, &["--agent", "tail -f /dev/null"]).exits(1).says("the agent did not finish within");
}

#[test]
fn a_model_is_held_to_a_schema_where_its_api_can_and_a_refusal_or_a_cut_off_is_named() {
    let project = hunted_shop("attempts = 2\nmax-tokens = 9000\n");
    let ask = |responses: Vec<Response>| {
        let (url, requests) = model(responses);
        let ran = fix(&project, &["--model-url", &url, "--model", "m"]);
        (ran, requests.try_iter().map(|request| request.body).collect::<Vec<_>>())
    };
    let reply = |message: Value, reason: &str| {
        Response::new(200, json!({ "choices": [{ "message": message, "finish_reason": reason }] }))
    };
    let unknown = || Response::new(400, json!({ "error": { "message": "unknown parameter" } }));
    let (ran, bodies) =
        ask(vec![unknown(), unknown(), reply(json!({ "content": null, "refusal": "I will not" }), "stop")]);
    ran.exits(1).says("the model declined to answer: I will not");
    let asked =
        |body: &Value| (body["response_format"]["type"] == "json_schema", body["max_completion_tokens"] == 9000);
    assert_eq!(bodies.iter().map(asked).collect::<Vec<_>>(), [(true, true), (false, true), (false, false)]);
    ask(vec![unknown()]).0.exits(1).says("answered 400: unknown parameter");
    let (ran, bodies) = ask(vec![reply(json!({ "content": "{\"cause" }), "length")]);
    ran.exits(1).says("cut off at its length limit; raise `max-tokens`");
    assert_eq!(bodies.len(), 2);
}
