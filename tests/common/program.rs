//! Runs the built `fleetgate`, or another program, to its end.

use std::{fs, path::Path, process::Command};

use serde_json::Value;
use tempfile::TempDir;

pub const THIS_BUILD: &str = env!("CARGO_BIN_EXE_fleetgate");

pub fn fleetgate(args: &[&str]) -> Command {
    command_of(Path::new(THIS_BUILD), args)
}

pub fn command_of(program: &Path, args: &[&str]) -> Command {
    let mut command = Command::new(program);
    command.args(args).env("XDG_STATE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

/// Runs fleetgate in a temporary directory that holds `files`.
pub fn offline(files: &[(&str, &[u8])], args: &[&str]) -> Finished {
    let directory = TempDir::new().unwrap();
    files.iter().for_each(|(name, content)| fs::write(directory.path().join(name), content).unwrap());
    run(fleetgate(args).current_dir(&directory))
}

/// Works like [`offline`], for files that hold text.
pub fn beside(files: &[(&str, &str)], args: &[&str]) -> Finished {
    offline(&files.iter().map(|(name, text)| (*name, text.as_bytes())).collect::<Vec<_>>(), args)
}

pub fn check(text: &str) -> Finished {
    offline(&[("a.yaml", text.as_bytes())], &["check", "a.yaml"])
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn expect(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "\n{}\n{}", self.stdout, self.stderr);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:#?}"))
    }
}

pub fn run(command: &mut Command) -> Finished {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?} ({error}); run scripts/test"));
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Finished { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}
