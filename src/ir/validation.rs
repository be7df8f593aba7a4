//! The rules that an operation's requests must meet, and the schemas that the operations of one API share.

use std::{
    collections::BTreeMap,
    sync::{Arc, OnceLock},
};

use crate::common::sha256;

#[derive(Debug, PartialEq, Eq)]
pub struct Validation {
    /// This holds [`super::request_rules::RequestRules`] as JSON. It ends with the schema, which lacks its `$defs`.
    pub own_rules: String,
    /// These are the names of the definitions that the schema needs, in order.
    pub references: Box<[Arc<str>]>,
    /// The definitions are set when every operation of the API has been compiled.
    pub definitions: Arc<OnceLock<Definitions>>,
    /// This is the length of the definitions that the schema needs.
    pub referenced_len: usize,
    /// Bodies of these media types and ranges have a schema.
    pub checked_media_types: Vec<String>,
}

impl Validation {
    /// Returns the rules with a copy of each definition that they need.
    pub fn whole_rules(&self) -> String {
        let all = self.definitions.get().map(|it| &it.by_name);
        let needed = self.references.iter().filter_map(|name| all?.get_key_value(name));
        format!(r#"{},"$defs":{}}}}}"#, self.own_rules.strip_suffix("}}").unwrap_or_default(), json_object(needed))
    }

    /// Returns the API's definitions with their digest, if this operation can do without a copy of them.
    pub fn shared_definitions(&self) -> Option<(&str, &Definitions)> {
        let definitions = self.definitions.get().filter(|_| !self.references.is_empty())?;
        Some((definitions.digest.as_deref()?, definitions))
    }

    /// Returns the rules in the form that names its definitions by their digest.
    pub fn rules_naming(&self, digest: &str) -> String {
        format!(r#"{},"definitions":"{digest}"}}"#, self.own_rules.strip_suffix('}').unwrap_or_default())
    }

    /// Returns the length of the longest form in which the rules are sent.
    pub fn text_len(&self) -> usize {
        let media_types = self.checked_media_types.iter().map(|it| 3 * (it.len() + 128));
        self.own_rules.len() + self.referenced_len + media_types.sum::<usize>()
    }
}

/// The schemas that the operations of one API refer to, each as JSON text.
#[derive(Debug, Eq)]
pub struct Definitions {
    by_name: BTreeMap<Arc<str>, Box<str>>,
    /// There is no digest if the definitions are too many for the validator to take at once.
    digest: Option<String>,
}

impl Definitions {
    pub fn new(by_name: BTreeMap<Arc<str>, Box<str>>, can_be_shared: bool) -> Self {
        Self { digest: can_be_shared.then(|| sha256(json_object(by_name.iter()))), by_name }
    }

    /// Returns the value of `$defs`.
    pub fn text(&self) -> String {
        json_object(self.by_name.iter())
    }
}

/// Every operation of an API is compared at each edit, so the digest stands in for the content.
impl PartialEq for Definitions {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest && (self.digest.is_some() || self.by_name == other.by_name)
    }
}

/// The names of definitions are hexadecimal numbers, which need no escapes.
fn json_object<'a>(entries: impl Iterator<Item = (&'a Arc<str>, &'a Box<str>)>) -> String {
    format!("{{{}}}", entries.map(|(name, json)| format!(r#""{name}":{json}"#)).collect::<Vec<_>>().join(","))
}
