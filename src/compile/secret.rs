//! Secrets and ReferenceGrants. No message here may quote a Secret's content.

use std::{collections::BTreeMap, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD};

use crate::{
    model::{Certificate, SecretBytes},
    pem,
    resources::{Key, Object, Reason, secret as written},
};

#[derive(Clone, Debug)]
pub struct Secret {
    /// Only those that we have a use for, each with its value or with what is wrong with it.
    entries: BTreeMap<&'static str, Result<SecretBytes, &'static str>>,
    certificate: Result<Arc<Certificate>, &'static str>,
    fault: Option<&'static str>,
}

impl Secret {
    pub const ROOTS: &str = "ca.crt";
    pub const CHAIN: &str = "tls.crt";
    pub const KEY: &str = "tls.key";
    pub const CLIENT_SECRET: &str = "client_secret";
    pub const ROOT_KEY: &str = "root.key";

    pub(super) fn new(object: &Object, written: &written::Secret) -> Self {
        let entry = |name: &'static str| {
            let bytes = match (written.string_data.get(name), written.data.get(name)) {
                (Some(text), _) => text.get().map(|text| text.clone().into_bytes()).ok_or("is not text"),
                (None, encoded) => {
                    let decode = |text: &String| BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok();
                    encoded?.get().and_then(decode).ok_or("is not base64")
                }
            };
            Some((name, bytes.and_then(|bytes| check(name, &bytes))))
        };
        let certificate = match (entry(Self::CHAIN), entry(Self::KEY)) {
            (Some((_, Ok(chain))), Some((_, Ok(key)))) => {
                pem::server_certificate(chain.reveal(), key.reveal()).map(Arc::new)
            }
            _ => Err("needs the entries `tls.crt` and `tls.key`, and one is missing, empty or not base64"),
        };
        let is_duplicate = object.findings.refusals.iter().any(|it| it.reason == Reason::DuplicateResource);
        Self {
            entries: [Self::ROOTS, Self::CLIENT_SECRET, Self::ROOT_KEY].into_iter().filter_map(entry).collect(),
            certificate,
            fault: is_duplicate.then_some("is defined twice, differently"),
        }
    }

    /// The error completes "its certificate …".
    pub fn certificate(&self) -> Result<&Arc<Certificate>, &'static str> {
        self.fault.map_or(self.certificate.as_ref().map_err(|problem| *problem), Err)
    }

    /// The error completes "its entry …".
    pub fn entry(&self, name: &str) -> Result<&SecretBytes, &'static str> {
        let entry = self.entries.get(name).ok_or("is missing")?.as_ref().map_err(|problem| *problem);
        self.fault.map_or(entry, Err)
    }
}

fn check(name: &str, bytes: &[u8]) -> Result<SecretBytes, &'static str> {
    const MIN_KEY_LEN: usize = 32;
    match name {
        Secret::ROOTS => {
            let certificates = pem::read_certificates(bytes).ok_or("is not one or more PEM certificates")?;
            // Written anew, so that Envoy gets nothing that we did not check, and no stray private key.
            Ok(pem::certificates(&certificates).as_bytes().into())
        }
        Secret::ROOT_KEY if bytes.len() < MIN_KEY_LEN => Err("is too short"),
        // `echo secret | base64` leaves a line end, which no provider expects.
        _ => Some(bytes.trim_ascii_end()).filter(|it| !it.is_empty()).map(SecretBytes::from).ok_or("is empty"),
    }
}

#[derive(Clone, Debug)]
pub struct Grant(pub(super) written::ReferenceGrantSpec);

impl Grant {
    /// Whether `user` may name this object of the grant's own namespace.
    pub fn allows(&self, user: &Key, target: &Key) -> bool {
        let is_user = |from: &written::GrantFrom| {
            (&*from.group, &*from.kind, &*from.namespace)
                == (user.kind.group(), user.kind.as_str(), &*user.name.namespace)
        };
        let is_target = |to: &written::GrantTo| {
            (&*to.group, &*to.kind) == (target.kind.group(), target.kind.as_str())
                && to.name.as_deref().is_none_or(|name| *name == *target.name.name)
        };
        self.0.from.iter().any(is_user) && self.0.to.iter().any(is_target)
    }
}
