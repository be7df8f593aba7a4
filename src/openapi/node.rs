//! Reads the values of a document, and keeps track of where each of them stands.

use serde_json::Value;

use crate::api::FieldPath;

pub const METHODS: [&str; 8] = ["get", "put", "post", "delete", "options", "head", "patch", "trace"];

/// A message shows less of a key than this, and every place below a key holds a copy of it.
pub const MAX_KEY_BYTES_IN_PLACE: usize = 160;

/// A value, and where it stands in the resource.
#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Value,
    pub at: FieldPath,
}

impl<'a> Node<'a> {
    /// `None` if it is absent or null.
    pub fn get(&self, key: &str) -> Option<Self> {
        Some(Self { value: self.value.get(key).filter(|value| !value.is_null())?, at: below(&self.at, key) })
    }

    /// Of the mapping under `key`, sorted.
    pub fn entries(&self, key: &str) -> impl Iterator<Item = (&'a str, Self)> + use<'a> {
        let (entries, at) = (self.value.get(key).and_then(Value::as_object), self.at.key(key));
        entries.into_iter().flatten().map(move |(key, value)| (key.as_str(), Self { value, at: below(&at, key) }))
    }

    /// Of the list under `key`.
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
