//! Compiles Secrets and ReferenceGrants. No message here may quote a Secret's content.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, OnceLock},
};

use base64::{Engine, prelude::BASE64_STANDARD};

use super::credentials;
use crate::{
    api::{Key, Object, Reason, secret as written},
    common::text::{listed, quoted},
    ir::{Certificate, SecretBytes},
    pem,
};

#[derive(Clone, Debug)]
pub struct Secret {
    /// Each entry that has a fixed name is kept with its value, or with the reason why it is invalid.
    entries: BTreeMap<&'static str, Result<SecretBytes, String>>,
    key_pair: Result<pem::KeyPair, String>,
    /// Any entry may be an API key or a page, so all of them are kept as they were written.
    written: Arc<Written>,
}

#[derive(Debug)]
struct Written {
    /// The error is a sentence about the whole Secret.
    entries: Result<written::Secret, String>,
    passwords: OnceLock<Result<SecretBytes, String>>,
    password_map: OnceLock<Result<SecretBytes, String>>,
    api_keys: OnceLock<Result<SecretBytes, String>>,
}

impl Written {
    fn new(entries: Result<written::Secret, String>) -> Arc<Self> {
        Arc::new(Self { entries, passwords: OnceLock::new(), password_map: OnceLock::new(), api_keys: OnceLock::new() })
    }
}

impl Secret {
    pub const ROOTS: &str = "ca.crt";
    pub const CHAIN: &str = "tls.crt";
    pub const KEY: &str = "tls.key";
    pub const CLIENT_SECRET: &str = "client_secret";
    pub const ROOT_KEY: &str = "root.key";
    pub const PASSWORDS: &str = "auth";
    const SINGLE_ENTRIES: [&str; 3] = [Self::ROOTS, Self::CLIENT_SECRET, Self::ROOT_KEY];

    pub(super) fn new(object: &Object, written: &written::Secret) -> Self {
        if object.findings.refusals.iter().any(|it| it.reason == Reason::DuplicateResource) {
            const DUPLICATE: &str = "is defined twice, differently; remove one definition";
            let entries = Self::SINGLE_ENTRIES.map(|name| (name, Err(DUPLICATE.to_owned())));
            return Self {
                entries: entries.into(),
                key_pair: Err(format!("the Secret {DUPLICATE}")),
                written: Written::new(Err(format!("it {DUPLICATE}"))),
            };
        }
        let entry = |name| Some((name, read(written, name)?.map_err(String::from).and_then(|it| check(name, &it))));
        let required =
            |name| read(written, name).unwrap_or(Err(MISSING)).map_err(|problem| format!("`{name}` {problem}"));
        Self {
            entries: Self::SINGLE_ENTRIES.into_iter().filter_map(entry).collect(),
            key_pair: required(Self::CHAIN).and_then(|chain| pem::key_pair(&chain, &required(Self::KEY)?)),
            written: Written::new(Ok(written.clone())),
        }
    }

    /// Returns the certificate for a listener to present. The error is a sentence with the cause and the remedy.
    pub fn certificate(&self) -> Result<&Arc<Certificate>, &str> {
        let pair = self.key_pair.as_ref().map_err(String::as_str)?;
        pair.server_problem.map_or(Ok(&pair.certificate), Err)
    }

    /// Returns the certificate for Envoy to present to a backend. It need not meet the requirements that apply only to
    /// a server certificate.
    pub fn client_certificate(&self) -> Result<&Arc<Certificate>, &str> {
        self.key_pair.as_ref().map(|pair| &pair.certificate).map_err(String::as_str)
    }

    /// Returns the encoded table of the users in the entry `auth`. The error is a sentence with the cause and the remedy.
    pub fn passwords(&self) -> &Result<SecretBytes, String> {
        self.written.passwords.get_or_init(|| credentials::passwords(&self.text(Self::PASSWORDS)?))
    }

    /// Returns the encoded table of the users, with each entry as one user's hash.
    pub fn password_map(&self) -> &Result<SecretBytes, String> {
        self.written.password_map.get_or_init(|| {
        let file: String = self.texts()?.iter().map(|(user, hash)| format!("{user}:{}\n", hash.trim())).collect();
        credentials::passwords(&file).map_err(|_| "its entries are not all apr1, bcrypt or SHA hashes; write each with `htpasswd -nB USER`, without the user".to_owned())
    })
    }

    pub fn texts(&self) -> Result<BTreeMap<String, String>, String> {
        self.entry_names()?.into_iter().map(|name| Ok((name.to_owned(), self.text(name)?))).collect()
    }

    /// Returns the encoded table of the API keys, with each entry as a client.
    pub fn api_keys(&self) -> &Result<SecretBytes, String> {
        self.written.api_keys.get_or_init(|| {
            let keys = self.entry_names()?.into_iter().map(|name| Ok((name, self.text(name)?)));
            credentials::api_keys(keys.collect::<Result<_, String>>()?)
        })
    }

    /// Returns the text of the entry `name` or, without a name, of the only entry.
    pub fn page(&self, name: Option<&str>) -> Result<String, String> {
        let names = self.entry_names()?;
        match name.or(names.first().copied().filter(|_| names.len() == 1)) {
            Some(name) => self.text(name),
            None if names.is_empty() => Err("it has no entry under `data`; add one".to_owned()),
            None => Err(format!("it has several entries; set `key` to {}", listed(names, "or"))),
        }
    }

    fn entry_names(&self) -> Result<BTreeSet<&str>, String> {
        let written = self.written.entries.as_ref()?;
        Ok(written.data.keys().chain(written.string_data.keys()).map(String::as_str).collect())
    }

    fn text(&self, name: &str) -> Result<String, String> {
        let bytes = read(self.written.entries.as_ref()?, name).unwrap_or(Err(MISSING));
        let text = bytes.and_then(|it| String::from_utf8(it).map_err(|_| "is not UTF-8 text; save it as UTF-8"));
        text.map_err(|problem| format!("its entry {} {problem}", quoted(name)))
    }

    /// Returns the value of an entry. The error completes the sentence "its entry …", and ends with the remedy.
    pub fn entry(&self, name: &str) -> Result<&SecretBytes, &str> {
        self.entries.get(name).ok_or(MISSING)?.as_ref().map_err(String::as_str)
    }
}

const MISSING: &str = "is missing; add it";

fn read(written: &written::Secret, name: &str) -> Option<Result<Vec<u8>, &'static str>> {
    if let Some(text) = written.string_data.get(name) {
        return Some(text.get().map(|text| text.clone().into_bytes()).ok_or("is not text; quote it"));
    }
    let decode = |text: &String| BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")).ok();
    Some(written.data.get(name)?.get().and_then(decode).ok_or("is not base64; encode it, or move it to `stringData`"))
}

fn check(name: &str, bytes: &[u8]) -> Result<SecretBytes, String> {
    const MIN_KEY_LEN: usize = 32;
    // `echo secret | base64` encodes a trailing newline, which no identity provider expects.
    match (name, bytes.trim_ascii_end()) {
        (Secret::ROOTS, _) => pem::ca_bundle(bytes),
        (Secret::ROOT_KEY, _) if bytes.len() < MIN_KEY_LEN => {
            Err(format!("is too short; use at least {MIN_KEY_LEN} random bytes"))
        }
        (_, []) => Err("is empty; give it a value".to_owned()),
        (_, value) => Ok(value.into()),
    }
}

#[derive(Clone, Debug)]
pub struct ReferenceGrant(pub(super) written::ReferenceGrantSpec);

impl ReferenceGrant {
    /// Tells whether `user` may refer to `target`, which must be in the grant's own namespace.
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
