//! Follows a page of the docs as its reader would, in a copy of the files that it names. Since the pages use fixed
//! ports, it must run inside [`super::in_private_network`].
//!
//! | Block | What the reader does |
//! |---|---|
//! | `sh` | Runs each line, which must succeed. A line that ends in ` &` is left running. |
//! | `console` | Runs each line after `$ `, which must print the lines below it. `…` stands for any text. |
//! | `yaml` or `bash` with a first line such as `# manifests/shop.yaml` | Saves the block as that file. |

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

use super::{
    Finished, Process, eventually, in_repository,
    manual::{blocks_of, file_name_in},
    run,
};

/// Commands that see a change a moment after it was made: a backend has to start, a worker of Envoy has to take up
/// the new route, or a log has to be flushed. A person types slowly enough, but a test has to repeat them.
const OBSERVERS: [&str; 2] = ["curl ", "grep "];

enum Step {
    /// Without an `output` to compare, the command must succeed.
    Run {
        command: String,
        output: Option<String>,
    },
    Save {
        file: String,
        text: String,
    },
}

impl Step {
    /// The command, or `save FILE`. Tests refer to a step by this text.
    fn label(&self) -> String {
        match self {
            Self::Run { command, .. } => command.clone(),
            Self::Save { file, .. } => format!("save {file}"),
        }
    }
}

fn steps_of(page: &str) -> VecDeque<Step> {
    let steps_of_block = |(language, text): (String, String)| match (language.as_str(), file_name_in(&text)) {
        ("sh", _) => commands_of(&text),
        ("console", _) => transcript_of(&text),
        ("yaml" | "bash", Some(file)) => vec![Step::Save { file, text }],
        _ => Vec::new(),
    };
    blocks_of(page).into_iter().flat_map(steps_of_block).collect()
}

fn commands_of(block: &str) -> Vec<Step> {
    let block = block.replace("\\\n", "");
    let commands = block.lines().map(|line| line.split('#').next().unwrap().trim()).filter(|it| !it.is_empty());
    commands.map(|command| Step::Run { command: command.to_owned(), output: None }).collect()
}

fn transcript_of(block: &str) -> Vec<Step> {
    let step = |exchange: &str| {
        let (command, output) = exchange.split_once('\n').unwrap_or((exchange, ""));
        Step::Run { command: command.to_owned(), output: Some(output.to_owned()) }
    };
    let block = block.replace("\\\n", "");
    block.strip_prefix("$ ").expect("a console block starts with a command").split("\n$ ").map(step).collect()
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

    /// Whether the page has a command to run or a file to save.
    pub fn has_steps(page: &str) -> bool {
        !steps_of(page).is_empty()
    }

    pub fn with_kubeconfig(mut self, file: &Path) -> Self {
        self.variables.push(("KUBECONFIG".to_owned(), file.display().to_string()));
        self
    }

    /// Fills in a placeholder of the page.
    pub fn replacing(mut self, shown: &str, used: &str) -> Self {
        assert!(self.steps.iter().any(|it| it.label().contains(shown)), "no command has {shown}");
        for step in &mut self.steps {
            if let Step::Run { command, .. } = step {
                *command = command.replace(shown, used);
            }
        }
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    /// Leaves out the next commands, which must start so.
    #[track_caller]
    pub fn skip(&mut self, starts: &[&str]) {
        for start in starts {
            let command = self.steps.pop_front().unwrap().label();
            assert!(command.starts_with(start), "the next command is `{command}`");
        }
    }

    /// Takes the steps up to the first that holds `text`, and that one.
    #[track_caller]
    pub fn follow_through(&mut self, text: &str) {
        self.follow_until(text);
        self.take_step();
    }

    /// Takes the steps before the first that holds `text`.
    #[track_caller]
    pub fn follow_until(&mut self, text: &str) {
        let count = self.steps.iter().position(|it| it.label().contains(text));
        (0..count.unwrap_or_else(|| panic!("no step that is left has {text}"))).for_each(|_| self.take_step());
    }

    #[track_caller]
    pub fn follow_the_rest(&mut self) {
        (0..self.steps.len()).for_each(|_| self.take_step());
    }

    #[track_caller]
    fn take_step(&mut self) {
        match self.steps.pop_front().unwrap() {
            Step::Save { file, text } => fs::write(self.path(&file), text).unwrap(),
            Step::Run { command, output: None } => self.execute(&command),
            Step::Run { command, output: Some(shown) } => self.expect_output(&command, &shown),
        }
    }

    #[track_caller]
    fn execute(&mut self, command: &str) {
        if let Some((name, value)) = command.strip_prefix("export ").and_then(|it| it.split_once('=')) {
            self.variables.push((name.to_owned(), value.to_owned()));
        } else if let Some(lasting) = command.strip_suffix(" &") {
            self.background.push(Process::start(&mut self.shell(&format!("exec {lasting}"))));
        } else {
            self.run(command).expect(0);
        }
    }

    #[track_caller]
    fn expect_output(&self, command: &str, shown: &str) {
        let pattern = regex::escape(shown.trim_end()).replace('…', ".*");
        let pattern = Regex::new(&format!("(?s)^{pattern}$")).unwrap();
        let is_as_shown = |ran: &Finished| pattern.is_match(ran.stdout.trim_end());
        // Without `--wait`, the status shows requests, which an Envoy reports a moment later.
        if OBSERVERS.iter().any(|it| command.starts_with(it)) || command == "fleetgate status" {
            eventually(&format!("`{command}` to print {shown:?}"), || self.run(command), is_as_shown);
        } else {
            let ran = self.run(command);
            assert!(is_as_shown(&ran), "`{command}` printed:\n{}\n{}", ran.stdout, ran.stderr);
        }
    }

    /// Runs a command in the reader's directory.
    pub fn run(&self, command: &str) -> Finished {
        run(&mut self.shell(command))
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
        assert!(left.is_none(), "no test runs `{}`", left.unwrap().label());
    }
}
