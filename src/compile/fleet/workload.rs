//! The fields of a fleet that describe its pods and its Service.

use std::collections::BTreeSet;

use k8s_openapi::{api::core::v1::ServicePort, apimachinery::pkg::util::intstr::IntOrString};

use crate::{
    api::{
        FieldPath, Findings, Kind, Object, Reason,
        fleet::{EnvoyFleetSpec, ServiceType},
    },
    common::{Invalid, text::quoted},
    compile::fields::label,
    ir::Port,
};

/// A managed Envoy answers its readiness probe on this port.
pub const PROBE_PORT: u16 = 19001;

pub const TUNNEL_PORT_NAME: &str = "fleetgate-tunnel";

/// This label holds the fleet's id on each object of the fleet's workload.
pub const FLEET_LABEL: &str = "fleet";

const OLDEST_ENVOY_MINOR: u32 = 36;
const MAX_LABEL_VALUE_LEN: usize = 63;
/// Kusk's CRD stored this default in every fleet that named no image.
const KUSK_DEFAULT_IMAGE: &str = "envoyproxy/envoy:v1.23.1";

/// Returns the port on which Envoy listens for this port of a fleet's Service.
pub fn listener_of(port: &ServicePort) -> Result<Port, Invalid> {
    match port.target_port {
        // Kubernetes writes an absent targetPort as 0.
        Some(IntOrString::Int(number)) if number != 0 => Port::new(number),
        _ => Ok(Port::DEFAULT_LISTENER),
    }
}

/// Like [`listener_of`], but for a port of the deployed Service. Returns `None` for the port that accepts tunnels.
pub fn listener_behind(port: &ServicePort) -> Option<Port> {
    listener_of(port).ok().filter(|_| port.name.as_deref() != Some(TUNNEL_PORT_NAME))
}

/// Returns `text` if it fits in a label value, and otherwise its start followed by a hash.
pub fn label_value(text: &str) -> String {
    if text.len() <= MAX_LABEL_VALUE_LEN { text.to_owned() } else { with_hash(text, text) }
}

pub fn service_name(fleet: &str) -> String {
    let is_valid = fleet.len() <= MAX_LABEL_VALUE_LEN
        && !fleet.contains('.')
        && fleet.starts_with(|c: char| c.is_ascii_lowercase());
    if is_valid { fleet.to_owned() } else { with_hash(&format!("gw-{}", fleet.replace('.', "-")), fleet) }
}

fn with_hash(start: &str, whole: &str) -> String {
    format!("{start:.46}-{:016x}", xxhash_rust::xxh3::xxh3_64(whole.as_bytes()))
}

/// Returns the image that the user chose, if any. Kusk's default image does not count as a choice.
pub fn chosen_image(spec: &EnvoyFleetSpec) -> Option<&str> {
    let is_chosen = |image: &&str| !image.is_empty() && image.trim_start_matches("docker.io/") != KUSK_DEFAULT_IMAGE;
    spec.image.get().map(String::as_str).filter(is_chosen)
}

/// Returns Envoy's minor version if the image is an Envoy image whose tag contains a version.
pub fn envoy_minor(image: &str) -> Option<u32> {
    let (repository, tag) = image.split('@').next()?.rsplit('/').next()?.split_once(':')?;
    let version = tag.split('-').find_map(|part| part.trim_start_matches('v').strip_prefix("1."))?;
    version.split('.').next()?.parse().ok().filter(|_| repository.contains("envoy"))
}

/// Returns the reason why pods must not be started from this image, if there is one. An image whose tag contains no
/// Envoy version is accepted.
pub fn why_image_is_unusable(image: &str) -> Option<String> {
    (envoy_minor(image)? < OLDEST_ENVOY_MINOR).then(|| {
        format!(
            "{} is older than Envoy 1.{OLDEST_ENVOY_MINOR}, so the fleet's pods are left as they are; name a newer image, or \
             remove `image`",
            quoted(image)
        )
    })
}

/// Returns the port on which the pods take the connections to a port of the Service.
pub fn target_port(port: &ServicePort) -> i32 {
    match port.target_port {
        Some(IntOrString::Int(number @ 1..)) => number,
        _ => Port::DEFAULT_LISTENER.get().into(),
    }
}

pub fn check_managed(object: &Object, spec: &EnvoyFleetSpec, ports: &BTreeSet<Port>, findings: &mut Findings) {
    let name = &object.key().name;
    let fits_label = name.name.len() + 1 + name.namespace.len() <= MAX_LABEL_VALUE_LEN;
    // fleetgate cannot restrict a Gateway's name, so a Gateway's Service and labels use a shortened name instead.
    if object.key().kind == Kind::EnvoyFleet && (!fits_label || service_name(&name.name) != *name.name) {
        let message = "the name must be valid as the name of the fleet's Service and as a label of its pods; start \
            it with a letter, use no dots, and keep `<name>.<namespace>` within 63 characters";
        findings.refuse(Reason::Invalid, "metadata.name", message);
    }
    if let Some(warning) = chosen_image(spec).and_then(why_image_is_unusable) {
        findings.warn("spec.image", warning);
    }
    if ports.iter().any(|port| port.get() == PROBE_PORT) {
        findings.refuse(
            Reason::Invalid,
            "spec.service.ports",
            format!("{PROBE_PORT} is the pods' probe port; use another targetPort"),
        );
    }

    let service = spec.service.0.clone().unwrap_or_default();
    let declared = service.ports.0.unwrap_or_default();
    if declared.is_empty() && !findings.affect("spec.service") {
        findings.refuse(
            Reason::Invalid,
            "spec.service.ports",
            "a managed fleet needs a port; add one, or set `managed: false`",
        );
    }
    let (mut names, mut numbers, mut targets) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    let has_host_ports = spec.daemon_set.get().is_some_and(|it| it.host_ports);
    for (index, port) in declared.iter().enumerate() {
        let at = FieldPath::from("spec.service.ports").index(index);
        let name = port.name.as_deref().unwrap_or_default();
        if !name.is_empty() {
            label(name, at.key("name"), findings);
        }
        if name == TUNNEL_PORT_NAME {
            findings.refuse(
                Reason::Invalid,
                at.key("name"),
                "this name is reserved for `tunnel.acceptPort`; choose another",
            );
        }
        if declared.len() > 1 && (name.is_empty() || !names.insert(name)) {
            findings.refuse(
                Reason::Invalid,
                at.key("name"),
                "each port needs a unique name when the Service has several ports; add one",
            );
        }
        let protocol = port.protocol.as_deref().unwrap_or("TCP");
        if !numbers.insert((port.port, protocol)) {
            findings.refuse(Reason::Invalid, at.key("port"), "this port is listed twice; keep one");
        } else if has_host_ports && !targets.insert((target_port(port), protocol)) {
            // Server-side apply refuses a container that lists one port twice.
            let message = "with `daemonSet.hostPorts`, two ports cannot share a `targetPort`; give each its own, \
                such as 8080 and 8443";
            findings.refuse(Reason::Invalid, at.key("targetPort"), message);
        }
    }
    let kind = service.r#type.0.unwrap_or_default();
    if service.load_balancer_ip.0.is_some_and(|ip| !ip.is_empty()) && kind != ServiceType::LoadBalancer {
        findings
            .warn("spec.service.loadBalancerIP", "this field has an effect only with the Service type `LoadBalancer`");
    }
    if service.external_traffic_policy.0.is_some() && kind == ServiceType::ClusterIP {
        findings
            .warn("spec.service.externalTrafficPolicy", "this field has no effect with the Service type `ClusterIP`");
    }
}

/// Checks the fields that decide the number of pods. A template has them too.
pub fn check_scaling(spec: &EnvoyFleetSpec, findings: &mut Findings) {
    let fields = [
        ("size", spec.size.0.is_some()),
        ("autoscaling", spec.autoscaling.0.is_some()),
        ("daemonSet", spec.daemon_set.0.is_some()),
    ];
    if let [first, second, ..] =
        fields.iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name).collect::<Vec<_>>()[..]
    {
        let message = format!("`{first}` decides the number of pods too; keep one of the two");
        findings.refuse(Reason::Invalid, FieldPath::from("spec").key(second), message);
    }
    let Some(autoscaling) = spec.autoscaling.get() else { return };
    let at = FieldPath::from("spec.autoscaling");
    if !(1..=autoscaling.max_replicas).contains(&autoscaling.min_replicas()) {
        findings.refuse(
            Reason::Invalid,
            at.key("maxReplicas"),
            "`minReplicas` must be from 1 up to this number; correct one of the two",
        );
    }
    if autoscaling.target_cpu_percent.is_some_and(|it| it < 1) {
        findings.refuse(Reason::Invalid, at.key("targetCPUPercent"), "this is out of range; use 1 or more");
    }
    // Kubernetes takes a limit as the request if there is none.
    let mut amounts = spec.resources.get().into_iter().flat_map(|it| it.requests.iter().chain(&it.limits));
    if !amounts.any(|it| it.contains_key("cpu")) {
        findings.refuse(
            Reason::Invalid,
            at,
            "the autoscaler compares CPU use with the request; set `resources.requests.cpu`",
        );
    }
}

pub fn check_unmanaged(spec: &EnvoyFleetSpec, findings: &mut Findings) {
    let service = spec.service.0.clone().unwrap_or_default();
    let workload_fields = [
        ("spec.image", chosen_image(spec).is_some()),
        ("spec.size", spec.size.0.is_some()),
        ("spec.autoscaling", spec.autoscaling.0.is_some()),
        ("spec.daemonSet", spec.daemon_set.0.is_some()),
        ("spec.sidecar", spec.sidecar.0.is_some()),
        ("spec.podPatch", spec.pod_patch.0.is_some()),
        ("spec.servicePatch", spec.service_patch.0.is_some()),
        ("spec.annotations", spec.annotations.0.is_some()),
        ("spec.resources", spec.resources.0.is_some()),
        ("spec.nodeSelector", spec.node_selector.0.is_some()),
        ("spec.affinity", spec.affinity.0.is_some()),
        ("spec.tolerations", spec.tolerations.0.is_some()),
        ("spec.terminationGracePeriodSeconds", spec.termination_grace_period_seconds.0.is_some()),
        ("spec.service.annotations", service.annotations.0.is_some()),
        ("spec.service.loadBalancerIP", service.load_balancer_ip.0.is_some()),
        ("spec.service.externalTrafficPolicy", service.external_traffic_policy.0.is_some()),
        // Kusk required a Service type, so `ClusterIP` does not show that the user wanted one.
        ("spec.service.type", service.r#type.0.is_some_and(|it| it != ServiceType::ClusterIP)),
    ];
    let message = match spec.managed.0 {
        Some(false) => "this field has no effect, since you run this fleet's Envoys yourself",
        _ => "this field takes effect only in a cluster, where fleetgate runs the fleet's Envoys",
    };
    for (field, _) in workload_fields.into_iter().filter(|(_, is_set)| *is_set) {
        findings.warn(field, message);
    }
}

/// This label marks an EnvoyFleet that was generated for a CustomDomain.
pub const DEDICATED_LABEL: &str = "fleetgate.dev/dedicated";

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_image_is_rejected_only_if_its_tag_names_an_old_envoy() {
        for old in
            ["envoyproxy/envoy:v1.20.0", "a.test:5000/envoy-alpine:v1.35-latest", "envoy:distroless-v1.30.1@sha256:0"]
        {
            assert!(why_image_is_unusable(old).is_some(), "{old}");
        }
        for other in
            ["envoyproxy/envoy:v1.36.0", "envoy:contrib-v1.100.1", "envoy:dev", "a.test:5000/envoy", "proxy:1.2"]
        {
            assert_eq!(why_image_is_unusable(other), None);
        }
    }
}
