//! The changes to Go's standard library that stand in for the probe, which cannot load into a Go binary.
//!
//! They exist only in a build overlay. Each edit stays on its line and calls a hook that does nothing without a plan.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crate::model::Kind;

const ADDED: [(&str, &str); 8] = [
    ("runtime/deflake.go", include_str!("overlay/runtime.go")),
    ("syscall/deflake.go", include_str!("overlay/syscall.go")),
    ("time/deflake.go", include_str!("overlay/time.go")),
    ("os/deflake.go", include_str!("overlay/os.go")),
    ("testing/deflake_identity.go", include_str!("overlay/testing_identity.go")),
    ("testing/deflake_pair.go", include_str!("overlay/testing_pair.go")),
    ("testing/deflake_resources.go", include_str!("overlay/testing_resources.go")),
    ("testing/deflake_time.go", include_str!("overlay/testing_time.go")),
];

enum Edit {
    /// Runs this first in the function whose declaration starts so.
    First(&'static str, &'static str),
    /// Replaces each occurrence. `$0` is the old text.
    Replace(&'static str, &'static str),
    /// The first edit, or else the second in another file.
    Moved(&'static Edit, &'static str, &'static Edit),
}
use Edit::{First, Moved, Replace};

/// What a hunt cannot do without an edit.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Hooks,
    /// What tests share is not seen in full, so it counts as unknown.
    Footprints,
    Condition(Kind),
    /// Less is provoked or replayed, in this way.
    Part(&'static str),
}
use Loss::{Condition, Footprints, Hooks, Part};

const WAKING: Loss = Part("goroutines that wake up are not stalled");
const TIMERS: Loss = Part("some timers are not stalled");

#[rustfmt::skip]
const EDITS: &[(&str, Loss, Edit)] = &[
    ("runtime/runtime2.go", Hooks, Replace("\tgopc      ", "\tdeflake deflakeG; gopc ")),
    // Map order, math/rand and the names of temp files all come from here.
    ("runtime/rand.go", Condition(Kind::Entropy), First("rand()", "if d := &getg().deflake; d.stream != 0 && !d.isBusy { d.stream += 2; return deflakeMix(d.stream) }")),
    ("runtime/alg.go", Part("the order of large maps is not replayed"), Moved(
        &Replace("bootstrapRand()", "deflakeMix(uint64(i))"),
        "internal/runtime/maps/runtime_alg.go", &Replace("bootstrapRand()", "((uint64(i)+1)*0x9e3779b97f4a7c15 ^ 0x94d049bb133111eb)"),
    )),
    ("runtime/proc.go", Hooks, First("newproc(", "fn = deflakeStarting(fn, sys.GetCallerPC()); defer deflakeStarted(sys.GetCallerPC())")),
    ("runtime/time.go", TIMERS, First("timeSleep(", "if ns > 0 && DeflakeSleep != nil && DeflakeSleep(ns) { return }")),
    ("runtime/chan.go", WAKING, Replace("chanrecv(c, elem, true)", "$0; deflakeWoke(sys.GetCallerPC())")),
    ("runtime/select.go", WAKING, Replace("return casi, recvOK", "if block { deflakeWoke(sys.GetCallerPC()) }; $0")),
    ("runtime/debug.go", Condition(Kind::Cpus), First("NumCPU(", "if cpus := deflakeCPUs(); cpus > 0 { return cpus }")),
    ("runtime/debug.go", Condition(Kind::Cpus), First("GOMAXPROCS(", "deflakeCPUs()")),
    ("syscall/syscall_unix.go", Footprints, First("Bind(", "if DeflakeBind != nil { defer DeflakeBind(fd, sa) }")),
    ("syscall/syscall_unix.go", Footprints, First("Connect(", "if DeflakeConnect != nil { if err := DeflakeConnect(sa); err != nil { return err } }")),
    ("time/time.go", Condition(Kind::Clock), First("Now()", "return deflakeNow().deflakeMoved() }; func deflakeNow() Time {")),
    ("time/time.go", TIMERS, Replace("return subMono(runtimeNano()", "defer deflakeMeasuring(); $0")),
    ("time/sleep.go", TIMERS, First("NewTimer(", "d, _ = deflakeTimer(d, nil)")),
    ("time/sleep.go", TIMERS, First("AfterFunc(", "d, f = deflakeTimer(d, f)")),
    ("time/tick.go", TIMERS, First("NewTicker(", "deflakeTimer(d, nil)")),
    ("time/zoneinfo.go", Condition(Kind::Zone), Replace("localOnce.Do(initLocal)", "if DeflakeZone != nil { DeflakeZone() }; $0")),
    ("os/dir.go", Condition(Kind::Listing), Replace("f.readdir(", "f.deflakeReaddir(")),
    ("os/env.go", Condition(Kind::Locale), First("Getenv(", r#"deflakeUsing("getenv", key)"#)),
    ("os/env.go", Condition(Kind::Locale), First("LookupEnv(", r#"deflakeUsing("getenv", key)"#)),
    ("os/env.go", Part("changes to the environment are not seen"), First("Setenv(", r#"deflakeUsing("setenv", key)"#)),
    ("os/env.go", Part("changes to the environment are not seen"), First("Unsetenv(", r#"deflakeUsing("setenv", key)"#)),
    ("os/exec.go", Footprints, First("StartProcess(", r#"deflakeUsing("start", name)"#)),
    ("os/file.go", Footprints, First("OpenFile(", "deflakeOpening(name, flag)")),
    ("os/file.go", Footprints, First("Mkdir(", r#"deflakeUsing("mkdir", name)"#)),
    ("os/file.go", Part("changes of folder are not seen"), First("Chdir(", r#"deflakeUsing("chdir", dir)"#)),
    ("os/file.go", Footprints, First("Rename(", r#"deflakeUsing("move", oldpath+"\x00"+newpath)"#)),
    ("os/file_unix.go", Footprints, First("Remove(", r#"deflakeUsing("write", name)"#)),
    ("os/file_unix.go", Footprints, First("Link(", r#"deflakeUsing("create", newname)"#)),
    ("os/file_unix.go", Footprints, First("Symlink(", r#"deflakeUsing("create", newname)"#)),
    ("os/path.go", Footprints, First("RemoveAll(", r#"deflakeUsing("write", path)"#)),
    ("os/stat.go", Part("some reads of files are not seen"), First("Stat(", r#"deflakeUsing("read", name)"#)),
    ("testing/testing.go", Hooks, First("(t *T) Parallel(", "if t.deflakeStaysSerial() { return }")),
    ("testing/match.go", Condition(Kind::Repeat), First("(m *matcher) fullName(", "m.deflakeForget(c, subname)")),
];

#[derive(Default)]
pub struct Changes {
    /// The new text of each file.
    pub files: BTreeMap<PathBuf, String>,
    /// Each with a file that an edit did not fit.
    pub losses: BTreeMap<Loss, &'static str>,
}

/// Makes the edits that fit this version of Go, but none to the files in `refused`.
pub fn changes(goroot: &Path, refused: &[PathBuf]) -> Changes {
    let (source, mut changes) = (goroot.join("src"), Changes::default());
    for (name, loss, edit) in EDITS {
        let tries = if let Moved(here, other, there) = edit {
            vec![(name, *here), (other, *there)]
        } else {
            vec![(name, edit)]
        };
        let apply = |(name, edit): (&&str, &Edit)| {
            let path = Some(source.join(name)).filter(|path| !refused.contains(path))?;
            let text = changes.files.get(&path).cloned().or_else(|| fs::read_to_string(&path).ok())?;
            Some((path, edit.applied_to(&text)?))
        };
        match tries.into_iter().find_map(apply) {
            Some((path, text)) => _ = changes.files.insert(path, text),
            None => _ = changes.losses.insert(*loss, name),
        }
    }
    // Go 1.25 renamed the field.
    let is_old =
        changes.files.get(&source.join("runtime/runtime2.go")).is_some_and(|text| text.contains("\tsyncGroup "));
    let bubble = if is_old { "syncGroup" } else { "bubble" };
    changes.files.extend(ADDED.map(|(name, text)| (source.join(name), text.replace("BUBBLE", bubble))));
    changes
}

impl Loss {
    pub fn describe(self) -> String {
        match self {
            Hooks => "there are no hooks".to_owned(),
            Footprints => "trials do not overlap".to_owned(),
            Condition(kind) => format!("the {kind} condition is not available"),
            Part(what) => what.to_owned(),
        }
    }
}

impl Edit {
    fn applied_to(&self, text: &str) -> Option<String> {
        match *self {
            First(function, code) => {
                let start = text.find(&format!("\nfunc {function}"))?;
                let (head, body) = text.split_at(start + text[start..].find("{\n")? + 1);
                Some(format!("{head} {code}{body}"))
            }
            Replace(old, new) => text.contains(old).then(|| text.replace(old, &new.replace("$0", old))),
            Moved(..) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_edit_keeps_the_lines_and_is_refused_where_it_does_not_fit() {
        let source = "package os\n\nfunc Stat(name string) error {\n\treturn nil\n}\n";
        let edited = First("Stat(", "note(name)").applied_to(source).unwrap();
        assert_eq!(edited, source.replace("error {", "error { note(name)"));
        assert_eq!(First("Lstat(", "note(name)").applied_to(source), None);
    }

    #[test]
    fn a_function_that_has_gone_costs_only_its_own_ability() {
        let goroot = tempfile::tempdir().unwrap();
        let mut sources = BTreeMap::<&str, String>::new();
        for (name, _, edit) in EDITS.iter().filter(|(name, ..)| *name != "os/dir.go") {
            let (name, edit) = if let Moved(_, other, there) = edit { (other, *there) } else { (name, edit) };
            let text = if let First(start, _) | Replace(start, _) = edit { start } else { "" };
            sources.entry(name).or_default().push_str(&format!("\nfunc {text} {{\n}}\n"));
        }
        for (name, text) in sources {
            let path = goroot.path().join("src").join(name);
            fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, text)).unwrap();
        }
        assert_eq!(Vec::from_iter(changes(goroot.path(), &[]).losses), [(Condition(Kind::Listing), "os/dir.go")]);
    }
}
