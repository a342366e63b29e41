//! Fork servers: one pytest for each recent hash seed and zone, which has collected and gives each trial a copy of itself.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Sender, TryRecvError};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::json;

use super::invocation::{Invocation, write_plan};
use crate::locks::Locked;
use crate::{probe, sys};

/// Several searches run at once, and the proof of each may compare two seeds.
const LEAST_KEPT: usize = 8;
const PATIENCE: Duration = Duration::from_secs(300);

/// What is fixed before the tests are imported.
#[derive(Clone, PartialEq)]
pub struct Start {
    pub hash_seed: u64,
    pub zone: Option<String>,
}

/// `None` once it has failed to start.
type Slot = Arc<OnceLock<Option<Arc<Server>>>>;

pub struct Servers {
    library: PathBuf,
    most: usize,
    /// The latest used is last.
    recent: Mutex<Vec<(Start, Slot)>>,
}

/// Dropping it ends the process.
pub struct Server {
    socket: PathBuf,
    keeper: Option<(Sender<()>, JoinHandle<()>)>,
    _folder: tempfile::TempDir,
}

impl Servers {
    pub fn new(library: &Path, jobs: usize) -> Servers {
        Servers { library: library.to_owned(), most: LEAST_KEPT.max(jobs.div_ceil(2)), recent: Mutex::default() }
    }

    /// `None` if the trial must start a process of its own, which then also shows what is wrong.
    pub fn get(&self, invocation: &Invocation, start: &Start) -> Result<Option<Arc<Server>>> {
        let mut recent = self.recent.locked();
        let known = recent.iter().position(|(other, _)| other == start);
        let slot = known.map_or_else(Slot::default, |at| recent.remove(at).1);
        recent.push((start.clone(), Arc::clone(&slot)));
        let _oldest = (recent.len() > self.most).then(|| recent.remove(0));
        drop(recent);
        let server = slot.get_or_init(|| Server::start(invocation, start, &self.library).ok().map(Arc::new));
        sys::check_interrupt()?;
        Ok(server.clone().filter(|server| server.is_running()))
    }
}

impl Server {
    fn start(invocation: &Invocation, start: &Start, library: &Path) -> Result<Server> {
        let folder = tempfile::tempdir_in(&invocation.home)?;
        let socket = folder.path().join("s");
        let files = write_plan(folder.path(), json!({ "mode": "serve", "socket": socket }))?;
        let mut command = invocation.command(start.hash_seed, &files.0, true);
        command.envs(start.zone.iter().map(|zone| ("TZ", zone)));
        command.envs(sys::TEMP_VARIABLES.map(|name| (name, folder.path())));
        // The probe lies idle until a copy attaches it to its trial's arena.
        probe::preload(command.stdout(Stdio::piped()).stderr(Stdio::piped()), library);
        let (stop, stopped) = mpsc::channel();
        let keep = move || {
            let Ok(mut child) = sys::spawn(&mut command) else { return };
            while stopped.try_recv() == Err(TryRecvError::Empty) && matches!(child.pump(&mut |_, _| {}), Ok(false)) {}
        };
        let server = Server { socket, keeper: Some((stop, std::thread::spawn(keep))), _folder: folder };
        let started = Instant::now();
        while !server.socket.exists() {
            sys::check_interrupt()?;
            anyhow::ensure!(server.is_running() && started.elapsed() < PATIENCE, "the server did not start");
            std::thread::sleep(Duration::from_millis(2));
        }
        Ok(server)
    }

    fn is_running(&self) -> bool {
        self.keeper.as_ref().is_some_and(|(_, thread)| !thread.is_finished())
    }

    pub fn fork(self: Arc<Server>, command: &Command) -> std::io::Result<sys::Child> {
        sys::fork(&self.socket, command, Arc::clone(&self))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.keeper.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}
