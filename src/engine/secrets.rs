//! The Secrets that are known, and who may name them.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use jiff::Timestamp;

use super::Options;
use crate::{
    assign::Trust,
    compile::{
        Grant, Platform, Secret,
        gateway::{Fault, Reference},
    },
    keys::{self, RootKey},
    model::{Certificate, FleetId, Name, SecretBytes, SecretUse},
    pem,
    resources::{Key, Kind, Reason},
};

/// The reason, and the message.
type Problem = (Reason, String);
/// A Secret with a certificate to serve. It comes with a fault if that is only its last good certificate.
pub type ResolvedCertificate = Result<(Name, Option<Fault>), Fault>;

#[derive(Clone)]
pub struct Secrets {
    platform: Platform,
    trust: Trust,
    pub root_key: RootKey,
    /// The certificate of each Secret that has a good one, or had one while it was served.
    certificates: HashMap<Name, Arc<Certificate>>,
    /// The same for presenting to backends, for which Envoy asks less of a certificate.
    client_certificates: HashMap<Name, Arc<Certificate>>,
    secrets: HashMap<Name, Secret>,
    config_maps: HashMap<Name, Secret>,
    grants: BTreeMap<Name, Grant>,
}

impl Secrets {
    pub fn new(options: &Options) -> Self {
        let (platform, root_key) = (options.platform, options.root_key.clone());
        Self {
            platform,
            trust: options.trust.clone(),
            root_key,
            certificates: HashMap::new(),
            client_certificates: HashMap::new(),
            secrets: HashMap::new(),
            config_maps: HashMap::new(),
            grants: BTreeMap::new(),
        }
    }

    pub fn set(&mut self, name: &Name, secret: Option<Secret>) {
        self.certificates.extend(secret.as_ref().and_then(|it| Some((name.clone(), it.certificate().ok()?.clone()))));
        self.client_certificates
            .extend(secret.as_ref().and_then(|it| Some((name.clone(), it.client_certificate().ok()?.clone()))));
        match secret {
            Some(secret) => self.secrets.insert(name.clone(), secret),
            None => self.secrets.remove(name),
        };
    }

    pub fn set_config_map(&mut self, name: &Name, content: Option<Secret>) {
        match content {
            Some(content) => self.config_maps.insert(name.clone(), content),
            None => self.config_maps.remove(name),
        };
    }

    pub fn last_good_certificate(&self, name: &Name) -> Option<&Arc<Certificate>> {
        self.certificates.get(name)
    }

    /// The Secret of a listener's certificate.
    pub fn resolve_certificate(&self, user: &Key, reference: &Reference) -> ResolvedCertificate {
        self.resolve_key_pair(user, reference, SecretUse::Certificate, "InvalidCertificateRef")
    }

    /// The Secret of the certificate that a Gateway presents to backends.
    pub fn resolve_client_certificate(&self, user: &Key, reference: &Reference) -> ResolvedCertificate {
        self.resolve_key_pair(user, reference, SecretUse::ClientCertificate, "InvalidClientCertificateRef")
    }

    fn resolve_key_pair(
        &self,
        user: &Key,
        reference: &Reference,
        usage: fn(Name) -> SecretUse,
        code: &'static str,
    ) -> ResolvedCertificate {
        let name = &self.resolve(user, reference, code)?.name;
        let usage = usage(name.clone());
        let fault = |reason, message: String| Fault::new(code, reason, reference.at.clone(), message);
        match self.check(&usage) {
            Ok(()) => Ok((name.clone(), None)),
            Err((reason, message)) if self.last_good(&usage).is_none() => Err(fault(reason, message)),
            Err((reason, message)) => {
                let note = "Its last good certificate goes on serving, but a restart of fleetgate would forget it";
                Ok((name.clone(), Some(fault(reason, format!("{message}. {note}")))))
            }
        }
    }

    fn last_good(&self, usage: &SecretUse) -> Option<&Arc<Certificate>> {
        match usage {
            SecretUse::Certificate(name) => self.certificates.get(name),
            SecretUse::ClientCertificate(name) => self.client_certificates.get(name),
            _ => None,
        }
    }

    pub fn client_expiry(&self, name: &Name) -> Option<Timestamp> {
        self.client_certificates.get(name).map(|certificate| certificate.expires)
    }

    /// Drops the earlier certificates that nothing serves.
    pub fn forget_certificates_except(&mut self, served: &BTreeSet<Name>) {
        self.certificates.retain(|name, _| {
            served.contains(name) || self.secrets.get(name).is_some_and(|it| it.certificate().is_ok())
        });
        self.client_certificates.retain(|name, _| {
            served.contains(name) || self.secrets.get(name).is_some_and(|it| it.client_certificate().is_ok())
        });
    }

    pub fn set_grant(&mut self, name: &Name, grant: Option<Grant>) {
        match grant {
            Some(grant) => self.grants.insert(name.clone(), grant),
            None => self.grants.remove(name),
        };
    }

    /// The Secret that its value comes from, whether a user named it or not.
    pub fn source_of<'a>(&'a self, usage: &'a SecretUse) -> Option<&'a Name> {
        match (usage, &self.root_key) {
            (SecretUse::CookieKey { .. }, RootKey::InSecret(name)) => Some(name),
            _ => usage.stored_in(),
        }
    }

    /// Asked first, so that a tenant does not learn what another namespace holds.
    pub fn permit(&self, user: &Key, secret: &Name) -> Result<(), Problem> {
        if self.trust.reaches(&user.name.namespace, &secret.namespace) {
            return Ok(());
        }
        self.require_grant(user, &Key { kind: Kind::Secret, name: secret.clone() })
    }

    /// Gateway API trusts no namespace with another's objects.
    pub fn require_grant(&self, user: &Key, target: &Key) -> Result<(), Problem> {
        let later = self.grants.range(Name::new(&target.name.namespace, "")..);
        let mut grants = later.take_while(|(name, _)| name.namespace == target.name.namespace);
        if user.name.namespace == target.name.namespace || grants.any(|(_, grant)| grant.allows(user, target)) {
            return Ok(());
        }
        let message = format!(
            "{target} is in another namespace; add a ReferenceGrant there for the kind {} of namespace `{}`, or use a {} of that namespace",
            user.kind.as_str(),
            user.name.namespace,
            target.kind.as_str()
        );
        Err((Reason::RefNotPermitted, message))
    }

    /// `code` is for a reference to the wrong kind.
    pub fn resolve<'a>(
        &self,
        user: &Key,
        Reference { target, at }: &'a Reference,
        code: &'static str,
    ) -> Result<&'a Key, Fault> {
        let key = target.as_ref().map_err(|message| Fault::new(code, Reason::InvalidKind, at.clone(), message))?;
        self.require_grant(user, key)
            .map_err(|(reason, message)| Fault::new("RefNotPermitted", reason, at.clone(), message))?;
        Ok(key)
    }

    /// The authorities in all of these ConfigMaps and Secrets.
    pub fn bundle(&self, user: &Key, references: &[Reference], code: &'static str) -> Result<SecretBytes, Fault> {
        let mut all = Vec::new();
        for reference in references {
            let roots = self.entry_of(self.resolve(user, reference, code)?, Secret::ROOTS);
            let roots = roots.map_err(|(reason, message)| {
                Fault::new("InvalidCACertificateRef", reason, reference.at.clone(), message)
            })?;
            all.extend_from_slice(roots.reveal());
        }
        Ok(all[..].into())
    }

    pub fn check(&self, usage: &SecretUse) -> Result<(), Problem> {
        self.source_value(usage).map(drop)
    }

    pub fn value(&self, usage: &SecretUse, fleet: &FleetId) -> Option<SecretBytes> {
        Some(match usage {
            SecretUse::Certificate(_) | SecretUse::ClientCertificate(_) => self.last_good(usage)?.pem.clone(),
            SecretUse::CookieKey { purpose, .. } => keys::cookie_key(&self.source_value(usage).ok()?, fleet, purpose),
            _ => self.source_value(usage).ok()?,
        })
    }

    fn source_value(&self, usage: &SecretUse) -> Result<SecretBytes, Problem> {
        let missing = |message: &str| (Reason::SecretNotFound, message.to_owned());
        match (usage, &self.root_key) {
            (SecretUse::SystemRoots, _) => pem::system_roots().ok_or_else(|| {
                missing("fleetgate's machine has no root certificates; install them, or name a `ca_secret`")
            }),
            (SecretUse::Roots(name), _) => self.entry(name, Secret::ROOTS),
            (SecretUse::Certificate(name) | SecretUse::ClientCertificate(name), _) => {
                let secret =
                    self.find(&Key { kind: Kind::Secret, name: name.clone() }, "the entries `tls.crt` and `tls.key`")?;
                let is_for_listener = matches!(usage, SecretUse::Certificate(_));
                let certificate = if is_for_listener { secret.certificate() } else { secret.client_certificate() };
                certificate.map(|it| it.pem.clone()).map_err(|problem| {
                    (Reason::InvalidSecret, format!("the certificate of Secret {name} is refused: {problem}"))
                })
            }
            (SecretUse::ClientSecret(name), _) => self.entry(name, Secret::CLIENT_SECRET),
            (SecretUse::WrittenClientSecret { value, .. } | SecretUse::Bundle { value, .. }, _) => Ok(value.clone()),
            (SecretUse::CookieKey { .. }, RootKey::NotServing) => Ok(SecretBytes::default()),
            (SecretUse::CookieKey { .. }, RootKey::Read(key)) => key.clone().map_err(|problem| missing(&problem)),
            (SecretUse::CookieKey { .. }, RootKey::InSecret(name)) => self.entry(name, Secret::ROOT_KEY),
        }
    }

    fn find(&self, key: &Key, content: &str) -> Result<&Secret, Problem> {
        let doubt = if self.platform == Platform::Kubernetes { ", or fleetgate may not read it" } else { "" };
        let missing = || (Reason::SecretNotFound, format!("{key} does not exist{doubt}; create it, with {content}"));
        if key.kind == Kind::ConfigMap { &self.config_maps } else { &self.secrets }.get(&key.name).ok_or_else(missing)
    }

    fn entry(&self, name: &Name, entry: &str) -> Result<SecretBytes, Problem> {
        self.entry_of(&Key { kind: Kind::Secret, name: name.clone() }, entry)
    }

    fn entry_of(&self, key: &Key, entry: &str) -> Result<SecretBytes, Problem> {
        self.find(key, &format!("the entry `{entry}`"))?
            .entry(entry)
            .cloned()
            .map_err(|problem| (Reason::InvalidSecret, format!("the entry `{entry}` of {key} {problem}")))
    }
}
