//! Builds the pod spec of a managed fleet.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::core::v1::{
        Capabilities, ConfigMapVolumeSource, Container, ContainerPort, EnvVar, EnvVarSource, HTTPGetAction, KeyToPath,
        Lifecycle, LifecycleHandler, ObjectFieldSelector, PodSecurityContext, PodSpec, Probe, ProjectedVolumeSource,
        ResourceRequirements, SeccompProfile, SecretProjection, SecurityContext, ServiceAccountTokenProjection,
        ServicePort, SleepAction, Sysctl, TopologySpreadConstraint, Volume, VolumeMount, VolumeProjection,
    },
    apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelector, util::intstr::IntOrString},
};

use super::resource::{ACCOUNT, IDENTITY};
use crate::{
    common::FleetId,
    compile::{
        Fleet,
        fleet::workload::{PROBE_PORT, chosen_image, label_value},
    },
    ir::{Port, Subject},
    kube::Settings,
    render::identity::{Method, TOKEN_FILE},
};

const MAX_SKEW: i32 = 1;
const WHEN_UNSATISFIABLE: &str = "ScheduleAnyway";

pub const BOOTSTRAP_KEY: &str = "envoy-config.yaml";
pub const IDENTITY_DIRECTORY: &str = "/var/run/fleetgate";
pub const ENVOY_CONTAINER: &str = "envoy";
const CONFIG_VOLUME: &str = "envoy-config";
const IDENTITY_VOLUME: &str = "identity";
const TOKEN_SECONDS: i64 = 86_400;
const DEFAULT_GRACE_SECONDS: i64 = 30;
/// This last part of the termination grace period is reserved for stopping the containers.
const STOPPING_SECONDS: i64 = 5;
/// The official Envoy image runs as this user ID.
const ENVOY_USER: i64 = 101;

pub struct Pod<'a> {
    pub subject: Subject,
    pub fleet: &'a Fleet,
    pub settings: &'a Settings,
    /// Envoy authenticates to the xDS server with this method. Without a method, it connects in plaintext.
    pub method: Option<Method>,
    pub selector: LabelSelector,
    /// The node takes connections on these ports of the Service.
    pub host_ports: Vec<ServicePort>,
}

impl Pod<'_> {
    /// Builds the pod spec. `in_use` holds the target ports that the Service has now.
    pub fn spec(&self, in_use: &BTreeSet<Port>) -> PodSpec {
        let (spec, settings) = (&self.fleet.spec, &self.fleet.settings);
        let grace = spec.termination_grace_period_seconds.0.unwrap_or(DEFAULT_GRACE_SECONDS);
        let mut ports =
            settings.ports.union(in_use).copied().chain(settings.telemetry.metrics_port).chain(accept_port(self.fleet));
        let low_ports = Sysctl { name: "net.ipv4.ip_unprivileged_port_start".to_owned(), value: "0".to_owned() };
        PodSpec {
            containers: [self.envoy(grace)].into_iter().chain(self.sidecar()).collect(),
            volumes: Some([self.config_volume()].into_iter().chain(self.identity_volume()).collect()),
            service_account_name: (self.method == Some(Method::Token)).then(|| ACCOUNT.name(&self.subject.fleet)),
            automount_service_account_token: Some(false),
            enable_service_links: Some(false),
            security_context: Some(PodSecurityContext {
                run_as_non_root: Some(true),
                run_as_user: Some(ENVOY_USER),
                run_as_group: Some(ENVOY_USER),
                seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".to_owned(), localhost_profile: None }),
                sysctls: ports.any(|port| port.get() < 1024).then(|| vec![low_ports]),
                ..Default::default()
            }),
            termination_grace_period_seconds: Some(grace),
            node_selector: spec.node_selector.0.clone(),
            affinity: spec.affinity.0.clone(),
            tolerations: spec.tolerations.0.clone(),
            topology_spread_constraints: spec.daemon_set.0.is_none().then(|| self.spread()),
            ..Default::default()
        }
    }

    /// The constraints are preferences, so that a cluster with one zone or few nodes still runs every pod.
    fn spread(&self) -> Vec<TopologySpreadConstraint> {
        let over = |key: &str| TopologySpreadConstraint {
            topology_key: key.to_owned(),
            max_skew: MAX_SKEW,
            when_unsatisfiable: WHEN_UNSATISFIABLE.to_owned(),
            label_selector: Some(self.selector.clone()),
            // Otherwise the pods that a rollout is about to stop would count.
            match_label_keys: list(&["pod-template-hash"]),
            ..Default::default()
        };
        ["topology.kubernetes.io/zone", "kubernetes.io/hostname"].map(over).into()
    }

    fn config_volume(&self) -> Volume {
        let file = KeyToPath { key: BOOTSTRAP_KEY.to_owned(), path: "envoy.yaml".to_owned(), ..Default::default() };
        let source = ConfigMapVolumeSource {
            name: self.subject.fleet.0.name.to_string(),
            items: Some(vec![file]),
            ..Default::default()
        };
        Volume { name: CONFIG_VOLUME.to_owned(), config_map: Some(source), ..Default::default() }
    }

    fn identity_volume(&self) -> Option<Volume> {
        let secret = SecretProjection { name: IDENTITY.name(&self.subject.fleet), ..Default::default() };
        let mut sources = vec![VolumeProjection { secret: Some(secret), ..Default::default() }];
        if self.method? == Method::Token {
            let token = ServiceAccountTokenProjection {
                audience: Some(self.subject.audience()),
                expiration_seconds: Some(TOKEN_SECONDS),
                path: TOKEN_FILE.to_owned(),
            };
            sources.push(VolumeProjection { service_account_token: Some(token), ..Default::default() });
        }
        let projected = Some(ProjectedVolumeSource { sources: Some(sources), ..Default::default() });
        Some(Volume { name: IDENTITY_VOLUME.to_owned(), projected, ..Default::default() })
    }

    fn envoy(&self, grace: i64) -> Container {
        let from_pod = |name: &str, field: &str| {
            let field_ref = Some(ObjectFieldSelector { field_path: field.to_owned(), api_version: None });
            EnvVar {
                name: name.to_owned(),
                value: None,
                value_from: Some(EnvVarSource { field_ref, ..Default::default() }),
            }
        };
        // Kubernetes 1.35 and later copy this label from the node. Without it, the zone is empty.
        let zone = from_pod("POD_ZONE", "metadata.labels['topology.kubernetes.io/zone']");
        let ready = HTTPGetAction {
            path: Some("/ready".to_owned()),
            port: IntOrString::Int(PROBE_PORT.into()),
            ..Default::default()
        };
        // Envoy exits at once on SIGTERM, so a preStop hook delays the signal until clients have moved to other pods.
        let seconds = grace - STOPPING_SECONDS.min(grace / 2);
        let pre_stop = Some(LifecycleHandler { sleep: Some(SleepAction { seconds }), ..Default::default() });
        let mounts = [(CONFIG_VOLUME, "/etc/envoy")]
            .into_iter()
            .chain(self.method.map(|_| (IDENTITY_VOLUME, IDENTITY_DIRECTORY)));
        let mount = |(name, path): (&str, &str)| VolumeMount {
            name: name.to_owned(),
            mount_path: path.to_owned(),
            read_only: Some(true),
            ..Default::default()
        };
        Container {
            name: ENVOY_CONTAINER.to_owned(),
            image: Some(chosen_image(&self.fleet.spec).unwrap_or(&self.settings.envoy_image).to_owned()),
            command: list(&["envoy"]),
            args: list(&[
                "--config-path",
                "/etc/envoy/envoy.yaml",
                "--service-node",
                "$(POD_NAME)",
                "--service-zone",
                "$(POD_ZONE)",
                "--disable-hot-restart",
                "--drain-strategy",
                "immediate",
            ]),
            env: Some(vec![from_pod("POD_NAME", "metadata.name"), zone]),
            ports: Some(self.container_ports()).filter(|ports| !ports.is_empty()),
            readiness_probe: Some(Probe { http_get: Some(ready), period_seconds: Some(2), ..Default::default() }),
            lifecycle: (seconds > 0).then(|| Lifecycle { pre_stop, ..Default::default() }),
            resources: self.fleet.spec.resources.0.clone(),
            security_context: Some(restricted()),
            volume_mounts: Some(mounts.map(mount).collect()),
            ..Default::default()
        }
    }

    /// Lists the container ports, without a Gateway's listeners. The list is only informational, and including them
    /// would roll the pods for each new listener.
    fn container_ports(&self) -> Vec<ContainerPort> {
        let settings = &self.fleet.settings;
        let name = |port: Port| if port == Port::DEFAULT_LISTENER { "http".to_owned() } else { format!("http-{port}") };
        let listeners = settings.ports.iter().filter(|_| !self.fleet.scope.is_gateway).map(|port| (name(*port), *port));
        let metrics = settings.telemetry.metrics_port.map(|port| ("metrics".to_owned(), port));
        let tunnel = accept_port(self.fleet).map(|port| ("tunnel".to_owned(), port));
        let container_port = |(name, port): (String, Port)| ContainerPort {
            name: Some(name),
            container_port: port.get().into(),
            protocol: Some("TCP".to_owned()),
            ..Default::default()
        };
        if self.host_ports.is_empty() {
            return listeners.chain(metrics).chain(tunnel).map(container_port).collect();
        }
        let on_host = self.host_ports.iter().map(|it| ContainerPort {
            container_port: if let Some(IntOrString::Int(number)) = it.target_port { number } else { it.port },
            host_port: Some(it.port),
            protocol: it.protocol.clone(),
            ..Default::default()
        });
        on_host.chain(metrics.map(container_port)).collect()
    }

    fn sidecar(&self) -> Option<Container> {
        let id = &self.subject.fleet;
        let quantity = |name: &str, amount: &str| (name.to_owned(), Quantity(amount.to_owned()));
        // Throttling delays requests, so the CPU has a limit only where Envoy's has one. A quota may then demand it.
        let of_envoy = self.fleet.spec.resources.get().and_then(|it| it.limits.as_ref()?.get("cpu"));
        let by_default = ResourceRequirements {
            requests: Some([quantity("cpu", "10m"), quantity("memory", "32Mi")].into()),
            limits: Some(
                of_envoy.map(|it| quantity("cpu", &it.0)).into_iter().chain([quantity("memory", "512Mi")]).collect(),
            ),
            claims: None,
        };
        Some(Container {
            name: "fleetgate".to_owned(),
            image: Some(self.settings.sidecar_image.clone()?),
            command: list(&["fleetgate"]),
            args: list(&["sidecar", "--envoy-admin", &admin_socket(id), "--validator-socket", &validator_socket(id)]),
            resources: self.fleet.spec.sidecar.get().and_then(|it| it.resources.clone()).or(Some(by_default)),
            security_context: Some(restricted()),
            ..Default::default()
        })
    }
}

/// Unlike `kubectl patch`, k8s-openapi's merge replaces a whole `nodeSelector`, and takes a required field that a patch
/// omits for zero.
pub fn restore_what_a_patch_omits(pod: &mut PodSpec, fleet: &Fleet) {
    for (key, value) in fleet.spec.node_selector.0.iter().flatten() {
        pod.node_selector.get_or_insert_default().entry(key.clone()).or_insert_with(|| value.clone());
    }
    for constraint in pod.topology_spread_constraints.iter_mut().flatten() {
        if constraint.max_skew == 0 {
            constraint.max_skew = MAX_SKEW;
        }
        if constraint.when_unsatisfiable.is_empty() {
            WHEN_UNSATISFIABLE.clone_into(&mut constraint.when_unsatisfiable);
        }
    }
}

/// Envoy starts a worker for each CPU of the node, and those would all be throttled together.
pub fn match_workers_to_cpu_limit(pod: &mut PodSpec) {
    const FLAG: &str = "--concurrency";
    let Some(envoy) = pod.containers.iter_mut().find(|it| it.name == ENVOY_CONTAINER) else { return };
    let cpus = envoy.resources.as_ref().and_then(|it| it.limits.as_ref()?.get("cpu")).and_then(|Quantity(text)| {
        text.strip_suffix('m').map_or(text.parse().ok(), |millis| Some(millis.parse::<f64>().ok()? / 1000.0))
    });
    let args = envoy.args.get_or_insert_default();
    if let Some(cpus) = cpus.filter(|_| !args.iter().any(|it| it.starts_with(FLAG))) {
        args.extend([FLAG.to_owned(), (cpus.ceil() as u32).max(1).to_string()]);
    }
}

pub fn accept_port(fleet: &Fleet) -> Option<Port> {
    fleet.settings.tunnel.as_ref()?.accept_port()
}

/// Returns the address of Envoy's admin socket. It is an abstract Unix socket, so it needs no writable volume and
/// exists only inside the pod.
pub fn admin_socket(id: &FleetId) -> String {
    format!("@envoy-admin.{}", label_value(&id.to_string()))
}

pub fn validator_socket(id: &FleetId) -> String {
    format!("@fleetgate-validator.{}", label_value(&id.to_string()))
}

fn restricted() -> SecurityContext {
    SecurityContext {
        allow_privilege_escalation: Some(false),
        read_only_root_filesystem: Some(true),
        run_as_non_root: Some(true),
        capabilities: Some(Capabilities { drop: list(&["ALL"]), add: None }),
        ..Default::default()
    }
}

fn list(items: &[&str]) -> Option<Vec<String>> {
    Some(items.iter().map(ToString::to_string).collect())
}
