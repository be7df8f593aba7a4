//! Manages the webhook's self-signed certificate. It is kept in a Secret that the replicas share, and the first replica
//! that finds it due renews it.
//!
//! A new certificate is first added to the `caBundle` beside the old one, and the replicas serve it only later, so no
//! admission request fails because of a renewal.

use std::{
    net::IpAddr,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use anyhow::Context as _;
use k8s_openapi::api::core::v1::Secret;
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use time::OffsetDateTime;
use tracing::{info, warn};
use x509_parser::{extensions::GeneralName, parse_x509_certificate};

use super::registration::{register, server_name};
use crate::kube::{
    api::{CONFLICT, named, post_params, with_default_timeout},
    backoff::Backoff,
    context::Context,
    decode::secret_entry,
};

const SECRET: &str = "fleetgate-webhook";
/// Clocks differ, so a certificate is valid from this long before it is issued.
const BACKDATING: Duration = Duration::from_secs(3600);
const MAX_CHECK_PERIOD: Duration = Duration::from_secs(10);
/// A new certificate is served only when every replica has had this many chances to see it.
const CHECKS_BEFORE_USE: u32 = 4;

#[derive(Clone)]
struct ServingCertificate {
    certificate: String,
    key: String,
    names: Vec<String>,
    issued: OffsetDateTime,
    expires: OffsetDateTime,
    config: Arc<ServerConfig>,
}

impl ServingCertificate {
    fn issue(names: Vec<String>, lifetime: Duration) -> anyhow::Result<Self> {
        let (key, now) = (KeyPair::generate()?, OffsetDateTime::now_utc());
        let mut params = CertificateParams::new(names)?;
        params.distinguished_name.push(DnType::CommonName, format!("{SECRET} {}", now.unix_timestamp()));
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        (params.not_before, params.not_after) = (now - BACKDATING, now + lifetime);
        Self::read(params.self_signed(&key)?.pem(), key.serialize_pem()).context("the new certificate cannot be used")
    }

    fn from_secret(secret: &Secret, prefix: &str) -> Option<Self> {
        let entry = |name: &str| String::from_utf8(secret_entry(secret, &format!("{prefix}.{name}"))).ok();
        Self::read(entry("crt")?, entry("key")?)
    }

    fn read(certificate: String, key: String) -> Option<Self> {
        let der = CertificateDer::from_pem_slice(certificate.as_bytes()).ok()?;
        let (_, parsed) = parse_x509_certificate(&der).ok()?;
        let names = parsed.subject_alternative_name().ok()??.value.general_names.iter().filter_map(|name| match name {
            GeneralName::DNSName(name) => Some((*name).to_owned()),
            GeneralName::IPAddress(bytes) => {
                let address =
                    <[u8; 4]>::try_from(*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(*bytes).map(IpAddr::from));
                address.ok().map(|address| address.to_string())
            }
            _ => None,
        });
        let mut config = ServerConfig::builder_with_provider(crate::pem::crypto())
            .with_safe_default_protocol_versions()
            .ok()?
            .with_no_client_auth()
            .with_single_cert(vec![der.clone()], PrivateKeyDer::from_pem_slice(key.as_bytes()).ok()?)
            .ok()?;
        config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
        let validity = parsed.validity();
        let (issued, expires) = (validity.not_before.to_datetime() + BACKDATING, validity.not_after.to_datetime());
        Some(Self { names: names.collect(), issued, expires, config: Arc::new(config), certificate, key })
    }

    fn serves(&self, name: &String, at: OffsetDateTime) -> bool {
        self.names.contains(name) && at < self.expires
    }
}

pub struct CertificateManager<'a> {
    context: &'a Context,
    served: Option<ServingCertificate>,
    registered: Option<String>,
}

impl<'a> CertificateManager<'a> {
    pub fn new(context: &'a Context) -> Self {
        Self { context, served: None, registered: None }
    }

    fn check_period(&self) -> Duration {
        MAX_CHECK_PERIOD.min(self.context.control.identities.lifetime / 30)
    }

    /// Waits until there is another certificate to serve.
    pub async fn next_change(&mut self) -> Arc<ServerConfig> {
        let mut backoff = Backoff::default();
        loop {
            match self.check().await {
                Ok(pair) if self.served.as_ref().is_none_or(|served| served.certificate != pair.certificate) => {
                    self.context.health.certificate_expiry.store(pair.expires.unix_timestamp(), Relaxed);
                    return self.served.insert(pair).config.clone();
                }
                Ok(_) => {
                    backoff = Backoff::default();
                    tokio::time::sleep(self.check_period()).await;
                }
                Err(error) => {
                    let wait = backoff.next();
                    if backoff.is_new() {
                        warn!("cannot set up the webhooks, and will try again: {error:#}");
                    }
                    tokio::time::sleep(wait).await;
                }
            }
        }
    }

    /// Renews and registers the certificate if needed, and returns the certificate to serve now.
    async fn check(&mut self) -> anyhow::Result<ServingCertificate> {
        let (current, previous) = self.read_or_renew().await?;
        let bundle: String = [&current].into_iter().chain(&previous).map(|pair| pair.certificate.as_str()).collect();
        // Only the leader repairs drift, or replicas with different URLs would keep overwriting each other's
        // configuration.
        if self.registered.as_ref() != Some(&bundle) || *self.context.is_leading.borrow() {
            register(self.context, &bundle).await?;
            self.registered = Some(bundle);
        }
        let now = OffsetDateTime::now_utc();
        let is_too_new = now < current.issued + self.check_period() * CHECKS_BEFORE_USE + Duration::from_secs(1);
        Ok(previous
            .filter(|previous| is_too_new && previous.serves(&server_name(self.context), now))
            .unwrap_or(current))
    }

    async fn read_or_renew(&self) -> anyhow::Result<(ServingCertificate, Option<ServingCertificate>)> {
        let secrets = self.context.own_namespace_api::<Secret>();
        let name = server_name(self.context);
        loop {
            let stored = with_default_timeout(secrets.get_opt(SECRET)).await?;
            let [current, previous] =
                ["tls", "previous"].map(|prefix| ServingCertificate::from_secret(stored.as_ref()?, prefix));
            let has_a_third_left = |pair: &&ServingCertificate| {
                pair.serves(&name, OffsetDateTime::now_utc() + (pair.expires - pair.issued) / 3)
            };
            if let Some(current) = current.as_ref().filter(has_a_third_left) {
                return Ok((current.clone(), previous));
            }
            let previous = current.or_else(|| self.served.clone());
            // The previous names are kept, because the API server may reach another replica under another name.
            let mut names = previous.as_ref().map(|pair| pair.names.clone()).unwrap_or_default();
            names.extend((!names.contains(&name)).then(|| name.clone()));
            let current = ServingCertificate::issue(names, self.context.control.identities.lifetime)?;

            let pairs = [("tls", &current)].into_iter().chain(previous.iter().map(|pair| ("previous", pair)));
            let entries = pairs.flat_map(|(prefix, pair)| {
                [(format!("{prefix}.crt"), pair.certificate.clone()), (format!("{prefix}.key"), pair.key.clone())]
            });
            let secret = Secret {
                metadata: stored.as_ref().map_or_else(|| named(SECRET), |it| it.metadata.clone()),
                type_: Some("kubernetes.io/tls".to_owned()),
                string_data: Some(entries.collect()),
                ..Secret::default()
            };
            let written = match stored {
                Some(_) => with_default_timeout(secrets.replace(SECRET, &post_params(), &secret)).await,
                None => with_default_timeout(secrets.create(&post_params(), &secret)).await,
            };
            match written {
                Ok(_) => {
                    info!(expires = current.expires.unix_timestamp(), "issued a new webhook certificate");
                    return Ok((current, previous));
                }
                // Another replica wrote the Secret first, and the next iteration reads its certificate.
                Err(error) if error.code == CONFLICT => {}
                Err(error) => {
                    return Err(error)
                        .with_context(|| format!("cannot write Secret {}/{SECRET}", self.context.namespace));
                }
            }
        }
    }
}
