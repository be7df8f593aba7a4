//! Computes the status of an Ingress. It has no conditions, so its findings become Events.

use std::net::IpAddr;

use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_64;

use super::conditions::{NewStatus, StatusBuilder, WARNING};
use crate::{engine::FleetView, kube::store::Store};

/// Returns the entries of `status.loadBalancer.ingress` for the fleet's Ingresses. It is empty while the fleet has no
/// address, or while the leader has not read the fleet's Service yet.
pub fn addresses(view: &FleetView, store: &Store) -> Vec<Value> {
    let of_service = store.workloads.get(view.id).into_iter().flat_map(|it| &it.addresses).map(|it| it.value.as_str());
    let declared = view.fleet.settings.public.hostname.as_ref().map(|it| it.unbracketed());
    let entry = |it: &str| if it.parse::<IpAddr>().is_ok() { json!({"ip": it}) } else { json!({"hostname": it}) };
    declared.map_or_else(|| of_service.map(entry).collect(), |it| vec![entry(it)])
}

impl StatusBuilder<'_> {
    /// Returns the new status, and the hash of the findings that it reports. `addresses` is empty if fleetgate must not
    /// write them. An address is never removed, since a DNS record may follow it.
    pub fn ingress_status(&self, addresses: &[Value]) -> (Option<NewStatus>, u64) {
        let (verdict, warnings) = (self.verdict, &self.verdict.findings.warnings);
        let refusal = verdict.reason().map(|it| (it.as_str().to_owned(), verdict.message()));
        let warnings: Vec<_> = warnings.iter().map(|it| verdict.locate(&it.field, &it.message)).collect();
        let rollback = self.hold.filter(|it| it.rolled_back.is_some()).map(|it| (it.reason().to_owned(), it.message()));
        let warning = (!warnings.is_empty()).then(|| (WARNING.to_owned(), warnings.join(". ")));
        let mut new_faults: Vec<_> = refusal.into_iter().chain(rollback).chain(warning).collect();
        let reported = xxh3_64(format!("{new_faults:?}").as_bytes());
        new_faults.retain(|_| reported != self.cached.reported);

        let is_current = addresses.is_empty() || self.stored::<Value>()["loadBalancer"]["ingress"] == json!(addresses);
        let value = if is_current { Value::Null } else { json!({"loadBalancer": {"ingress": addresses}}) };
        ((!is_current || !new_faults.is_empty()).then_some(NewStatus { value, new_faults }), reported)
    }
}
