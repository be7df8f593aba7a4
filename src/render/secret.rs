//! Secrets, and references to them.

use envoy_types::pb::envoy::{
    config::core::v3::{DataSource, data_source::Specifier},
    extensions::transport_sockets::tls::v3::{
        CertificateValidationContext, GenericSecret, SdsSecretConfig, Secret, secret::Type,
    },
};
use prost::Message;

use super::ads;
use crate::{
    model::{SecretBytes, SecretUse},
    snapshot::Resource,
};

pub fn secret(usage: &SecretUse, value: &SecretBytes) -> Resource {
    let source =
        Some(DataSource { specifier: Some(Specifier::InlineBytes(value.reveal().to_vec())), ..Default::default() });
    let content = match usage {
        SecretUse::SystemRoots | SecretUse::Roots(_) => {
            Type::ValidationContext(CertificateValidationContext { trusted_ca: source, ..Default::default() })
        }
        SecretUse::ClientSecret(_) | SecretUse::WrittenClientSecret { .. } | SecretUse::CookieKey { .. } => {
            Type::GenericSecret(GenericSecret { secret: source, ..Default::default() })
        }
    };
    Resource::of_secret(Secret { name: usage.sds_name(), r#type: Some(content) }.encode_to_vec())
}

pub fn by_sds(usage: &SecretUse) -> SdsSecretConfig {
    SdsSecretConfig { name: usage.sds_name(), sds_config: Some(ads()) }
}
