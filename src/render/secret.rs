//! Secrets, and references to them.

use envoy_types::pb::envoy::{
    config::core::v3::{DataSource, TypedExtensionConfig, data_source::Specifier},
    extensions::transport_sockets::tls::v3::{
        CertificateValidationContext, GenericSecret, SdsSecretConfig, Secret, TlsCertificate, secret::Type,
    },
    extensions::{
        filters::http::credential_injector::v3::CredentialInjector, http::injected_credentials::generic::v3::Generic,
    },
};
use prost::Message;

use super::{ads, any, cluster, filters::http_filter};
use crate::{
    model::{SecretBytes, SecretUse},
    pem,
    snapshot::Resource,
};

pub fn secret(usage: &SecretUse, value: &SecretBytes) -> Resource {
    let source = |bytes: &[u8]| {
        Some(DataSource { specifier: Some(Specifier::InlineBytes(bytes.to_vec())), ..Default::default() })
    };
    let content = match usage {
        SecretUse::Certificate(_) => {
            let (chain, key) = pem::split_off_key(value.reveal());
            Type::TlsCertificate(TlsCertificate {
                certificate_chain: source(chain),
                private_key: source(key),
                ..Default::default()
            })
        }
        SecretUse::SystemRoots | SecretUse::Roots(_) | SecretUse::Bundle { .. } => {
            Type::ValidationContext(CertificateValidationContext {
                trusted_ca: source(value.reveal()),
                ..Default::default()
            })
        }
        SecretUse::ClientSecret(_) | SecretUse::WrittenClientSecret { .. } | SecretUse::CookieKey { .. } => {
            Type::GenericSecret(GenericSecret { secret: source(value.reveal()), ..Default::default() })
        }
    };
    Resource::of_secret(Secret { name: usage.sds_name(), r#type: Some(content) }.encode_to_vec())
}

pub const HOLDER_PREFIX: &str = "hold/";

/// A cluster without hosts, whose only use is that Envoy fetches this secret with it. A route with a login would
/// otherwise go live before its secrets came, and answer 503 meanwhile.
pub fn holder(usage: &SecretUse) -> Vec<u8> {
    let credential = Generic { credential: Some(by_sds(usage)), ..Default::default() };
    let credential = TypedExtensionConfig {
        name: "secret".to_owned(),
        typed_config: Some(any("envoy.extensions.http.injected_credentials.generic.v3.Generic", &credential)),
    };
    let injector = CredentialInjector { credential: Some(credential), ..Default::default() };
    let filters = vec![
        http_filter("hold", any("envoy.extensions.filters.http.credential_injector.v3.CredentialInjector", &injector)),
        http_filter("codec", any("envoy.extensions.filters.http.upstream_codec.v3.UpstreamCodec", &())),
    ];
    cluster::without_hosts(format!("{HOLDER_PREFIX}{}", usage.sds_name()), filters)
}

pub fn by_sds(usage: &SecretUse) -> SdsSecretConfig {
    SdsSecretConfig { name: usage.sds_name(), sds_config: Some(ads()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Envoy does not ask again for a secret whose source has changed, and the listener then goes live without it.
    #[test]
    fn the_bytes_of_a_reference_never_change() {
        let reference = by_sds(&SecretUse::Certificate(crate::model::Name::new("a", "b")));
        assert_eq!(reference.encode_to_vec(), b"\x0a\x0fcertificate/a/b\x12\x04\x1a\x00\x30\x02");
    }
}
