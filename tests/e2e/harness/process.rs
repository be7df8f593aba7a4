//! Runs child processes that end with the test, and prints their output if the test fails.

use std::{
    fs::{self, File},
    process::{Child, Command, Stdio},
    thread,
};

use tempfile::NamedTempFile;

use super::eventually;

const SHOWN_LINES: usize = 60;

pub struct Process {
    name: String,
    child: Child,
    output: NamedTempFile,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let sink = || File::options().append(true).open(output.path()).unwrap();
        let name = command.get_program().to_string_lossy().into_owned();
        let child = command.stdin(Stdio::null()).stdout(sink()).stderr(sink()).spawn();
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot start {name} ({error}); run scripts/test")),
            name,
            output,
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Returns the process's anonymous resident memory, which leaves out its executable.
    pub fn heap_kib(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        status.split("RssAnon:").nth(1).unwrap().split_whitespace().next().unwrap().parse().unwrap()
    }

    /// Returns the number of the process's TCP connections to this port.
    pub fn connections_to(&self, port: u16) -> usize {
        let files = fs::read_dir(format!("/proc/{}/fd", self.id())).unwrap().flatten();
        let sockets: Vec<_> =
            files.filter_map(|it| Some(fs::read_link(it.path()).ok()?.to_str()?.to_owned())).collect();
        let table = fs::read_to_string(format!("/proc/{}/net/tcp", self.id())).unwrap();
        let rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        rows.filter(|row| {
            row[2].ends_with(&format!(":{port:04X}")) && sockets.contains(&format!("socket:[{}]", row[9]))
        })
        .count()
    }

    /// Returns what the process has written to stdout and stderr so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.output.path()).unwrap()).into_owned()
    }

    pub fn output_file(&self) -> &std::path::Path {
        self.output.path()
    }

    /// Waits for a complete line of output that contains `text`, and returns the first such line.
    #[track_caller]
    pub fn await_line(&self, text: &str) -> String {
        let find =
            || self.output().split_inclusive('\n').find(|it| it.contains(text) && it.ends_with('\n')).map(String::from);
        eventually(&format!("{text:?} from {}", self.name), find, Option::is_some).unwrap()
    }

    pub fn signal(&self, name: &str) {
        assert!(Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status().unwrap().success());
    }

    #[track_caller]
    pub fn await_exit(&mut self) -> Option<i32> {
        eventually("the process to end", || self.child.try_wait().unwrap(), Option::is_some).unwrap().code()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub fn kill(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            eprintln!("--- {} ---\n{}", self.name, lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n"));
        }
    }
}
