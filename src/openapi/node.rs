//! Reads the values of a document, and keeps track of the field path of each.

use serde_json::Value;

use crate::api::FieldPath;

pub const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];

/// Keys in a field path are cut to this length, because every path below a key holds a copy of it. Messages show less
/// of a key than this anyway.
pub const MAX_KEY_BYTES_IN_PLACE: usize = 160;

/// A value of the document, with its field path in the resource.
#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Value,
    pub at: FieldPath,
}

impl<'a> Node<'a> {
    /// Returns the child under `key`, or `None` if it is absent or null.
    pub fn get(&self, key: &str) -> Option<Self> {
        Some(Self { value: self.value.get(key).filter(|value| !value.is_null())?, at: below(&self.at, key) })
    }

    /// Returns the entries of the mapping under `key`, sorted by name.
    pub fn entries(&self, key: &str) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let (entries, at) = (self.value.get(key).and_then(Value::as_object), self.at.key(key));
        entries.into_iter().flatten().map(move |(key, value)| (key.as_str(), Self { value, at: below(&at, key) }))
    }

    /// Returns the items of the list under `key`.
    pub fn items(&self, key: &str) -> impl Iterator<Item = Self> + use<'a> {
        let at = self.at.key(key);
        items(&self.value[key]).enumerate().map(move |(index, value)| Self { value, at: at.index(index) })
    }

    pub fn text(&self, key: &str) -> Option<&'a str> {
        self.value.get(key)?.as_str()
    }
}

pub fn below(at: &FieldPath, key: &str) -> FieldPath {
    at.key(&key[..key.floor_char_boundary(MAX_KEY_BYTES_IN_PLACE)])
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn entries(mapping: &Value) -> impl Iterator<Item = (&String, &Value)> {
    mapping.as_object().into_iter().flatten()
}
