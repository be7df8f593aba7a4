//! Builds the Kubernetes objects of a managed fleet. They have the names and labels that Kusk uses, because a running
//! Kusk fleet must be adopted and a Deployment's selector is immutable.

use std::collections::{BTreeMap, BTreeSet};

use k8s_openapi::{
    ByteString, DeepMerge,
    api::{
        apps::v1::{
            DaemonSet, DaemonSetSpec, DaemonSetUpdateStrategy, Deployment, DeploymentSpec, DeploymentStrategy,
            RollingUpdateDaemonSet, RollingUpdateDeployment,
        },
        autoscaling::v2::{
            ContainerResourceMetricSource, CrossVersionObjectReference, HorizontalPodAutoscaler,
            HorizontalPodAutoscalerSpec, MetricSpec, MetricTarget,
        },
        core::v1::{ConfigMap, PodTemplateSpec, Secret, Service, ServiceAccount, ServicePort, ServiceSpec},
        policy::v1::{PodDisruptionBudget, PodDisruptionBudgetSpec},
    },
    apimachinery::pkg::{
        apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference},
        util::intstr::IntOrString,
    },
};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    pod::{
        BOOTSTRAP_KEY, ENVOY_CONTAINER, IDENTITY_DIRECTORY, Pod, accept_port, admin_socket, match_workers_to_cpu_limit,
        restore_what_a_patch_omits, validator_socket,
    },
    readiness::PROGRESS_DEADLINE_SECONDS,
    resource::{
        ACCOUNT, AUTOSCALER, BUDGET, CONFIG_MAP, DAEMON_SET, DEPLOYMENT, IDENTITY, ManagedResource, NAME_LABEL, SERVICE,
    },
};
use crate::{
    api::{Key, fleet::ServiceType, yaml},
    common::FleetId,
    compile::{
        Fleet,
        fleet::workload::{FLEET_LABEL, PROBE_PORT, TUNNEL_PORT_NAME, label_value, target_port},
    },
    ir::{IpFamily, Port, SecretBytes, ServerAddress, Subject},
    kube::Settings,
    render::{
        bootstrap::{Admin, Bootstrap},
        identity::{IDENTITY_FILE, IdentityFiles, Method, ROOTS_FILE},
    },
};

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

    /// Returns the labels that the selectors rely on.
    fn labels(&self, resource: &ManagedResource) -> BTreeMap<String, String> {
        let labels = [
            (FLEET_LABEL, &*label_value(&self.id.to_string())),
            NAME_LABEL,
            ("app.kubernetes.io/instance", &label_value(&self.id.0.name)),
            ("app.kubernetes.io/component", resource.component),
            ("app.kubernetes.io/part-of", "kusk-gateway"),
            ("app.kubernetes.io/managed-by", "kusk-gateway-manager"),
            ("app.kubernetes.io/created-by", "kusk-gateway-manager"),
        ];
        labels.map(|(key, value)| (key.to_owned(), value.to_owned())).into()
    }

    fn pod_selector(&self) -> LabelSelector {
        LabelSelector { match_labels: Some(self.labels(&DEPLOYMENT)), match_expressions: None }
    }

    /// Merges in a Gateway's infrastructure labels and annotations. Its labels cannot replace those that the selectors
    /// rely on.
    fn labels_and_annotations(
        &self,
        resource: &ManagedResource,
        mut annotations: BTreeMap<String, String>,
    ) -> ObjectMeta {
        let more = &self.fleet.infrastructure;
        annotations.extend(more.annotations.clone());
        ObjectMeta {
            labels: Some(more.labels.clone().into_iter().chain(self.labels(resource)).collect()),
            annotations: Some(annotations).filter(|it| !it.is_empty()),
            ..Default::default()
        }
    }

    fn metadata(&self, resource: &ManagedResource) -> ObjectMeta {
        let service_annotations =
            self.fleet.spec.service.get().and_then(|it| it.annotations.0.clone()).filter(|_| *resource == SERVICE);
        ObjectMeta {
            name: Some(resource.name(self.id)),
            namespace: Some(self.id.0.namespace.to_string()),
            owner_references: Some(vec![owner_reference(&self.fleet.rank.key, self.uid)]),
            ..self.labels_and_annotations(resource, service_annotations.unwrap_or_default())
        }
    }

    pub fn config_map(&self) -> ConfigMap {
        let data = Some([(BOOTSTRAP_KEY.to_owned(), self.bootstrap.clone())].into());
        ConfigMap { metadata: self.metadata(&CONFIG_MAP), data, ..Default::default() }
    }

    pub fn subject(&self) -> Subject {
        Subject { fleet: self.id.clone(), incarnation: self.uid.into() }
    }

    /// Builds the Secret with the fleet's xDS credentials. A fleet that uses tokens has no certificate.
    pub fn identity(&self, roots: &str, certificate: Option<&SecretBytes>) -> Secret {
        let mut data = BTreeMap::from([(ROOTS_FILE.to_owned(), ByteString(roots.into()))]);
        data.extend(certificate.map(|it| (IDENTITY_FILE.to_owned(), ByteString(it.reveal().into()))));
        data.extend(
            self.identity.iter().flat_map(IdentityFiles::pointers).map(|(name, text)| (name, ByteString(text.into()))),
        );
        Secret { metadata: self.metadata(&IDENTITY), data: Some(data), ..Default::default() }
    }

    pub fn account(&self) -> ServiceAccount {
        ServiceAccount {
            metadata: self.metadata(&ACCOUNT),
            automount_service_account_token: Some(false),
            ..Default::default()
        }
    }

    pub fn budget(&self) -> PodDisruptionBudget {
        let spec = PodDisruptionBudgetSpec {
            max_unavailable: Some(IntOrString::Int(1)),
            selector: Some(self.pod_selector()),
            // A pod that is not ready serves nothing, so it need not block a node drain.
            unhealthy_pod_eviction_policy: Some("AlwaysAllow".to_owned()),
            ..Default::default()
        };
        PodDisruptionBudget { metadata: self.metadata(&BUDGET), spec: Some(spec), status: None }
    }

    pub fn service(&self) -> Service {
        let written = self.fleet.spec.service.0.clone().unwrap_or_default();
        let kind = written.r#type.0.unwrap_or_default();
        let mut ports = written.ports.0.unwrap_or_default();
        if let Some(number) = accept_port(self.fleet).map(|port| port.get().into()) {
            // Kubernetes requires a name on every port of a Service that has several.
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
            port.target_port = Some(IntOrString::Int(target_port(port)));
            port.protocol.get_or_insert_with(|| "TCP".to_owned());
        }
        let (policy, family) = match self.fleet.settings.ip_family {
            IpFamily::V4 => ("SingleStack", Some("IPv4")),
            IpFamily::V6 => ("SingleStack", Some("IPv6")),
            IpFamily::Dual => ("PreferDualStack", None),
        };
        let traffic_policy = written.external_traffic_policy.0.filter(|_| kind != ServiceType::ClusterIP);
        let spec = ServiceSpec {
            type_: Some(format!("{kind:?}")),
            ports: Some(ports),
            selector: Some(self.labels(&DEPLOYMENT)),
            ip_family_policy: Some(policy.to_owned()),
            ip_families: family.map(|it| vec![it.to_owned()]),
            load_balancer_ip: written
                .load_balancer_ip
                .0
                .filter(|ip| !ip.is_empty() && kind == ServiceType::LoadBalancer),
            external_traffic_policy: traffic_policy.map(|it| format!("{it:?}")),
            ..Default::default()
        };
        let mut service = Service { metadata: self.metadata(&SERVICE), spec: Some(spec), status: None };
        if let Some(patch) = self.fleet.spec.service_patch.0.clone() {
            service.merge_from(Service {
                metadata: patch.metadata.unwrap_or_default(),
                spec: patch.spec,
                status: None,
            });
        }
        service
    }

    /// Builds the pod template. `in_use` holds the target ports that the Service has now.
    fn template(&self, in_use: &BTreeSet<Port>) -> PodTemplateSpec {
        let mut annotations = self.fleet.spec.annotations.0.clone().unwrap_or_default();
        if let Some(port) = self.fleet.settings.telemetry.metrics_port {
            for (key, value) in [("scrape", "true"), ("port", &port.to_string())] {
                annotations.entry(format!("prometheus.io/{key}")).or_insert_with(|| value.to_owned());
            }
        }
        // Envoy reads its bootstrap only at startup, so a changed bootstrap must roll the pods.
        annotations
            .insert("fleetgate.dev/bootstrap".to_owned(), format!("{:032x}", xxh3_128(self.bootstrap.as_bytes())));
        let pod = Pod {
            subject: self.subject(),
            fleet: self.fleet,
            settings: self.settings,
            method: self.identity.as_ref().map(|it| it.method),
            selector: self.pod_selector(),
            host_ports: if self.has_host_ports() {
                self.service().spec.and_then(|it| it.ports).unwrap_or_default()
            } else {
                Vec::new()
            },
        };
        let mut template = PodTemplateSpec {
            metadata: Some(self.labels_and_annotations(&DEPLOYMENT, annotations)),
            spec: Some(pod.spec(in_use)),
        };
        template.merge_from(self.fleet.spec.pod_patch.0.clone().unwrap_or_default());
        if let Some(pod) = &mut template.spec {
            restore_what_a_patch_omits(pod, self.fleet);
            match_workers_to_cpu_limit(pod);
        }
        template
    }

    fn has_host_ports(&self) -> bool {
        self.fleet.spec.daemon_set.get().is_some_and(|it| it.host_ports)
    }

    pub fn daemon_set(&self, in_use: &BTreeSet<Port>) -> DaemonSet {
        // Two pods on one node cannot both have its ports, so the old one must then stop first.
        let surge = i32::from(!self.has_host_ports());
        let rolling_update = RollingUpdateDaemonSet {
            max_surge: Some(IntOrString::Int(surge)),
            max_unavailable: Some(IntOrString::Int(1 - surge)),
        };
        let spec = DaemonSetSpec {
            selector: self.pod_selector(),
            update_strategy: Some(DaemonSetUpdateStrategy {
                type_: Some("RollingUpdate".to_owned()),
                rolling_update: Some(rolling_update),
            }),
            template: self.template(in_use),
            ..Default::default()
        };
        DaemonSet { metadata: self.metadata(&DAEMON_SET), spec: Some(spec), status: None }
    }

    pub fn autoscaler(&self) -> Option<HorizontalPodAutoscaler> {
        const DEFAULT_CPU_PERCENT: i32 = 70;
        let written = self.fleet.spec.autoscaling.get()?;
        let average_utilization = Some(written.target_cpu_percent.unwrap_or(DEFAULT_CPU_PERCENT));
        // The sidecar's request is so small that its share would make the pod's figure jump.
        let of_envoy = ContainerResourceMetricSource {
            container: ENVOY_CONTAINER.to_owned(),
            name: "cpu".to_owned(),
            target: MetricTarget { type_: "Utilization".to_owned(), average_utilization, ..Default::default() },
        };
        let spec = HorizontalPodAutoscalerSpec {
            scale_target_ref: CrossVersionObjectReference {
                api_version: Some(DEPLOYMENT.api_version.to_owned()),
                kind: DEPLOYMENT.kind.to_owned(),
                name: DEPLOYMENT.name(self.id),
            },
            min_replicas: Some(written.min_replicas()),
            max_replicas: written.max_replicas,
            metrics: Some(vec![MetricSpec {
                type_: "ContainerResource".to_owned(),
                container_resource: Some(of_envoy),
                ..Default::default()
            }]),
            behavior: None,
        };
        Some(HorizontalPodAutoscaler { metadata: self.metadata(&AUTOSCALER), spec, status: None })
    }

    pub fn deployment(&self, replicas: Option<i64>, in_use: &BTreeSet<Port>) -> Deployment {
        let rolling_update = RollingUpdateDeployment {
            max_unavailable: Some(IntOrString::Int(0)),
            max_surge: Some(IntOrString::String("25%".to_owned())),
        };
        let spec = DeploymentSpec {
            replicas: replicas.and_then(|it| it.try_into().ok()),
            selector: self.pod_selector(),
            strategy: Some(DeploymentStrategy {
                type_: Some("RollingUpdate".to_owned()),
                rolling_update: Some(rolling_update),
            }),
            template: self.template(in_use),
            progress_deadline_seconds: Some(PROGRESS_DEADLINE_SECONDS),
            ..Default::default()
        };
        Deployment { metadata: self.metadata(&DEPLOYMENT), spec: Some(spec), status: None }
    }
}

pub fn owner_reference(owner: &Key, uid: &str) -> OwnerReference {
    OwnerReference {
        api_version: owner.kind.api_version().to_owned(),
        kind: owner.kind.as_str().to_owned(),
        name: owner.name.name.to_string(),
        uid: uid.to_owned(),
        controller: Some(true),
        block_owner_deletion: None,
    }
}
