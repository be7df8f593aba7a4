//! Stores the Secrets, ConfigMaps and ReferenceGrants, and decides which resources may refer to them.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use jiff::Timestamp;

use super::{
    Options,
    assign::OperatorNamespaces,
    assumed::AssumedSecrets,
    root_key::{RootKey, cookie_key},
};
use crate::{
    api::{Key, Kind, Reason, Refusal},
    common::{FleetId, Name},
    compile::{Fleet, Platform, ReferenceGrant, Secret, gateway::Reference, ingress::config_map::ControllerConfig},
    ir::{Certificate, SecretBytes, SecretRef, credential_table::CredentialTable},
    pem,
    revision::Revisions,
};

pub const LAST_GOOD_CERTIFICATE_SERVES: &str = "The last good certificate is still served";

/// The name of a Secret that has a certificate to serve. The name comes with a refusal if the Secret is now invalid or
/// gone, and its last good certificate is served instead.
pub type ResolvedCertificate = Result<(Name, Option<Refusal>), Refusal>;

#[derive(Clone)]
pub struct Secrets {
    platform: Platform,
    trust: OperatorNamespaces,
    pub root_key: RootKey,
    assumed: Option<Arc<AssumedSecrets>>,
    certificates: Certificates,
    /// Envoy accepts more certificates as a client than as a server, so this may differ from `certificates`.
    client_certificates: Certificates,
    /// Admission copies all of this for each request, so the large maps share their memory.
    secrets: imbl::HashMap<Name, Arc<Secret>>,
    config_maps: imbl::HashMap<Name, Arc<Secret>>,
    grants: BTreeMap<Name, ReferenceGrant>,
}

impl Secrets {
    pub fn new(options: &Options) -> Self {
        let (platform, root_key) = (options.platform, options.root_key.clone());
        Self {
            platform,
            trust: options.trust.clone(),
            root_key,
            assumed: options.assumed_secrets.clone(),
            certificates: Certificates::default(),
            client_certificates: Certificates::default(),
            secrets: imbl::HashMap::new(),
            config_maps: imbl::HashMap::new(),
            grants: BTreeMap::new(),
        }
    }

    pub fn set(&mut self, name: &Name, secret: Option<Secret>) {
        self.certificates.set(name, secret.as_ref().and_then(|it| it.certificate().ok()));
        self.client_certificates.set(name, secret.as_ref().and_then(|it| it.client_certificate().ok()));
        match secret {
            Some(secret) => self.secrets.insert(name.clone(), secret.into()),
            None => self.secrets.remove(name),
        };
    }

    pub fn set_config_map(&mut self, name: &Name, content: Option<Secret>) {
        match content {
            Some(content) => self.config_maps.insert(name.clone(), content.into()),
            None => self.config_maps.remove(name),
        };
    }

    pub fn last_good_certificate(&self, name: &Name) -> Option<&Arc<Certificate>> {
        self.certificates.get(name).or_else(|| self.assumed_certificate(name))
    }

    /// Returns the certificate that is assumed for a Secret, if absent Secrets are assumed and this one is absent.
    pub fn assumed_certificate(&self, name: &Name) -> Option<&Arc<Certificate>> {
        self.assumed.as_ref().filter(|_| !self.secrets.contains_key(name)).map(|it| it.certificate(name))
    }

    /// Resolves a listener's reference to its certificate.
    pub fn resolve_certificate(&self, user: &Key, reference: &Reference) -> ResolvedCertificate {
        self.resolve_key_pair(user, reference, SecretRef::Certificate, "InvalidCertificateRef")
    }

    /// Resolves a Gateway's reference to the client certificate that it presents to backends.
    pub fn resolve_client_certificate(&self, user: &Key, reference: &Reference) -> ResolvedCertificate {
        self.resolve_key_pair(user, reference, SecretRef::ClientCertificate, "InvalidClientCertificateRef")
    }

    fn resolve_key_pair(
        &self,
        user: &Key,
        reference: &Reference,
        secret_ref: fn(Name) -> SecretRef,
        code: &'static str,
    ) -> ResolvedCertificate {
        let name = &self.resolve(user, reference, code)?.name;
        let secret_ref = secret_ref(name.clone());
        match self.check(&secret_ref).map_err(|refusal| refusal.at(reference.at.clone()).with_gateway_reason(code)) {
            Ok(()) => Ok((name.clone(), None)),
            Err(refusal) if self.last_good(&secret_ref).is_none() => Err(refusal),
            Err(refusal) => Ok((name.clone(), Some(refusal.with_note(LAST_GOOD_CERTIFICATE_SERVES)))),
        }
    }

    fn last_good(&self, secret_ref: &SecretRef) -> Option<&Arc<Certificate>> {
        match secret_ref {
            SecretRef::Certificate(name) => self.certificates.get(name),
            SecretRef::ClientCertificate(name) => self.client_certificates.get(name),
            _ => None,
        }
    }

    pub fn client_expiry(&self, name: &Name) -> Option<Timestamp> {
        self.client_certificates.get(name).map(|certificate| certificate.expires)
    }

    /// Forgets the last good certificates of invalid or deleted Secrets, except for those that are being served.
    pub fn forget_certificates_except(&mut self, served: &BTreeSet<Name>) {
        self.certificates.forget_fallbacks_except(served);
        self.client_certificates.forget_fallbacks_except(served);
    }

    /// Forgets the last good certificate of a Secret that nothing serves, if the Secret is now invalid or deleted.
    pub fn forget_certificate(&mut self, name: &Name) {
        [&mut self.certificates, &mut self.client_certificates].into_iter().for_each(|it| it.forget_fallback(name));
    }

    pub fn has_root_key(&self, secret: &Name) -> bool {
        matches!(&self.root_key, RootKey::InSecret(name) if name == secret)
    }

    pub fn set_grant(&mut self, name: &Name, grant: Option<ReferenceGrant>) {
        match grant {
            Some(grant) => self.grants.insert(name.clone(), grant),
            None => self.grants.remove(name),
        };
    }

    /// Returns the Secret that the value comes from. For a cookie key, that is the Secret with the root key, which no
    /// user names.
    pub fn source_of<'a>(&'a self, secret_ref: &'a SecretRef) -> Option<&'a Name> {
        match (secret_ref, &self.root_key) {
            (SecretRef::CookieKey { .. }, RootKey::InSecret(name)) => Some(name),
            _ => secret_ref.stored_in(),
        }
    }

    /// Checks that `user` may refer to the Secret. Call this before looking the Secret up, so that a tenant does not
    /// learn what another namespace holds.
    pub fn permit(&self, user: &Key, secret: &Name) -> Result<(), Refusal> {
        if self.trust.reaches(&user.name.namespace, &secret.namespace) {
            return Ok(());
        }
        self.require_grant(user, &Key { kind: Kind::Secret, name: secret.clone() })
    }

    /// Requires a ReferenceGrant for a reference to another namespace. Gateway API makes no exception for operators'
    /// namespaces.
    pub fn require_grant(&self, user: &Key, target: &Key) -> Result<(), Refusal> {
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
        Err(Refusal::without_field(Reason::RefNotPermitted, message))
    }

    /// Returns the target of a reference that `user` may follow. `code` is the Gateway API reason that is reported if
    /// the reference names the wrong kind.
    pub fn resolve<'a>(
        &self,
        user: &Key,
        Reference { target, at }: &'a Reference,
        code: &'static str,
    ) -> Result<&'a Key, Refusal> {
        let key = target
            .as_ref()
            .map_err(|message| Refusal::for_gateway_api(code, Reason::InvalidKind, at.clone(), message))?;
        self.require_grant(user, key)
            .map_err(|refusal| refusal.at(at.clone()).with_gateway_reason("RefNotPermitted"))?;
        Ok(key)
    }

    /// Concatenates the CA certificates in the referenced ConfigMaps and Secrets.
    pub fn bundle(&self, user: &Key, references: &[Reference], code: &'static str) -> Result<SecretBytes, Refusal> {
        let mut all = Vec::new();
        for reference in references {
            let roots = self.entry_of(self.resolve(user, reference, code)?, Secret::ROOTS);
            let roots = roots
                .map_err(|refusal| refusal.at(reference.at.clone()).with_gateway_reason("InvalidCACertificateRef"))?;
            all.extend_from_slice(roots.reveal());
        }
        Ok(all[..].into())
    }

    pub fn check(&self, secret_ref: &SecretRef) -> Result<(), Refusal> {
        self.source_value(secret_ref).map(drop)
    }

    pub fn value(&self, secret_ref: &SecretRef, fleet: &FleetId) -> Option<SecretBytes> {
        Some(match secret_ref {
            SecretRef::Certificate(_) | SecretRef::ClientCertificate(_) => self.last_good(secret_ref)?.pem.clone(),
            SecretRef::CookieKey { purpose, .. } => cookie_key(&self.source_value(secret_ref).ok()?, fleet, purpose),
            _ => self.source_value(secret_ref).ok()?,
        })
    }

    pub fn source_value(&self, secret_ref: &SecretRef) -> Result<SecretBytes, Refusal> {
        let missing = |message: &str| Refusal::without_field(Reason::SecretNotFound, message.to_owned());
        if secret_ref.stored_in().is_some_and(|name| self.assumed_certificate(name).is_some()) {
            return Ok(SecretBytes::default());
        }
        match (secret_ref, &self.root_key) {
            (SecretRef::SystemRoots, _) => pem::system_roots().ok_or_else(|| {
                missing("fleetgate's machine has no root certificates; install them, or name a `ca_secret`")
            }),
            (SecretRef::Roots(name), _) => self.entry(name, Secret::ROOTS),
            (SecretRef::Certificate(name) | SecretRef::ClientCertificate(name), _) => {
                let secret =
                    self.find(&Key { kind: Kind::Secret, name: name.clone() }, "the entries `tls.crt` and `tls.key`")?;
                let is_for_listener = matches!(secret_ref, SecretRef::Certificate(_));
                let certificate = if is_for_listener { secret.certificate() } else { secret.client_certificate() };
                certificate.map(|it| it.pem.clone()).map_err(|problem| {
                    Refusal::without_field(
                        Reason::InvalidSecret,
                        format!("the certificate of Secret {name} is refused: {problem}"),
                    )
                })
            }
            (SecretRef::ClientSecret(name), _) => self.entry(name, Secret::CLIENT_SECRET),
            (SecretRef::Passwords(name), _) => self.credentials(name, "the entry `auth`", Secret::passwords),
            (SecretRef::PasswordMap(name), _) => self.credentials(name, "an entry for each user", Secret::password_map),
            (SecretRef::ApiKeys(name), _) => self.credentials(name, "an entry for each client", Secret::api_keys),
            (SecretRef::WrittenClientSecret { value, .. } | SecretRef::Bundle { value, .. }, _) => Ok(value.clone()),
            (SecretRef::CookieKey { .. }, RootKey::NotServing) => Ok(SecretBytes::default()),
            (SecretRef::CookieKey { .. }, RootKey::Read(key)) => key.clone().map_err(|problem| missing(&problem)),
            (SecretRef::CookieKey { .. }, RootKey::InSecret(name)) => self.entry(name, Secret::ROOT_KEY),
        }
    }

    /// Returns the form of a credential table for an Envoy without an identity. In a cluster there is none, since such an
    /// Envoy either gets every key or is about to be replaced.
    pub fn sealed(&self, secret_ref: &SecretRef, value: &SecretBytes) -> Option<SecretBytes> {
        CredentialTable::seal(value, self.root_key.as_read().filter(|_| secret_ref.is_credential_table())?)
    }

    /// Returns the text of a ConfigMap's entry or, without a name, of its only entry.
    pub fn page(&self, config_map: &Key, entry: Option<&str>) -> Result<String, Refusal> {
        let refusal = |message| Refusal::without_field(Reason::ConfigMapNotFound, message);
        let found = self.find(config_map, "the page under `data`").map_err(|it| refusal(it.message))?;
        found.page(entry).map_err(|problem| refusal(format!("{config_map} cannot be used, since {problem}")))
    }

    /// Returns all entries of a ConfigMap that `user` may refer to.
    pub fn entries(&self, user: &Key, config_map: &Key) -> Result<BTreeMap<String, String>, Refusal> {
        if !self.trust.reaches(&user.name.namespace, &config_map.name.namespace) {
            self.require_grant(user, config_map)?;
        }
        let found = self
            .find(config_map, "its entries under `data`")
            .map_err(|it| Refusal { reason: Reason::ConfigMapNotFound, ..it })?;
        found.texts().map_err(|problem| {
            Refusal::without_field(Reason::InvalidSecret, format!("{config_map} cannot be used, since {problem}"))
        })
    }

    /// Returns the ConfigMap of ingress-nginx that the fleet names, if it names one.
    pub fn controller_config(&self, fleet: &Fleet) -> Option<Result<ControllerConfig, Refusal>> {
        let key = fleet.scope.adoption.config_map.clone()?;
        let entries = self.entries(&fleet.rank.key, &key).map_err(|it| it.with_note("It is the fleet's `ingressNginxConfigMap` and may hold guards, so until then the fleet's Ingresses answer 500"));
        Some(entries.map(|entries| ControllerConfig { key, entries }))
    }

    fn credentials(
        &self,
        name: &Name,
        content: &str,
        table: fn(&Secret) -> &Result<SecretBytes, String>,
    ) -> Result<SecretBytes, Refusal> {
        let key = Key { kind: Kind::Secret, name: name.clone() };
        table(self.find(&key, content)?).clone().map_err(|problem| {
            Refusal::without_field(Reason::InvalidSecret, format!("{key} cannot be used, since {problem}"))
        })
    }

    fn find(&self, key: &Key, content: &str) -> Result<&Secret, Refusal> {
        let doubt =
            if self.platform == Platform::Kubernetes { ", or fleetgate is not permitted to read it" } else { "" };
        let missing = || {
            Refusal::without_field(
                Reason::SecretNotFound,
                format!("{key} does not exist{doubt}; create it, with {content}"),
            )
        };
        if key.kind == Kind::ConfigMap { &self.config_maps } else { &self.secrets }
            .get(&key.name)
            .map(Arc::as_ref)
            .ok_or_else(missing)
    }

    fn entry(&self, name: &Name, entry: &str) -> Result<SecretBytes, Refusal> {
        self.entry_of(&Key { kind: Kind::Secret, name: name.clone() }, entry)
    }

    fn entry_of(&self, key: &Key, entry: &str) -> Result<SecretBytes, Refusal> {
        let found = self.find(key, &format!("the entry `{entry}`"));
        if found.is_err() && self.assumed.is_some() {
            return Ok(SecretBytes::default());
        }
        found?.entry(entry).cloned().map_err(|problem| {
            Refusal::without_field(Reason::InvalidSecret, format!("the entry `{entry}` of {key} {problem}"))
        })
    }
}

/// The certificate of each Secret that has a valid one, or that had a valid one while it was being served.
#[derive(Clone, Default)]
struct Certificates(BTreeMap<Name, Revisions<Option<Arc<Certificate>>>>);

impl Certificates {
    fn set(&mut self, secret: &Name, certificate: Option<&Arc<Certificate>>) {
        let revisions = Revisions::put(&mut self.0, secret.clone(), certificate.cloned());
        if certificate.is_some() {
            revisions.accept();
        }
    }

    fn get(&self, secret: &Name) -> Option<&Arc<Certificate>> {
        self.0.get(secret)?.in_force().as_ref()
    }

    fn forget_fallback(&mut self, secret: &Name) {
        if self.0.get(secret).is_some_and(|it| it.latest().is_none()) {
            self.0.remove(secret);
        }
    }

    fn forget_fallbacks_except(&mut self, served: &BTreeSet<Name>) {
        self.0.retain(|secret, revisions| served.contains(secret) || revisions.latest().is_some());
    }
}
