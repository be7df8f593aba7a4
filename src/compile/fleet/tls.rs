//! Compiles a fleet's `tls`, and the `clientValidation` of a fleet or a CustomDomain.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    api::{FieldPath, Findings, Lenient, ObjectRef, fleet as written},
    common::{
        Name,
        text::{listed, quoted},
    },
    compile::fields::{all, is_plain_text, reference},
    ir::{ClientValidation, ClientValidationMode, Host, SecretRef, TlsSettings, TlsVersion},
};

/// Envoy rejects a listener that names a cipher outside this list.
pub const CIPHERS: [&str; 14] = [
    "ECDHE-ECDSA-AES128-GCM-SHA256",
    "ECDHE-RSA-AES128-GCM-SHA256",
    "ECDHE-ECDSA-AES256-GCM-SHA384",
    "ECDHE-RSA-AES256-GCM-SHA384",
    "ECDHE-ECDSA-CHACHA20-POLY1305",
    "ECDHE-RSA-CHACHA20-POLY1305",
    "ECDHE-ECDSA-AES128-SHA",
    "ECDHE-RSA-AES128-SHA",
    "ECDHE-ECDSA-AES256-SHA",
    "ECDHE-RSA-AES256-SHA",
    "AES128-GCM-SHA256",
    "AES256-GCM-SHA384",
    "AES128-SHA",
    "AES256-SHA",
];

#[derive(Clone, Debug, Default)]
pub struct FleetTls {
    /// Each certificate's Secret is paired with the field that names it.
    pub certificates: Vec<(Name, FieldPath)>,
    pub default_certificate: Option<Name>,
    pub check: Option<ClientAuth>,
    /// The TLS versions, ciphers or redirects are invalid. The defaults are no substitute, because they could be weaker
    /// than what the author meant.
    pub is_faulty: bool,
    pub redirects_every_host: bool,
    pub https_hosts: BTreeSet<Host>,
}

pub fn compile(written: &Lenient<written::Tls>, findings: &mut Findings) -> (FleetTls, TlsSettings) {
    let at = FieldPath::from("spec.tls");
    let unreadable = written::Tls::default();
    let tls = written.get().unwrap_or(&unreadable);
    let check = client_check(&tls.client_validation, &at.key("clientValidation"), findings);
    let lacks_redirects = ["httpsRedirect", "https_redirect_hosts"].iter().any(|field| findings.affect(at.key(field)));
    let hosts = tls.https_redirect_hosts.get().into_iter().flatten().enumerate();
    let https_hosts: BTreeSet<_> = hosts
        .filter_map(|(index, host)| findings.check(at.key("https_redirect_hosts").index(index), host.parse()))
        .collect();

    let secrets = tls.tls_secrets.get().into_iter().flatten().enumerate().filter_map(|(index, secret)| {
        let (secret, at) = (secret.get()?, at.key("tlsSecrets").index(index));
        let named = ObjectRef { name: secret.secret_ref.clone(), namespace: secret.namespace.clone() };
        Some((reference(&named, "Secret", &at, findings)?, at))
    });
    let certificates: Vec<_> = secrets.collect();
    let settings = settings(tls, &at, findings);
    let default_certificate =
        tls.default_certificate.get().and_then(|it| reference(it, "Secret", &at.key("defaultCertificate"), findings));
    let compiled = FleetTls {
        certificates,
        default_certificate,
        check,
        is_faulty: lacks_redirects || settings.is_none(),
        redirects_every_host: tls.https_redirect.0 == Some(true),
        https_hosts,
    };
    (compiled, settings.unwrap_or_default())
}

fn settings(tls: &written::Tls, at: &FieldPath, findings: &mut Findings) -> Option<TlsSettings> {
    let fields = ["tlsMinimumProtocolVersion", "tlsMaximumProtocolVersion", "cipherSuites"].map(|field| at.key(field));
    let is_readable = !fields.iter().any(|field| findings.affect(field.clone()));
    let [min_at, max_at, ciphers_at] = fields;
    let min_version = version(&tls.tls_minimum_protocol_version, min_at.clone(), findings);
    let max_version = version(&tls.tls_maximum_protocol_version, max_at, findings);
    let ciphers = all(tls.cipher_suites.get().into_iter().flatten().enumerate().map(|(index, entry)| {
        // `[A|B]` is a group of equally preferred ciphers, among which the client chooses.
        let group = entry.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        if group.map_or(CIPHERS.contains(&entry.as_str()), |group| group.split('|').all(|name| CIPHERS.contains(&name)))
        {
            return Some(entry.clone());
        }
        let remedy = if entry.starts_with("TLS_") {
            "TLS 1.3 cipher suites are not configurable, so for earlier versions use"
        } else {
            "use"
        };
        findings.invalid(
            ciphers_at.index(index),
            format!("{} is unknown to Envoy; {remedy} {}", quoted(entry), listed(CIPHERS, "or")),
        )
    }));
    let settings = TlsSettings { min_version: min_version?, max_version: max_version?, ciphers: ciphers? };
    if settings.max_version.is_some_and(|max| max < settings.min_version.unwrap_or(TlsVersion::V1_2)) {
        return findings.invalid(
            min_at,
            "the minimum version, which is `TLSv1_2` by default, is above the maximum version; lower the minimum",
        );
    }
    is_readable.then_some(settings)
}

fn version(written: &Lenient<String>, at: FieldPath, findings: &mut Findings) -> Option<Option<TlsVersion>> {
    Some(match written.get().map_or("", String::as_str) {
        "" | "TLS_AUTO" => None,
        "TLSv1_0" => Some(TlsVersion::V1_0),
        "TLSv1_1" => Some(TlsVersion::V1_1),
        "TLSv1_2" => Some(TlsVersion::V1_2),
        "TLSv1_3" => Some(TlsVersion::V1_3),
        other => {
            return findings
                .invalid(at, format!("{} is not allowed; use `TLSv1_2`, `TLSv1_3` or `TLS_AUTO`", quoted(other)));
        }
    })
}

pub fn client_check(
    written: &Lenient<written::ClientValidation>,
    at: &FieldPath,
    findings: &mut Findings,
) -> Option<ClientAuth> {
    let has_unknown_sibling = findings.refusals.iter().any(|it| it.is_unknown_field && it.field.is_sibling_of(at));
    if has_unknown_sibling || findings.affect(at.clone()) {
        return Some(ClientAuth::Closed);
    }
    let written = written.get()?;
    let roots = reference(&written.ca_secret, "Secret", &at.key("caSecret"), findings);
    let names = all(written.allowed_subject_alt_names.iter().enumerate().map(|(index, name)| {
        if is_plain_text(name) && !name.starts_with('*') {
            return Some(name.clone());
        }
        let message = format!(
            "{} is not a single, exact name; write a DNS name, a URI, an e-mail address or an IP address",
            quoted(name)
        );
        findings.invalid(at.key("allowedSubjectAltNames").index(index), message)
    }));
    let mode =
        if written.required == Some(false) { ClientValidationMode::Optional } else { ClientValidationMode::Required };
    let validation = roots.zip(names).map(|(roots, allowed_names)| ClientValidation {
        roots: SecretRef::Roots(roots),
        mode,
        allowed_names,
        max_depth: None,
    });
    Some(validation.map_or(ClientAuth::Closed, |it| ClientAuth::Certificate(Arc::new(it))))
}

/// Returns the client validation to use while a resource's last accepted form serves in place of a refused edit. If the
/// edit asks for different validation, the older one must not stay in force, so the result is `Closed`.
pub fn fallback_check(older: &Option<ClientAuth>, written: &Option<ClientAuth>) -> Option<ClientAuth> {
    if written.is_none() || written == older { older.clone() } else { Some(ClientAuth::Closed) }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ClientAuth {
    Certificate(Arc<ClientValidation>),
    /// Client validation was requested but cannot be built, so every request is answered with 500.
    Closed,
}

impl ClientAuth {
    pub fn validation(&self) -> Option<&Arc<ClientValidation>> {
        if let Self::Certificate(validation) = self { Some(validation) } else { None }
    }
}
