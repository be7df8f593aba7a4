//! Where a route attaches to Gateways, and what its backends come to there.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::Parent;
use crate::{
    compile::{
        Claims, Route,
        gateway::{Fault, ParentRef},
    },
    engine::{
        plan::{Dependency, Placement, Plan, Planner, labels_of_namespace},
        reach::Reach,
    },
    model::{
        Action, Backend, Door, FleetId, Forward, Host, Mirror, Relay, Rule, SecretUse, Share, Upstream, UpstreamTls,
    },
    resources::{FieldPath, Findings, Key, Kind, Reason, Refusal},
};

/// One host of a route, on one listener.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Berth {
    pub parent: Key,
    pub listener: Arc<str>,
    pub door: Door,
    /// As the route has it, and as far as the listener takes it.
    pub written: Host,
    pub host: Host,
}

/// For one of a route's `parentRefs` that names something of ours.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ParentVerdict {
    pub reference: ParentRef,
    pub rejection: Option<Fault>,
    pub has_sound_rule: bool,
}

/// What a route asks of a parent.
struct Request<'a> {
    key: &'a Key,
    section: Option<&'a str>,
    port: Option<i32>,
    at: FieldPath,
}

impl Planner<'_> {
    pub(in crate::engine) fn attach(&self, route: &Route, references: &[ParentRef], plan: &mut Plan) {
        plan.dependencies.insert(Dependency::Namespace(route.rank.key.name.namespace.clone()));
        let mut by_fleet = BTreeMap::<_, BTreeSet<_>>::new();
        let mut has_a_stranger = false;
        for reference @ ParentRef { key, index, written } in references {
            plan.dependencies.insert(Dependency::Parent(key.clone()));
            let at = FieldPath::from("spec.parentRefs").index(*index);
            let Some(parent) = self.gateways.parent(key) else {
                if self.sees_everything() && !self.gateways.exists(key) {
                    plan.findings.refuse(
                        Reason::FleetNotFound,
                        at,
                        format!("{key} does not exist; add it, or correct this name"),
                    );
                } else {
                    has_a_stranger = true;
                }
                continue;
            };
            let berths = self.berths(
                route,
                parent,
                Request { key, section: written.section_name.as_deref(), port: written.port, at },
            );
            plan.parents.push(ParentVerdict {
                reference: reference.clone(),
                rejection: berths.clone().err(),
                has_sound_rule: route.claims.rules().any(|rule| rule.action != Action::Closed),
            });
            match berths {
                Ok(berths) => parent.fleet.iter().for_each(|id| by_fleet.entry(id).or_default().extend(berths.clone())),
                Err(fault) => plan.findings.refusals.push(fault.refusal),
            }
        }
        if plan.parents.is_empty() && (has_a_stranger || !self.sees_everything()) {
            // What is wrong with it is for its own controller to say.
            plan.findings = Findings::default();
            return;
        }
        if by_fleet.is_empty() {
            self.resolve(route, &route.claims, None, plan);
        }
        for (id, berths) in by_fleet {
            // The Gateway's client certificate counts for the routes of its ListenerSets too.
            plan.dependencies.insert(Dependency::Parent(Key { kind: Kind::Gateway, name: id.0.clone() }));
            let claims = self.resolve(route, &route.claims, Some(id), plan);
            plan.placements.push(Placement {
                fleet: id.clone(),
                rank: route.rank.clone(),
                claims,
                berths: berths.into_iter().collect(),
            });
        }
    }

    /// For an API or a StaticRoute whose fleet is a Gateway.
    pub(in crate::engine) fn attach_guest(&self, route: &Route, mut placement: Placement, plan: &mut Plan) {
        let key = &Key { kind: Kind::Gateway, name: placement.fleet.0.clone() };
        plan.dependencies.insert(Dependency::Parent(key.clone()));
        let Some(parent) = self.gateways.parent(key) else { return };
        match self.berths(route, parent, Request { key, section: None, port: None, at: "spec.fleet".into() }) {
            Ok(berths) => {
                placement.claims = self.resolve(route, &placement.claims, Some(&placement.fleet), plan);
                plan.placements.push(Placement { berths: berths.into(), ..placement });
            }
            Err(fault) => plan.findings.refusals.push(fault.refusal),
        }
    }

    fn berths(
        &self,
        route: &Route,
        parent: &Parent,
        Request { key, section, port, at }: Request,
    ) -> Result<Vec<Berth>, Fault> {
        let fault = |code, message| Err(Fault::new(code, Reason::NotAllowedByFleet, at.clone(), message));
        if parent.fleet.is_none() {
            return fault("NoMatchingParent", format!("{key} is itself refused; correct that"));
        }
        let named = parent.listeners.iter().filter(|it| section.is_none_or(|name| *name == *it.name));
        let named: Vec<_> = named.filter(|it| port.is_none_or(|port| port == i32::from(it.door.port.get()))).collect();
        if named.is_empty() {
            return fault(
                "NoMatchingParent",
                format!("{key} has no listener of this name and port; correct `sectionName` or `port`"),
            );
        }
        let Key { kind, name } = &route.rank.key;
        let (is_same, labels) =
            (name.namespace == key.name.namespace, labels_of_namespace(self.namespaces, &name.namespace));
        let allowing: Vec<_> = named
            .into_iter()
            .filter(|it| it.usage.is_some() && it.kinds.contains(kind) && it.namespaces.admit(is_same, &labels))
            .collect();
        if allowing.is_empty() {
            let message = format!(
                "no listener of {key} takes the kind {} from namespace `{}`; change its `allowedRoutes`",
                kind.as_str(),
                name.namespace
            );
            return fault("NotAllowedByListeners", message);
        }
        let mut berths = Vec::new();
        for (listener, written) in
            allowing.iter().flat_map(|listener| route.claims.hosts().map(move |host| (listener, host)))
        {
            let own = &listener.door.hostname;
            let host = own.covers(written).then_some(written).or(written.covers(own).then_some(own));
            berths.extend(host.map(|host| Berth {
                parent: key.clone(),
                listener: listener.name.clone(),
                door: listener.door.clone(),
                written: written.clone(),
                host: host.clone(),
            }));
        }
        if berths.is_empty() {
            return fault(
                "NoMatchingListenerHostname",
                format!("none of its hosts is within the `hostname` of a listener of {key}; change one of the two"),
            );
        }
        Ok(berths)
    }

    /// Every backend passes here, be it a share's or a mirror's.
    fn resolve(&self, route: &Route, claims: &Claims, fleet: Option<&FleetId>, plan: &mut Plan) -> Claims {
        let mut resolved = BTreeMap::new();
        for rule in claims.rules() {
            for upstream in rule.destinations() {
                resolved.entry(upstream.clone()).or_insert_with(|| {
                    let refusal = |(reason, message)| Refusal::new(reason, route.field_of(rule), message as String);
                    let usable =
                        self.permitted(route, upstream, fleet, plan).and_then(|it| self.secured(it, route, fleet));
                    let usable = usable.map_err(|problem| plan.findings.refusals.push(refusal(problem))).ok();
                    // Without a Gateway, no BackendTLSPolicy has been applied.
                    usable.filter(|it| fleet.is_none() || self.check_protocol(route, rule, it, plan))
                });
            }
        }
        let find = |upstream: &Upstream| resolved.get(upstream).cloned().flatten();
        claims.map(|rule| match &rule.action {
            Action::Relay(relay) => {
                let shares =
                    relay.shares.iter().map(|it| Share { upstream: it.upstream.as_ref().and_then(find), ..it.clone() });
                let mirrors =
                    relay.mirrors.iter().filter_map(|it| Some(Mirror { upstream: find(&it.upstream)?, ..*it }));
                Rule {
                    action: Action::Relay(Arc::new(Relay {
                        shares: shares.collect(),
                        mirrors: mirrors.collect(),
                        ..Relay::clone(relay)
                    })),
                    ..rule.clone()
                }
            }
            Action::Forward(forward) => {
                let mut targets = forward.targets.to_vec();
                match targets.iter_mut().try_for_each(|target| find(&target.upstream).map(|it| target.upstream = it)) {
                    Some(()) => Rule {
                        action: Action::Forward(Arc::new(Forward {
                            targets: targets.into(),
                            ..Forward::clone(forward)
                        })),
                        ..rule.clone()
                    },
                    None => rule.closed(),
                }
            }
            _ => rule.clone(),
        })
    }

    fn permitted(
        &self,
        route: &Route,
        upstream: &Upstream,
        fleet: Option<&FleetId>,
        plan: &mut Plan,
    ) -> Result<Upstream, (Reason, String)> {
        let key = &route.rank.key;
        // Those of the other kinds have been checked by their own rules.
        let (Backend::Service(name, _), true) = (&upstream.backend, key.kind.is_gateway_api()) else {
            return Ok(upstream.clone());
        };
        plan.dependencies
            .extend((name.namespace != key.name.namespace).then(|| Dependency::Grants(name.namespace.clone())));
        self.secrets.require_grant(key, &Key { kind: Kind::Service, name: name.clone() })?;
        let reach = Reach {
            options: self.options,
            fleet: fleet.and_then(|id| self.fleets.served(id)),
            route_namespace: &key.name.namespace,
        };
        self.problem_with(&upstream.backend, &reach, &mut plan.dependencies).map_or(Ok(()), Err)?;
        let is_http2 = key.kind == Kind::GrpcRoute
            || (key.kind == Kind::HttpRoute && self.services.wants_http2(&upstream.backend));
        Ok(Upstream { is_http2: is_http2.then_some(true), ..upstream.clone() })
    }

    fn secured(
        &self,
        upstream: Upstream,
        route: &Route,
        fleet: Option<&FleetId>,
    ) -> Result<Upstream, (Reason, String)> {
        let is_open_to_policy = upstream.tls.is_none() && route.rank.key.kind != Kind::TlsRoute;
        let (Backend::Service(service, port), Some(id), true) = (&upstream.backend, fleet, is_open_to_policy) else {
            return Ok(upstream);
        };
        let unusable = |cause: String| (Reason::InvalidSecret, format!("Service {service} needs TLS, and {cause}"));
        let Some(tls) = self.gateways.policies.tls_for(service, *port, self.services).map_err(unusable)? else {
            return Ok(upstream);
        };
        let gateway = self.gateways.parent(&Key { kind: Kind::Gateway, name: id.0.clone() });
        let client = gateway.and_then(|it| it.client_certificate.clone()).transpose();
        let client = client.map_err(|_| {
            unusable(format!("the client certificate of Gateway {} cannot be used; correct that", id.0))
        })?;
        let secured = Upstream {
            tls: Some(Arc::new(UpstreamTls {
                client: client.map(|(name, _)| SecretUse::ClientCertificate(name)),
                ..UpstreamTls::clone(tls)
            })),
            ..upstream.clone()
        };
        if secured.cluster_name().len() > Upstream::MAX_CLUSTER_NAME_LEN {
            return Err(unusable("the names in its BackendTLSPolicy are too long together; shorten them".to_owned()));
        }
        Ok(secured)
    }
}
