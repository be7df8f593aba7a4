//! Runs CoreDNS, and asks it questions.

use std::{fs, net::UdpSocket, process::Command, time::Duration};

use tempfile::TempDir;

use super::{Process, eventually, free_port};

pub struct DnsServer {
    pub port: u16,
    _process: (Process, TempDir),
}

impl DnsServer {
    /// Starts a server on every address, which resolves `names` to `address`.
    pub fn start(address: &str, names: &str) -> Self {
        let (home, port) = (TempDir::new().unwrap(), free_port());
        let config = format!(".:{port} {{\n hosts none {{\n {address} {names}\n }}\n}}\n");
        fs::write(home.path().join("Corefile"), config).unwrap();
        let process = Process::start(Command::new("coredns").current_dir(&home));
        eventually("CoreDNS", || resolve(port, names.split(' ').next().unwrap()), |it| it == address);
        Self { port, _process: (process, home) }
    }
}

/// Asks the server on this port of loopback for a name's IPv4 address. Returns `none` if it does not answer.
pub fn resolve(port: u16, name: &str) -> String {
    let labels = name.split('.').flat_map(|it| [&[it.len() as u8], it.as_bytes()].concat());
    let question = [&[0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0], &*labels.collect::<Vec<_>>(), &[0, 0, 1, 0, 1]].concat();
    let (socket, mut answer) = (UdpSocket::bind("127.0.0.1:0").unwrap(), [0; 512]);
    socket.set_read_timeout(Some(Duration::from_secs(1))).unwrap();
    socket.send_to(&question, ("127.0.0.1", port)).unwrap();
    let len = socket.recv(&mut answer);
    len.map_or("none".to_owned(), |len| answer[len - 4..len].iter().map(u8::to_string).collect::<Vec<_>>().join("."))
}
