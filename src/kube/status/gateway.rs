//! Computes the status of Gateway API resources as the specification defines it. Other controllers' entries are
//! preserved.
//!
//! The status is built as JSON, because the `gateway-api` crate has a different type for each kind, and those types
//! would drop the fields that a newer controller has written.

use std::net::IpAddr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use serde::Deserialize;
use serde_json::{Value, json};

use super::conditions::{
    ACCEPTED, CONFLICTED, INSECURE, NewCondition, NewStatus, OVERLAPPING_TLS, OWNED_CONDITION_TYPES, PARTIALLY_INVALID,
    PROGRAMMED, RESOLVED_REFS, StatusBuilder,
};
use crate::{
    api::{
        GATEWAY_GROUP, Kind, Reason, Refusal,
        gateway::CONTROLLER,
        status::{Address, AddressType},
    },
    common::{FleetId, is_dns_label},
    engine::{Engine, ListenerProtocol, ListenerState, Parent, ParentVerdict},
    kube::{store::Store, workload::Failure},
};

/// This file lists the features whose conformance tests pass, in the order that the specification requires.
const FEATURES: &str = include_str!("features.txt");
/// The CRDs set these limits, and the API server rejects the whole status if it exceeds one.
pub(super) const MAX_ANCESTORS: usize = 16;
const MAX_PARENTS: usize = 32;
const MAX_ADDRESSES: usize = 16;
const MAX_CONDITIONS: usize = 8;

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn conditions_of(holder: &Value) -> Vec<Condition> {
    Vec::deserialize(&holder["conditions"]).unwrap_or_default()
}

/// Returns the addresses that a Gateway's status can hold. Those that the Gateway requests come first.
fn status_addresses(addresses: impl IntoIterator<Item = Address>, asked: &[IpAddr]) -> Vec<Address> {
    let mut status_addresses = Vec::new();
    for address in addresses {
        let address = Address { value: address.value.trim_end_matches('.').to_ascii_lowercase(), ..address };
        let is_valid = address.r#type == AddressType::IPAddress || address.value.split('.').all(is_dns_label);
        status_addresses.extend((is_valid && !status_addresses.contains(&address)).then_some(address));
    }
    status_addresses.sort_by_key(|address| !address.value.parse().is_ok_and(|ip| asked.contains(&ip)));
    status_addresses.truncate(MAX_ADDRESSES);
    status_addresses
}

impl StatusBuilder<'_> {
    pub fn gateway_api_status(&self, engine: &Engine, store: &Store) -> Option<NewStatus> {
        let (key, old): (_, Value) = (&self.verdict.key, self.stored());
        let new = match key.kind {
            Kind::GatewayClass => {
                let accepted = self.true_unless(ACCEPTED, engine.class(&key.name.name)?.err().as_ref());
                let features: Vec<_> = FEATURES.lines().map(|name| json!({"name": name})).collect();
                // Older CRDs prune `supportedFeatures`, so writing it again would cause an endless loop of updates.
                let has_dropped_them = old["supportedFeatures"].is_null()
                    && conditions_of(&old).iter().any(|it| it.observed_generation.is_some());
                json!({
                    "conditions": self.conditions(&old, vec![accepted]),
                    "supportedFeatures": (!has_dropped_them).then_some(features),
                })
            }
            Kind::Gateway | Kind::ListenerSet => self.parent_status(engine.parent(key)?, &old, engine, store)?,
            Kind::BackendTlsPolicy => {
                let (state, gateways) = engine.policy(&key.name)?;
                let rejection =
                    state.rejection.clone().or_else(|| engine.missing_targets(&key.name).into_iter().next());
                let ours = gateways.into_iter().map(|FleetId(name)| {
                    let reference = json!({
                        "group": GATEWAY_GROUP,
                        "kind": "Gateway",
                        "namespace": &*name.namespace,
                        "name": &*name.name,
                    });
                    (
                        reference,
                        [
                            self.true_unless(ACCEPTED, rejection.as_ref()),
                            self.true_unless(RESOLVED_REFS, state.unresolved.as_ref()),
                        ]
                        .into_iter()
                        .chain(self.rollout())
                        .collect(),
                    )
                });
                let mut ancestors = self.entries(&old["ancestors"], "ancestorRef", ours);
                ancestors.truncate(MAX_ANCESTORS);
                json!({"ancestors": ancestors})
            }
            _ => {
                let ours =
                    self.verdict.parents.iter().map(|it| (json!(it.reference.written), self.route_conditions(it)));
                let mut parents = self.entries(&old["parents"], "parentRef", ours);
                parents.truncate(MAX_PARENTS);
                json!({"parents": parents})
            }
        };
        let is_same =
            |(field, value): (&String, &Value)| old[field] == *value || (old[field].is_null() && *value == json!([]));
        (!new.as_object()?.iter().all(is_same)).then_some(NewStatus { value: new, new_faults: Vec::new() })
    }

    /// Merges the desired conditions into the stored ones. Other controllers' conditions must stay, so fleetgate's last
    /// conditions are dropped if there is no room for all.
    fn conditions(&self, old: &Value, mut desired: Vec<NewCondition>) -> Value {
        let old = conditions_of(old);
        let foreign_count = old.iter().filter(|it| !OWNED_CONDITION_TYPES.contains(&it.type_.as_str())).count();
        desired.truncate(MAX_CONDITIONS.saturating_sub(foreign_count));
        json!(self.merge(&old, desired).0)
    }

    fn failing(&self, kind: &'static str, refusal: &Refusal) -> NewCondition {
        NewCondition::fault(kind, refusal.gateway_reason, self.verdict.locate(&refusal.field, &refusal.message))
    }

    fn true_unless(&self, kind: &'static str, fault: Option<&Refusal>) -> NewCondition {
        fault.map_or_else(|| NewCondition::new_true(kind, ""), |fault| self.failing(kind, fault))
    }

    /// Merges fleetgate's entries into a list of parents or ancestors. Entries keep their positions, or two controllers
    /// would keep moving their own entries to the end.
    pub(super) fn entries(
        &self,
        old: &Value,
        field: &str,
        ours: impl Iterator<Item = (Value, Vec<NewCondition>)>,
    ) -> Vec<Value> {
        let is_ours = |entry: &Value| entry["controllerName"] == CONTROLLER;
        let entry = |(reference, desired)| {
            let before = items(old).find(|it| is_ours(it) && it[field] == reference).unwrap_or(&Value::Null);
            json!({field: reference, "controllerName": CONTROLLER, "conditions": self.conditions(before, desired)})
        };
        let mut fresh: Vec<_> = ours.map(entry).collect();
        let mut take =
            |before: &Value| fresh.iter().position(|it| it[field] == before[field]).map(|index| fresh.remove(index));
        let kept: Vec<_> =
            items(old).filter_map(|before| if is_ours(before) { take(before) } else { Some(before.clone()) }).collect();
        [kept, fresh].concat()
    }

    fn route_conditions(&self, parent: &ParentVerdict) -> Vec<NewCondition> {
        let message = |is_wanted: fn(Reason) -> bool| self.verdict.message_of(is_wanted);
        let references =
            match self.verdict.findings.refusals.iter().map(|it| it.reason).find(|it| it.is_about_a_reference()) {
                None => NewCondition::new_true(RESOLVED_REFS, ""),
                Some(Reason::BackendNotAllowed) => {
                    NewCondition::fault(RESOLVED_REFS, "RefNotPermitted", message(Reason::is_about_a_reference))
                }
                Some(Reason::InvalidSecret) => {
                    NewCondition::fault(RESOLVED_REFS, "InvalidBackendTLS", message(Reason::is_about_a_reference))
                }
                Some(reason) => {
                    NewCondition::fault(RESOLVED_REFS, reason.as_str(), message(Reason::is_about_a_reference))
                }
            };
        let invalid = message(|reason| matches!(reason, Reason::Invalid | Reason::Unsupported));
        let is_partly_invalid = parent.rejection.is_none() && !invalid.is_empty();
        if is_partly_invalid && !parent.has_sound_rule && !self.verdict.serves_older_form {
            return vec![NewCondition::fault(ACCEPTED, "UnsupportedValue", invalid), references];
        }
        let warnings = self.verdict.findings.warnings.iter().map(|it| self.verdict.locate(&it.field, &it.message));
        let accepted = parent.rejection.as_ref().map_or_else(
            || NewCondition::new_true(ACCEPTED, warnings.collect::<Vec<_>>().join(". ")),
            |it| self.failing(ACCEPTED, it),
        );
        let partly = is_partly_invalid.then(|| {
            NewCondition::true_with_reason(
                PARTIALLY_INVALID,
                "UnsupportedValue",
                format!("{}: {invalid}", if self.verdict.serves_older_form { "Fall Back" } else { "Dropped Rule" }),
            )
        });
        [accepted, references].into_iter().chain(partly).chain(self.rollout()).collect()
    }

    /// Returns the status of a Gateway or a ListenerSet, or `None` if the workload of a Gateway's current generation
    /// has not been reconciled yet.
    fn parent_status(&self, parent: &Parent, old: &Value, engine: &Engine, store: &Store) -> Option<Value> {
        let is_gateway = self.verdict.key.kind == Kind::Gateway;
        let counts =
            |listener: &&ListenerState| if is_gateway { listener.rejection.is_none() } else { listener.serves() };
        let (valid, faults) = (parent.listeners.iter().filter(counts).count(), self.verdict.message());
        let accepted = match &parent.rejection {
            Some(fault) => self.failing(ACCEPTED, fault),
            None if valid == 0 => NewCondition::fault(ACCEPTED, "ListenersNotValid", faults),
            None if valid < parent.listeners.len() && is_gateway => {
                NewCondition::true_with_reason(ACCEPTED, "ListenersNotValid", faults)
            }
            None => NewCondition::new_true(ACCEPTED, ""),
        };
        let mut programmed = self.progress(&conditions_of(old));
        programmed.reason = if programmed.is_true { PROGRAMMED } else { "Pending" };
        let (is_programmed, mut status, mut more) = (programmed.is_true || self.hold.is_some(), json!({}), Vec::new());
        if is_gateway {
            let (addresses, fault) = parent
                .fleet
                .as_ref()
                .map_or(Some(Default::default()), |id| self.addresses_and_fault(id, parent, engine, store))?;
            let sets =
                parent.fleet.iter().flat_map(|id| engine.parents_on(id)).filter(|(key, set)| {
                    key.kind == Kind::ListenerSet && set.listeners.iter().any(ListenerState::serves)
                });
            // Older CRDs lack `attachedListenerSets`, and have no ListenerSets either.
            let sets = Some(sets.count()).filter(|count| *count > 0 || !old["attachedListenerSets"].is_null());
            status = json!({"addresses": addresses, "attachedListenerSets": sets});
            programmed = fault.unwrap_or(programmed);
            more = self.gateway_reference_conditions(parent);
        }
        programmed = self.rollout().unwrap_or(programmed);
        if !accepted.is_true {
            programmed =
                NewCondition::fault(PROGRAMMED, if is_gateway { "Invalid" } else { accepted.reason }, "see `Accepted`");
        }
        status["conditions"] = self.conditions(old, [accepted, programmed].into_iter().chain(more).collect());
        status["listeners"] = parent
            .listeners
            .iter()
            .map(|listener| self.listener_status(listener, is_programmed, old, engine))
            .collect();
        Some(status)
    }

    /// Returns a Gateway's addresses, and a false `Programmed` condition if clients cannot reach the Gateway.
    fn addresses_and_fault(
        &self,
        id: &FleetId,
        parent: &Parent,
        engine: &Engine,
        store: &Store,
    ) -> Option<(Vec<Address>, Option<NewCondition>)> {
        let workload = store
            .workloads
            .get(id)
            .filter(|it| (&it.uid, it.generation) == (&self.cached.uid, self.cached.generation))?;
        let view = engine.fleet(id)?;
        let declared = status_addresses(view.public_host(&[]).map(Address::new), &[]);
        let missing =
            parent.addresses.iter().find(|asked| !workload.addresses.iter().any(|it| it.value.parse() == Ok(**asked)));
        let fault = match (&workload.outcome, missing) {
            // A Gateway that waits for its upgrade serves as before.
            (Some(Err(failure)), _) if failure.reason != Failure::AWAITING_UPGRADE => {
                Some((if failure.is_fault() { Failure::OF_A_GATEWAY } else { "Pending" }, failure.message.clone()))
            }
            (None, _) => None,
            _ if workload.addresses.is_empty() => {
                Some(("AddressNotAssigned", "the Gateway's Service has no address yet".to_owned()))
            }
            (_, Some(asked)) => Some((
                "AddressNotUsable",
                format!(
                    "the Gateway's Service does not have {asked}; request a single address that the load balancer \
                     can assign"
                ),
            )),
            _ => None,
        };
        Some((
            if declared.is_empty() {
                status_addresses(workload.addresses.clone(), &parent.addresses)
            } else {
                declared
            },
            fault.map(|(reason, message)| NewCondition::fault(PROGRAMMED, reason, message)),
        ))
    }

    fn gateway_reference_conditions(&self, parent: &Parent) -> Vec<NewCondition> {
        let own = parent.missing_settings.as_ref().or(parent.client_certificate_refusal());
        let references = match parent.listeners.iter().find_map(|it| it.unresolved.as_ref()) {
            Some(fault) if own.is_none() => {
                self.failing(RESOLVED_REFS, &fault.clone().with_gateway_reason("ListenersNotResolved"))
            }
            _ => self.true_unless(RESOLVED_REFS, own),
        };
        let mut checks = parent
            .listeners
            .iter()
            .filter_map(|it| it.protocol.as_ref().and_then(ListenerProtocol::tls)?.client_validation.as_ref());
        let insecure = checks.any(|check| !check.is_required()).then(|| {
            NewCondition::true_with_reason(
                INSECURE,
                "ConfigurationChanged",
                "clients without a valid certificate are allowed to connect",
            )
        });
        [references].into_iter().chain(insecure).collect()
    }

    fn listener_status(&self, listener: &ListenerState, is_programmed: bool, old: &Value, engine: &Engine) -> Value {
        let conflict = listener.rejection.as_ref().filter(|fault| fault.gateway_reason.ends_with("Conflict"));
        let programmed = match (conflict, listener.serves()) {
            (Some(fault), _) => self.failing(PROGRAMMED, fault),
            (None, false) => {
                NewCondition::fault(PROGRAMMED, "Invalid", "the listener is not served; see its other conditions")
            }
            (None, true) if is_programmed => NewCondition::new_true(PROGRAMMED, ""),
            (None, true) => {
                NewCondition::fault(PROGRAMMED, "Pending", "not every Envoy has acknowledged this listener yet")
            }
        };
        let conflicted = conflict.map_or_else(
            || NewCondition::fault(CONFLICTED, "NoConflicts", ""),
            |it| NewCondition::true_with_reason(CONFLICTED, it.gateway_reason, &it.message),
        );
        let mut desired = vec![
            self.true_unless(ACCEPTED, listener.rejection.as_ref()),
            self.true_unless(RESOLVED_REFS, listener.unresolved.as_ref()),
            programmed,
            conflicted,
        ];
        desired.extend(listener.overlap.as_ref().map(|other| {
            let message = format!(
                "the listener for `{other}` on this port matches some of the same names; a client that reuses a \
                 connection for the other listener gets 421, and must connect again"
            );
            NewCondition::true_with_reason(OVERLAPPING_TLS, "OverlappingHostnames", message)
        }));
        let before = items(&old["listeners"]).find(|it| it["name"] == *listener.name).unwrap_or(&Value::Null);
        let kinds = listener.kinds.iter().map(|kind| json!({"group": kind.group(), "kind": kind.as_str()}));
        json!({
            "name": &*listener.name,
            "supportedKinds": kinds.collect::<Vec<_>>(),
            "attachedRoutes": engine.attached_routes(&self.verdict.key, &listener.name),
            "conditions": self.conditions(before, desired),
        })
    }
}
