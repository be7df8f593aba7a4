//! Brings one fleet's objects into line.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Secret, ServicePort};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Failure, WorkloadStatus, adopt,
    objects::DesiredObjects,
    part::{ACCOUNT, BUDGET, CONFIG_MAP, DEPLOYMENT, IDENTITY, PARTS, Part, SERVICE},
};
use crate::{
    api::{
        Key, Reason,
        status::{Address, AddressType},
    },
    common::FleetId,
    compile::{
        Fleet,
        fleet::workload::{chosen_image, listener_behind, objection_to_image},
    },
    identity::{Credentials, Tls},
    ir::Port,
    kube::{
        api::{ApiError, CONFLICT, Collection, Reply},
        context::Context,
        decode::secret_entry,
        default_xds_address,
    },
    render::identity::{IDENTITY_FILE, Method, ROOTS_FILE},
};

#[derive(Default)]
pub struct Applied {
    /// For each kind, a hash of what we last applied and of what that came to.
    hashes: HashMap<&'static str, u128>,
    /// Of the fleet's identity.
    pub renew_at: Option<Timestamp>,
}

enum Stop {
    /// It says nothing of the fleet, and may pass by itself.
    Outage(ApiError),
    Failed(Failure),
}

fn failed<T>(reason: &'static str, message: String, is_worth_retrying: bool) -> Result<T, Stop> {
    Err(Stop::Failed(Failure { reason, message, is_worth_retrying }))
}

/// `None` for a fleet that is gone.
pub async fn reconcile(context: &Context, id: &FleetId, applied: &mut Applied) -> Reply<Option<WorkloadStatus>> {
    let (mut built, fleet) = {
        let store = context.store.lock();
        let Some(live) = store.objects.get(&store.fleet_key(id)) else {
            return Ok(None);
        };
        // What is made from a spec that is partly unreadable could take a running fleet down.
        let is_buildable = |fleet: &&Fleet| {
            fleet.is_managed
                && !live.is_deleting
                && fleet.findings.refusals.iter().all(|it| it.reason != Reason::Invalid)
        };
        let fleet = context.control.engine().fleet(id).map(|view| view.fleet).filter(is_buildable).cloned();
        (
            WorkloadStatus { uid: live.uid.clone(), generation: live.generation, outcome: None, addresses: Vec::new() },
            fleet,
        )
    };
    let Some(fleet) = fleet else { return Ok(Some(built)) };
    let mut pass = Reconciliation { context, id, applied, stored: HashMap::new(), has_users_budget: false };
    built.outcome = Some(match pass.run(&fleet, &built.uid).await {
        Ok(()) => Ok(()),
        Err(Stop::Failed(failure)) => Err(failure),
        Err(Stop::Outage(error)) => return Err(error),
    });
    built.addresses = pass.stored.get(SERVICE.kind).map(addresses).unwrap_or_default();
    Ok(Some(built))
}

struct Reconciliation<'a> {
    context: &'a Context,
    id: &'a FleetId,
    applied: &'a mut Applied,
    stored: HashMap<&'static str, Value>,
    has_users_budget: bool,
}

impl Reconciliation<'_> {
    async fn run(&mut self, fleet: &Fleet, uid: &str) -> Result<(), Stop> {
        let has_tls = self.context.control.identities.security.tls != Tls::Off;
        let method = has_tls.then(|| Method::preferred(fleet.control_plane.authentications));
        let for_identity =
            has_tls.then_some(&IDENTITY).into_iter().chain((method == Some(Method::Token)).then_some(&ACCOUNT));
        // All are checked before any is written, so that a clash leaves nothing half made.
        for part in PARTS.iter().chain(for_identity) {
            self.read(part, &fleet.rank.key).await?;
        }
        if let Some(objection) = chosen_image(&fleet.spec).and_then(objection_to_image) {
            return failed("EnvoyTooOld", format!("spec.image: {objection}"), false);
        }
        let settings = &self.context.settings;
        let xds = settings.xds_advertised.clone().map_or_else(|| default_xds_address(&self.context.namespace), Ok);
        let desired = match xds.and_then(|xds| DesiredObjects::new(self.id, uid, fleet, settings, xds, method)) {
            Ok(desired) => desired,
            Err(error) => return failed("ApplyFailed", format!("cannot make the bootstrap: {error}"), false),
        };
        for part in [&CONFIG_MAP, &DEPLOYMENT, &SERVICE] {
            let managers = self.stored.get(part.kind).and_then(adopt::managers_after_adoption);
            self.merge(part, managers.map(|it| json!({"metadata": {"managedFields": it}}))).await?;
        }

        if let Some(method) = method {
            self.provide_identity(&desired, method, fleet.control_plane.ca_bundle.as_ref()).await?;
        }
        self.apply(&CONFIG_MAP, desired.config_map()).await?;
        let replicas =
            fleet.spec.size.0.map(i64::from).or_else(|| adopt::replicas_left_to_us(self.stored.get(DEPLOYMENT.kind)?));
        let in_use = self.stored.get(SERVICE.kind).map(listeners).unwrap_or_default();
        self.apply(&DEPLOYMENT, desired.deployment(replicas, &in_use)).await?;
        if !in_use.is_empty() && !fleet.settings.ports.is_subset(&in_use) {
            self.await_envoys()?;
        }
        let service = json!(desired.service());
        let ports = self.stored.get(SERVICE.kind).and_then(|stored| adopt::ports_without_strangers(stored, &service));
        self.merge(&SERVICE, ports.map(|it| json!({"spec": {"ports": it}}))).await?;
        self.apply(&SERVICE, service).await?;

        let has_several = self.stored.get(DEPLOYMENT.kind).is_some_and(|it| it["spec"]["replicas"].as_i64() > Some(1));
        if has_several && !self.has_users_budget {
            self.apply(&BUDGET, desired.budget()).await?;
        } else if let Some(budget) = self.stored.get(BUDGET.kind) {
            let version = budget["metadata"]["resourceVersion"].as_str();
            self.checked(&BUDGET, self.collection(&BUDGET).delete(&self.id.0.name, version).await)?;
        }
        Ok(())
    }

    async fn provide_identity(
        &mut self,
        desired: &DesiredObjects<'_>,
        method: Method,
        ca_bundle: Option<&String>,
    ) -> Result<(), Stop> {
        let identities = &self.context.control.identities;
        let server = identities
            .server()
            .ok_or_else(|| Stop::Outage(ApiError::unanswered("there is no authority for xDS yet")))?;
        if method == Method::Token {
            self.apply(&ACCOUNT, desired.account()).await?;
            return self.apply(&IDENTITY, desired.identity(&server.authority.roots(ca_bundle), None)).await;
        }
        let issued = server.authority.issue(&desired.subject(), ca_bundle, identities.lifetime);
        let fresh = issued
            .or_else(|error| failed("ApplyFailed", format!("cannot make the fleet's identity: {error}"), true))?;
        let stored =
            self.stored.get(IDENTITY.kind).and_then(|it| Secret::deserialize(it).ok()).map(|secret| Credentials {
                identity: secret_entry(&secret, IDENTITY_FILE)[..].into(),
                roots: String::from_utf8_lossy(&secret_entry(&secret, ROOTS_FILE)).into_owned(),
            });
        let credentials = stored.filter(|stored| stored.is_as_good_as(&fresh)).unwrap_or(fresh);
        self.apply(&IDENTITY, desired.identity(&credentials.roots, Some(&credentials.identity))).await?;
        self.applied.renew_at = credentials.renew_at();
        Ok(())
    }

    /// Passes once every pod that gets requests has opened the fleet's ports.
    fn await_envoys(&self) -> Result<(), Stop> {
        let ready = self.stored.get(DEPLOYMENT.kind).and_then(|it| it["status"]["readyReplicas"].as_u64()).unwrap_or(0);
        let mut store = self.context.store.lock();
        let live_from = store.histories.get(self.id).and_then(|history| history.listeners_from());
        let has_opened = |(connected, floor): &(u32, Option<u64>)| {
            u64::from(*connected) >= ready && (*connected == 0 || *floor >= live_from)
        };
        if store.reach.get(self.id).is_some_and(has_opened) {
            return Ok(());
        }
        store.awaiting_envoys.insert(self.id.clone());
        let message = "the Service keeps its ports until every ready pod listens on the new ones";
        failed(Failure::AWAITING_ENVOYS, message.to_owned(), false)
    }

    fn describe(&self, part: &Part) -> String {
        format!("{} {}/{}", part.kind, self.id.0.namespace, part.name(self.id))
    }

    fn collection(&self, part: &Part) -> Collection {
        Collection::new(&self.context.client, part.api_version, part.plural).within(&self.id.0.namespace)
    }

    fn checked<T>(&self, part: &Part, reply: Reply<T>) -> Result<T, Stop> {
        reply.or_else(|error| match error.code {
            0 | CONFLICT | 429 | 503 => Err(Stop::Outage(error)),
            _ => failed("ApplyFailed", format!("the API server refused {}: {error}", self.describe(part)), true),
        })
    }

    async fn read(&mut self, part: &Part, fleet: &Key) -> Result<(), Stop> {
        let Some(object) = self.checked(part, self.collection(part).get(&part.name(self.id)).await)? else {
            return Ok(());
        };
        if adopt::belongs_to(&object, fleet) {
            self.stored.insert(part.kind, object);
        } else if *part == BUDGET {
            // The user's own budget for these pods, most likely. A second would block every eviction.
            self.has_users_budget = true;
        } else {
            let message = format!(
                "{} exists and is not this fleet's; remove it, or give the fleet another name",
                self.describe(part)
            );
            return failed("NameTaken", message, true);
        }
        Ok(())
    }

    async fn merge(&mut self, part: &Part, patch: Option<Value>) -> Result<(), Stop> {
        let (Some(mut patch), Some(stored)) = (patch, self.stored.get(part.kind)) else { return Ok(()) };
        patch["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
        let merged = self.checked(part, self.collection(part).merge(&part.name(self.id), &patch).await)?;
        self.stored.insert(part.kind, merged);
        Ok(())
    }

    async fn apply(&mut self, part: &Part, wanted: impl Serialize) -> Result<(), Stop> {
        let mut wanted = json!(wanted);
        let wanted_text = wanted.to_string();
        let stored = self.stored.get(part.kind);
        if let Some(stored) = stored {
            if self.applied.hashes.get(part.kind) == Some(&fingerprint(&wanted_text, stored)) {
                return Ok(());
            }
            // What we decided holds only for the object as we saw it.
            wanted["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
        }
        // Without force, an object that someone made since we looked is not taken over.
        let result =
            self.checked(part, self.collection(part).apply(&part.name(self.id), &wanted, stored.is_some()).await)?;
        self.applied.hashes.insert(part.kind, fingerprint(&wanted_text, &result));
        self.stored.insert(part.kind, result);
        Ok(())
    }
}

/// Leaves out what changes by itself, such as the status.
fn fingerprint(wanted: &str, stored: &Value) -> u128 {
    let metadata = ["uid", "labels", "annotations", "ownerReferences"].map(|field| &stored["metadata"][field]);
    xxh3_128(json!([wanted, metadata, stored["spec"], stored["data"]]).to_string().as_bytes())
}

fn listeners(service: &Value) -> BTreeSet<Port> {
    adopt::items(&service["spec"]["ports"])
        .filter_map(|port| listener_behind(&ServicePort::deserialize(port).ok()?))
        .collect()
}

fn addresses(service: &Value) -> Vec<Address> {
    let address = |r#type, value: &Value| Some(Address { r#type, value: value.as_str()?.to_owned() });
    if service["spec"]["type"] != "LoadBalancer" {
        return adopt::items(&service["spec"]["clusterIPs"])
            .filter_map(|ip| address(AddressType::IPAddress, ip))
            .collect();
    }
    adopt::items(&service["status"]["loadBalancer"]["ingress"])
        .filter_map(|it| {
            address(AddressType::IPAddress, &it["ip"]).or_else(|| address(AddressType::Hostname, &it["hostname"]))
        })
        .collect()
}
