//! Compiles a `CustomDomain`, and generates its dedicated fleet if it names no fleet.

use std::{net::IpAddr, sync::Arc};

use serde_json::{Value, json};

use super::{
    Fleet, Platform,
    fields::reference,
    fleet::{
        tls::{self, ClientAuth},
        workload::DEDICATED_LABEL,
    },
    route::FleetChoice,
};
use crate::{
    api::{
        FieldPath, Findings, Kind, Object, Origin, Rank, Reason, Spec,
        custom_domain::{CustomDomainSpec, DomainScope},
        read_document,
    },
    common::{FleetId, Name, text::quoted},
    ir::DnsName,
};

/// Kubernetes has no field for an internal load balancer, and each cloud ignores the others' annotations.
const INTERNAL_ANNOTATIONS: [(&str, &str); 6] = [
    ("service.beta.kubernetes.io/aws-load-balancer-internal", "true"),
    ("service.beta.kubernetes.io/aws-load-balancer-scheme", "internal"),
    ("service.beta.kubernetes.io/azure-load-balancer-internal", "true"),
    ("networking.gke.io/load-balancer-type", "Internal"),
    ("service.beta.kubernetes.io/oci-load-balancer-internal", "true"),
    ("service.beta.kubernetes.io/openstack-internal-load-balancer", "true"),
];

#[derive(Clone, Debug)]
pub struct CustomDomain {
    pub rank: Rank,
    pub domain: Option<DnsName>,
    pub fleet: FleetChoice,
    /// The fleet that is generated for a CustomDomain that names none. This is `None` if a field that the fleet depends
    /// on is invalid.
    pub dedicated: Option<Dedicated>,
    pub certificate: Option<Name>,
    pub check: Option<ClientAuth>,
    pub redirects_to_https: bool,
    pub findings: Findings,
}

#[derive(Clone, Debug)]
pub struct Dedicated {
    pub manifest: Arc<Value>,
    pub fleet: Arc<Fleet>,
}

impl CustomDomain {
    /// Returns the id that its dedicated fleet has or would have, or `None` if the CustomDomain names a fleet.
    pub fn own_fleet(&self) -> Option<FleetId> {
        (!matches!(self.fleet, FleetChoice::Named(_))).then(|| dedicated_id(&self.rank.key.name))
    }
}

/// Derives the dedicated fleet's id. The fleet's Service has the same name, so the name must start with a letter and
/// contain no dots.
fn dedicated_id(domain: &Name) -> FleetId {
    let start = if domain.name.starts_with(|c: char| c.is_ascii_lowercase()) { "" } else { "d-" };
    FleetId(Name::new(&domain.namespace, &format!("{start}{}", domain.name.replace('.', "-"))))
}

pub fn compile(object: &Object, spec: &CustomDomainSpec, platform: Platform) -> CustomDomain {
    let mut findings = object.findings.clone();
    let check = tls::client_check(&spec.client_validation, &"spec.clientValidation".into(), &mut findings);
    for (field, is_given) in
        [("spec.domain", spec.domain.get().is_some()), ("spec.certificate", spec.certificate.get().is_some())]
    {
        if !is_given && !findings.affect(field) {
            findings.refuse(Reason::Invalid, field, "this field is required; add it");
        }
    }
    let domain: Option<DnsName> = spec.domain.get().and_then(|text| {
        // A leading `*.` is only a warning, because refusing the domain would leave its hostnames without client
        // certificate validation.
        let plain = text.strip_prefix("*.").inspect(|_| {
            findings
                .warn("spec.domain", "a domain already covers its own name and all of its subdomains; leave out `*.`")
        });
        findings.check("spec.domain", plain.unwrap_or(text).parse())
    });
    let certificate =
        spec.certificate.get().and_then(|it| reference(it, "Secret", &"spec.certificate".into(), &mut findings));
    let fleet = FleetChoice::read(&spec.fleet, &mut findings);
    if fleet != FleetChoice::Unnamed {
        let given = [
            spec.scope.0.is_some(),
            spec.load_balancer_ip.0.is_some(),
            spec.route_selector.0.is_some(),
            spec.namespace_selector.0.is_some(),
        ];
        for (field, _) in
            ["scope", "loadBalancerIP", "routeSelector", "namespaceSelector"].into_iter().zip(given).filter(|it| it.1)
        {
            findings.warn(
                FieldPath::from("spec").key(field),
                "this field has no effect when `fleet` is set; set it on that fleet",
            );
        }
    }
    let dedicated_domain = domain.as_ref().filter(|_| fleet == FleetChoice::Unnamed);
    let dedicated = dedicated_domain.and_then(|domain| dedicated(object, spec, domain, platform, &mut findings));
    let redirects_to_https = spec.https_redirect.0 == Some(true) || findings.affect("spec.httpsRedirect");
    CustomDomain {
        rank: object.rank.clone(),
        domain,
        fleet,
        dedicated,
        certificate,
        check,
        redirects_to_https,
        findings,
    }
}

fn dedicated(
    object: &Object,
    spec: &CustomDomainSpec,
    domain: &DnsName,
    platform: Platform,
    findings: &mut Findings,
) -> Option<Dedicated> {
    let ports =
        [("http", 80), ("https", 443)].map(|(name, port)| json!({"name": name, "port": port, "targetPort": "http"}));
    let mut fleet = json!({"domains": [domain.as_str()], "service": {"type": "LoadBalancer", "ports": ports}});
    if let Some(address) = spec.load_balancer_ip.get().filter(|address| !address.is_empty()) {
        if address.parse::<IpAddr>().is_err() {
            return findings
                .invalid("spec.loadBalancerIP", format!("{} is not an IP address; write one", quoted(address)));
        }
        fleet["service"]["loadBalancerIP"] = json!(address);
    }
    if spec.scope.0 == Some(DomainScope::Internal) {
        fleet["service"]["annotations"] = INTERNAL_ANNOTATIONS.into_iter().collect();
    }
    for (field, selector) in [("routeSelector", &spec.route_selector), ("namespaceSelector", &spec.namespace_selector)]
    {
        selector.get().into_iter().for_each(|selector| fleet[field] = json!(selector));
    }
    let (kind, FleetId(name)) = (Kind::EnvoyFleet, dedicated_id(&object.key().name));
    let metadata = json!({"name": &*name.name, "namespace": &*name.namespace, "labels": {DEDICATED_LABEL: "true"}});
    let manifest =
        json!({"apiVersion": kind.api_version(), "kind": kind.as_str(), "metadata": metadata, "spec": fleet});
    let mut generated = read_document(&manifest, Origin::default()).ok()??;
    let (Spec::EnvoyFleet(fleet_spec), fleet_findings) = generated.decode() else { return None };
    generated.findings = fleet_findings;
    let fleet = super::fleet::compile(&generated, &fleet_spec, platform);
    findings.refusals.extend(fleet.findings.refusals.iter().cloned());

    // A fleet made from a misread scope or selector could be public, or take routes that it should not.
    let harmless = ["spec.certificate", "spec.clientValidation", "spec.httpsRedirect"].map(FieldPath::from);
    let is_safe = findings.refusals.iter().all(|it| harmless.iter().any(|field| it.field.starts_with(field)));
    is_safe.then(|| Dedicated { manifest: Arc::new(manifest), fleet: fleet.into() })
}
