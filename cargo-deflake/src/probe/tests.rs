//! Runs programs under the probe, and reads what it recorded.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::{Arena, Entry, Setup, Touch, What, install};
use crate::model::condition::Call;
use crate::model::{Resource, seed};

struct Folder {
    _guard: tempfile::TempDir,
    path: PathBuf,
}

impl Folder {
    fn new() -> Folder {
        let guard = tempfile::tempdir().unwrap();
        let path = guard.path().canonicalize().unwrap();
        fs::create_dir(path.join("temp")).unwrap();
        Folder { _guard: guard, path }
    }

    fn with_caller() -> Folder {
        let folder = Folder::new();
        fs::write(folder.path.join("caller.rs"), include_str!("caller.rs.in")).unwrap();
        let mut rustc = Command::new("rustc");
        assert!(rustc.args(["--edition=2021", "caller.rs"]).current_dir(&folder.path).status().unwrap().success());
        folder
    }

    fn name(&self, file: &str) -> String {
        self.path.join(file).to_str().unwrap().to_owned()
    }

    #[track_caller]
    fn run(&self, command: &mut Command, setup: Setup) -> Vec<Touch> {
        let temp = self.path.join("temp");
        let setup = Setup { temp_folder: Some(&temp), ..setup };
        let arena = Arena::new(&Entry::WholeProcess("test".to_owned()), &setup).unwrap();
        // In a hunt of these tests, the hunt's own probe would write every record a second time.
        command.env_remove("LD_PRELOAD");
        arena.attach(command.current_dir(&self.path), &install(&self.path).unwrap().unwrap());
        let status = command.status().unwrap();
        assert!(status.success(), "{status} from {command:?}");
        arena.touches().unwrap()
    }

    #[track_caller]
    fn call(&self, call: &str, setup: Setup) -> Vec<Touch> {
        self.run(Command::new(self.name("caller")).arg(call), setup)
    }
}

fn observed() -> Setup<'static> {
    Setup { observe: true, ..Setup::default() }
}

#[test]
fn each_edit_is_recorded_once_with_the_length_before_it() {
    let folder = Folder::new();
    let files = ["appended", "emptied", "removed", "replaced", "linked", "read", "temp/own"];
    for (length, file) in files.iter().enumerate() {
        fs::write(folder.path.join(file), "x".repeat(length)).unwrap();
    }
    std::os::unix::fs::symlink("linked", folder.path.join("link")).unwrap();
    let script = "echo >>appended; echo >>appended; :>emptied; rm removed; :>temp/own; mv temp/own replaced; :>link
        cat read >/dev/null";
    let touches = folder.run(Command::new("sh").args(["-ec", script]), Setup::default());
    let edits = touches.into_iter().map(|touch| touch.what).filter(|what| matches!(what, What::Edit { .. }));
    let expected = (0..5).map(|nth| What::Edit { path: folder.name(files[nth]), length: nth as u64 });
    assert_eq!(edits.collect::<Vec<_>>(), expected.collect::<Vec<_>>());
}

#[test]
fn every_way_to_start_a_process_counts_as_a_child() {
    let folder = Folder::with_caller();
    for call in ["execl", "execlp", "execle", "fexecve", "popen", "wordexp", "clone"] {
        assert!(folder.call(call, observed()).iter().any(|touch| matches!(touch.what, What::Child(_))), "{call}");
    }
}

#[test]
fn the_gap_between_two_writes_to_a_terminal_and_the_end_of_a_child_are_recorded() {
    let seen = Vec::from_iter(Folder::with_caller().call("terminal", observed()).into_iter().map(|touch| touch.what));
    assert!(seen.contains(&What::Gap(Call::Write, 1, None)) && seen.contains(&What::Reap), "{seen:?}");
}

#[test]
fn a_call_that_libc_may_lack_works_or_fails_with_enosys() {
    Folder::with_caller().call("openat2", observed());
}

#[test]
fn hooks_fit_on_a_small_signal_stack() {
    let folder = Folder::with_caller();
    let moved = What::Move { from: folder.name("draft"), to: folder.name("final") };
    assert!(folder.call("handler", Setup { locate: true, ..observed() }).iter().any(|touch| touch.what == moved));
}

#[test]
fn reads_that_overflow_are_lost_and_crowd_out_no_change_or_hazard() {
    let folder = Folder::with_caller();
    let touches = folder.call("flood", observed());
    let by = |test| touches.iter().filter(move |touch| touch.test == seed::of_name(test)).map(|touch| &touch.what);
    assert!(by("writer").any(|what| *what == What::Create(folder.name("made"))));
    assert_eq!(by("writer").filter(|what| matches!(what, What::Write(Resource::Path(_)))).count(), 10);
    assert!(by("reader23").any(|what| *what == What::Lost) && by("reader0").all(|what| *what != What::Lost));
    assert!(matches!(touches.last(), Some(Touch { test: 0, what: What::Lost, .. })));
}

#[test]
fn a_path_is_recorded_whole_or_lost() {
    let touches = Folder::with_caller().call("too-deep", Setup::default());
    let created =
        touches.iter().filter_map(|touch| if let What::Create(path) = &touch.what { Some(path) } else { None });
    assert!(created.clone().any(|path| path.len() > 3800));
    assert!(created.clone().all(|path| path.len() < 4096 && path.ends_with(&format!("/{}", "d".repeat(200)))));
    assert!(matches!(touches.last(), Some(Touch { test: 0, what: What::Lost, .. })));
}
