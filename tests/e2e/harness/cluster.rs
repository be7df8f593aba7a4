//! Runs a real kube-apiserver and etcd. A cluster must be started inside [`super::in_private_network`].

use std::{
    fs,
    io::{Seek, Write},
    path::PathBuf,
    process::Command,
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Finished, Gate, Process, Reader, eventually, fleetgate, free_port, in_private_network, run};

pub const API_PORT: u16 = 6443;

/// Each entry holds a user and its group. A user's name is also its token.
const USERS: [(&str, &str); 4] = [
    ("admin", "system:masters"),
    ("controller", "system:masters"),
    ("shopper", "team-shop"),
    ("biller", "team-billing"),
];

/// Runs the test beside a new cluster that has fleetgate's CRDs.
pub fn with_cluster(test: impl FnOnce(&mut Cluster)) {
    with_bare_cluster(|cluster| {
        cluster.install_crds();
        test(cluster);
    });
}

pub fn with_bare_cluster(test: impl FnOnce(&mut Cluster)) {
    in_private_network(&["fleetgate.default.svc", "fleetgate.fleetgate-system.svc", "db.allowed.test"], || {
        test(&mut Cluster::start())
    });
}

pub struct Cluster {
    pub api_server: Process,
    _etcd: Process,
    /// This directory has the keys, the certificates, and a kubeconfig with the name of each user.
    pub home: TempDir,
}

impl Cluster {
    pub fn start() -> Self {
        // The data is kept in memory, because etcd syncs each write, which is slow on a disk.
        let home = TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap();
        let write = |name: &str, text: &str| fs::write(home.path().join(name), text).unwrap();
        write("tokens.csv", &USERS.map(|(user, group)| format!("{user},{user},{user},{group}\n")).concat());
        let key = rcgen::KeyPair::generate().unwrap();
        write("accounts.key", &key.serialize_pem());
        write("accounts.pub", &key.public_key_pem());
        let rules = json!([{"level": "None", "users": ["system:apiserver", "admin"]}, {"level": "Metadata", "omitStages": ["RequestReceived"]}]);
        write("audit.json", &json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules}).to_string());
        let etcd = Process::start(
            Command::new("etcd")
                .args(["--data-dir", "etcd", "--election-timeout", "500", "--heartbeat-interval", "50"])
                .current_dir(&home),
        );
        let cluster = Self { api_server: Self::spawn_api_server(&home), _etcd: etcd, home };
        USERS.iter().for_each(|(user, _)| _ = cluster.kubeconfig(user, user, API_PORT));
        cluster.await_ready();
        cluster
    }

    fn spawn_api_server(home: &TempDir) -> Process {
        // Every address of the Service range is local here, so a cluster IP reaches whichever process listens on its
        // port.
        let flags = "--etcd-servers=http://127.0.0.1:2379 --cert-dir=certs --advertise-address=192.0.2.1 \
            --service-cluster-ip-range=192.0.2.128/25 --token-auth-file=tokens.csv --authorization-mode=RBAC \
            --service-account-issuer=https://cluster.test --service-account-key-file=accounts.pub \
            --service-account-signing-key-file=accounts.key --audit-policy-file=audit.json --audit-log-path=audit.log \
            --enable-priority-and-fairness=false";
        Process::start(Command::new("kube-apiserver").args(flags.split_whitespace()).current_dir(home))
    }

    fn await_ready(&self) {
        self.api_server.await_line("Serving securely");
        eventually("the API server", || self.try_kubectl("get --raw /readyz"), |answer| answer.code == Some(0));
        eventually(
            "the default namespace",
            || self.try_kubectl("get namespace default"),
            |answer| answer.code == Some(0),
        );
    }

    pub fn restart_api_server(&mut self) {
        self.api_server.kill();
        self.api_server = Self::spawn_api_server(&self.home);
        self.await_ready();
    }

    pub fn install_crds(&self) {
        self.apply(&run(&mut fleetgate(&["crds"])).expect(0).stdout);
        self.kubectl("wait --for=condition=Established crd --all");
    }

    pub fn install_gateway_crds(&self) {
        self.install_crds_in("GATEWAY_CRDS");
    }

    /// Installs the CRDs in the directory that an environment variable names.
    pub fn install_crds_in(&self, variable: &str) {
        let files =
            fs::read_dir(std::env::var(variable).unwrap_or_else(|_| panic!("{variable} is unset; run scripts/test")))
                .unwrap();
        let files = files
            .map(|it| it.unwrap().path().display().to_string())
            .filter(|it| it.ends_with(".yaml") && !it.ends_with("kustomization.yaml"));
        self.kubectl(&format!("apply --server-side{}", files.map(|it| format!(" -f {it}")).collect::<String>()));
        self.kubectl("wait --for=condition=Established crd --all");
    }

    /// Writes a kubeconfig that reaches the API server at `port` on loopback.
    pub fn kubeconfig(&self, name: &str, token: &str, port: u16) -> PathBuf {
        let server = json!({"server": format!("https://127.0.0.1:{port}"), "insecure-skip-tls-verify": true});
        let config = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
            "clusters": [{"name": "test", "cluster": server}],
            "users": [{"name": "test", "user": {"token": token}}],
        });
        let path = self.home.path().join(name);
        fs::write(&path, config.to_string()).unwrap();
        path
    }

    /// Returns a reader that runs the commands of `page` as the cluster's administrator.
    pub fn reader(&self, page: &str) -> Reader {
        Reader::of(page).with_kubeconfig(&self.home.path().join("admin"))
    }

    /// Returns a command that runs `program` with the kubeconfig of `user`.
    pub fn command(&self, program: &str, user: &str) -> Command {
        let mut command = Command::new(program);
        command.env("KUBECONFIG", self.home.path().join(user)).env("HOME", self.home.path());
        command
    }

    /// Runs kubectl as `user`, with `args` split at spaces and `input` on stdin.
    pub fn kubectl_as(&self, user: &str, args: &str, input: &str) -> Finished {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_bytes()).and_then(|()| stdin.rewind()).unwrap();
        run(self.command("kubectl", user).args(args.split(' ')).stdin(stdin))
    }

    pub fn try_kubectl(&self, args: &str) -> Finished {
        self.kubectl_as("admin", args, "")
    }

    #[track_caller]
    pub fn kubectl(&self, args: &str) -> String {
        self.try_kubectl(args).expect(0).stdout
    }

    /// Applies the manifests, and returns kubectl's warnings.
    #[track_caller]
    pub fn apply(&self, manifests: &str) -> String {
        self.kubectl_as("admin", "apply -f -", manifests).expect(0).stderr
    }

    /// Asserts that the API server refuses the manifests, and returns its message.
    #[track_caller]
    pub fn apply_refused(&self, manifests: &str) -> String {
        self.kubectl_as("admin", "apply -f -", manifests).expect(1).stderr
    }

    /// Returns the result of `kubectl get <what>`, or null if the object does not exist.
    pub fn get(&self, what: &str) -> Value {
        serde_json::from_str(&self.try_kubectl(&format!("get {what} -o json")).stdout).unwrap_or_default()
    }

    #[track_caller]
    pub fn await_object(&self, what: &str, is_done: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || self.get(what), is_done)
    }

    /// Waits until the condition has `reason` for the object's current generation, and returns the condition.
    #[track_caller]
    pub fn await_condition(&self, what: &str, kind: &str, reason: &str) -> Value {
        let is_done = |object: &Value| {
            let found = condition(object, kind);
            found["reason"] == reason && found["observedGeneration"] == object["metadata"]["generation"]
        };
        condition(&self.await_object(what, is_done), kind)
    }

    /// Returns the verb, resource and URI of each request that the user `controller` has made.
    pub fn audit(&self) -> Vec<[String; 3]> {
        let log = fs::read_to_string(self.home.path().join("audit.log")).unwrap();
        let entries = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let ours = entries.filter(|entry| entry["user"]["username"] == "controller");
        ours.map(|entry| [text(&entry["verb"]), text(&entry["objectRef"]["resource"]), text(&entry["requestURI"])])
            .collect()
    }

    /// Starts a controller and waits until it is ready. It serves no admission webhook unless `flags` ask for one.
    pub fn controller(&self, flags: &[&str]) -> Gate {
        let gate = Gate::on_cluster(&self.home.path().join("controller"), flags);
        gate.await_ready();
        gate
    }

    /// Starts a controller and waits until the API server calls its admission webhooks.
    pub fn admitting_controller(&self, flags: &[&str]) -> Gate {
        let address = format!("127.0.0.1:{}", free_port());
        let gate = self.controller(
            &[flags, &["--webhook-addr", &address, "--webhook-url", &format!("https://{address}")]].concat(),
        );
        self.await_admission(&gate, "default");
        gate
    }

    /// Waits until the API server calls the webhooks, since it takes a moment to notice a new webhook or certificate.
    pub fn await_admission(&self, gate: &Gate, namespace: &str) {
        let probe = super::manifest::route(
            &format!("{namespace}/probe"),
            "fleet: {name: probe, namespace: default}, hosts: ['a b'], paths: {}",
        );
        let before = gate.metric("fleetgate_admission_reviews_total");
        let try_it = || {
            (
                self.kubectl_as("admin", "create --dry-run=server -f -", &probe),
                gate.metric("fleetgate_admission_reviews_total"),
            )
        };
        eventually("admission", try_it, |(answer, reviews)| {
            answer.stderr.contains("not a host name") && *reviews >= before + 2
        });
    }
}

pub fn condition(object: &Value, kind: &str) -> Value {
    let mut conditions = object["status"]["conditions"].as_array().into_iter().flatten();
    conditions.find(|condition| condition["type"] == kind).cloned().unwrap_or_default()
}
