//! Describes the Service that fleetgate creates for a managed fleet or a Gateway.

use k8s_openapi::api::core::v1::ServicePort;
use serde_json::{Value, json};

use super::{
    details::{detail, named_value},
    proto::Detail,
    summary::joined,
};
use crate::{
    api::Kind,
    compile::{Fleet, fleet::workload::listener_of},
};

/// Returns the settings of the Service, each by the name of its field. They are listed on every platform, because
/// manifests for a cluster are often compared without `--platform`.
pub fn settings(fleet: &Fleet) -> Vec<Detail> {
    if fleet.spec.managed.0 == Some(false) {
        return Vec::new();
    }
    let service = fleet.spec.service.0.clone().unwrap_or_default();
    let address = if fleet.rank.key.kind == Kind::Gateway { "addresses" } else { "service.loadBalancerIP" };
    let mut all = vec![
        detail("managed", true),
        detail("service.type", format!("{:?}", service.r#type.0.unwrap_or_default())),
        detail("service.ports", joined(service.ports.0.iter().flatten().map(port))),
        detail("service.externalTrafficPolicy", joined(service.external_traffic_policy.0.map(|it| format!("{it:?}")))),
        detail(address, service.load_balancer_ip.0.unwrap_or_default()),
    ];
    add_leaves("service.annotations", "", &json!(service.annotations.0), &mut all);
    add_leaves("servicePatch", "", &json!(fleet.spec.service_patch.0), &mut all);
    add_leaves("infrastructure.annotations", "", &json!(fleet.infrastructure.annotations), &mut all);
    add_leaves("infrastructure.labels", "", &json!(fleet.infrastructure.labels), &mut all);
    all.retain(Detail::is_set);
    all
}

/// Returns the ports at which clients reach the fleet, or none if fleetgate cannot know them.
pub fn ports(fleet: &Fleet) -> Vec<u32> {
    let service = fleet.spec.service.get().filter(|_| fleet.is_managed && !fleet.settings.public.is_declared);
    let ports = service.and_then(|it| it.ports.get()).into_iter().flatten();
    let of_tcp = ports.filter(|it| it.protocol.as_deref().is_none_or(|it| it == "TCP"));
    of_tcp.flat_map(|it| [Some(it.port), it.node_port]).filter_map(|it| it?.try_into().ok()).collect()
}

fn port(it: &ServicePort) -> String {
    let parts = [
        Some(format!("{}/{}", it.port, it.protocol.as_deref().unwrap_or("TCP"))),
        it.name.as_ref().map(|name| format!("({name})")),
        listener_of(it).ok().map(|target| format!("to {target}")),
        it.node_port.map(|number| format!("with nodePort {number}")),
        it.app_protocol.as_ref().map(|name| format!("with appProtocol {name}")),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

/// Adds a setting for each value under `field`, whose last key is `key`.
fn add_leaves(field: &str, key: &str, value: &Value, all: &mut Vec<Detail>) {
    match value {
        Value::Null => {}
        Value::Object(entries) => {
            entries.iter().for_each(|(key, it)| add_leaves(&format!("{field}.{key}"), key, it, all))
        }
        Value::String(text) if !text.is_empty() => all.push(named_value(field, key, text)),
        other => all.push(named_value(field, key, &other.to_string())),
    }
}
