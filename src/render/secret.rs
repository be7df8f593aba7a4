//! The SDS secrets, and the clusters that make Envoy fetch the secrets of filters early.

use std::sync::{Arc, LazyLock};

use envoy_types::pb::envoy::{
    config::core::v3::{DataSource, data_source::Specifier},
    extensions::{
        filters::http::credential_injector::v3::CredentialInjector,
        http::injected_credentials::generic::v3::Generic,
        transport_sockets::tls::v3::{
            CertificateValidationContext, GenericSecret, Secret, TlsCertificate, secret::Type,
        },
    },
};
use prost::Message;

use super::{
    cluster,
    filter_config::{ChainedFilter, chained, extension, http_filter},
    tls::by_sds,
    wire::any,
};
use crate::{
    ir::{self, SecretRef},
    pem,
    snapshot::{Resource, SecretForms},
};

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

/// Returns a filter that puts a generic secret into a header of each request.
pub fn injector(secret_ref: &SecretRef, header: &str) -> ChainedFilter {
    let credential = Generic { credential: Some(by_sds(secret_ref)), header: header.to_owned(), ..Default::default() };
    let credential =
        extension("secret", any("envoy.extensions.http.injected_credentials.generic.v3.Generic", &credential));
    let injector =
        CredentialInjector { credential: Some(credential), overwrite: !header.is_empty(), ..Default::default() };
    chained("credential_injector.v3.CredentialInjector", &injector)
}

/// Returns a cluster without hosts, whose only purpose is to make Envoy fetch this secret. A route would otherwise go
/// live before the secrets of its filters arrived, and refuse requests in the meantime.
pub fn prefetch_cluster(secret_ref: &SecretRef) -> Resource {
    let filters = vec![
        http_filter("hold", injector(secret_ref, "").typed_config.unwrap_or_default()),
        http_filter("codec", any("envoy.extensions.filters.http.upstream_codec.v3.UpstreamCodec", &())),
    ];
    let name = secret_ref.sds_name();
    Resource::of_cluster(cluster::without_hosts(prefetch_cluster_name(&name), filters), vec![name.into()])
}

pub fn secret(secret: &Arc<ir::Secret>) -> Resource {
    Resource::of_secret(encode(secret, ""), Forms(secret.clone()))
}

/// Encodes the form of a secret that an Envoy without an identity may have, if there is one.
pub fn sealed(secret: &ir::Secret) -> Option<Vec<u8>> {
    Some(encode(&ir::Secret { value: secret.sealed.clone()?, ..secret.clone() }, ""))
}

/// Encodes a secret, with `comment` appended to its PEM certificates.
fn encode(ir::Secret { reference, value, .. }: &ir::Secret, comment: &str) -> Vec<u8> {
    let with_comment = |pem: &[u8]| [pem, comment.as_bytes()].concat();
    let content = match reference {
        SecretRef::Certificate(_) | SecretRef::ClientCertificate(_) => {
            let (chain, key) = pem::split_off_key(value.reveal());
            tls_certificate((&with_comment(chain), key))
        }
        SecretRef::SystemRoots | SecretRef::Roots(_) | SecretRef::Bundle { .. } => {
            validation_context(&with_comment(value.reveal()))
        }
        SecretRef::Passwords(_)
        | SecretRef::PasswordMap(_)
        | SecretRef::ApiKeys(_)
        | SecretRef::ClientSecret(_)
        | SecretRef::WrittenClientSecret { .. }
        | SecretRef::CookieKey { .. } => {
            Type::GenericSecret(GenericSecret { secret: source(value.reveal()), ..Default::default() })
        }
    };
    Secret { name: reference.sds_name(), r#type: Some(content) }.encode_to_vec()
}

struct Forms(Arc<ir::Secret>);

impl SecretForms for Forms {
    fn is_ca_bundle(&self) -> bool {
        self.0.reference.is_ca_bundle()
    }

    fn as_new_version(&self, number: u64) -> Option<Vec<u8>> {
        (!self.0.reference.is_generic()).then(|| encode(&self.0, &format!("# {number}\n")))
    }

    /// The placeholder is a certificate that no client trusts, or a CA whose key nobody has.
    fn placeholder(&self) -> Option<Resource> {
        fn self_signed() -> Option<(String, String)> {
            let generated = rcgen::generate_simple_self_signed(["rejected.invalid".to_owned()]).ok()?;
            Some((generated.cert.pem(), generated.signing_key.serialize_pem()))
        }
        static CERTIFICATE: LazyLock<Option<String>> = LazyLock::new(|| self_signed().map(|(chain, key)| chain + &key));
        static AUTHORITY: LazyLock<Option<String>> =
            LazyLock::new(|| self_signed().map(|(certificate, _)| certificate));

        let reference = Some(self.0.reference.clone()).filter(|it| !it.is_generic())?;
        let pem = if reference.is_ca_bundle() { AUTHORITY.as_ref() } else { CERTIFICATE.as_ref() }?;
        Some(secret(&Arc::new(ir::Secret { reference, value: pem.as_bytes().into(), sealed: None })))
    }
}

pub fn prefetch_cluster_name(sds_name: &str) -> String {
    format!("hold/{sds_name}")
}
