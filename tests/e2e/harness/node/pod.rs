//! Runs one pod, from its binding to its deletion.

use std::{
    collections::HashMap,
    env, fs,
    path::{Path, PathBuf},
    process::Command,
    sync::{
        Arc,
        mpsc::{Receiver, RecvTimeoutError},
    },
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Api, NAME, items, path_of, text};
use crate::harness::{Process, RUNTIME, envoy_binary, eventually, request, run};

const TICK: Duration = Duration::from_millis(100);

/// A log holds the path of a container's output, and the length of that output at each recorded time.
type Log = (PathBuf, Vec<(Timestamp, usize)>);

/// The logs are keyed by `namespace/pod/container`.
#[derive(Clone, Default)]
pub struct Logs(Arc<Mutex<HashMap<String, Log>>>);

impl Logs {
    fn note(&self, container: &str, process: &Process) {
        let (mut all, len) = (self.0.lock(), fs::metadata(process.output_file()).unwrap().len() as usize);
        let (_, marks) =
            all.entry(container.to_owned()).or_insert_with(|| (process.output_file().to_owned(), Vec::new()));
        marks.extend(marks.last().is_none_or(|(_, last)| *last < len).then(|| (Timestamp::now(), len)));
    }

    pub fn read(&self, container: &str, since: Option<Timestamp>) -> Vec<u8> {
        let Some((file, marks)) = self.0.lock().get(container).cloned() else { return Vec::new() };
        let start = marks.iter().rev().find(|(at, _)| Some(*at) < since).map_or(0, |(_, len)| *len);
        fs::read(file).unwrap_or_default().get(start..).unwrap_or_default().to_vec()
    }
}

/// Returns the local program for an image. A container whose image has none counts as ready and does nothing.
fn program(image: &str) -> Option<PathBuf> {
    match image.rsplit('/').next()?.split(':').next()? {
        "envoy" => Some(envoy_binary().get_program().into()),
        "fleetgate" => Some(env!("CARGO_BIN_EXE_fleetgate").into()),
        "acmesolver" => Some("acmesolver".into()),

        "coredns" => Some("coredns".into()),
        "echo-basic" => env::var_os("ECHO_SERVER").map(Into::into),
        _ => None,
    }
}

pub struct Pod {
    pub api: Api,
    pub object: Value,
    pub number: usize,
    pub logs: Logs,
}

impl Pod {
    fn call(&self, method: &str, subresource: &str, body: Value) -> Option<Value> {
        RUNTIME.block_on(self.api.send(method, &(path_of("pods", &self.object) + subresource), &body)).ok()
    }

    fn address(&self) -> String {
        format!("198.18.{}.{}", self.number / 256, self.number % 256)
    }

    pub fn live(&self, stop: &Receiver<()>) {
        self.call(
            "POST",
            "/binding",
            json!({"metadata": {"name": self.object["metadata"]["name"]}, "target": {"name": NAME}}),
        );
        if self.run(stop) != Err(RecvTimeoutError::Disconnected) {
            self.call("DELETE", "", json!({"gracePeriodSeconds": 0}));
        }
    }

    fn run(&self, stop: &Receiver<()>) -> Result<(), RecvTimeoutError> {
        let volumes = TempDir::new().unwrap();
        while items(&self.object["spec"]["volumes"]).try_for_each(|volume| self.fill(volume, volumes.path())).is_none()
        {
            if let ended @ (Ok(()) | Err(RecvTimeoutError::Disconnected)) = stop.recv_timeout(TICK) {
                return ended;
            }
        }
        let sandbox = self.sandbox();
        let specs = || items(&self.object["spec"]["containers"]);
        let containers: Vec<_> =
            specs().filter_map(|spec| Some((spec, self.start(spec, &sandbox, volumes.path())?))).collect();
        let (metadata, mut is_ready) = (&self.object["metadata"], false);
        loop {
            for (spec, process) in &containers {
                self.logs
                    .note(&[&metadata["namespace"], &metadata["name"], &spec["name"]].map(text).join("/"), process);
            }
            if !is_ready && specs().all(|spec| self.passes_probe(spec)) {
                is_ready = self.report_ready().is_some();
            }
            match stop.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => {}
                ended => break ended?,
            }
        }

        let hook =
            |spec: &Value| Duration::from_secs(spec["lifecycle"]["preStop"]["sleep"]["seconds"].as_u64().unwrap_or(0));
        let (start, mut running) = (Instant::now(), containers.iter().collect::<Vec<_>>());
        while !running.is_empty() && stop.recv_timeout(TICK) != Err(RecvTimeoutError::Disconnected) {
            running
                .extract_if(.., |(spec, _)| start.elapsed() >= hook(spec))
                .for_each(|(_, process)| process.signal("TERM"));
        }
        let logged = containers.iter().map(|(_, process)| process.output()).collect::<String>();
        assert!(!logged.contains("rejected:"), "Envoy rejected an update");
        Ok(())
    }

    /// Writes a volume's files, or returns `None` while one of its Secrets or ConfigMaps is missing.
    fn fill(&self, volume: &Value, volumes: &Path) -> Option<()> {
        let directory = volumes.join(text(&volume["name"]));
        fs::create_dir_all(&directory).unwrap();
        for source in [volume].into_iter().chain(items(&volume["projected"]["sources"])) {
            for (plural, written) in [("secrets", &source["secret"]), ("configmaps", &source["configMap"])] {
                // The controller manager does not publish the API server's certificate here, and no container calls it.
                let Some(name) =
                    written["secretName"].as_str().or(written["name"].as_str()).filter(|it| *it != "kube-root-ca.crt")
                else {
                    continue;
                };
                let path =
                    format!("/api/v1/namespaces/{}/{plural}/{name}", text(&self.object["metadata"]["namespace"]));
                for (key, value) in
                    RUNTIME.block_on(self.api.send("GET", &path, &Value::Null)).ok()?["data"].as_object()?
                {
                    let file = items(&written["items"])
                        .find(|item| item["key"] == *key)
                        .map_or(key.as_str(), |item| text(&item["path"]));
                    let content = if plural == "secrets" {
                        BASE64_STANDARD.decode(text(value)).unwrap()
                    } else {
                        text(value).into()
                    };
                    fs::write(directory.join(file), content).unwrap();
                }
            }
        }
        Some(())
    }

    /// Starts the process that holds the pod's namespaces. Its `/etc` and `/run` are empty, so that volumes can be
    /// mounted there.
    fn sandbox(&self) -> Process {
        let inside = "mount -t tmpfs none /etc && mount -t tmpfs none /run && ip link set lo up && echo up && exec sleep infinity";
        let sandbox = Process::start(Command::new("unshare").args(["--net", "--mount", "sh", "-c", inside]));
        eventually("the sandbox", || sandbox.output(), |output| output.contains("up"));
        let wire = r#"ip link add "pod$1" master pods up type veth peer name eth0 netns "$0" &&
            nsenter --target "$0" --net sh -c "ip address add $2/16 dev eth0 && ip link set eth0 up""#;
        run(Command::new("sh").args([
            "-c",
            wire,
            &sandbox.id().to_string(),
            &self.number.to_string(),
            &self.address(),
        ]))
        .expect(0);
        sandbox
    }

    fn start(&self, spec: &Value, sandbox: &Process, volumes: &Path) -> Option<Process> {
        let program = program(text(&spec["image"]))?;
        let inside = || {
            let mut command = Command::new("nsenter");
            command.args(["--net", "--mount", "--target", &sandbox.id().to_string()]);
            command
        };
        for mount in items(&spec["volumeMounts"]) {
            let binding = ["sh", "-c", r#"mkdir -p "$1" && mount --bind "$0" "$1""#];
            run(inside().args(binding).arg(volumes.join(text(&mount["name"]))).arg(text(&mount["mountPath"])))
                .expect(0);
        }
        let value = |variable: &Value| match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
            // A kubelet gives an empty value for a label that the pod lacks.
            Some(field) if let Some(label) = field.strip_prefix("metadata.labels['") => {
                self.object["metadata"]["labels"][label.trim_end_matches("']")].as_str().unwrap_or_default().to_owned()
            }
            Some(field) => text(field.split('.').fold(&self.object, |within, key| &within[key])).to_owned(),
            None => text(&variable["value"]).to_owned(),
        };
        let variables: Vec<_> =
            items(&spec["env"]).map(|variable| (text(&variable["name"]), value(variable))).collect();
        let expand = |arg: &Value| {
            variables.iter().fold(text(arg).to_owned(), |arg, (name, value)| arg.replace(&format!("$({name})"), value))
        };
        Some(Process::start(inside().arg(program).args(items(&spec["args"]).map(expand)).envs(variables.clone())))
    }

    fn passes_probe(&self, spec: &Value) -> bool {
        let probe = &spec["readinessProbe"]["httpGet"];
        probe.is_null()
            || request("GET", &format!("http://{}:{}{}", self.address(), probe["port"], text(&probe["path"])), &[])
                .status
                == 200
    }

    fn report_ready(&self) -> Option<Value> {
        let now = format!("{:.0}", Timestamp::now());
        let conditions = ["PodScheduled", "Initialized", "ContainersReady", "Ready"]
            .map(|kind| json!({"type": kind, "status": "True", "lastTransitionTime": now}));
        self.call("PATCH", "/status", json!({"status": {"phase": "Running", "podIP": self.address(), "podIPs": [{"ip": self.address()}], "conditions": conditions}}))
    }
}
