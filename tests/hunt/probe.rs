use std::fs;

use crate::support::Project;

const ONCE: &str = "--runs 1 --plain --lib --without order,leftover --no-explain";

#[track_caller]
fn assert_clean(project: &Project, own: &[&str]) {
    let names = fs::read_dir(&project.root).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let is_expected = |name: &str| {
        ["Cargo.lock", "Cargo.toml", "out", "src", "target", ".deflake"].iter().chain(own).any(|known| *known == name)
    };
    assert_eq!(names.filter(|name| !is_expected(name)).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn what_any_libc_call_makes_is_removed() {
    let project = Project::rust(
        r#"
        use std::ffi::{c_char, CStr, CString};
        type Path = *const c_char;
        const HERE: i32 = -100;
        extern "C" {
            fn creat(path: Path, mode: u32) -> i32;
            fn creat64(path: Path, mode: u32) -> i32;
            fn fopen(path: Path, mode: Path) -> usize;
            fn freopen(path: Path, mode: Path, file: usize) -> usize;
            fn mkstemp(template: *mut c_char) -> i32;
            fn mkostemp64(template: *mut c_char, flags: i32) -> i32;
            fn mkostemps(template: *mut c_char, suffix: i32, flags: i32) -> i32;
            fn mkdtemp(template: *mut c_char) -> usize;
            fn mkfifo(path: Path, mode: u32) -> i32;
            fn mkfifoat(folder: i32, path: Path, mode: u32) -> i32;
            fn mknod(path: Path, mode: u32, device: u64) -> i32;
            fn mknodat(folder: i32, path: Path, mode: u32, device: u64) -> i32;
            fn linkat(target_folder: i32, target: Path, folder: i32, path: Path, flags: i32) -> i32;
            fn symlinkat(target: Path, folder: i32, path: Path) -> i32;
            fn syscall(number: i64, ...) -> i64;
            fn posix_spawn_file_actions_init(actions: *mut [u64; 10]) -> i32;
            fn posix_spawn_file_actions_addopen(actions: *mut [u64; 10], fd: i32, path: Path, flags: i32, mode: u32) -> i32;
            fn posix_spawnp(id: *mut i32, program: Path, actions: *const [u64; 10], how: usize, arguments: *const Path, variables: *const Path) -> i32;
            fn waitpid(id: i32, status: usize, options: i32) -> i32;
        }
        fn template(text: &CStr) -> *mut c_char { CString::from(text).into_raw() }
        #[test] fn files() { unsafe {
            assert!(creat(c"creat".as_ptr(), 0o600) >= 0 && creat64(c"creat64".as_ptr(), 0o600) >= 0);
            assert_ne!(freopen(c"freopen".as_ptr(), c"w".as_ptr(), fopen(c"/dev/null".as_ptr(), c"r".as_ptr())), 0);
            assert_eq!(linkat(HERE, c"creat".as_ptr(), HERE, c"linkat".as_ptr(), 0), 0);
            assert_eq!(symlinkat(c"through-link".as_ptr(), HERE, c"symlinkat".as_ptr()), 0);
            std::fs::write("symlinkat", "").unwrap();
        } }
        #[test] fn random_names() { unsafe {
            assert!(mkstemp(template(c"mkstempXXXXXX")) >= 0 && mkostemp64(template(c"mkostempXXXXXX"), 0) >= 0);
            assert!(mkostemps(template(c"mkostempsXXXXXX.txt"), 4, 0) >= 0 && mkdtemp(template(c"mkdtempXXXXXX")) != 0);
        } }
        #[test] fn nodes() { unsafe {
            assert_eq!(mkfifo(c"mkfifo".as_ptr(), 0o600) | mkfifoat(HERE, c"mkfifoat".as_ptr(), 0o600), 0);
            assert_eq!(mknod(c"mknod".as_ptr(), 0o10600, 0) | mknodat(HERE, c"mknodat".as_ptr(), 0o10600, 0), 0);
            std::os::unix::net::UnixListener::bind("socket").unwrap();
        } }
        #[test] fn by_number() { unsafe {
            let (openat, renameat2) = if cfg!(target_arch = "x86_64") { (257, 316) } else { (56, 276) };
            assert!(syscall(openat, HERE, c"openat".as_ptr(), 0o101, 0o600) >= 0);
            assert!(syscall(openat, HERE, c"draft".as_ptr(), 0o101, 0o600) >= 0);
            assert_eq!(syscall(renameat2, HERE, c"draft".as_ptr(), HERE, c"renameat2".as_ptr(), 1), 0);
        } }
        #[test] fn redirected() { unsafe {
            let (mut actions, mut id, end) = ([0; 10], 0, std::ptr::null());
            posix_spawn_file_actions_init(&mut actions);
            posix_spawn_file_actions_addopen(&mut actions, 1, c"spawn-out".as_ptr(), 0o101, 0o600);
            posix_spawn_file_actions_addopen(&mut actions, 2, c"spawn-err".as_ptr(), 0o101, 0o600);
            assert_eq!(posix_spawnp(&mut id, c"true".as_ptr(), &actions, 0, [c"true".as_ptr(), end].as_ptr(), &end), 0);
            assert_eq!(waitpid(id, 0, 0), id);
        } }
        #[test] fn deep() {
            let mut path = std::path::PathBuf::new();
            for _ in 0..8 {
                path.push("d".repeat(200));
                std::fs::create_dir(&path).unwrap();
            }
            std::fs::write(path.join("draft"), "").unwrap();
            std::fs::rename(path.join("draft"), "from-the-deep").unwrap();
        }"#,
    );
    assert_eq!(project.hunt(ONCE, 0).named("passed").len(), 6);
    assert_clean(&project, &[]);
}

#[test]
fn a_file_is_put_back_however_often_and_by_whatever_it_was_moved() {
    let project = Project::rust(
        r#"#[test] fn by_a_child() {
            std::fs::create_dir("backup").unwrap();
            assert!(std::process::Command::new("mv").args(["a.toml", "backup/"]).status().unwrap().success());
            panic!("early");
        }
        #[test] fn to_and_fro() {
            for _ in 0..20 {
                std::fs::rename("b.toml", "b.bak").unwrap();
                std::fs::rename("b.bak", "b.toml").unwrap();
            }
            std::fs::rename("b.toml", "b.bak").unwrap();
            panic!("early");
        }"#,
    );
    for (test, file) in [("by_a_child", "a.toml"), ("to_and_fro", "b.toml")] {
        project.write(file, "mine");
        project.deflake(&format!("replay {test} --seed 1 --lib")).exits(1).says("early");
        assert_eq!(project.read(file), "mine");
    }
}

#[test]
fn a_file_is_removed_though_reads_have_filled_the_log() {
    // Each test may record 2,000 reads, which these paths make 1.5 MB.
    let readers: String = (0..36).map(|nth| format!("#[test] fn reader_{nth}() {{ look() }}\n")).collect();
    let project = Project::rust(&format!(
        r#"{readers}
        #[cfg(test)] fn look() {{
            let folder = std::path::Path::new("/nonexistent").join("d/".repeat(360));
            (0..2000).for_each(|nth| assert!(!folder.join(nth.to_string()).exists()));
        }}
        #[test] fn writer() {{ std::fs::File::create_new("{}").unwrap(); }}"#,
        "long-enough-not-to-fit-in-a-gap-".repeat(7)
    ));
    assert_eq!(project.hunt(ONCE, 0).named("passed").len(), 37);
    assert_clean(&project, &[]);
}

#[test]
fn a_signal_handler_can_call_hooks_for_the_first_time() {
    // `dlsym` clears the error that `dlerror` reports, so the error survives only if no hook looked anything up.
    let project = Project::rust(
        r#"
        use std::ffi::c_char;
        extern "C" {
            fn signal(number: i32, handler: extern "C" fn(i32)) -> usize;
            fn raise(number: i32) -> i32;
            fn dlsym(handle: usize, name: *const c_char) -> usize;
            fn dlerror() -> usize;
            fn symlink(target: *const c_char, path: *const c_char) -> i32;
            fn rename(from: *const c_char, to: *const c_char) -> i32;
        }
        extern "C" fn handle(_: i32) { unsafe {
            symlink(c"nowhere".as_ptr(), c"draft".as_ptr());
            rename(c"draft".as_ptr(), c"from-handler".as_ptr());
        } }
        #[test] fn signalled() { unsafe {
            signal(10, handle);
            assert_eq!(dlsym(0, c"no_such_symbol".as_ptr()), 0);
            raise(10);
            assert_ne!(dlerror(), 0, "a hook called dlsym");
            std::fs::read_link("from-handler").unwrap();
        } }"#,
    );
    let report = project.hunt(ONCE, 0);
    assert_eq!(report.named("passed"), ["signalled"]);
    assert!(report.test("signalled")["note"].is_null(), "{}", report.test("signalled"));
    assert_clean(&project, &[]);
}
