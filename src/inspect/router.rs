//! Routes a request through one fleet as its Envoys would: by port, TLS handshake, virtual host and rule.

use std::collections::HashMap;

use super::{
    patterns::{Patterns, host_fit},
    proto::{Entrance, FleetRouting, Layer4Listener, Rule, Table, VirtualHost, role},
    request::Request,
};
use crate::{
    common::text::listed,
    ir::{MARK_HEADER, PATH_HEADER, Port, SCHEME_HEADER, TrustedHeaders},
};

pub struct Router<'a> {
    pub fleet: &'a FleetRouting,
    pub patterns: &'a Patterns,
    exact_hosts: HashMap<(u32, &'a str), &'a VirtualHost>,
    wildcard_hosts: Vec<(u32, &'a VirtualHost)>,
}

/// The result of each step of routing a request, as far as the request gets.
pub struct Trace<'a> {
    /// The request as rules see it after normalisation, or as it was given if it does not get that far.
    pub request: Request,
    /// The port of the request's route table.
    pub port: u32,
    pub entrance: Option<&'a Entrance>,
    pub host: Option<&'a VirtualHost>,
    pub rule: Option<&'a Rule>,
    /// The status code and the cause, if the request ends before any rule is tried. The code is 0 if there is no
    /// response.
    pub stop: Option<(u32, String)>,
}

impl<'a> Router<'a> {
    pub fn new(fleet: &'a FleetRouting, patterns: &'a Patterns) -> Self {
        let (wildcard_hosts, exact): (Vec<_>, Vec<_>) = fleet.hosts().partition(|(_, host)| host.name.contains('*'));
        let exact_hosts = exact.into_iter().map(|(port, host)| ((port, host.name.as_str()), host)).collect();
        Self { fleet, patterns, exact_hosts, wildcard_hosts }
    }

    pub fn trace(&self, request: &Request) -> Trace<'a> {
        let mut trace = Trace { request: request.clone(), port: 0, entrance: None, host: None, rule: None, stop: None };
        trace.stop = self.route(&mut trace).err();
        trace
    }

    fn route(&self, trace: &mut Trace<'a>) -> Result<(), (u32, String)> {
        let scheme = trace.request.layer_4.unwrap_or("tcp");
        let is_wanted = |it: &&Layer4Listener| {
            it.scheme == scheme && trace.request.port.is_some_and(|port| is_on_port(it.port, port))
        };
        if let Some(listener) = self.fleet.layer_4_listeners.iter().find(is_wanted) {
            (trace.port, trace.rule) = (listener.port, listener.rule.as_ref());
            let cause = format!(
                "Envoy drops the traffic, since no {}Route is attached to this listener",
                scheme.to_uppercase()
            );
            return trace.rule.map(drop).ok_or((0, cause));
        } else if let Some(port) = trace.request.layer_4.and(trace.request.port) {
            return Err((0, format!("the fleet has no {} listener on port {port}", scheme.to_uppercase())));
        }
        let table = self.table(&trace.request).map_err(|cause| (0, cause))?;
        trace.port = table.port;
        let entrance = self.entrance(table, &trace.request).map_err(|cause| (0, cause))?;
        trace.entrance = Some(entrance);
        if entrance.mark.is_empty() {
            trace.rule = entrance.rule.as_ref();
            let cause =
                "the connection is closed, since its listener has no TLSRoute for this name, or no usable certificate";
            return trace.rule.map(drop).ok_or((0, cause.to_owned()));
        }
        if trace.request.path.contains("%00") {
            return Err((400, "Envoy answers 400, since a path cannot hold `%00`".to_owned()));
        }
        if trace.request.method == "QUERY" && trace.request.header("content-type").is_none() {
            return Err((400, "Envoy 1.40 and later answer 400, since a QUERY needs `Content-Type`".to_owned()));
        }
        let refusal = || (400, "Envoy answers 400, since this fleet's `paths.escapedSlashes` is `Reject`".to_owned());
        let mut request = trace.request.normalised(self.fleet).ok_or_else(refusal)?;
        self.remove_untrusted_headers(&mut request);
        request.headers.insert(PATH_HEADER.to_owned(), vec![format!("{}{}", request.path, request.query)]);
        if request.header(SCHEME_HEADER).is_none() {
            request
                .headers
                .insert(SCHEME_HEADER.to_owned(), vec![if request.is_https { "https" } else { "http" }.to_owned()]);
        }
        request.headers.insert(MARK_HEADER.to_owned(), vec![entrance.mark.clone()]);
        trace.host = self.host(table.port, &request.host());
        let mut rules = trace.host.iter().flat_map(|host| &host.rules);
        trace.rule = rules.find(|rule| rule.role != role::CONFLICT_LOSER && self.matches(rule, &request));
        trace.request = request;
        Ok(())
    }

    fn remove_untrusted_headers(&self, request: &mut Request) {
        let trusted = TrustedHeaders {
            of_proxies: self.fleet.trusts_forwarded_scheme,
            has_direct_clients: self.fleet.has_trusted_cidrs,
            current_user: self.fleet.trusts_current_user,
        };
        let patterns = if request.headers.is_empty() { Vec::new() } else { trusted.removed_patterns() };
        request.headers.retain(|name, _| {
            trusted.removed_name() != Some(name) && !patterns.iter().any(|it| self.patterns.matches_whole(it, name))
        });
    }

    fn table(&self, request: &Request) -> Result<&'a Table, String> {
        let tables = &self.fleet.tables;
        let wanted = request.port.unwrap_or(if request.is_https { 443 } else { 80 });
        let is_wanted = |table: &&Table| table.port == 0 || is_on_port(table.port, wanted);
        let of_scheme: Vec<_> = tables
            .iter()
            .filter(|it| it.entrances.iter().any(|it| it.server_name.is_empty() != request.is_https))
            .collect();
        match (tables.iter().find(is_wanted), &of_scheme[..]) {
            (Some(table), _) => Ok(table),
            (None, [only]) if request.port.is_none() => Ok(only),
            _ => Err(format!(
                "the connection is refused, since the Gateway has no listener on port {wanted}; its ports are {}",
                listed(tables.iter().map(|it| it.port), "and")
            )),
        }
    }

    fn entrance(&self, table: &'a Table, request: &Request) -> Result<&'a Entrance, String> {
        let [plain, secure] = entrances_for(table, &request.server_name);
        if !request.is_https {
            return plain.ok_or_else(|| format!("the connection is closed, since port {} takes only TLS", table.port));
        }
        secure.or(plain.filter(|_| self.fleet.may_have_tls_in_front)).ok_or_else(|| {
            format!("the connection is closed, since the fleet has no certificate for `{}` there", request.server_name)
        })
    }

    pub fn host(&self, port: u32, name: &str) -> Option<&'a VirtualHost> {
        self.exact_hosts.get(&(port, name)).copied().or_else(|| {
            let on_port = self.wildcard_hosts.iter().filter(|(host_port, _)| *host_port == port);
            let fitting = on_port.filter_map(|(_, host)| Some((host_fit(&host.name, name)?, *host)));
            fitting.max_by_key(|(fit, _)| *fit).map(|(_, host)| host)
        })
    }

    pub fn matches(&self, rule: &Rule, request: &Request) -> bool {
        rule.takes(&request.method)
            && rule.path.as_ref().is_some_and(|path| self.patterns.matches_path(path, &request.path))
            && rule.headers.iter().all(|it| self.patterns.holds(it, request.values(&it.name)))
            && rule.queries.iter().all(|it| self.patterns.holds_for_query(it, request.parameter(&it.name)))
    }
}

/// A request may name a Gateway's port, or the one that Envoy binds for it.
fn is_on_port(of_listener: u32, wanted: u32) -> bool {
    of_listener == wanted || Port::new(of_listener).is_ok_and(|it| u32::from(it.unprivileged().get()) == wanted)
}

/// Returns the entrance for plain HTTP, and the entrance for TLS with this server name.
pub fn entrances_for<'a>(table: &'a Table, name: &str) -> [Option<&'a Entrance>; 2] {
    let fitting = table.entrances.iter().filter_map(|it| Some((host_fit(&it.server_name, name)?, it)));
    let secure = fitting.max_by_key(|(fit, _)| *fit).map(|(_, entrance)| entrance);
    [table.entrances.iter().find(|it| it.server_name.is_empty()), secure]
}
