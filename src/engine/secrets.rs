//! The Secrets that are known, and who may name them.

use std::collections::{BTreeMap, HashMap};

use super::Options;
use crate::{
    compile::{Grant, Platform, Secret},
    keys::{self, RootKey},
    model::{FleetId, Name, SecretBytes, SecretUse},
    pem,
    resources::{Key, Reason},
};

/// The reason, and the message.
type Problem = (Reason, String);

#[derive(Clone)]
pub struct Secrets {
    platform: Platform,
    pub root_key: RootKey,
    secrets: HashMap<Name, Secret>,
    grants: BTreeMap<Name, Grant>,
}

impl Secrets {
    pub fn new(options: &Options) -> Self {
        let (platform, root_key) = (options.platform, options.root_key.clone());
        Self { platform, root_key, secrets: HashMap::new(), grants: BTreeMap::new() }
    }

    pub fn set(&mut self, name: &Name, secret: Option<Secret>) {
        match secret {
            Some(secret) => self.secrets.insert(name.clone(), secret),
            None => self.secrets.remove(name),
        };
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
    pub fn check_grant(&self, user: &Key, secret: &Name) -> Result<(), Problem> {
        let later = self.grants.range(Name::new(&secret.namespace, "")..);
        let mut grants = later.take_while(|(name, _)| name.namespace == secret.namespace);
        if grants.any(|(_, grant)| grant.allows(user, &secret.name)) {
            return Ok(());
        }
        let message = format!(
            "Secret {secret} is in another namespace; add a ReferenceGrant there for the kind {} of namespace `{}`, or \
             use a Secret of that namespace",
            user.kind.as_str(),
            user.name.namespace
        );
        Err((Reason::RefNotPermitted, message))
    }

    pub fn check(&self, usage: &SecretUse) -> Result<(), Problem> {
        self.source_value(usage).map(drop)
    }

    pub fn value(&self, usage: &SecretUse, fleet: &FleetId) -> Option<SecretBytes> {
        let source = self.source_value(usage).ok()?;
        Some(match usage {
            SecretUse::CookieKey { purpose, .. } => keys::cookie_key(&source, fleet, purpose),
            _ => source,
        })
    }

    fn source_value(&self, usage: &SecretUse) -> Result<SecretBytes, Problem> {
        let missing = |message: &str| (Reason::SecretNotFound, message.to_owned());
        match (usage, &self.root_key) {
            (SecretUse::SystemRoots, _) => pem::system_roots().ok_or_else(|| {
                missing("fleetgate's machine has no root certificates; install them, or name a `ca_secret`")
            }),
            (SecretUse::Roots(name), _) => self.entry(name, Secret::ROOTS),
            (SecretUse::ClientSecret(name), _) => self.entry(name, Secret::CLIENT_SECRET),
            (SecretUse::WrittenClientSecret { value, .. }, _) => Ok(value.clone()),
            (SecretUse::CookieKey { .. }, RootKey::NotServing) => Ok(SecretBytes::default()),
            (SecretUse::CookieKey { .. }, RootKey::Read(key)) => key.clone().map_err(|problem| missing(&problem)),
            (SecretUse::CookieKey { .. }, RootKey::InSecret(name)) => self.entry(name, Secret::ROOT_KEY),
        }
    }

    fn entry(&self, name: &Name, entry: &str) -> Result<SecretBytes, Problem> {
        let doubt = if self.platform == Platform::Kubernetes { ", or fleetgate may not read it" } else { "" };
        let secret = self.secrets.get(name).ok_or_else(|| {
            (
                Reason::SecretNotFound,
                format!("Secret {name} does not exist{doubt}; create it, with the entry `{entry}`"),
            )
        })?;
        secret.entry(entry).cloned().map_err(|problem| {
            (Reason::InvalidSecret, format!("the entry `{entry}` of Secret {name} {problem}; correct that Secret"))
        })
    }
}
