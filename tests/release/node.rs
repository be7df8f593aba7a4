//! Makes a whole cluster of one node: the real scheduler, controller manager, kubelet, kube-proxy, containerd and
//! CoreDNS. The cluster has no provider of load balancers, so clients use the Services' cluster IPs.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::{
    IMAGE, dist,
    harness::{
        Backend, Cluster, Process, eventually,
        node::{ADDRESS, add_bridge},
        request, run,
    },
    items, shell, text, with_containers,
};

pub const SYSTEM: &str = "fleetgate-system";
const CONTAINERD: &str = "/run/containerd/containerd.sock";

pub struct Node {
    _daemons: Vec<Process>,
    pub cluster: Cluster,
    envoy_image: String,
}

/// Runs a test beside a cluster that has Gateway API's CRDs, and the images of fleetgate and of Envoy.
pub fn with_node(test: impl FnOnce(&Node)) {
    with_containers(|| test(&Node::start()));
}

impl Node {
    fn start() -> Self {
        add_bridge();
        let cluster = Cluster::start();
        let home = cluster.home.path();
        for (name, content) in configuration() {
            fs::write(home.join(name), content).unwrap();
        }
        fs::create_dir("/run/cni").and_then(|()| fs::copy(home.join("network"), "/run/cni/pods.conflist")).unwrap();
        let start = |line: &str| {
            let mut words = line.split_whitespace();
            Process::start(Command::new(words.next().unwrap()).args(words).current_dir(home))
        };
        let containerd = start("containerd --config containerd.toml");
        containerd.await_line("successfully booted");
        let envoy_image =
            format!("localhost/{}", shell("sed -n 's/^ *envoyImage: //p' deploy/chart/Chart.yaml").trim());
        import(&format!("zcat {}", dist("-image.tar.gz").display()));
        for image in ["localhost/pause", &envoy_image] {
            import(&format!("podman save {image}"));
        }
        let others = [
            "kube-controller-manager --kubeconfig admin --leader-elect=false --secure-port=0 \
             --root-ca-file certs/apiserver.crt",
            "kube-scheduler --kubeconfig admin --leader-elect=false --secure-port=0",
            &format!("kubelet --kubeconfig admin --config kubelet.json --hostname-override node --node-ip {ADDRESS}"),
            // Connection tracking is global to the kernel, so kube-proxy must leave its limits alone.
            "kube-proxy --kubeconfig admin --hostname-override node --oom-score-adj 0 --conntrack-max-per-core 0",
            "coredns -conf Corefile",
        ];
        let daemons = [containerd].into_iter().chain(others.map(start)).collect();
        let node = Self { _daemons: daemons, cluster, envoy_image };
        node.cluster.install_gateway_crds();
        node.cluster.kubectl("wait --for=create node/node --timeout=60s");
        node.cluster.kubectl("wait --for=condition=Ready node/node --timeout=60s");
        node
    }

    /// Runs `helm VERB fleetgate CHART` with the image, and waits for fleetgate's pods.
    #[track_caller]
    pub fn helm(&self, verb_and_flags: &str, chart: &str, image: &str) {
        let values = format!("--set=image={image},envoyImage={}", self.envoy_image);
        let mut helm = self.cluster.command("helm", "admin");
        helm.args(verb_and_flags.split(' ')).args(["fleetgate", chart, &values]);
        run(helm.args(["--namespace", SYSTEM, "--wait", "--timeout=2m"])).expect(0);
    }

    pub fn install_chart(&self) {
        self.helm("install --create-namespace", dist(".tgz").to_str().unwrap(), IMAGE);
    }

    pub fn envoy_image(&self) -> &str {
        &self.envoy_image
    }

    /// Applies manifests once the API server reaches the webhooks, which takes a moment after the pods are ready.
    pub fn apply(&self, manifests: &str) {
        eventually(
            "the manifests",
            || self.cluster.kubectl_as("admin", "apply -f -", manifests),
            |it| it.code == Some(0),
        );
    }

    /// Returns the cluster IP of a Service, given as `NAME -n NAMESPACE`.
    pub fn address_of(&self, service: &str) -> String {
        text(&self.cluster.await_object(&format!("service {service}"), Value::is_object)["spec"]["clusterIP"])
            .to_owned()
    }

    /// Waits until a workload's pods are all current and ready, and the earlier ones are gone.
    #[track_caller]
    pub fn await_rollout(&self, workload: &str) {
        self.cluster.kubectl(&format!("wait --for=create {workload} --timeout=60s"));
        self.cluster.kubectl(&format!("rollout status {workload} --timeout=180s"));
        for pod in self.pods().iter().map(|it| &it["metadata"]).filter(|it| it["deletionTimestamp"].is_string()) {
            let [name, namespace] = ["name", "namespace"].map(|field| text(&pod[field]));
            self.cluster.kubectl(&format!("wait --for=delete pod/{name} -n {namespace} --timeout=60s"));
        }
    }

    pub fn pods(&self) -> Vec<Value> {
        items(&self.cluster.get("pods --all-namespaces")["items"]).cloned().collect()
    }

    /// Runs a subcommand of fleetgate's binary as the cluster's administrator.
    pub fn fleetgate(&self, program: &str, args: &str) -> Command {
        let mut command = self.cluster.command(program, "admin");
        command.args(args.split(' ')).env("FLEETGATE_NAMESPACE", SYSTEM);
        command
    }

    /// Asserts that no container has restarted, and that no Envoy has rejected an update. fleetgate's own pods count the rejections of
    /// Envoys that have stopped, too.
    #[track_caller]
    pub fn assert_healthy(&self) {
        for pod in self.pods() {
            let [name, namespace] = ["name", "namespace"].map(|field| text(&pod["metadata"][field]));
            assert!(items(&pod["status"]["containerStatuses"]).all(|it| it["restartCount"] == 0), "{pod:#}");
            if pod["metadata"]["labels"]["app.kubernetes.io/name"] == "fleetgate" {
                let metrics =
                    request("GET", &format!("http://{}:18002/metrics", text(&pod["status"]["podIP"])), &[]).body;
                let mut rejections = metrics.lines().filter(|line| line.starts_with("fleetgate_xds_nacks_total"));
                assert!(
                    metrics.contains("fleetgate_fleets") && rejections.all(|line| line.ends_with(" 0")),
                    "{metrics}"
                );
            }
            let log = self.cluster.kubectl(&format!("logs {name} -n {namespace} --all-containers"));
            for fault in ["rejected:", "Envoy rejected", "is forbidden: User", "panicked"] {
                assert!(!log.contains(fault), "{name} has logged {fault:?}:\n{log}");
            }
        }
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        if std::thread::panicking() {
            for args in
                ["get pods,fleetgate --all-namespaces", "get events --all-namespaces --field-selector type=Warning"]
            {
                eprintln!("{}", self.cluster.try_kubectl(args).stdout);
            }
            eprintln!(
                "{}",
                self.cluster.try_kubectl(&format!("logs -n {SYSTEM} -l app.kubernetes.io/name=fleetgate")).stdout
            );
        }
    }
}

/// Starts a backend on the node, where pods reach it.
pub fn backend(name: &str) -> Backend {
    Backend::start_at(name, &format!("{ADDRESS}:0"))
}

/// Gives the kubelet the image that a command prints.
pub fn import(command: &str) {
    shell(&format!("{command} | ctr --address {CONTAINERD} --namespace k8s.io images import -"));
}

fn configuration() -> [(&'static str, String); 4] {
    let containerd = r#"
        version = 2
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "localhost/pause:latest"
        restrict_oom_score_adj = true
        disable_hugetlb_controller = true
        cni = { bin_dir = "/usr/lib/cni", conf_dir = "/run/cni" }
        [plugins."io.containerd.internal.v1.opt"]
        path = "/run/containerd/opt"
    "#;
    let addresses = json!({"type": "host-local", "subnet": "198.18.0.0/16", "routes": [{"dst": "0.0.0.0/0"}]});
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [
        {"type": "bridge", "bridge": "pods", "isGateway": true, "hairpinMode": true, "ipam": addresses},
        {"type": "portmap", "capabilities": {"portMappings": true}},
    ]});
    let kubelet = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": format!("unix://{CONTAINERD}"),
        "authentication": {"anonymous": {"enabled": true}, "webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "resolvConf": "",
        // The remaining settings keep the kubelet from managing the machine.

        "cgroupsPerQOS": false,
        "enforceNodeAllocatable": [],
        "evictionHard": {"memory.available": "0%"},
        "imageGCHighThresholdPercent": 100,
        "failSwapOn": false,
        "oomScoreAdj": 0,
    });
    let dns = format!(".:53 {{\n bind {ADDRESS}\n kubernetes cluster.local {{\n kubeconfig admin\n }}\n}}\n");
    [
        ("containerd.toml", containerd.to_owned()),
        ("network", network.to_string()),
        ("kubelet.json", kubelet.to_string()),
        ("Corefile", dns),
    ]
}
