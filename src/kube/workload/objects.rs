//! The objects of a managed fleet. Their names and labels are Kusk's, because a Deployment's
//! selector cannot change and a running fleet must be adopted.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{ByteString, api::core::v1::ServicePort, apimachinery::pkg::util::intstr::IntOrString};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use crate::{
    api::{Key, fleet::ServiceType, yaml},
    common::FleetId,
    compile::{
        Fleet,
        fleet::workload::{FLEET_LABEL, PROBE_PORT, TUNNEL_PORT_NAME, chosen_image, label_value, service_name},
    },
    ir::{IpFamily, Port, SecretBytes, ServerAddress, Subject},
    kube::Settings,
    render::{
        bootstrap::{Admin, Bootstrap},
        identity::{IDENTITY_FILE, IdentityFiles, Method, ROOTS_FILE, TOKEN_FILE},
    },
};

pub const NAME_LABEL: (&str, &str) = ("app.kubernetes.io/name", "kusk-gateway-envoy-fleet");

const BOOTSTRAP_KEY: &str = "envoy-config.yaml";
const IDENTITY_DIRECTORY: &str = "/var/run/fleetgate";
const TOKEN_SECONDS: u32 = 86_400;
const DEFAULT_GRACE_SECONDS: i64 = 30;
/// The end of the grace period, in which the containers are stopped.
const STOPPING_SECONDS: i64 = 5;
/// The official image's own user.
const ENVOY_USER: u32 = 101;

#[derive(PartialEq)]
pub struct Part {
    pub api_version: &'static str,
    pub kind: &'static str,
    pub plural: &'static str,
    component: &'static str,
}

pub const CONFIG_MAP: Part =
    Part { api_version: "v1", kind: "ConfigMap", plural: "configmaps", component: "envoy-config" };
pub const DEPLOYMENT: Part =
    Part { api_version: "apps/v1", kind: "Deployment", plural: "deployments", component: "envoy" };
pub const SERVICE: Part = Part { api_version: "v1", kind: "Service", plural: "services", component: "envoy-svc" };
pub const BUDGET: Part =
    Part { api_version: "policy/v1", kind: "PodDisruptionBudget", plural: "poddisruptionbudgets", component: "envoy" };
pub const IDENTITY: Part = Part { api_version: "v1", kind: "Secret", plural: "secrets", component: "envoy-identity" };
pub const ACCOUNT: Part =
    Part { api_version: "v1", kind: "ServiceAccount", plural: "serviceaccounts", component: "envoy" };
/// Of every fleet.
pub const PARTS: [Part; 4] = [CONFIG_MAP, DEPLOYMENT, SERVICE, BUDGET];

impl Part {
    pub fn name(&self, id: &FleetId) -> String {
        match *self {
            // The fleet's own name is likely that of its certificate's Secret.
            IDENTITY => format!("{}-xds-identity", id.0.name),
            SERVICE => service_name(&id.0.name),
            _ => id.0.name.to_string(),
        }
    }
}

pub struct DesiredObjects<'a> {
    id: &'a FleetId,
    uid: &'a str,
    fleet: &'a Fleet,
    settings: &'a Settings,
    bootstrap: String,
    identity: Option<IdentityFiles>,
}

impl<'a> DesiredObjects<'a> {
    pub fn new(
        id: &'a FleetId,
        uid: &'a str,
        fleet: &'a Fleet,
        settings: &'a Settings,
        xds: ServerAddress,
        method: Option<Method>,
    ) -> anyhow::Result<Self> {
        let bootstrap = Bootstrap {
            identity: method.map(|method| IdentityFiles { directory: IDENTITY_DIRECTORY.to_owned(), method }),
            probe_port: Port::new(PROBE_PORT).ok(),
            validator_socket: settings.sidecar_image.is_some().then(|| validator_socket(id)),
            ..Bootstrap::new(id.clone(), fleet.control_plane.address(xds), Admin::OnSocket(admin_socket(id)))
        }
        .with_settings(&fleet.settings);
        Ok(Self {
            id,
            uid,
            fleet,
            settings,
            bootstrap: yaml::write(&bootstrap.to_json())?,
            identity: bootstrap.identity,
        })
    }

    fn labels(&self, part: &Part) -> Value {
        json!({
            FLEET_LABEL: label_value(&self.id.to_string()),
            NAME_LABEL.0: NAME_LABEL.1,
            "app.kubernetes.io/instance": label_value(&self.id.0.name),
            "app.kubernetes.io/component": part.component,
            "app.kubernetes.io/part-of": "kusk-gateway",
            "app.kubernetes.io/managed-by": "kusk-gateway-manager",
            "app.kubernetes.io/created-by": "kusk-gateway-manager",
        })
    }

    /// A Gateway's own labels cannot replace those that the selectors rely on.
    fn metadata(&self, part: &Part, mut annotations: BTreeMap<String, String>) -> Value {
        let (mut labels, more) = (self.labels(part), &self.fleet.infrastructure);
        more.labels.iter().for_each(|(key, value)| {
            _ = labels.as_object_mut().map(|it| it.entry(key).or_insert_with(|| json!(value)))
        });
        annotations.extend(more.annotations.clone());
        without_nulls(json!({"labels": labels, "annotations": (!annotations.is_empty()).then_some(annotations)}))
    }

    fn object(&self, part: &Part, field: &str, content: Value) -> Value {
        let Key { kind, name } = &self.fleet.rank.key;
        let of_service =
            self.fleet.spec.service.get().and_then(|it| it.annotations.0.clone()).filter(|_| *part == SERVICE);
        let mut metadata = self.metadata(part, of_service.unwrap_or_default());
        (metadata["name"], metadata["namespace"]) = (part.name(self.id).into(), (*name.namespace).into());
        metadata["ownerReferences"] = json!([{"apiVersion": kind.api_version(), "kind": kind.as_str(), "name": &*name.name, "uid": self.uid, "controller": true}]);
        json!({"apiVersion": part.api_version, "kind": part.kind, "metadata": metadata, field: without_nulls(content)})
    }

    pub fn config_map(&self) -> Value {
        self.object(&CONFIG_MAP, "data", json!({BOOTSTRAP_KEY: self.bootstrap}))
    }

    pub fn subject(&self) -> Subject {
        Subject { fleet: self.id.clone(), incarnation: self.uid.into() }
    }

    /// A fleet that uses tokens has no certificate.
    pub fn identity(&self, roots: &str, certificate: Option<&SecretBytes>) -> Value {
        let mut entries = json!({ROOTS_FILE: ByteString(roots.into()), IDENTITY_FILE: certificate.map(|it| ByteString(it.reveal().into()))});
        for (name, text) in self.identity.iter().flat_map(IdentityFiles::pointers) {
            entries[name] = json!(ByteString(text.into()));
        }
        self.object(&IDENTITY, "data", entries)
    }

    pub fn account(&self) -> Value {
        self.object(&ACCOUNT, "automountServiceAccountToken", false.into())
    }

    fn uses_token(&self) -> bool {
        self.identity.as_ref().is_some_and(|identity| identity.method == Method::Token)
    }

    fn volumes(&self) -> Vec<Value> {
        let config = json!({"name": "envoy-config", "configMap": {"name": &*self.id.0.name, "items": [{"key": BOOTSTRAP_KEY, "path": "envoy.yaml"}]}});
        let token = json!({"serviceAccountToken": {"audience": self.subject().audience(), "expirationSeconds": TOKEN_SECONDS, "path": TOKEN_FILE}});
        let sources: Vec<_> = [json!({"secret": {"name": IDENTITY.name(self.id)}})]
            .into_iter()
            .chain(self.uses_token().then_some(token))
            .collect();
        let identity = self.identity.as_ref().map(|_| json!({"name": "identity", "projected": {"sources": sources}}));
        [config].into_iter().chain(identity).collect()
    }

    pub fn budget(&self) -> Value {
        // A pod that is not ready serves nothing, so it need not hold up a node's drain.
        let selector = json!({"matchLabels": self.labels(&DEPLOYMENT)});
        self.object(
            &BUDGET,
            "spec",
            json!({"maxUnavailable": 1, "selector": selector, "unhealthyPodEvictionPolicy": "AlwaysAllow"}),
        )
    }

    fn accept_port(&self) -> Option<Port> {
        self.fleet.settings.tunnel.as_ref()?.accept_port()
    }

    pub fn service(&self) -> Value {
        let written = self.fleet.spec.service.0.clone().unwrap_or_default();
        let kind = written.r#type.0.unwrap_or_default();
        let mut ports = written.ports.0.unwrap_or_default();
        if let Some(number) = self.accept_port().map(|port| port.get().into()) {
            // Of several ports, each needs a name.
            ports
                .iter_mut()
                .filter(|it| it.name.as_deref().is_none_or(str::is_empty))
                .for_each(|it| it.name = Some("http".to_owned()));
            let name = Some(TUNNEL_PORT_NAME.to_owned());
            ports.push(ServicePort {
                name,
                port: number,
                target_port: Some(IntOrString::Int(number)),
                ..Default::default()
            });
        }
        for port in &mut ports {
            if !matches!(port.target_port, Some(IntOrString::Int(1..))) {
                port.target_port = Some(IntOrString::Int(Port::DEFAULT_LISTENER.get().into()));
            }
            port.protocol.get_or_insert_with(|| "TCP".to_owned());
        }
        let (policy, families) = match self.fleet.settings.ip_family {
            IpFamily::V4 => ("SingleStack", json!(["IPv4"])),
            IpFamily::V6 => ("SingleStack", json!(["IPv6"])),
            IpFamily::Dual => ("PreferDualStack", Value::Null),
        };
        let spec = json!({
            "type": kind,
            "ports": ports,
            "selector": self.labels(&DEPLOYMENT),
            "ipFamilyPolicy": policy,
            "ipFamilies": families,
            "loadBalancerIP": written.load_balancer_ip.0.filter(|ip| !ip.is_empty() && kind == ServiceType::LoadBalancer),
            "externalTrafficPolicy": written.external_traffic_policy.0.filter(|_| kind != ServiceType::ClusterIP),
        });
        self.object(&SERVICE, "spec", spec)
    }

    /// `in_use` are the ports that the Service leads to now.
    pub fn deployment(&self, replicas: Option<i64>, in_use: &BTreeSet<Port>) -> Value {
        let mut annotations = self.fleet.spec.annotations.0.clone().unwrap_or_default();
        if let Some(port) = self.fleet.settings.telemetry.metrics_port {
            for (key, value) in [("scrape", "true"), ("port", &port.to_string())] {
                annotations.entry(format!("prometheus.io/{key}")).or_insert_with(|| value.to_owned());
            }
        }
        // Envoy reads its bootstrap only at start, so a new one must roll the pods.
        annotations
            .insert("fleetgate.dev/bootstrap".to_owned(), format!("{:032x}", xxh3_128(self.bootstrap.as_bytes())));
        let spec = json!({
            "replicas": replicas,
            "selector": {"matchLabels": self.labels(&DEPLOYMENT)},
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": "25%"}},
            "template": {"metadata": self.metadata(&DEPLOYMENT, annotations), "spec": self.pod(in_use)},
        });
        self.object(&DEPLOYMENT, "spec", spec)
    }

    fn pod(&self, in_use: &BTreeSet<Port>) -> Value {
        let spec = &self.fleet.spec;
        let grace = spec.termination_grace_period_seconds.0.unwrap_or(DEFAULT_GRACE_SECONDS);
        let metrics = &self.fleet.settings.telemetry.metrics_port;
        let has_low_port = self
            .fleet
            .settings
            .ports
            .union(in_use)
            .chain(metrics)
            .chain(&self.accept_port())
            .any(|port| port.get() < 1024);
        let containers: Vec<_> = [self.envoy(grace)].into_iter().chain(self.sidecar()).collect();
        json!({
            "containers": containers,
            "volumes": self.volumes(),
            "serviceAccountName": self.uses_token().then(|| ACCOUNT.name(self.id)),
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "securityContext": {
                "runAsNonRoot": true,
                "runAsUser": ENVOY_USER,
                "runAsGroup": ENVOY_USER,
                "seccompProfile": {"type": "RuntimeDefault"},
                "sysctls": has_low_port.then(|| json!([{"name": "net.ipv4.ip_unprivileged_port_start", "value": "0"}])),
            },
            "terminationGracePeriodSeconds": grace,
            "nodeSelector": spec.node_selector.0,
            "affinity": spec.affinity.0,
            "tolerations": spec.tolerations.0,
        })
    }

    fn envoy(&self, grace: i64) -> Value {
        let settings = &self.fleet.settings;
        let name = |port: Port| if port == Port::DEFAULT_LISTENER { "http".to_owned() } else { format!("http-{port}") };
        // They only inform, and a change would roll a Gateway's pods for each new listener.
        let listeners = settings.ports.iter().filter(|_| !self.fleet.scope.is_gateway).map(|port| (name(*port), *port));
        let ports = listeners.chain(settings.telemetry.metrics_port.map(|port| ("metrics".to_owned(), port)));
        let ports = ports.chain(self.accept_port().map(|port| ("tunnel".to_owned(), port)));
        let ports: Vec<_> =
            ports.map(|(name, port)| json!({"name": name, "containerPort": port.get(), "protocol": "TCP"})).collect();
        let mounts = [("envoy-config", "/etc/envoy")]
            .into_iter()
            .chain(self.identity.as_ref().map(|_| ("identity", IDENTITY_DIRECTORY)));
        // Envoy exits at once on SIGTERM, so the signal waits until clients have been led elsewhere.
        let draining = grace - STOPPING_SECONDS.min(grace / 2);
        json!({
            "name": "envoy",
            "image": chosen_image(&self.fleet.spec).unwrap_or(&self.settings.envoy_image),
            "command": ["envoy"],
            "args": ["--config-path", "/etc/envoy/envoy.yaml", "--service-node", "$(POD_NAME)", "--disable-hot-restart", "--drain-strategy", "immediate"],
            "env": [{"name": "POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}],
            "ports": (!ports.is_empty()).then_some(ports),
            "readinessProbe": {"httpGet": {"path": "/ready", "port": PROBE_PORT}, "periodSeconds": 2},
            "lifecycle": (draining > 0).then(|| json!({"preStop": {"sleep": {"seconds": draining}}})),
            "resources": self.fleet.spec.resources.0,
            "securityContext": confined(),
            "volumeMounts": mounts.map(|(name, path)| json!({"name": name, "mountPath": path, "readOnly": true})).collect::<Vec<_>>(),
        })
    }

    fn sidecar(&self) -> Option<Value> {
        Some(json!({
            "name": "fleetgate",
            "image": self.settings.sidecar_image.as_ref()?,
            "command": ["fleetgate"],
            "args": ["sidecar", "--envoy-admin", admin_socket(self.id), "--validator-socket", validator_socket(self.id)],
            // No limit on CPU, since throttling it would delay requests.
            "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "512Mi"}},
            "securityContext": confined(),
        }))
    }
}

/// Abstract, so it needs no writable volume and exists only inside the pod.
fn admin_socket(id: &FleetId) -> String {
    format!("@envoy-admin.{}", label_value(&id.to_string()))
}

fn validator_socket(id: &FleetId) -> String {
    format!("@fleetgate-validator.{}", label_value(&id.to_string()))
}

fn confined() -> Value {
    json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "runAsNonRoot": true, "capabilities": {"drop": ["ALL"]}})
}

/// Applying a null would claim the field, and clear what an autoscaler or a default put there.
fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(fields) => {
            fields.into_iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key, without_nulls(it))).collect()
        }
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        scalar => scalar,
    }
}
