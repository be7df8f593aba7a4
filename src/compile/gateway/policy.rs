//! Compiles a BackendTLSPolicy.

use super::{Reference, exact_hostname, hostname, reference::WrittenRef, spec_of};
use crate::{
    api::{FieldPath, Findings, Kind, Object, Rank, Reason, gateway::BackendTlsPolicySpec},
    common::{Name, text::quoted},
    compile::{
        Supporting,
        fields::{all, is_plain_text},
    },
};

pub struct BackendTlsPolicy {
    pub rank: Rank,
    /// Each target is a Service and the name of one of its ports. A target without a port name covers every port.
    pub targets: Vec<(Name, Option<String>)>,
    /// These are the field paths of `targets`, in the same order.
    pub target_fields: Vec<FieldPath>,
    /// An empty list means that the system's CA certificates are used.
    pub authorities: Vec<Reference>,
    /// This holds the SNI hostname, and the subject alternative names that the backend's certificate may have instead
    /// of it. It is `None` if the policy is refused.
    pub names: Option<(String, Vec<String>)>,
}

impl BackendTlsPolicy {
    /// Compiles the policy. A refused policy keeps its targets, because they would otherwise be sent plaintext.
    pub fn compile(object: &Object, spec: Option<&BackendTlsPolicySpec>) -> Supporting<Self> {
        let (mut findings, namespace) = (object.findings.clone(), &object.key().name.namespace);
        let raw = spec_of(object);
        let targets = raw["targetRefs"].as_array().into_iter().flatten().enumerate().filter_map(|(index, it)| {
            let at = FieldPath::from("spec.targetRefs").index(index);
            let target_ref = WrittenRef {
                group: it["group"].as_str(),
                kind: it["kind"].as_str(),
                namespace,
                name: it["name"].as_str()?,
            };
            // A target in another API group may belong to another controller. In the core group, only a Service can be
            // meant.
            let is_for_a_service = target_ref.kind.is_none_or(|kind| kind.eq_ignore_ascii_case("service"))
                || target_ref.group.is_none_or(|group| ["", "core", "v1"].contains(&group));
            match target_ref.to_one_of(&[Kind::Service], at.clone()).target {
                Err(message) if is_for_a_service => findings.refuse(Reason::Invalid, at.clone(), message),
                Err(message) => findings.warn(at.clone(), message),
                Ok(_) => {}
            }
            let target = (Name::new(namespace, target_ref.name), it["sectionName"].as_str().map(String::from));
            is_for_a_service.then_some((target, at))
        });
        let (targets, target_fields) = targets.unzip();

        let written = spec.iter().flat_map(|it| it.validation.ca_certificate_refs.iter().flatten()).enumerate();
        let authorities = written.map(|(index, it)| {
            WrittenRef { group: Some(&it.group), kind: Some(&it.kind), namespace, name: &it.name }.to_one_of(
                &[Kind::ConfigMap, Kind::Secret],
                FieldPath::from("spec.validation.caCertificateRefs").index(index),
            )
        });
        let names = spec.and_then(|spec| names(spec, &mut findings)).filter(|_| !findings.is_refused());
        Supporting {
            value: Some(Self {
                rank: object.rank.clone(),
                targets,
                target_fields,
                authorities: authorities.collect(),
                names,
            }),
            findings,
        }
    }
}

fn names(spec: &BackendTlsPolicySpec, findings: &mut Findings) -> Option<(String, Vec<String>)> {
    let (written, at) = (&spec.validation, FieldPath::from("spec.validation"));
    let has_own = written.ca_certificate_refs.as_ref().is_some_and(|it| !it.is_empty());
    if has_own == (written.well_known_ca_certificates.as_deref() == Some("System")) {
        findings.refuse(
            Reason::Invalid,
            at.clone(),
            "the policy needs exactly one source of CA certificates; set either `caCertificateRefs`, or \
             `wellKnownCACertificates: System`",
        );
    }
    if spec.options.as_ref().is_some_and(|it| !it.is_empty()) {
        findings.warn("spec.options", "fleetgate ignores these options; remove them");
    }
    let others = all(written.subject_alt_names.iter().flatten().enumerate().map(|(index, it)| {
        let at = at.key("subjectAltNames").index(index);
        match (&it.hostname, &it.uri) {
            (Some(name), None) => findings.check(at, hostname(name)).map(|it| it.to_string()),
            (None, Some(uri)) if is_plain_text(uri) && uri.contains(':') && !uri.contains(['+', ',']) => {
                Some(uri.clone())
            }
            (_, uri) => findings.invalid(
                at,
                format!(
                    "{} is not a valid subject alternative name; set either `hostname`, or a `uri` without `+` or `,`",
                    quoted(uri.as_deref().unwrap_or("this"))
                ),
            ),
        }
    }));
    Some((findings.check(at.key("hostname"), exact_hostname(&written.hostname))?.to_string(), others?))
}
