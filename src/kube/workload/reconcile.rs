//! Reconciles the Kubernetes objects of one fleet.

use std::collections::{BTreeSet, HashMap};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{Secret, ServicePort};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use xxhash_rust::xxh3::xxh3_128;

use super::{
    Failure, WorkloadStatus, adopt,
    objects::DesiredObjects,
    readiness,
    resource::{
        ACCOUNT, AUTOSCALER, BUDGET, COMMON_RESOURCES, CONFIG_MAP, DAEMON_SET, DEPLOYMENT, IDENTITY, ManagedResource,
        SERVICE,
    },
    upgrade::{self, State},
};
use crate::{
    api::{
        Findings, Key, Reason,
        status::{Address, AddressType},
    },
    common::FleetId,
    compile::{
        Fleet,
        fleet::patches,
        fleet::workload::{chosen_image, listener_behind, why_image_is_unusable},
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
    /// This map holds, for each kind, a hash of the last applied object and of the object that the API server returned.
    hashes: HashMap<&'static str, u128>,
    /// The fleet's client certificate is due for renewal at this time, or its pods are due to be ready.
    pub due_at: Option<Timestamp>,
    progress: readiness::Progress,
}

enum ReconcileError {
    /// The error is not caused by the fleet, and may clear by itself.
    Transient(ApiError),
    Failed(Failure),
}

fn failed<T>(reason: &'static str, message: String, is_retryable: bool) -> Result<T, ReconcileError> {
    Err(ReconcileError::Failed(Failure { reason, message, is_retryable }))
}

/// Reconciles a fleet's workload and returns its status, or `None` if the fleet is deleted.
pub async fn reconcile(context: &Context, id: &FleetId, applied: &mut Applied) -> Reply<Option<WorkloadStatus>> {
    let (mut workload, fleet) = {
        let store = context.store.lock();
        let Some(cached) = store.objects.get(&store.fleet_key(id)) else {
            context.upgrades.lock().set(id, State::Done);
            return Ok(None);
        };
        // An invalid spec is not applied, because objects built from a partly unreadable spec could take a running
        // fleet down.
        let is_buildable = |fleet: &&Fleet| {
            fleet.is_managed
                && !cached.is_deleting
                && fleet.findings.refusals.iter().all(|it| it.reason != Reason::Invalid)
        };
        let fleet = context.control.engine().fleet(id).map(|view| view.fleet).filter(is_buildable).cloned();
        (
            WorkloadStatus {
                uid: cached.uid.clone(),
                generation: cached.generation,
                outcome: None,
                addresses: Vec::new(),
            },
            fleet,
        )
    };
    let Some(fleet) = fleet else {
        context.upgrades.lock().set(id, State::Done);
        return Ok(Some(workload));
    };
    let mut pass = Reconciliation { context, id, applied, stored: HashMap::new(), has_users_budget: false };
    workload.outcome = Some(match pass.run(&fleet, &workload.uid).await {
        Ok(()) => Ok(()),
        Err(ReconcileError::Failed(failure)) => Err(failure),
        Err(ReconcileError::Transient(error)) => return Err(error),
    });
    workload.addresses = pass.stored.get(SERVICE.kind).map(addresses).unwrap_or_default();
    Ok(Some(workload))
}

struct Reconciliation<'a> {
    context: &'a Context,
    id: &'a FleetId,
    applied: &'a mut Applied,
    stored: HashMap<&'static str, Value>,
    has_users_budget: bool,
}

impl Reconciliation<'_> {
    async fn run(&mut self, fleet: &Fleet, uid: &str) -> Result<(), ReconcileError> {
        let has_tls = self.context.control.identities.security.tls != Tls::Off;
        let method = has_tls.then(|| Method::preferred(fleet.control_plane.authentications));
        let for_identity =
            has_tls.then_some(&IDENTITY).into_iter().chain((method == Some(Method::Token)).then_some(&ACCOUNT));
        // All objects are checked before any is written, so that a name conflict leaves no partial workload.
        for resource in COMMON_RESOURCES.iter().chain(for_identity) {
            self.read(resource, &fleet.rank.key).await?;
        }
        let (is_daemon_set, autoscaling) = (fleet.spec.daemon_set.0.is_some(), fleet.spec.autoscaling.get());
        for (resource, is_wanted) in [(&DAEMON_SET, is_daemon_set), (&AUTOSCALER, autoscaling.is_some())] {
            // An object that the fleet does not need is read only in order to remove it, if it is the fleet's own.
            match self.read(resource, &fleet.rank.key).await {
                Err(ReconcileError::Failed(_)) if !is_wanted => {}
                outcome => outcome?,
            }
        }
        if let Some(objection) = self.why_a_tenant_may_not_have(fleet) {
            return failed("NotPermitted", objection, false);
        }
        if let Some(objection) = chosen_image(&fleet.spec).and_then(why_image_is_unusable) {
            return failed("EnvoyTooOld", format!("spec.image: {objection}"), false);
        }
        let settings = &self.context.settings;
        let xds = settings.xds_advertised.clone().map_or_else(|| default_xds_address(&self.context.namespace), Ok);
        let desired = match xds.and_then(|xds| DesiredObjects::new(self.id, uid, fleet, settings, xds, method)) {
            Ok(desired) => desired,
            Err(error) => return failed("ApplyFailed", format!("cannot make the bootstrap: {error}"), false),
        };
        for resource in [&CONFIG_MAP, &DEPLOYMENT, &SERVICE] {
            let managers = self.stored.get(resource.kind).and_then(adopt::managers_after_adoption);
            self.merge(resource, managers.map(|it| json!({"metadata": {"managedFields": it}}))).await?;
        }

        if let Some(method) = method {
            self.provide_identity(&desired, method, fleet.control_plane.ca_bundle.as_ref()).await?;
        }
        let replicas = match self.stored.get(DEPLOYMENT.kind) {
            // A Deployment that takes over from a DaemonSet must carry its load from the start.
            None => match (self.stored.get(DAEMON_SET.kind).map(readiness::ready_pods), autoscaling) {
                (ready, Some(it)) => Some(ready.unwrap_or(0).min(it.max_replicas.into()).max(it.min_replicas().into())),
                (ready, None) => ready.filter(|count| *count > 0),
            },
            Some(stored) => adopt::owned_replicas(stored),
        };
        let in_use = self.stored.get(SERVICE.kind).map(listeners).unwrap_or_default();
        let (own, other, mut workload) = match is_daemon_set {
            true => (&DAEMON_SET, &DEPLOYMENT, json!(desired.daemon_set(&in_use))),
            false => (
                &DEPLOYMENT,
                &DAEMON_SET,
                json!(desired.deployment(fleet.spec.size.0.map(i64::from).or(replicas), &in_use)),
            ),
        };
        let state = upgrade::annotate(&mut workload, self.stored.get(own.kind), fleet, &in_use);
        self.await_turn(state)?;
        self.apply(&CONFIG_MAP, desired.config_map()).await?;
        self.apply(own, workload).await?;
        self.context
            .upgrades
            .lock()
            .set(self.id, if let State::Due(order) = state { State::Rolling(order) } else { state });
        if !in_use.is_empty() && !fleet.settings.ports.is_subset(&in_use) {
            self.await_envoys()?;
        }
        let service = json!(desired.service());
        let ports = self.stored.get(SERVICE.kind).and_then(|stored| adopt::without_foreign_ports(stored, &service));
        self.merge(&SERVICE, ports.map(|it| json!({"spec": {"ports": it}}))).await?;
        self.apply(&SERVICE, service).await?;

        // The pods of the other kind go on serving until the new ones can.
        if self.stored.get(own.kind).is_some_and(|it| readiness::is_rolled_out(it) && readiness::ready_pods(it) > 0) {
            self.delete(other).await?;
        }
        match desired.autoscaler() {
            Some(autoscaler) => self.apply(&AUTOSCALER, autoscaler).await?,
            None if is_daemon_set && self.stored.contains_key(DEPLOYMENT.kind) => {}
            None => self.delete(&AUTOSCALER).await?,
        }
        let has_several = self.stored.get(DEPLOYMENT.kind).is_some_and(|it| it["spec"]["replicas"].as_i64() > Some(1));
        if has_several && !self.has_users_budget {
            self.apply(&BUDGET, desired.budget()).await?;
        } else {
            self.delete(&BUDGET).await?;
        }
        let workload = self.stored.get(own.kind).unwrap_or(&Value::Null);
        let deadline =
            readiness::check(workload, &mut self.applied.progress, Timestamp::now()).map_err(ReconcileError::Failed)?;
        self.applied.due_at = self.applied.due_at.into_iter().chain(deadline).min();
        Ok(())
    }

    /// An operator's settings reach a tenant's Gateway through its class. The tenant chooses the ports of those pods, and
    /// can enter them, so they get no more rights than the tenant's own patch could give, except a priority.
    fn why_a_tenant_may_not_have(&self, fleet: &Fleet) -> Option<String> {
        let mut findings = Findings::default();
        if !self.context.control.engine().options().trust.lists(&self.id.0.namespace) {
            patches::restrict_to_tenant(&fleet.spec, &mut findings);
        }
        let refusal = findings.refusals.into_iter().find(|it| !it.field.has_key(&["priorityClassName"]))?;
        Some(format!(
            "the pods are left as they are, because of {} in the Gateway's settings: {}",
            refusal.field, refusal.message
        ))
    }

    async fn delete(&mut self, resource: &ManagedResource) -> Result<(), ReconcileError> {
        let Some(stored) = self.stored.remove(resource.kind) else { return Ok(()) };
        let version = stored["metadata"]["resourceVersion"].as_str();
        self.checked(resource, self.collection(resource).delete(&resource.name(self.id), version).await)
    }

    async fn provide_identity(
        &mut self,
        desired: &DesiredObjects<'_>,
        method: Method,
        ca_bundle: Option<&String>,
    ) -> Result<(), ReconcileError> {
        let identities = &self.context.control.identities;
        let server = identities.server().ok_or_else(|| {
            ReconcileError::Transient(ApiError::unanswered("the certificate authority for xDS is not loaded yet"))
        })?;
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
        self.applied.due_at = credentials.renew_at();
        Ok(())
    }

    fn await_turn(&self, state: State) -> Result<(), ReconcileError> {
        let mut upgrades = self.context.upgrades.lock();
        if !matches!(state, State::Due(_)) || upgrades.has_turn(self.id) {
            return Ok(());
        }
        upgrades.set(self.id, state);
        let ahead =
            upgrades.rolling().next().map(|it| format!(", and the new pods of fleet `{it}` are not all ready yet"));
        let message = format!(
            "the pods keep serving in their earlier form, since an upgrade replaces those of a few fleets at a time{}",
            ahead.unwrap_or_default()
        );
        failed(Failure::AWAITING_UPGRADE, message, true)
    }

    /// Succeeds once every ready pod listens on the fleet's ports.
    fn await_envoys(&self) -> Result<(), ReconcileError> {
        let workloads = [DEPLOYMENT.kind, DAEMON_SET.kind].into_iter().filter_map(|kind| self.stored.get(kind));
        let ready: i64 = workloads.map(readiness::ready_pods).sum();
        let mut store = self.context.store.lock();
        let first_revision = store.histories.get(self.id).and_then(|history| history.listeners_from());
        let has_opened = |(connected, min_revision): &(u32, Option<u64>)| {
            i64::from(*connected) >= ready && (*connected == 0 || *min_revision >= first_revision)
        };
        if store.envoy_progress.get(self.id).is_some_and(has_opened) {
            return Ok(());
        }
        store.awaiting_envoys.insert(self.id.clone());
        let message = "the Service keeps its ports until every ready pod listens on the new ones";
        failed(Failure::AWAITING_ENVOYS, message.to_owned(), false)
    }

    fn describe(&self, resource: &ManagedResource) -> String {
        format!("{} {}/{}", resource.kind, self.id.0.namespace, resource.name(self.id))
    }

    fn collection(&self, resource: &ManagedResource) -> Collection {
        Collection::new(&self.context.client, resource.api_version, resource.plural).within(&self.id.0.namespace)
    }

    fn checked<T>(&self, resource: &ManagedResource, reply: Reply<T>) -> Result<T, ReconcileError> {
        reply.or_else(|error| match error.code {
            0 | CONFLICT | 429 | 503 => Err(ReconcileError::Transient(error)),
            _ => failed("ApplyFailed", format!("the API server refused {}: {error}", self.describe(resource)), true),
        })
    }

    async fn read(&mut self, resource: &ManagedResource, fleet: &Key) -> Result<(), ReconcileError> {
        let Some(object) = self.checked(resource, self.collection(resource).get(&resource.name(self.id)).await)? else {
            return Ok(());
        };
        if adopt::belongs_to(&object, fleet) {
            self.stored.insert(resource.kind, object);
        } else if *resource == BUDGET {
            // This PodDisruptionBudget is most likely the user's own for these pods. A second one would block every
            // eviction.
            self.has_users_budget = true;
        } else {
            let message = format!(
                "{} exists and is not this fleet's; remove it, or give the fleet another name",
                self.describe(resource)
            );
            return failed("NameTaken", message, true);
        }
        Ok(())
    }

    async fn merge(&mut self, resource: &ManagedResource, patch: Option<Value>) -> Result<(), ReconcileError> {
        let (Some(mut patch), Some(stored)) = (patch, self.stored.get(resource.kind)) else { return Ok(()) };
        patch["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
        let merged = self.checked(resource, self.collection(resource).merge(&resource.name(self.id), &patch).await)?;
        self.stored.insert(resource.kind, merged);
        Ok(())
    }

    async fn apply(&mut self, resource: &ManagedResource, wanted: impl Serialize) -> Result<(), ReconcileError> {
        let mut wanted = json!(wanted);
        let wanted_text = wanted.to_string();
        let stored = self.stored.get(resource.kind);
        if let Some(stored) = stored {
            if self.applied.hashes.get(resource.kind) == Some(&fingerprint(&wanted_text, stored)) {
                return Ok(());
            }
            // The resource version is a precondition, because the update is valid only for the object as it was read.
            wanted["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
        }
        // A new object is applied without force, so that one that someone else created since the read is not taken
        // over.
        let result = self.checked(
            resource,
            self.collection(resource).apply(&resource.name(self.id), &wanted, stored.is_some()).await,
        )?;
        self.applied.hashes.insert(resource.kind, fingerprint(&wanted_text, &result));
        self.stored.insert(resource.kind, result);
        Ok(())
    }
}

/// Hashes the desired and the stored object, without the fields that change by themselves, such as the status.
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
