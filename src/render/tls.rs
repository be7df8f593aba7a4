//! Ending TLS. Each kind of handshake is a filter chain, and a matcher picks it by SNI. Envoy drains only a chain that
//! itself changes, so names and certificates can come and go.

use std::{cmp::Reverse, net::IpAddr};

use envoy_types::pb::{
    envoy::{
        config::core::v3::{TransportSocket, transport_socket::ConfigType},
        extensions::transport_sockets::tls::v3::{
            CertificateValidationContext, CommonTlsContext, DownstreamTlsContext, SdsSecretConfig,
            SubjectAltNameMatcher, TlsParameters,
            certificate_validation_context::TrustChainVerification,
            common_tls_context::{CombinedCertificateValidationContext, ValidationContextType},
            subject_alt_name_matcher::SanType,
            tls_parameters::TlsProtocol,
        },
    },
    google::protobuf::{Any, StringValue},
    xds::{
        core::v3::TypedExtensionConfig,
        r#type::matcher::v3::{
            StringMatcher,
            matcher::{
                OnMatch,
                matcher_list::{
                    FieldMatcher, Predicate,
                    predicate::{MatchType, SinglePredicate, single_predicate},
                },
                on_match,
            },
            string_matcher::MatchPattern,
        },
    },
};
use prost::Message;

use super::{any, any_of_bytes, field, flag, guard, map_entry, route::exactly, secret::by_sds};
use crate::model::{Handshake, Host, Name, PeerCheck, SecretUse, Secure, TlsSettings, TlsVersion};

pub const PLAIN_CHAIN: &str = "plain";

pub fn chain_name(handshake: &Handshake) -> String {
    let certificates: String = handshake.certificates.iter().map(|secret| format!("{secret} ")).collect();
    format!("{certificates}{}", guard::tls_mark(handshake.validation.as_deref()))
}

pub fn transport_socket(config: Any) -> TransportSocket {
    TransportSocket {
        name: "envoy.transport_sockets.tls".to_owned(),
        config_type: Some(ConfigType::TypedConfig(config)),
    }
}

/// The peer's certificate must come from these roots, and have one of these names if any is given.
pub fn verifying<'a>(roots: &SecretUse, names: impl IntoIterator<Item = &'a String>) -> ValidationContextType {
    verifying_by(by_sds(roots), names)
}

pub fn verifying_by<'a>(roots: SdsSecretConfig, names: impl IntoIterator<Item = &'a String>) -> ValidationContextType {
    let matcher = |name: &String| {
        let (kind, name) = match name.parse::<IpAddr>() {
            Ok(address) => (SanType::IpAddress, address.to_string()),
            Err(_) if name.contains(':') => (SanType::Uri, name.clone()),
            Err(_) if name.contains('@') => (SanType::Email, name.clone()),
            Err(_) => (SanType::Dns, name.clone()),
        };
        SubjectAltNameMatcher { san_type: kind.into(), matcher: Some(exactly(&name)), ..Default::default() }
    };
    let names = CertificateValidationContext {
        match_typed_subject_alt_names: names.into_iter().map(matcher).collect(),
        ..Default::default()
    };
    ValidationContextType::CombinedValidationContext(CombinedCertificateValidationContext {
        default_validation_context: Some(names),
        validation_context_sds_secret_config: Some(roots),
        ..Default::default()
    })
}

pub fn downstream(Handshake { certificates, validation }: &Handshake, settings: &TlsSettings) -> TransportSocket {
    let check = validation
        .as_ref()
        .map(|it| (verifying(&SecretUse::Roots(it.roots.clone()), &it.allowed_names), it.is_required));
    serving(certificates, check, true, settings)
}

pub fn of_door(Secure { certificates, check }: &Secure, speaks_http: bool, settings: &TlsSettings) -> TransportSocket {
    let check = check.as_ref().map(|PeerCheck { roots, is_enforced }| {
        let mut context = verifying(roots, []);
        if let (ValidationContextType::CombinedValidationContext(combined), false) = (&mut context, is_enforced) {
            combined.default_validation_context.get_or_insert_default().trust_chain_verification =
                TrustChainVerification::AcceptUntrusted.into();
        }
        (context, *is_enforced)
    });
    serving(certificates, check, speaks_http, settings)
}

/// `check` has whether a client must show a certificate.
fn serving(
    certificates: &[Name],
    check: Option<(ValidationContextType, bool)>,
    speaks_http: bool,
    settings: &TlsSettings,
) -> TransportSocket {
    let (validation_context_type, is_required) = check.unzip();
    let protocol = |version| match version {
        None => TlsProtocol::TlsAuto,
        Some(TlsVersion::V1_0) => TlsProtocol::TlSv10,
        Some(TlsVersion::V1_1) => TlsProtocol::TlSv11,
        Some(TlsVersion::V1_2) => TlsProtocol::TlSv12,
        Some(TlsVersion::V1_3) => TlsProtocol::TlSv13,
    };
    let common = CommonTlsContext {
        tls_params: Some(TlsParameters {
            tls_minimum_protocol_version: protocol(settings.min_version).into(),
            tls_maximum_protocol_version: protocol(settings.max_version).into(),
            cipher_suites: settings.ciphers.clone(),
            ..Default::default()
        }),
        tls_certificate_sds_secret_configs: certificates
            .iter()
            .map(|it| by_sds(&SecretUse::Certificate(it.clone())))
            .collect(),
        alpn_protocols: ["h2", "http/1.1"].into_iter().filter(|_| speaks_http).map(String::from).collect(),
        validation_context_type,
        ..Default::default()
    };
    let context = DownstreamTlsContext {
        common_tls_context: Some(common),
        require_client_certificate: is_required.and_then(flag),
        ..Default::default()
    };
    transport_socket(any("envoy.extensions.transport_sockets.tls.v3.DownstreamTlsContext", &context))
}

fn input(name: &str) -> TypedExtensionConfig {
    let config = any_of_bytes(&format!("envoy.extensions.matching.common_inputs.network.v3.{name}"), Vec::new());
    TypedExtensionConfig { name: name.to_owned(), typed_config: Some(config) }
}

fn choosing(chain: String) -> OnMatch {
    let action = TypedExtensionConfig {
        name: "chain".to_owned(),
        typed_config: Some(any("google.protobuf.StringValue", &StringValue { value: chain })),
    };
    OnMatch { on_match: Some(on_match::OnMatch::Action(action)), ..Default::default() }
}

/// A `Matcher` with a `matcher_tree` that has an `exact_match_map`. Its entries are encoded `OnMatch`es.
fn exact_map<'a>(input_name: &str, entries: impl Iterator<Item = (&'a str, Vec<u8>)>) -> Vec<u8> {
    let map: Vec<_> = entries.flat_map(|(key, on_match)| map_entry(1, key, &on_match)).collect();
    if map.is_empty() {
        map
    } else {
        field(2, &[field(1, &input(input_name).encode_to_vec()), field(2, &map)].concat())
    }
}

/// A part of a listener, from each SNI with the name of its chain. An exact name comes before a wildcard, and TLS for any
/// other name is closed.
pub fn chain_matcher<'a>(chains: impl Iterator<Item = (&'a Host, String)>, has_plain_chain: bool) -> Vec<u8> {
    const FILTER_CHAIN_MATCHER: u32 = 32;
    const ON_NO_MATCH: u32 = 3;
    let nested = |matcher: &[u8]| field(1, matcher);
    let (mut wildcards, exact): (Vec<_>, Vec<_>) = chains.partition(|(name, _)| name.is_wildcard());
    wildcards.sort_by_key(|(name, _)| Reverse(name.as_str().len()));
    let for_any = wildcards.pop_if(|(name, _)| **name == Host::any()).map(|(_, chain)| choosing(chain).encode_to_vec());
    let list = wildcards.into_iter().flat_map(|(name, chain)| {
        let suffix = StringMatcher {
            match_pattern: Some(MatchPattern::Suffix(name.as_str()[1..].to_owned())),
            ignore_case: true,
        };
        let test = SinglePredicate {
            input: Some(input("ServerNameInput")),
            matcher: Some(single_predicate::Matcher::ValueMatch(suffix)),
        };
        let predicate = Some(Predicate { match_type: Some(MatchType::SinglePredicate(test)) });
        field(1, &FieldMatcher { predicate, on_match: Some(choosing(chain)) }.encode_to_vec())
    });
    let list: Vec<_> = list.collect();
    let exact = exact_map(
        "ServerNameInput",
        exact.into_iter().map(|(name, chain)| (name.as_str(), choosing(chain).encode_to_vec())),
    );

    // Each step that has entries falls back on the one before.
    let steps =
        [if list.is_empty() { list } else { field(1, &list) }, exact].into_iter().filter(|step| !step.is_empty());
    let tls = steps.fold(for_any, |fallback, step| {
        Some(nested(&[step, fallback.map(|it| field(ON_NO_MATCH, &it)).unwrap_or_default()].concat()))
    });
    let plain = has_plain_chain.then(|| ("raw_buffer", choosing(PLAIN_CHAIN.to_owned()).encode_to_vec()));
    field(
        FILTER_CHAIN_MATCHER,
        &exact_map("TransportProtocolInput", plain.into_iter().chain(tls.map(|it| ("tls", it)))),
    )
}
