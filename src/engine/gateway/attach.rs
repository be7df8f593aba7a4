//! Attaches routes to the listeners of Gateways, and resolves their backends for each Gateway.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::Parent;
use crate::{
    api::{FieldPath, Findings, Key, Kind, Reason, Refusal, RouteProtocol},
    common::FleetId,
    compile::{ParentRef, Route, RulesByHost, field_of},
    engine::{
        inputs::labels_of_namespace,
        placement::{Attachment, Dependency, ParentVerdict, Placement, Plan},
        plan::Planner,
        restrictions::BackendRestrictions,
    },
    ir::{
        Action, Backend, Check, ExternalAuth, Guard, Mirror, Policy, Rule, SecretRef, Transport, Upstream, UpstreamTls,
    },
};

/// The parent that a route asks to attach to, and the listener name and port that narrow the request.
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
        let mut has_foreign_parent = false;
        for reference @ ParentRef { key, index, written } in references {
            plan.dependencies.insert(Dependency::Parent(key.clone()));
            let at = FieldPath::from("spec.parentRefs").index(*index);
            let Some(parent) = self.gateways.parent(key) else {
                if self.inputs.options.sees_everything() && !self.gateways.exists(key) {
                    plan.findings.refuse(
                        Reason::FleetNotFound,
                        at,
                        format!("{key} does not exist; add it, or correct this name"),
                    );
                } else {
                    has_foreign_parent = true;
                }
                continue;
            };
            let attachments = self.attachments(
                route,
                parent,
                Request { key, section: written.section_name.as_deref(), port: written.port, at },
            );
            plan.parents.push(ParentVerdict {
                reference: reference.clone(),
                rejection: attachments.clone().err(),
                has_sound_rule: route.by_host.rules().any(|rule| rule.action != Action::Closed),
            });
            match attachments {
                Ok(attachments) => {
                    parent.fleet.iter().for_each(|id| by_fleet.entry(id).or_default().extend(attachments.clone()))
                }
                Err(refusal) => plan.findings.refusals.push(refusal),
            }
        }
        if plan.parents.is_empty() && (has_foreign_parent || !self.inputs.options.sees_everything()) {
            // The route belongs to another controller, which reports its mistakes.
            plan.findings = Findings::default();
            return;
        }
        if by_fleet.is_empty() {
            self.resolve(route, &route.by_host, None, plan);
        }
        for (id, attachments) in by_fleet {
            // The Gateway's client certificate applies to the routes of its ListenerSets too.
            plan.dependencies.insert(Dependency::Parent(Key { kind: Kind::Gateway, name: id.0.clone() }));
            let by_host = self.resolve(route, &route.by_host, Some(id), plan);
            plan.placements.push(Placement::new(
                id.clone(),
                route.rank.clone(),
                by_host,
                attachments.into_iter().collect(),
            ));
        }
    }

    /// Attaches an API or a StaticRoute whose fleet is a Gateway.
    pub(in crate::engine) fn attach_kusk_route(&self, route: &Route, mut placement: Placement, plan: &mut Plan) {
        let key = &Key { kind: Kind::Gateway, name: placement.fleet.0.clone() };
        plan.dependencies.insert(Dependency::Parent(key.clone()));
        let Some(parent) = self.gateways.parent(key) else { return };
        match self.attachments(route, parent, Request { key, section: None, port: None, at: "spec.fleet".into() }) {
            Ok(attachments) => {
                placement.by_host = self.resolve(route, &placement.by_host, Some(&placement.fleet), plan);
                plan.placements.push(Placement { attachments: attachments.into(), ..placement });
            }
            Err(refusal) => plan.findings.refusals.push(refusal),
        }
    }

    fn attachments(
        &self,
        route: &Route,
        parent: &Parent,
        Request { key, section, port, at }: Request,
    ) -> Result<Vec<Attachment>, Refusal> {
        let reject =
            |code, message| Err(Refusal::for_gateway_api(code, Reason::NotAllowedByFleet, at.clone(), message));
        if parent.fleet.is_none() {
            return reject("NoMatchingParent", format!("{key} is itself refused; correct that resource"));
        }
        let named = parent.listeners.iter().filter(|it| section.is_none_or(|name| *name == *it.name));
        let named: Vec<_> =
            named.filter(|it| port.is_none_or(|port| port == i32::from(it.listener_key.port.get()))).collect();
        if named.is_empty() {
            return reject(
                "NoMatchingParent",
                format!("{key} has no listener of this name and port; correct `sectionName` or `port`"),
            );
        }
        let Key { kind, name } = &route.rank.key;
        let (is_same, labels) =
            (name.namespace == key.name.namespace, labels_of_namespace(self.inputs.namespaces, &name.namespace));
        let allowing: Vec<_> = named
            .into_iter()
            .filter(|it| it.protocol.is_some() && it.kinds.contains(kind) && it.namespaces.admit(is_same, &labels))
            .collect();
        if allowing.is_empty() {
            let message = format!(
                "no listener of {key} allows the kind {} from namespace `{}`; change its `allowedRoutes`",
                kind.as_str(),
                name.namespace
            );
            return reject("NotAllowedByListeners", message);
        }
        let mut attachments = Vec::new();
        for (listener, written) in
            allowing.iter().flat_map(|listener| route.by_host.hosts().map(move |host| (listener, host)))
        {
            let own = &listener.listener_key.hostname;
            let host = own.covers(written).then_some(written).or(written.covers(own).then_some(own));
            attachments.extend(host.map(|host| Attachment {
                parent: key.clone(),
                listener: listener.name.clone(),
                listener_key: listener.listener_key.clone(),
                written: written.clone(),
                host: host.clone(),
            }));
        }
        if attachments.is_empty() {
            return reject(
                "NoMatchingListenerHostname",
                format!(
                    "none of the route's hostnames matches the `hostname` of a listener of {key}; change the route's \
                     `hostnames` or the listener's `hostname`"
                ),
            );
        }
        Ok(attachments)
    }

    /// Resolves every backend of the rules, which are weighted clusters, mirrors and authorizers. A backend that cannot be used is
    /// reported in the plan and gets no requests.
    fn resolve(&self, route: &Route, by_host: &RulesByHost, fleet: Option<&FleetId>, plan: &mut Plan) -> RulesByHost {
        let mut resolved = BTreeMap::new();
        for rule in by_host.rules() {
            for upstream in rule.destinations().chain(external_auth(rule).map(|it| &it.upstream)) {
                resolved.entry(upstream.clone()).or_insert_with(|| {
                    let refusal = |problem: Refusal| problem.at(field_of(rule));
                    let usable =
                        self.permitted(route, upstream, fleet, plan).and_then(|it| self.with_tls(it, route, fleet));
                    let usable = usable.map_err(|problem| plan.findings.refusals.push(refusal(problem))).ok();
                    // Without a Gateway, no BackendTLSPolicy has been applied.
                    usable.filter(|it| fleet.is_none() || self.check_protocol(route, rule, it, plan))
                });
            }
        }
        let find = |upstream: &Upstream| resolved.get(upstream).cloned().flatten();
        plan.lacks_auth |= by_host.rules().filter_map(external_auth).any(|it| find(&it.upstream).is_none());
        by_host.map(|rule| {
            let rule = &match external_auth(rule).map(|it| (it, find(&it.upstream))) {
                Some((_, None)) => return rule.closed(),
                Some((auth, Some(upstream))) => with_external_auth(rule, ExternalAuth { upstream, ..auth.clone() }),
                None => rule.clone(),
            };
            // Gateway API fails only the share of an unusable backend. Kusk's kinds close the whole rule.
            if !route.rank.key.kind.is_gateway_api() && rule.destinations().any(|it| find(it).is_none()) {
                return rule.closed();
            }
            rule.with_route_action(|action| {
                for cluster in Arc::make_mut(&mut action.clusters) {
                    cluster.upstream = cluster.upstream.as_ref().and_then(find);
                }
                let usable =
                    action.mirrors.iter().filter_map(|it| Some(Mirror { upstream: find(&it.upstream)?, ..it.clone() }));
                action.mirrors = usable.collect();
            })
        })
    }

    fn permitted(
        &self,
        route: &Route,
        upstream: &Upstream,
        fleet: Option<&FleetId>,
        plan: &mut Plan,
    ) -> Result<Upstream, Refusal> {
        let key = &route.rank.key;
        // The backends of an API or a StaticRoute have already been checked, by `close_what_cannot_serve`.
        let (Backend::Service(name, _), true) = (&upstream.backend, key.kind.is_gateway_api()) else {
            return Ok(upstream.clone());
        };
        plan.dependencies
            .extend((name.namespace != key.name.namespace).then(|| Dependency::Grants(name.namespace.clone())));
        self.inputs.secrets.require_grant(key, &Key { kind: Kind::Service, name: name.clone() })?;
        let restrictions = BackendRestrictions {
            options: self.inputs.options,
            fleet: fleet.and_then(|id| self.inputs.fleets.served(id)),
            route_namespace: &key.name.namespace,
        };
        self.problem_with(upstream, &restrictions, &mut plan.dependencies).map_or(Ok(()), Err)?;
        let is_http2 = match key.kind.route_protocol() {
            _ if upstream.transport == Transport::ToAuthorizer => {
                upstream.is_http2.unwrap_or_else(|| self.inputs.services.wants_http2(&upstream.backend))
            }
            Some(RouteProtocol::Grpc) => true,
            Some(RouteProtocol::Http) => self.inputs.services.wants_http2(&upstream.backend),
            Some(RouteProtocol::Layer4) | None => false,
        };
        Ok(Upstream { is_http2: is_http2.then_some(true), ..upstream.clone() })
    }

    fn with_tls(&self, upstream: Upstream, route: &Route, fleet: Option<&FleetId>) -> Result<Upstream, Refusal> {
        let is_open_to_policy =
            upstream.tls.is_none() && route.rank.key.kind.route_protocol() != Some(RouteProtocol::Layer4);
        let (Backend::Service(service, port), Some(id), true) = (&upstream.backend, fleet, is_open_to_policy) else {
            return Ok(upstream);
        };
        let unusable = |cause: String| {
            Refusal::without_field(Reason::InvalidSecret, format!("Service {service} needs TLS, and {cause}"))
        };
        let Some(tls) = self.gateways.policies.tls_for(service, *port, self.inputs.services).map_err(unusable)? else {
            return Ok(upstream);
        };
        let gateway = self.gateways.parent(&Key { kind: Kind::Gateway, name: id.0.clone() });
        let client = gateway.and_then(|it| it.client_certificate.clone()).transpose();
        let client = client.map_err(|_| {
            unusable(format!("the client certificate of Gateway {} cannot be used; correct that certificate", id.0))
        })?;
        let secured = Upstream {
            tls: Some(Arc::new(UpstreamTls {
                client: client.map(|(name, _)| SecretRef::ClientCertificate(name)),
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

fn external_auth(rule: &Rule) -> Option<&ExternalAuth> {
    rule.checks().find_map(|it| if let Check::ExternalAuth(auth) = it { Some(auth) } else { None })
}

/// Replaces the rule's ExternalAuth filter, which is the only guard that a Gateway API rule can write.
fn with_external_auth(rule: &Rule, auth: ExternalAuth) -> Rule {
    let guards = [Guard::from(Check::ExternalAuth(auth))].into();
    rule.clone().with_policy(Policy { guards, ..rule.policy.as_deref().cloned().unwrap_or_default() })
}
