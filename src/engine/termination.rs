//! Chooses the certificates and the client validation for each server name of a fleet. A bad certificate or CA affects
//! only the names that use it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    assign::OperatorNamespaces,
    pre_routes::{DomainClientAuth, HostRequirements},
    secrets::{LAST_GOOD_CERTIFICATE_SERVES, Secrets},
};
use crate::{
    api::{FieldPath, Findings, Key, Reason, Refusal},
    common::Name,
    compile::{ClientAuth, CustomDomain, Fleet},
    ir::{Certificate, DnsName, DownstreamTls, Host, Layer4Route, SecretRef},
};

/// The TLS settings of a fleet that is not a Gateway, and the requirements that any fleet places on a request's
/// connection.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TlsTermination {
    /// The name `*` stands for every other server name, and for a client that sends none.
    pub by_server_name: BTreeMap<Host, DownstreamTls>,
    pub requirements: HostRequirements,
    /// The connections for these names go to a backend unopened.
    pub passthroughs: BTreeMap<Host, Layer4Route>,
}

#[derive(Default)]
pub struct Outcome {
    pub termination: TlsTermination,
    /// Each Secret whose certificate is served maps to the time when that certificate expires.
    pub expiries: BTreeMap<Name, Timestamp>,
    /// The findings are keyed by the fleet or the CustomDomain that they concern.
    pub findings: BTreeMap<Key, Findings>,
    /// These resources serve the last good certificate of a Secret that is now invalid or gone.
    pub on_last_good: BTreeSet<Key>,
}

pub fn terminate(fleet: &Fleet, domains: &[&CustomDomain], secrets: &Secrets, trust: &OperatorNamespaces) -> Outcome {
    let mut builder = Builder { secrets, outcome: Outcome::default(), names: BTreeMap::new() };
    let mut domains: Vec<_> = domains.iter().filter_map(|it| Some((it.domain.as_ref()?, *it))).collect();
    domains.sort_by_key(|(domain, _)| Reverse(domain.relative().len()));

    builder.add_fleet_certificates(fleet);
    let fleet_names: BTreeSet<_> = builder.names.keys().cloned().collect();
    for (domain, owner) in domains.iter().rev() {
        let is_tenant = !trust.reaches(&owner.rank.key.name.namespace, &fleet.rank.key.name.namespace);
        builder.add_domain(domain, owner, |name| {
            !is_tenant
                || ![Some(name.clone()), name.wildcard_above()].iter().flatten().any(|it| fleet_names.contains(it))
        });
    }

    builder.add_default(fleet);

    let mut requirements = HostRequirements {
        redirects_every_host: fleet.tls.redirects_every_host,
        https_hosts: fleet.tls.https_hosts.clone(),
        ..HostRequirements::default()
    };
    for (domain, owner) in &domains {
        requirements
            .https_domains
            .extend(owner.redirects_to_https.then(|| (domain.relative().to_owned(), (*domain).clone())));
        let check = builder.client_auth(&owner.check, &owner.rank.key, "spec.clientValidation.caSecret");
        check.into_iter().for_each(|check| requirements.check_clients(domain, check));
        builder.add_apex(Host::from(*domain));
    }
    let check = builder.client_auth(&fleet.tls.check, &fleet.rank.key, "spec.tls.clientValidation.caSecret");
    requirements.of_fleet = check.map(|check| DomainClientAuth { domain: None, check });
    // A dedicated fleet outlives its CustomDomain for a moment, and must not serve its routes without the domain's
    // client certificate check.
    if fleet.tls.is_faulty || (fleet.scope.is_dedicated && domains.is_empty()) {
        requirements.of_domains.clear();
        requirements.of_fleet = Some(DomainClientAuth { domain: None, check: ClientAuth::Closed });
    }

    let Builder { mut outcome, names, .. } = builder;
    let mut by_server_name = BTreeMap::new();
    for (name, mut served) in names {
        let validation = requirements.client_auth_of(&name).and_then(|auth| auth.check.validation()).cloned();
        outcome.expiries.extend(served.iter().map(|(secret, certificate)| (secret.clone(), certificate.expires)));
        // Envoy takes the first certificate that a client supports, and an ECDSA handshake costs it less.
        served.sort_by_key(|(_, certificate)| certificate.algorithm);
        let certificates = served.into_iter().map(|(secret, _)| secret).collect();
        by_server_name.insert(name, DownstreamTls { certificates, client_validation: validation });
    }
    Outcome { termination: TlsTermination { by_server_name, requirements, passthroughs: BTreeMap::new() }, ..outcome }
}

struct Builder<'a> {
    secrets: &'a Secrets,
    outcome: Outcome,
    /// Each server name maps to its certificates and the Secrets that hold them.
    names: BTreeMap<Host, Vec<(Name, Arc<Certificate>)>>,
}

impl Builder<'_> {
    fn refuse(&mut self, user: &Key, at: impl Into<FieldPath>, refusal: Refusal) {
        self.outcome.findings.entry(user.clone()).or_default().refusals.push(refusal.at(at));
    }

    fn certificate(&mut self, secret: &Name, user: &Key, at: &FieldPath) -> Option<Arc<Certificate>> {
        self.secrets.permit(user, secret).map_err(|problem| self.refuse(user, at.clone(), problem)).ok()?;
        let served = self.secrets.last_good_certificate(secret).cloned();
        if let Err(mut refusal) = self.secrets.check(&SecretRef::Certificate(secret.clone())) {
            if served.is_some() {
                refusal = refusal.with_note(LAST_GOOD_CERTIFICATE_SERVES);
                self.outcome.on_last_good.insert(user.clone());
            }
            self.refuse(user, at.clone(), refusal);
        }
        served
    }

    fn has_unknown_names(&self, secret: &Name) -> bool {
        self.secrets.assumed_certificate(secret).is_some_and(|it| it.names.is_empty())
    }

    fn add_fleet_certificates(&mut self, fleet: &Fleet) {
        for (secret, at) in &fleet.tls.certificates {
            let Some(certificate) = self.certificate(secret, &fleet.rank.key, at) else { continue };
            if self.has_unknown_names(secret) {
                self.names.entry(Host::any()).or_default().push((secret.clone(), certificate.clone()));
            } else if certificate.names.is_empty() {
                let message = format!(
                    "the certificate of Secret {secret} has no DNS name among its subject alternative names; add one"
                );
                self.refuse(&fleet.rank.key, at.clone(), Refusal::without_field(Reason::InvalidSecret, message));
            }
            for name in &certificate.names {
                let served = self.names.entry(name.clone()).or_default();
                match served.iter().find(|(_, other)| other.algorithm == certificate.algorithm) {
                    None => served.push((secret.clone(), certificate.clone())),
                    Some((first, _)) if first != secret => {
                        let message = format!(
                            "`{name}` is also in the certificate of Secret {first}, which is the one served; keep \
                             the name in one certificate, or in one with an ECDSA key and one with an RSA key"
                        );
                        self.refuse(
                            &fleet.rank.key,
                            at.clone(),
                            Refusal::without_field(Reason::DomainConflict, message),
                        );
                    }
                    Some(_) => {}
                }
            }
        }
    }

    fn add_default(&mut self, fleet: &Fleet) {
        let Some(secret) = &fleet.tls.default_certificate else { return };
        if let Some(certificate) = self.certificate(secret, &fleet.rank.key, &"spec.tls.defaultCertificate".into()) {
            self.names.insert(Host::any(), vec![(secret.clone(), certificate)]);
        }
    }

    fn add_domain(&mut self, domain: &DnsName, owner: &CustomDomain, may_take: impl Fn(&Host) -> bool) {
        let (key, at, apex) = (&owner.rank.key, FieldPath::from("spec.certificate"), Host::from(domain));
        let Some((secret, certificate)) =
            owner.certificate.as_ref().and_then(|it| Some((it, self.certificate(it, key, &at)?)))
        else {
            return;
        };
        let covers_apex = apex.wildcard_above().is_some_and(|wildcard| certificate.names.contains(&wildcard));
        let whole_domain = Vec::from_iter(format!("*.{apex}").parse().into_iter().chain([apex.clone()]));
        let certified = if self.has_unknown_names(secret) { &whole_domain } else { &certificate.names };
        let names: Vec<_> =
            certified.iter().filter(|name| name.is_within(domain)).chain(covers_apex.then_some(&apex)).collect();
        if names.is_empty() {
            let message =
                format!("the certificate of Secret {secret} has no name under `{domain}`; use one for `*.{apex}`");
            self.refuse(key, at, Refusal::without_field(Reason::InvalidSecret, message));
        }
        self.names.extend(
            names
                .into_iter()
                .filter(|name| may_take(name))
                .map(|name| (name.clone(), vec![(secret.clone(), certificate.clone())])),
        );
    }

    /// Gives the apex of a domain its own entry if only the wildcard above it has a certificate. The apex still needs
    /// the domain's client validation, which the wildcard's entry lacks.
    fn add_apex(&mut self, apex: Host) {
        if let Some(outer) = apex.wildcard_above().and_then(|wildcard| self.names.get(&wildcard)).cloned() {
            self.names.entry(apex).or_insert(outer);
        }
    }

    /// Returns the client certificate check, or [`ClientAuth::Closed`] if its CA cannot be used. Unlike a certificate,
    /// a CA never falls back to its last good form, because a withdrawn CA must stop being trusted.
    fn client_auth(&mut self, check: &Option<ClientAuth>, user: &Key, at: &str) -> Option<ClientAuth> {
        let Some(validation) = check.as_ref()?.validation() else { return check.clone() };
        let permitted = validation.roots.stored_in().map_or(Ok(()), |secret| self.secrets.permit(user, secret));
        let Err(refusal) = permitted.and_then(|()| self.secrets.check(&validation.roots)) else { return check.clone() };
        self.refuse(
            user,
            at,
            refusal.with_note("Until that is corrected, requests to the hosts that need this CA are answered with 500"),
        );
        Some(ClientAuth::Closed)
    }
}
