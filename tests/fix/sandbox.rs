use super::*;

#[test]
fn a_snapshot_has_only_committed_files() {
    let project = shop("");
    project.write("src/lib.rs", "#[test]\nfn is_clean() { assert!(!std::path::Path::new(\".env\").exists()); }\n");
    project.commit();
    project.write(".env", "PASSWORD=hunter2\n");
    project.write("src/lib.rs", "this does not compile");
    let before = state(&project);
    assert_eq!(project.hunt("--lib --runs 2 --plain --snapshot", 0).named("passed"), ["is_clean"]);
    let older = project.hunt("--lib --runs 4 --snapshot HEAD~1", 1);
    assert_eq!(older.0["commit"].as_str().unwrap(), project.shell("git rev-parse HEAD~1").stdout.trim());
    assert_eq!(state(&project), before);
    assert!(!project.root.join("target/debug").exists());
}

#[test]
#[cfg(target_os = "linux")]
fn with_no_network_a_test_has_a_loopback_of_its_own() {
    if !std::process::Command::new("unshare").args(["-rn", "true"]).status().is_ok_and(|status| status.success()) {
        return eprintln!("skipped: this machine allows no network namespace");
    }
    let outside = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let project = Project::rust(&format!(
        "use std::net::*;\n#[test]\nfn is_cut_off() {{\n    assert!(TcpStream::connect(\"{}\").is_err());\n    \
         let own = TcpListener::bind(\"127.0.0.1:0\").unwrap();\n    TcpStream::connect(own.local_addr().unwrap()).unwrap();\n}}\n",
        outside.local_addr().unwrap()
    ));
    // Connections that nobody accepts fill the backlog, and then `connect` hangs.
    std::thread::spawn(move || outside.incoming().for_each(drop));
    project.hunt("--lib --runs 2 --plain --no-network", 0);
    let not_as_root = "unshare --map-user=1000 --map-group=1000 cargo-deflake --lib --runs 2 --plain --no-network";
    assert!(!project.shell(not_as_root).exits(0).stdout.contains("the probe cannot load"));
    project.hunt("--lib --runs 2 --plain --no-explain", 3);
}
