//! `explain --log URL` against stand-ins for the forges' Actions API.

use std::sync::mpsc;

use serde_json::json;

use super::fake_github::{Fault, GitHub, refusal};
use super::server::{Response, serve};
use super::{Checkout, POLLUTED_SUITE};

const LOG: &str = "\u{feff}2026-06-01T02:00:00.0000000Z running 2 tests\r\n\
                   2026-06-01T02:00:00.0000000Z test discount ... ok\r\n\
                   2026-06-01T02:00:00.0000000Z test totals ... FAILED\r\n\
                   2026-06-01T02:00:00.0000000Z test result: FAILED. 1 passed; 1 failed; 0 ignored\r\n";

fn project(url: &str, kind: &str) -> Checkout {
    let checkout = Checkout::of_forge(url, kind, "");
    checkout.write_crate(".", POLLUTED_SUITE);
    checkout.commit();
    checkout
}

#[test]
fn the_failed_job_of_a_run_is_fetched_and_its_storage_gets_no_token() {
    let github = GitHub::start();
    let (seen, requests) = mpsc::channel();
    let storage = serve(move |request| (seen.send(request), Response::new(200, LOG)).1);
    let job =
        |id, conclusion| json!({ "id": id, "name": "test", "conclusion": conclusion, "head_sha": "a".repeat(40) });
    let jobs = json!({ "total_count": 2, "jobs": [job(8, "success"), job(9, "failure")] });
    github.state().faults = vec![
        Fault::always(("GET", "/actions/runs/7/jobs"), Response::new(200, jobs)),
        Fault::always(
            ("GET", "/actions/jobs/9/logs"),
            Response::new(302, "").with("location", format!("{storage}/log")),
        ),
        Fault::always(("GET", "/actions/jobs/5"), Response::new(200, job(5, "failure"))),
        Fault::always(("GET", "/actions/jobs/5/logs"), refusal(410, "Gone")),
    ];
    let checkout = project(&github.url, "github");
    let explain =
        |server: &str, page| checkout.deflake(&format!("explain --log {server}/acme/shop/actions/runs/{page}"));

    explain(&storage, "7").exits(2).says("only a run or job of the project's forge");
    explain(&github.url, "7/job/5").exits(2).says("it has expired");
    assert!(requests.try_recv().is_err());
    explain(&github.url, "7").exits(1).says("polluted").says("aaaaaaa");
    assert!(!requests.try_recv().unwrap().headers.contains_key("authorization"));
}

#[test]
fn giteas_page_numbers_are_turned_into_ids_and_forgejo_is_read_beside_the_page() {
    let url = serve(|request| {
        let item =
            |id, page| json!({ "id": id, "html_url": format!("http://127.0.0.1/acme/shop/actions/runs/{page}") });
        match request.path.trim_start_matches("/api/v1/repos") {
            "/acme/shop/actions/runs" => {
                Response::new(200, json!({ "total_count": 2, "workflow_runs": [item(70, "7"), item(80, "8")] }))
            }
            "/acme/shop/actions/runs/70/jobs" => {
                Response::new(200, json!({ "total_count": 2, "jobs": [item(90, "7/jobs/0"), item(91, "7/jobs/1")] }))
            }
            "/acme/shop/actions/jobs/91/logs" | "/acme/shop/actions/runs/3/jobs/0/logs" => Response::new(200, LOG),
            "/acme/shop/actions/runs/80/jobs" => {
                Response::new(200, json!([{ "id": 5, "status": "success" }, { "id": 91, "status": "failure" }]))
            }
            "/acme/shop/actions/runs/4/jobs/0/attempt/2/logs" => Response::new(200, LOG),
            _ => refusal(404, "Not Found"),
        }
    });
    let checkout = project(&url, "forgejo");
    for page in ["7/jobs/1", "3/jobs/0", "8", "8/jobs/1", "4/jobs/0/attempt/2"] {
        checkout.deflake(&format!("explain --log {url}/acme/shop/actions/runs/{page}")).exits(1).says("polluted");
    }
}
