//! A child that a server forks for us, in place of a new process.
//!
//! We send one line of JSON, with the child's variables and the paths of its outputs. The child starts a session,
//! sends `+` and its id, and runs once we answer. The server sends `=` and the child's wait status, and reaps it when
//! we hang up.

use std::collections::BTreeMap;
use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitStatus};

use super::{Child, Parent};

pub struct Connection {
    stream: UnixStream,
    status: Option<ExitStatus>,
    _server: Box<dyn Send>,
}

/// Only the variables of `command` are used. `server` is kept for as long as the child is.
pub fn fork(socket: &Path, command: &Command, server: impl Send + 'static) -> io::Result<Child> {
    let (mut stream, pipes) = (UnixStream::connect(socket)?, [io::pipe()?, io::pipe()?]);
    let outputs = pipes.each_ref().map(|(_, writer)| crate::sys::path_of_descriptor(writer.as_raw_fd()));
    let variables = command.get_envs().filter_map(|(name, value)| Some((name.to_str()?, value?.as_encoded_bytes())));
    let request = serde_json::json!({ "variables": BTreeMap::from_iter(variables), "outputs": outputs });
    stream.write_all(format!("{request}\n").as_bytes())?;
    let id = receive(&mut stream, b'+')?.cast_unsigned();
    let (mut answer, end) = (stream.try_clone()?, stream.try_clone()?.into());
    let connection = Connection { stream, status: None, _server: Box::new(server) };
    let child = Child::new(id, pipes.map(|(reader, _)| Some(reader.into())), Some(end), Parent::Server(connection));
    answer.write_all(b"+")?;
    answer.set_nonblocking(true)?;
    Ok(child)
}

fn receive(stream: &mut UnixStream, expected: u8) -> io::Result<i32> {
    let mut message = [0; 5];
    match (stream.read_exact(&mut message), message) {
        (Ok(()), [kind, number @ ..]) if kind == expected => Ok(i32::from_ne_bytes(number)),
        (Err(error), _) if error.kind() == ErrorKind::WouldBlock => Err(error),
        _ => Err(io::Error::other("the fork server has gone")),
    }
}

impl Connection {
    /// A server that has gone counts as a child that was killed, as it will be.
    pub fn status(&mut self) -> io::Result<Option<ExitStatus>> {
        if self.status.is_none() {
            self.status = match receive(&mut self.stream, b'=') {
                Err(error) if error.kind() == ErrorKind::WouldBlock => None,
                status => Some(ExitStatus::from_raw(status.unwrap_or(libc::SIGKILL))),
            };
        }
        Ok(self.status)
    }

    pub fn wait(&mut self) -> io::Result<ExitStatus> {
        self.stream.set_nonblocking(false)?;
        Ok(self.status()?.unwrap_or_default())
    }
}
