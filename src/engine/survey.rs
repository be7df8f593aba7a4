//! What a fleet serves, in the order in which Envoy tries it, with the resource that each rule came from.

use std::collections::BTreeSet;

use super::{Engine, Verdict, routes::RouteView};
use crate::{
    compile::PathRules,
    model::{
        Backend, DnsName, Door, DoorUse, FleetId, FleetSettings, Guard, Host, Listening, Port, Rule, Termination,
        Upstream,
    },
    render::{self, guard},
    resources::{FieldPath, Key},
    snapshot::ResourceSet,
};

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Own,
    /// From a broader host of a Gateway.
    Inherited,
    /// It lost a conflict, and is not served.
    Beaten,
}

/// Rules that share a path, and are rendered together.
pub struct Group {
    pub rules: PathRules,
    /// Of each rule.
    pub owners: Vec<Key>,
    pub standing: Standing,
}

impl Group {
    pub fn of(owner: &Key, rules: PathRules, standing: Standing) -> Self {
        Self { owners: vec![owner.clone(); rules.len()], rules, standing }
    }
}

pub struct HostSurvey<'a> {
    pub host: &'a Host,
    pub guards: Vec<Guard>,
    pub groups: Vec<Group>,
}

pub struct DoorSurvey<'a> {
    pub door: &'a Door,
    pub usage: &'a DoorUse,
    pub hosts: Vec<HostSurvey<'a>>,
    pub tls_routes: Vec<(&'a Host, &'a Key, &'a Rule)>,
}

pub enum Contents<'a> {
    Fleet(&'a Termination, Vec<HostSurvey<'a>>),
    Gateway(Vec<DoorSurvey<'a>>),
}

pub struct Survey<'a> {
    pub settings: &'a FleetSettings,
    pub contents: Contents<'a>,
    /// Encoded as any process would, whatever its flags, so that two can be compared.
    pub listeners: Vec<(Port, Vec<u8>)>,
}

impl Engine {
    pub fn survey(&self, id: &FleetId) -> Option<Survey<'_>> {
        let (_, table) = self.tables.get(id)?;
        let configuration = table.configuration()?;
        let (settings, termination) = (&configuration.settings, &configuration.termination);
        let plain = &FleetSettings { validator: Default::default(), ..settings.clone() };
        let listening: Vec<_> =
            plain.ports.iter().map(|it| Listening::on_every_address(*it, plain.ip_family)).collect();
        let of_gateway = table.sites().listeners_with(plain, &listening);
        let named = |set: &ResourceSet, port| Some(set.get(&render::listener_name(port))?.1.whole());
        let listeners = listening.iter().filter_map(|at| match &of_gateway {
            Some(set) => Some((at.port, named(set, at.port)?)),
            None => Some((at.port, render::listener(plain, termination, *at))),
        });
        let contents = if of_gateway.is_some() {
            Contents::Gateway(table.sites().survey().collect())
        } else {
            let with_guards =
                |(host, groups)| HostSurvey { host, guards: guard::of_host(host, &termination.guards), groups };
            Contents::Fleet(termination, table.claims().survey().map(with_guards).collect())
        };
        Some(Survey { settings, contents, listeners: listeners.collect() })
    }

    /// The entries of `https_redirect_hosts` that concern no route, each with its fleet and a warning. A fleet without
    /// routes is left out, since its routes may be in files that were not given.
    pub fn idle_https_redirects(&self) -> Vec<(&Verdict, FieldPath, String)> {
        let mut idle = Vec::new();
        for view in self.fleets().filter(|view| !view.fleet.tls.https_hosts.is_empty()) {
            let (Some(verdict), Some((_, table))) = (self.verdict(&view.fleet.rank.key), self.tables.get(view.id))
            else {
                continue;
            };
            let hosts: BTreeSet<_> = table.claims().hosts().collect();
            let wildcards: Vec<_> = hosts.iter().filter(|host| host.is_wildcard()).collect();
            for entry in view.fleet.tls.https_hosts.iter().filter(|entry| !hosts.is_empty() && !hosts.contains(entry)) {
                let remedy = match entry.is_wildcard() {
                    true => {
                        "a wildcard stands only for routes that have that very wildcard; set `httpsRedirect: true` \
                             to redirect every host, or list the hosts"
                    }
                    false if wildcards.iter().any(|host| host.covers(entry)) => continue,
                    false => "correct it, or remove it",
                };
                let message = format!("`{entry}` redirects nothing, since no route has that host; {remedy}");
                idle.push((verdict, "spec.tls.https_redirect_hosts".into(), message));
            }
        }
        idle
    }

    pub fn external_name(&self, upstream: &Upstream) -> Option<&DnsName> {
        let (Backend::Service(service, _), None) = (&upstream.backend, upstream.site()) else { return None };
        self.services.external_name(service)
    }

    pub fn needs_recent_envoy(&self, route: &Key) -> bool {
        self.routes.needs_recent_envoy(route)
    }

    pub fn route(&self, key: &Key) -> Option<RouteView<'_>> {
        self.routes.view(key)
    }
}
