//! Builds the routes that come before all others of a virtual host.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
};

use super::differences::differing_keys;
use crate::{
    api::Kind,
    compile::{ClientAuth, ingress::is_challenge},
    ir::{
        AUTHORITY_HEADER, ClientValidation, DnsName, HeaderMatch, Host, MARK_HEADER, PATH_HEADER, PLAIN_MARK,
        PathMatch, PreRoute, PreRouteAction, SCHEME_HEADER, StringMatch, VirtualHost, not_a_challenge,
    },
};

/// The HTTPS redirects and client certificate checks that a request must pass before it reaches any route of its host.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct HostRequirements {
    /// Only the innermost domain around a hostname applies to it. The key is the domain without a trailing dot.
    pub of_domains: BTreeMap<String, DomainClientAuth>,
    /// This check applies to the hostnames that are within none of those domains.
    pub of_fleet: Option<DomainClientAuth>,
    /// Each of these checks applies to one virtual host, which has no other check.
    pub of_ingresses: BTreeMap<Host, ClientAuth>,
    pub redirects_every_host: bool,
    pub https_hosts: BTreeSet<Host>,
    /// The key is the domain without a trailing dot.
    pub https_domains: BTreeMap<String, DnsName>,
}

/// A client certificate check. It applies to the hostnames within `domain`, or to all hostnames if there is no domain.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DomainClientAuth {
    pub domain: Option<DnsName>,
    pub check: ClientAuth,
}

impl HostRequirements {
    pub fn check_clients(&mut self, domain: &DnsName, check: ClientAuth) {
        self.of_domains.insert(domain.relative().to_owned(), DomainClientAuth { domain: Some(domain.clone()), check });
    }

    pub fn client_auth_of(&self, host: &Host) -> Option<&DomainClientAuth> {
        host.enclosing_names().find_map(|name| self.of_domains.get(name)).or(self.of_fleet.as_ref())
    }

    /// Returns a test for the hosts whose pre-routes may differ under the `older` requirements.
    pub fn affected_since<'a>(&'a self, older: &'a Self) -> impl Fn(&Host) -> bool {
        let fleet_wide = |it: &'a Self| (&it.of_fleet, it.redirects_every_host, &it.https_hosts);
        let affects_all = fleet_wide(self) != fleet_wide(older);
        let domains: BTreeSet<_> = differing_keys(&self.of_domains, &older.of_domains)
            .chain(differing_keys(&self.https_domains, &older.https_domains))
            .map(String::as_str)
            .collect();
        let hosts: BTreeSet<_> = differing_keys(&self.of_ingresses, &older.of_ingresses).collect();
        move |host| {
            let is_in_a_domain = || host.is_wildcard() || host.enclosing_names().any(|it| domains.contains(it));
            affects_all || hosts.contains(host) || (!domains.is_empty() && is_in_a_domain())
        }
    }

    pub fn pre_routes(&self, host: &Host) -> Vec<PreRoute> {
        let redirect = |name: Option<HeaderMatch>| PreRoute {
            // The redirect of a wildcard host keeps the hostname that the client asked for.
            action: PreRouteAction::RedirectToHttps { is_for_any_host: name.is_none() && *host == Host::any() },
            headers: [HeaderMatch::exact(SCHEME_HEADER, "http")]
                .into_iter()
                .chain(name)
                .chain([not_a_challenge()])
                .collect(),
        };
        let mut routes: Vec<_> = names_to_redirect(host, self).into_iter().map(redirect).collect();

        // A wildcard host also serves hostnames within narrower domains, and each of those has its own check.
        let own = self.client_auth_of(host);
        let narrower = narrower_than(host, &self.of_domains, |it| it.domain.as_ref());
        for (index, auth) in narrower.iter().copied().chain(own).enumerate() {
            let within = auth.domain.as_ref().filter(|_| index < narrower.len()).map(under);
            let nested = narrower[..index].iter().filter_map(|it| it.domain.as_ref());
            let nested = nested.filter(|it| auth.domain.as_ref().is_none_or(|outer| it.is_within(outer)));
            let names: Vec<_> = within.into_iter().chain(nested.map(|domain| under(domain).negated())).collect();
            for mut route in rejections(&auth.check) {
                route.headers.extend_from_slice(&names);
                routes.push(route);
            }
        }
        routes.extend(self.of_ingresses.get(host).into_iter().flat_map(rejections));
        routes
    }

    /// Returns the pre-routes of a host that has these rules. An ACME server has no client certificate, so the
    /// exact path of an Ingress that answers its challenge is free of that check.
    pub fn pre_routes_beside(&self, name: &Host, host: &VirtualHost) -> Vec<PreRoute> {
        let mut routes = self.pre_routes(name);
        let refuses_acme = |it: &&mut PreRoute| {
            matches!(it.action, PreRouteAction::NoCertificate | PreRouteAction::UnusableClientValidation)
        };
        for route in routes.iter_mut().filter(refuses_acme) {
            let challenges = host.paths.iter().filter(|(path, groups)| {
                let mut rules = groups.iter().filter(|it| it.is_served()).flat_map(|it| it.rules.iter()).peekable();
                is_exact_challenge(path)
                    && rules.peek().is_some()
                    && rules.all(|it| it.source.kind == Kind::Ingress.as_str() && it.header_matches().is_empty())
            });
            route.headers.extend(challenges.map(|(path, _)| HeaderMatch::exact(PATH_HEADER, path.as_str()).negated()));
        }
        routes
    }
}

pub fn is_exact_challenge(path: &PathMatch) -> bool {
    matches!(path, PathMatch::Exact(it) if is_challenge(it))
}

/// Returns the value of [`MARK_HEADER`] for requests that passed this client validation. Domains with equal validations
/// share a mark, so a browser can reuse one connection for all of them.
pub fn tls_mark(validation: Option<&ClientValidation>) -> String {
    let Some(validation) = validation else { return "tls".to_owned() };
    let roots = validation.roots.stored_in().map(ToString::to_string).unwrap_or_default();
    let mut description = format!("{roots} {} {}", validation.is_required(), validation.allowed_names.join(" "));
    // Only an Ingress sets a depth, so the marks that open connections have from earlier releases stay valid.
    description.extend(validation.max_depth.map(|depth| format!("\n{depth} {:?}", validation.mode)));
    let hash = ring::digest::digest(&ring::digest::SHA256, description.as_bytes());
    hash.as_ref()[..16].iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Returns a pre-route that answers 421 to requests that arrived on another HTTPS listener of the Gateway. A browser
/// may reuse a connection that it opened for a different hostname.
pub fn reject_other_listeners(hostname: &Host) -> PreRoute {
    let headers = vec![HeaderMatch::exact(MARK_HEADER, hostname.as_str()).negated()];
    PreRoute { headers, action: PreRouteAction::WrongListener }
}

fn rejections(check: &ClientAuth) -> Vec<PreRoute> {
    let Some(validation) = check.validation() else {
        return vec![PreRoute { headers: Vec::new(), action: PreRouteAction::UnusableClientValidation }];
    };
    let lacks_mark = |mark: &str| HeaderMatch::exact(MARK_HEADER, mark).negated();
    // Even if a certificate is optional, one that was verified against another CA must not count as verified here.
    let is_unchecked = lacks_mark(&tls_mark(Some(validation)));
    let headers = vec![HeaderMatch::new(MARK_HEADER, None), is_unchecked.clone(), lacks_mark(PLAIN_MARK)];
    let plain = validation
        .is_required()
        .then(|| PreRoute { headers: vec![is_unchecked], action: PreRouteAction::NoCertificate });
    [PreRoute { headers, action: PreRouteAction::WrongClientValidation }].into_iter().chain(plain).collect()
}

/// Returns a match on `:authority` for each name of the host that is redirected to HTTPS. A single `None` means that
/// all of the host's names are redirected.
fn names_to_redirect(host: &Host, requirements: &HostRequirements) -> Vec<Option<HeaderMatch>> {
    if requirements.redirects_every_host
        || requirements.https_hosts.contains(host)
        || host.enclosing_names().any(|name| requirements.https_domains.contains_key(name))
    {
        return vec![None];
    }
    let exact = requirements.https_hosts.iter().filter(|name| host.is_wildcard() && !name.is_wildcard());
    let domains = narrower_than(host, &requirements.https_domains, Some).into_iter();
    exact.map(|name| authority("", name)).chain(domains.map(under)).map(Some).collect()
}

/// Returns the entries for the domains that hold only some of a wildcard's names, the longest first.
fn narrower_than<'a, T>(
    host: &Host,
    entries: &'a BTreeMap<String, T>,
    domain_of: fn(&'a T) -> Option<&'a DnsName>,
) -> Vec<&'a T> {
    let is_narrower =
        |it: &&'a T| domain_of(it).is_some_and(|domain| host.may_reach(domain) && !host.is_within(domain));
    let mut narrower: Vec<_> = entries.values().take_while(|_| host.is_wildcard()).filter(is_narrower).collect();
    narrower.sort_by_key(|it| Reverse(domain_of(it).map(|domain| domain.relative().len())));
    narrower
}

fn under(domain: &DnsName) -> HeaderMatch {
    authority(r"(?:.*\.)?", &domain.into())
}

fn authority(start: &str, name: &Host) -> HeaderMatch {
    let pattern = format!(r"(?i){start}{}\.*(?::.*)?", regex_syntax::escape(name.as_str())).parse().ok();
    HeaderMatch::new(AUTHORITY_HEADER, pattern.map(StringMatch::Regex))
}
