//! Builds the details of policies and actions, which are the values that their summaries leave out.

use std::{cell::RefCell, collections::BTreeMap, mem};

use super::{
    proto::{Detail, LongValue, Policy, Routing, Rule},
    secrecy::{is_secret, without_secret_fields},
    summary::{digest, joined},
};
use crate::ir::{TlsSettings, TlsVersion, Token};

/// A longer value is kept once for the whole routing, because thousands of rules may share it.
pub const MAX_INLINE_BYTES: usize = 200;
/// A server keeps its routing in memory, so the long values have this limit together.
const MAX_LONG_BYTES: usize = 8 << 20;

pub fn detail(name: impl Into<String>, value: impl ToString) -> Detail {
    Detail { name: name.into(), value: value.to_string(), ..Detail::default() }
}

fn hidden(name: impl Into<String>, value: &str) -> Detail {
    Detail { name: name.into(), digest: digest(value.as_bytes()), is_secret: true, ..Detail::default() }
}

/// Describes the value that `header` gets, unless it may be secret.
pub fn header_value(name: impl Into<String>, header: &Token, value: &str) -> Detail {
    named_value(name, header.as_str(), value)
}

/// Describes the value of a header, an annotation or another field that is called `key`, unless it may be secret.
pub fn named_value(name: impl Into<String>, key: &str, value: &str) -> Detail {
    if is_secret(key, value) { hidden(name, value) } else { detail(name, value) }
}

pub fn header_names(name: &str, headers: &[Token]) -> Detail {
    detail(name, joined(headers.iter().map(Token::as_str)))
}

/// Describes a URL. Its query is hidden, since it may hold a key.
pub fn url(name: &str, url: &str) -> Vec<Detail> {
    let (start, query) = url.split_once('?').unwrap_or((url, ""));
    let start = if is_secret("", start) { hidden(name, start) } else { detail(name, start) };
    [start].into_iter().chain((!query.is_empty()).then(|| hidden(format!("query of the {name}"), query))).collect()
}

/// Returns the lowest version, the highest version and the ciphers. A setting that is absent is empty.
pub fn tls_values(TlsSettings { min_version, max_version, ciphers }: &TlsSettings) -> [String; 3] {
    let version = |it: &Option<TlsVersion>| it.map(|it| format!("{it:?}").replace('V', "TLSv")).unwrap_or_default();
    [version(min_version), version(max_version), joined(ciphers)]
}

impl Detail {
    /// An empty value stands for a setting that is absent, and needs no detail.
    pub fn is_set(&self) -> bool {
        !self.value.is_empty() || !self.digest.is_empty()
    }
}

impl Policy {
    pub fn with_details(mut self, details: impl IntoIterator<Item = Detail>) -> Self {
        self.details.extend(details.into_iter().filter(Detail::is_set));
        self
    }

    /// Removes the secret fields of JSON bodies, and every digest of a secret, from which a weak one could be guessed.
    pub fn hide_secrets(&mut self) {
        for detail in &mut self.details {
            // The rules of a validation are a schema, which names secret fields but holds none.
            let redacted = detail.name.starts_with("body").then(|| without_secret_fields(&detail.value)).flatten();
            if detail.is_secret || redacted.is_some() {
                detail.value = redacted.unwrap_or_default();
                detail.digest.clear();
                self.digest.clear();
            }
        }
    }
}

impl Rule {
    pub fn hide_secrets(&mut self) {
        self.policies.iter_mut().for_each(Policy::hide_secrets);
    }
}

/// Collects the long values of a routing, each once.
#[derive(Default)]
pub struct LongValues(RefCell<Collected>);

#[derive(Default)]
struct Collected {
    by_digest: BTreeMap<String, String>,
    bytes: usize,
}

impl LongValues {
    /// Replaces each long value of the policies by its digest.
    pub fn take_from(&self, mut policies: Vec<Policy>) -> Vec<Policy> {
        let collected = &mut *self.0.borrow_mut();
        for long in policies.iter_mut().flat_map(|it| &mut it.details).filter(|it| it.value.len() > MAX_INLINE_BYTES) {
            let value = mem::take(&mut long.value);
            long.digest = digest(value.as_bytes());
            if collected.bytes + value.len() <= MAX_LONG_BYTES && !collected.by_digest.contains_key(&long.digest) {
                collected.bytes += value.len();
                collected.by_digest.insert(long.digest.clone(), value);
            }
        }
        policies
    }

    /// Returns the values, ordered by digest.
    pub fn into_messages(self) -> Vec<LongValue> {
        self.0.into_inner().by_digest.into_iter().map(|(digest, value)| LongValue { digest, value }).collect()
    }
}

impl Routing {
    pub fn has_details(&self) -> bool {
        !self.platform.is_empty()
    }

    /// Returns the value of a detail, unless it may be secret or was left out.
    pub fn value_of<'a>(&'a self, detail: &'a Detail) -> Option<&'a str> {
        if detail.digest.is_empty() {
            return Some(&detail.value);
        }
        let index = self.long_values.binary_search_by_key(&&detail.digest, |it| &it.digest).ok();
        index.filter(|_| !detail.is_secret).map(|index| self.long_values[index].value.as_str())
    }

    /// Returns the routing as a server that knows no details would report it, so that the two can be compared.
    pub fn without_details(&self) -> Self {
        let mut routing = self.clone();
        let clear = |rule: &mut Rule| {
            rule.action.iter_mut().for_each(|it| it.details.clear());
            rule.policies.iter_mut().for_each(|it| (it.details, it.abort_status) = (Vec::new(), 0));
        };
        for fleet in &mut routing.fleets {
            fleet.settings.clear();
            fleet.layer_4_listeners.iter_mut().flat_map(|it| &mut it.rule).for_each(clear);
            for table in &mut fleet.tables {
                table.hosts.iter_mut().flat_map(|it| &mut it.rules).for_each(clear);
                table.entrances.iter_mut().flat_map(|it| &mut it.rule).for_each(clear);
                table.entrances.iter_mut().flat_map(|it| &mut it.client_check).for_each(|it| it.details.clear());
            }
        }
        routing
    }
}
