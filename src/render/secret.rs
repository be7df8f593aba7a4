//! Secrets, and references to them.

use std::sync::LazyLock;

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
    let content = match usage {
        SecretUse::Certificate(_) | SecretUse::ClientCertificate(_) => {
            tls_certificate(pem::split_off_key(value.reveal()))
        }
        SecretUse::SystemRoots | SecretUse::Roots(_) | SecretUse::Bundle { .. } => validation_context(value.reveal()),
        SecretUse::ClientSecret(_) | SecretUse::WrittenClientSecret { .. } | SecretUse::CookieKey { .. } => {
            Type::GenericSecret(GenericSecret { secret: source(value.reveal()), ..Default::default() })
        }
    };
    Resource::of_secret(Secret { name: usage.sds_name(), r#type: Some(content) }.encode_to_vec())
}

fn source(bytes: &[u8]) -> Option<DataSource> {
    Some(DataSource { specifier: Some(Specifier::InlineBytes(bytes.to_vec())), ..Default::default() })
}

fn tls_certificate((chain, key): (&[u8], &[u8])) -> Type {
    Type::TlsCertificate(TlsCertificate {
        certificate_chain: source(chain),
        private_key: source(key),
        ..Default::default()
    })
}

fn validation_context(bundle: &[u8]) -> Type {
    Type::ValidationContext(CertificateValidationContext { trusted_ca: source(bundle), ..Default::default() })
}

/// The same secret with a numbered comment after its PEM blocks, so that Envoy takes it for new and loads it again.
pub fn reworded_secret(resource: &Resource, number: u64) -> Resource {
    let mut secret = Secret::decode(&*resource.bytes).unwrap_or_default();
    let certificates = match &mut secret.r#type {
        Some(Type::TlsCertificate(certificate)) => certificate.certificate_chain.as_mut(),
        Some(Type::ValidationContext(context)) => context.trusted_ca.as_mut(),
        _ => None,
    };
    let Some(Specifier::InlineBytes(pem)) = certificates.and_then(|source| source.specifier.as_mut()) else {
        return resource.clone();
    };
    pem.extend_from_slice(format!("# {number}\n").as_bytes());
    Resource { version: resource.version, ..secret.encode_to_vec().into() }
}

/// A secret of the same name and type that Envoy is sure to load, and that grants nothing: a certificate that no client
/// trusts, or an authority whose key nobody has. Envoy cannot be told to forget a secret, so a bad one is overwritten.
pub fn placeholder_secret(resource: &Resource) -> Option<Resource> {
    fn self_signed() -> Option<(String, String)> {
        let generated = rcgen::generate_simple_self_signed(["rejected.invalid".to_owned()]).ok()?;
        Some((generated.cert.pem(), generated.signing_key.serialize_pem()))
    }
    static CERTIFICATE: LazyLock<Option<(String, String)>> = LazyLock::new(self_signed);
    static AUTHORITY: LazyLock<Option<String>> = LazyLock::new(|| self_signed().map(|(certificate, _)| certificate));

    let Secret { name, r#type } = Secret::decode(&*resource.bytes).ok()?;
    let content = match r#type? {
        Type::TlsCertificate(_) => {
            let (chain, key) = CERTIFICATE.as_ref()?;
            tls_certificate((chain.as_bytes(), key.as_bytes()))
        }
        Type::ValidationContext(_) => validation_context(AUTHORITY.as_ref()?.as_bytes()),
        _ => return None,
    };
    Some(Resource::of_secret(Secret { name, r#type: Some(content) }.encode_to_vec()))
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
