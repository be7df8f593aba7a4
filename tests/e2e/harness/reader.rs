//! Follows a page of the docs as its reader would, in a copy of the files that it names. Since the pages use fixed
//! ports, it must run inside [`super::in_private_network`].

use std::{
    collections::VecDeque,
    env, fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use regex::Regex;
use tempfile::TempDir;

use super::{Process, in_repository, run};

/// The language and the text of each fenced block.
pub fn blocks_of(page: &str) -> Vec<(String, String)> {
    let text = fs::read_to_string(in_repository(page)).unwrap();
    let block = |fenced: &str| {
        let (language, body) = fenced.split_once('\n').unwrap();
        // Inside a list, the closing fence is indented as the block is.
        let (body, indent) = body.rsplit_once('\n').unwrap();
        (
            language.to_owned(),
            body.lines().map(|line| format!("{}\n", line.strip_prefix(indent).unwrap_or(line))).collect(),
        )
    };
    text.split("```").skip(1).step_by(2).map(block).collect()
}

struct Step {
    command: String,
    /// Without it, the command must succeed.
    output: Option<String>,
}

fn steps_of(page: &str) -> VecDeque<Step> {
    let mut steps = VecDeque::new();
    for (language, text) in blocks_of(page) {
        for line in text.replace("\\\n", "").lines() {
            match (language.as_str(), line.strip_prefix("$ ")) {
                ("sh", _) => {
                    let command = line.split('#').next().unwrap().trim().to_owned();
                    steps.extend((!command.is_empty()).then_some(Step { command, output: None }));
                }
                ("console", Some(command)) => {
                    steps.push_back(Step { command: command.to_owned(), output: Some(String::new()) })
                }
                ("console", None) => *steps.back_mut().unwrap().output.as_mut().unwrap() += &format!("{line}\n"),
                _ => {}
            }
        }
    }
    steps
}

pub struct Reader {
    steps: VecDeque<Step>,
    variables: Vec<(String, String)>,
    background: Vec<Process>,
    home: TempDir,
}

impl Reader {
    pub fn of(page: &str) -> Self {
        let home = TempDir::new().unwrap();
        run(Command::new("cp").arg("-r").args(["examples", "deploy"].map(in_repository)).arg(home.path())).expect(0);
        let programs = home.path().join("bin");
        fs::create_dir(&programs).unwrap();
        symlink(env!("CARGO_BIN_EXE_fleetgate"), programs.join("fleetgate")).unwrap();
        if let Some(envoy) = env::var_os("ENVOY") {
            symlink(envoy, programs.join("envoy")).unwrap();
        }
        let path = format!("{}:{}", programs.display(), env::var("PATH").unwrap());
        let variables = vec![("PATH".to_owned(), path), ("HOME".to_owned(), home.path().display().to_string())];
        Self { steps: steps_of(page), variables, background: Vec::new(), home }
    }

    pub fn with_kubeconfig(mut self, file: &Path) -> Self {
        self.variables.push(("KUBECONFIG".to_owned(), file.display().to_string()));
        self
    }

    /// Fills in a placeholder of the page.
    pub fn replacing(mut self, shown: &str, used: &str) -> Self {
        assert!(self.steps.iter().any(|it| it.command.contains(shown)), "no command has {shown}");
        self.steps.iter_mut().for_each(|it| it.command = it.command.replace(shown, used));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Leaves out the next commands, which must start so.
    #[track_caller]
    pub fn skip(&mut self, starts: &[&str]) {
        for start in starts {
            let command = self.steps.pop_front().unwrap().command;
            assert!(command.starts_with(start), "the next command is `{command}`");
        }
    }

    /// Runs the commands up to the first that holds `text`, and that one.
    #[track_caller]
    pub fn follow_through(&mut self, text: &str) {
        let last = self.steps.iter().position(|it| it.command.contains(text));
        (0..=last.unwrap_or_else(|| panic!("no command that is left has {text}"))).for_each(|_| self.take_step());
    }

    #[track_caller]
    pub fn follow_the_rest(&mut self) {
        (0..self.steps.len()).for_each(|_| self.take_step());
    }

    #[track_caller]
    fn take_step(&mut self) {
        let Step { command, output } = self.steps.pop_front().unwrap();
        if let Some((name, value)) = command.strip_prefix("export ").and_then(|it| it.split_once('=')) {
            return self.variables.push((name.to_owned(), value.to_owned()));
        } else if let Some(lasting) = command.strip_suffix(" &") {
            return self.background.push(Process::start(&mut self.shell(&format!("exec {lasting}"))));
        }
        let ran = run(&mut self.shell(&command));
        let Some(shown) = output else { return drop(ran.expect(0)) };
        let pattern = regex::escape(shown.trim_end()).replace('…', ".*");
        let pattern = Regex::new(&format!("(?s)^{pattern}$")).unwrap();
        assert!(pattern.is_match(ran.stdout.trim_end()), "`{command}` printed:\n{}\n{}", ran.stdout, ran.stderr);
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        command.args(["-e", "-o", "pipefail", "-c", script]).current_dir(&self.home);
        command.env_remove("XDG_STATE_HOME").envs(self.variables.clone());
        command
    }

    /// The command that was last left running.
    pub fn latest(&self) -> &Process {
        self.background.last().unwrap()
    }

    /// Ends what was left running. It must still run, and no Envoy may have rejected anything.
    pub fn stop_all(&mut self) {
        while let Some(mut process) = self.background.pop() {
            let had_ended = process.has_ended();
            if !had_ended {
                process.signal("TERM");
                process.await_exit();
            }
            let output = process.output();
            if thread::panicking() {
                eprintln!("{output}");
            } else {
                assert!(!had_ended && !output.contains("rejected"), "{output}");
            }
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.stop_all();
        let left = self.steps.front().filter(|_| !thread::panicking());
        assert!(left.is_none(), "no test runs `{}`", left.unwrap().command);
    }
}
