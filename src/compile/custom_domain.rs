//! `CustomDomain`. This release has no TLS, so a domain only draws its routes and closes them.

use super::route::FleetChoice;
use crate::{
    assign::DomainClaim,
    resources::{Findings, Object, Rank, Reason, fleet::CustomDomainSpec},
};

#[derive(Clone, Debug)]
pub struct CustomDomain {
    pub rank: Rank,
    pub claim: Option<DomainClaim>,
    pub findings: Findings,
}

pub fn compile(object: &Object, spec: &CustomDomainSpec) -> CustomDomain {
    let mut findings = object.findings.clone();
    let domain = match spec.domain.get() {
        Some(domain) => findings.check("spec.domain", domain.parse()),
        None if findings.touch("spec.domain") => None,
        None => findings.invalid("spec.domain", "this field is required; add it"),
    };
    let fleet = match FleetChoice::read(&spec.fleet, &mut findings) {
        FleetChoice::Named(id) => Some(id),
        FleetChoice::Unnamed | FleetChoice::Unreadable => None,
    };
    let message = "this release has no TLS, so routes under this domain answer 500; remove the CustomDomain to serve \
                   them over plain HTTP";
    findings.refuse(Reason::Unsupported, "spec.certificate", message);
    let claim = domain.map(|domain| DomainClaim { owner: object.key().name.clone(), domain, fleet });
    CustomDomain { rank: object.rank.clone(), claim, findings }
}
