//! Resolves an Ingress against its surroundings: into rules for each host, and what it asks of the fleet's listeners.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;

use super::{
    HostClaim, HostPeers, Ingress, Surroundings, WrittenPath,
    annotations::Annotations,
    canary::Canary,
    config_map::ControllerConfig,
    hosts::{HostSettings, canary_fault, certifies},
    paths, redirects,
    rules::HostRules,
    table::field,
};
use crate::{
    api::{FieldPath, Findings, Reason, Refusal},
    common::Name,
    compile::{ClientAuth, RulesByHost, route::MAX_RENDERED_BYTES},
    ir::{Host, Rule},
};

pub struct Context<'a> {
    pub is_adopted: bool,
    pub config_map: Option<&'a ControllerConfig>,
    /// Routes of different namespaces may share a host of the fleet.
    pub shares_hosts: bool,
    pub admits_every_host: bool,
    /// These are the Ingresses that share hosts with this one, by host.
    pub peers: Option<&'a BTreeMap<Host, HostPeers>>,
}

#[derive(Default)]
pub struct Resolved {
    pub by_host: RulesByHost,
    pub findings: Findings,
    pub claims: BTreeMap<Host, Arc<HostClaim>>,
    pub server_names: BTreeMap<Host, ServerName>,
}

/// What an Ingress asks of the TLS connections for one name.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct ServerName {
    /// This is the Secret of a certificate that can be served, and the time when that certificate expires.
    pub certificate: Option<(Name, Timestamp)>,
    pub client_auth: Option<ClientAuth>,
    pub passes_through: bool,
}

pub fn resolve(ingress: &Ingress, context: &Context, surroundings: &mut dyn Surroundings) -> Resolved {
    let mut annotations =
        Annotations::new(ingress, context.config_map, ingress.is_of_nginx(context.is_adopted), surroundings);
    let mut resolver = Resolver { context, resolved: Resolved::default(), rules: BTreeMap::new(), bytes: 0 };
    let is_canary = annotations.is_on("canary");
    if is_canary {
        resolver.claim_as_canary(&mut annotations);
    } else {
        context.config_map.into_iter().flat_map(|it| it.refusals()).for_each(|it| annotations.add(it));
        resolver.build(&mut annotations);
    }
    let Resolver { mut resolved, mut rules, bytes, .. } = resolver;
    if bytes > MAX_RENDERED_BYTES {
        let message = format!(
            "the rules exceed the limit of {} MiB of configuration; split the Ingress, or use fewer aliases",
            MAX_RENDERED_BYTES >> 20
        );
        annotations.add(Refusal::new(Reason::Invalid, "spec", message));
        rules.clear();
    }
    resolved.by_host = RulesByHost::of_hosts(rules);
    if ingress.is_closed || annotations.findings.is_refused() {
        resolved.by_host = resolved.by_host.map(Rule::closed);
        resolved.claims.retain(|_, _| !is_canary);
    } else if is_canary {
        annotations.warn_of_the_rest("on a canary, which takes it from the Ingress that it joins");
    } else if !resolved.findings.is_refused()
        && !ingress.paths.values().flatten().any(|it| paths::is_challenge(&it.text))
    {
        annotations.warn_of_the_rest("with the values of the other annotations");
    }
    resolved.findings.extend(annotations.findings);
    resolved
}

struct Resolver<'a> {
    context: &'a Context<'a>,
    resolved: Resolved,
    rules: BTreeMap<Host, Vec<Rule>>,
    /// This estimates the size of the rules in a route table.
    bytes: usize,
}

impl Resolver<'_> {
    fn claim_as_canary(&mut self, annotations: &mut Annotations) {
        for host in annotations.ingress.paths.keys() {
            let (peers, rank) = (self.context.peers.and_then(|it| it.get(host)), &annotations.ingress.rank);
            let canary = Canary::read(
                annotations,
                host,
                |path| canary_fault(peers, rank, host, path),
                &mut self.resolved.findings,
            );
            self.resolved
                .claims
                .insert(host.clone(), HostClaim { canary: Some(canary), ..HostClaim::default() }.into());
        }
    }

    fn build(&mut self, annotations: &mut Annotations) {
        let ingress = annotations.ingress;
        let mut counterparts = Vec::new();
        for (host, paths) in &ingress.paths {
            let own = HostSettings::read(annotations, host);
            let settings = self.settings_of(annotations, host, &own);
            // ingress-nginx too leaves out an alias that is a host itself.
            let aliases = settings.aliases.iter().filter(|it| !ingress.paths.contains_key(it));
            for name in [host].into_iter().chain(aliases) {
                if !self.rules.contains_key(name) {
                    let is_own = name == host || own.aliases.contains(name);
                    self.add_host(annotations, (host, name), &settings, paths, is_own);
                }
            }
            counterparts.extend(
                annotations
                    .is_on("from-to-www-redirect")
                    .then(|| redirects::www_counterpart(host))
                    .flatten()
                    .map(|it| (it, host)),
            );
            let claim =
                HostClaim { settings: own, paths: paths.iter().map(|it| it.text.clone()).collect(), canary: None };
            self.resolved.claims.insert(host.clone(), claim.into());
        }
        let plain = HostSettings::default();
        for (name, host) in counterparts {
            if !self.rules.contains_key(&name) {
                let mut rules = HostRules::new(annotations, &name, &plain, None, &mut self.resolved.findings);
                rules.add_redirect_to(host);
                self.rules.insert(name.clone(), rules.rules);
            }
        }
        // In Kubernetes, the default backend also gets the hosts that no rule has.
        let (any, Context { shares_hosts, admits_every_host, .. }) = (Host::any(), self.context);
        if ingress.default_backend.is_some()
            && !annotations.is_of_nginx
            && *shares_hosts
            && *admits_every_host
            && !self.rules.contains_key(&any)
        {
            self.add_host(annotations, (&any, &any), &plain, &[], false);
        }
        self.add_certificates(annotations);
    }

    fn settings_of(&self, annotations: &mut Annotations, host: &Host, own: &HostSettings) -> HostSettings {
        let peers = self.context.peers.and_then(|it| it.get(host)).filter(|_| annotations.is_of_nginx);
        let settings = peers.map_or_else(|| own.clone(), |it| it.settings_with(&annotations.ingress.rank, own));
        if own.client_check.is_some() && own.client_check != settings.client_check {
            let message = format!(
                "an older Ingress checks the clients of host `{host}` in another way; give both the same `auth-tls-*` annotations"
            );
            annotations.add(Refusal::new(Reason::RouteConflict, field("auth-tls-secret"), message));
        }
        if own.headers.is_some() && own.headers != settings.headers {
            annotations.warn(
                field("server-snippet"),
                format!("this snippet has no effect, since an older Ingress of host `{host}` has another"),
            );
        }
        if let Some(other) = settings.closed_by.as_ref().filter(|_| own.closed_by.is_none()) {
            let message = format!(
                "the `server-snippet` of {other} is refused, and may guard all of host `{host}`; correct that Ingress"
            );
            annotations.add(Refusal::new(Reason::Conflicted, FieldPath::default(), message));
        }
        settings
    }

    /// Builds the rules that are written for `host` on `name`, which is that host or an alias. `is_own` is false for a
    /// name that the Ingress did not ask for, where its rules yield to any other.
    fn add_host(
        &mut self,
        annotations: &mut Annotations,
        (host, name): (&Host, &Host),
        settings: &HostSettings,
        paths: &[WrittenPath],
        is_own: bool,
    ) {
        let ingress = annotations.ingress;
        let passes_through = annotations.is_on("ssl-passthrough") && is_own;
        let client_auth = settings.client_check.as_ref().map(|it| it.auth.clone());
        if passes_through || client_auth.is_some() {
            self.resolved
                .server_names
                .insert(name.clone(), ServerName { certificate: None, client_auth, passes_through });
        }
        let peers = self.context.peers.and_then(|it| it.get(host));
        let mut rules = HostRules::new(annotations, name, settings, peers, &mut self.resolved.findings);
        rules.add_app_root();
        // An Ingress that has nothing but its default backend must be told if another has that place.
        let default_backend =
            ingress.default_backend.iter().map(|it| (it, !is_own || !paths.is_empty() || *name != Host::any()));
        for (path, yields) in paths.iter().map(|it| (it, !is_own)).chain(default_backend) {
            let before = rules.rules.len();
            if self.bytes <= MAX_RENDERED_BYTES {
                rules.add_path(path, yields);
            }
            self.bytes += rules.rules[before..].iter().map(Rule::rendered_size).sum::<usize>();
        }
        self.rules.insert(name.clone(), rules.rules);
    }

    /// A certificate that cannot be served is only a warning, since the Ingress must serve the challenge that gets one.
    fn add_certificates(&mut self, annotations: &mut Annotations) {
        let ingress = annotations.ingress;
        for (entry, secret) in ingress.tls.iter().filter_map(|it| Some((it, it.secret.as_ref()?))) {
            let at = entry.at.key("secretName");
            let (certificate, fault) = annotations.surroundings.certificate(secret);
            if let Some(fault) = fault {
                let meanwhile = if certificate.is_some() {
                    "its last good certificate is served"
                } else {
                    "the hosts get the fleet's own certificates, if it has any"
                };
                self.resolved.findings.warn(at.clone(), format!("{}. Until then, {meanwhile}", fault.message));
            }
            let Some(certificate) = certificate else { continue };
            let is_covered =
                |host: &Host| certificate.names.is_empty() || certificate.names.iter().any(|it| certifies(it, host));
            // A rule for a wildcard, or for any host, also serves the narrower names, unless hosts have owners.
            let has_rule = |name: &&Host| {
                self.context.shares_hosts && name.with_covering_wildcards().iter().any(|it| self.rules.contains_key(it))
            };
            let listed = if entry.hosts.is_empty() { &certificate.names } else { &entry.hosts };
            for name in listed.iter().filter(|it| !is_covered(it)) {
                let message = format!(
                    "the certificate of Secret {secret} does not have the name `{name}`, and is not served for it; issue one that has"
                );
                self.resolved.findings.warn(at.clone(), message);
            }
            // ingress-nginx also serves a certificate for a host that the entry does not list.
            let is_wanted = |host: &&Host| {
                annotations.is_of_nginx || entry.hosts.is_empty() || entry.hosts.iter().any(|it| certifies(it, host))
            };
            let of_rules = self.rules.keys().filter(is_wanted).filter(|it| **it != Host::any());
            for name in listed.iter().filter(has_rule).chain(of_rules).filter(|it| is_covered(it)) {
                let served = &mut self.resolved.server_names.entry(name.clone()).or_default().certificate;
                if served.is_none() || entry.hosts.contains(name) {
                    *served = Some((secret.clone(), certificate.expires));
                }
            }
        }
    }
}
