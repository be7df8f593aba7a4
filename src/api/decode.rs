//! This module decodes a JSON value into a resource type, and collects every mistake with its field path.
//!
//! Serde's own deserializers stop at the first error and quote the offending value, which may be a secret. This one
//! continues past unknown fields and [`Lenient`] parts, and quotes no string.

use std::{cell::RefCell, fmt, marker::PhantomData};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeOwned, DeserializeSeed, IntoDeserializer, MapAccess, SeqAccess, Visitor},
};
use serde_json::Value;

use super::{FieldPath, Findings, Reason, Refusal};
use crate::common::text::{closest, listed, quoted};

/// A lenient part may fail to decode without making the rest of the resource unreadable. It holds `None` if it is
/// absent or unreadable, and the findings tell which.
#[derive(Clone, Debug, PartialEq)]
pub struct Lenient<T>(pub Option<T>);

impl<T> Lenient<T> {
    pub fn get(&self) -> Option<&T> {
        self.0.as_ref()
    }
}

impl<T> Default for Lenient<T> {
    fn default() -> Self {
        Self(None)
    }
}

const MAX_LISTED_FIELDS: usize = 2;
/// These fields protect a route, so an empty or misplaced one is refused rather than ignored.
const SECURITY_FIELDS: [&str; 2] = ["auth", "clientValidation"];
const LENIENT: &str = "Lenient";

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Lenient<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Catch<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de>> Visitor<'de> for Catch<T> {
            type Value = Lenient<T>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("any value")
            }

            // The reader presents the value as a sequence of one element, so that this visitor can catch its error.
            fn visit_seq<A: SeqAccess<'de>>(self, mut only: A) -> Result<Self::Value, A::Error> {
                Ok(Lenient(only.next_element().unwrap_or(None)))
            }
        }

        deserializer.deserialize_newtype_struct(LENIENT, Catch(PhantomData))
    }
}

/// An opaque part records only that it is present. Its value is dropped, since it may hold a secret.
#[derive(Clone, Debug, Deserialize)]
#[serde(transparent)]
pub struct Opaque(de::IgnoredAny);

/// Field validation decides how to treat an unknown field that resembles no known one.
#[derive(Clone, Copy, PartialEq)]
pub enum FieldValidation {
    Refuse,
    /// This mode is for `x-kusk`, whose keys are recognised in any letter case.
    RefuseIgnoringCase,
    /// This mode is for Kubernetes' own kinds, which gain fields with each release.
    Warn,
}

pub fn decode<T: DeserializeOwned>(
    value: &Value,
    at: FieldPath,
    validation: FieldValidation,
    findings: &mut Findings,
) -> Option<T> {
    let context = Context { root: at, validation, findings: RefCell::new(findings) };
    Reader { value, trail: Trail::Root, context: &context }.read(PhantomData).ok()
}

struct Context<'f> {
    root: FieldPath,
    validation: FieldValidation,
    findings: RefCell<&'f mut Findings>,
}

/// A trail is the path to a value as a linked list on the stack, so that only a mistake allocates a [`FieldPath`].
#[derive(Clone, Copy)]
enum Trail<'a> {
    Root,
    Key(&'a Trail<'a>, &'a str),
    Index(&'a Trail<'a>, usize),
}

impl Trail<'_> {
    fn path(&self, root: &FieldPath) -> FieldPath {
        match self {
            Self::Root => root.clone(),
            Self::Key(parent, key) => parent.path(root).key(key),
            Self::Index(parent, index) => parent.path(root).index(*index),
        }
    }
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("already among the findings")]
    Recorded,
    #[error("`{0}` is missing")]
    Missing(&'static str),
    #[error("{0}")]
    Other(String),
}

impl de::Error for Error {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self::Other(message.to_string())
    }

    fn invalid_type(_: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::Other(format!("this value has the wrong type; write {expected}"))
    }

    fn invalid_value(_: de::Unexpected, expected: &dyn de::Expected) -> Self {
        Self::Other(format!("this value is not allowed; write {expected}"))
    }

    fn missing_field(field: &'static str) -> Self {
        Self::Missing(field)
    }

    fn duplicate_field(field: &'static str) -> Self {
        Self::Other(format!("`{field}` is given twice, in two spellings; keep one"))
    }

    fn unknown_variant(variant: &str, expected: &'static [&'static str]) -> Self {
        Self::Other(format!(
            "{} is not allowed; {}",
            quoted(variant),
            suggestion(closest(variant, expected.iter().copied()), expected)
        ))
    }
}

/// Returns the known field that another gateway calls `written`. A route without its hosts or its fleet would claim
/// every host, or the default fleet, so these two fields must not be overlooked.
fn synonym<'a>(written: &str, known: &[&'a str]) -> Option<&'a str> {
    const FOR_HOSTS: [&str; 6] = ["hosts", "hostnames", "domains", "virtualhost", "fqdn", "server_name"];
    const FOR_FLEET: [&str; 6] = ["parentRefs", "gateways", "fleetRef", "fleetName", "envoyFleet", "ingressClassName"];
    let fields: &[&str] = match (closest(written, FOR_HOSTS), closest(written, FOR_FLEET)) {
        (Some(_), _) => &["hosts", "hostnames"],
        (None, Some(_)) => &["fleet"],
        (None, None) => &[],
    };
    known.iter().copied().find(|field| fields.contains(field))
}

fn suggestion(meant: Option<&str>, known: &[&str]) -> String {
    match meant {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("use {}", listed(known, "or")),
    }
}

#[derive(Clone, Copy)]
struct Reader<'a, 'f> {
    value: &'a Value,
    trail: Trail<'a>,
    context: &'a Context<'f>,
}

impl<'f> Reader<'_, 'f> {
    /// Decodes this value and records a failure, unless a nested value has already recorded it.
    fn read<'de, S: DeserializeSeed<'de>>(self, seed: S) -> Result<S::Value, Error> {
        seed.deserialize(self).map_err(|error| {
            let path = self.trail.path(&self.context.root);
            let mut findings = self.context.findings.borrow_mut();
            match error {
                Error::Recorded => {}
                Error::Other(message) => findings.refuse(Reason::Invalid, path, message),
                Error::Missing(name) => {
                    let field = path.key(name);
                    // A misspelt field is not reported again as missing. Its refusal would be among the latest.
                    let mut latest = findings.refusals.iter().rev().take(16);
                    if !latest.any(|refusal| refusal.meant.as_ref() == Some(&field)) {
                        findings.refuse(Reason::Invalid, field, "this field is required; add it");
                    }
                }
            }
            Error::Recorded
        })
    }

    fn report_unknown_field(&self, name: &str, known: &[&str]) {
        // YAML reads `{secret:value}`, without a space, as one key. The message must not show the value.
        let name = &name.split_once([':', '=']).map_or(name.to_owned(), |(key, _)| format!("{key}:…"));
        let parent = self.trail.path(&self.context.root);
        let is_absent = |field: &&str| self.value.get(field).is_none();
        let meant = closest(name, known.iter().copied()).or_else(|| synonym(name, known).filter(is_absent));
        let mut findings = self.context.findings.borrow_mut();
        if meant.is_none()
            && self.context.validation == FieldValidation::Warn
            && !SECURITY_FIELDS.contains(&name.as_str())
        {
            findings.warn(parent.key(name), "this field is unknown and has no effect");
            return;
        }
        let message = format!("unknown field {}; {}", quoted(name), suggestion(meant, known));
        findings.refusals.push(Refusal {
            is_unknown_field: meant.is_none(),
            meant: meant.map(|meant| parent.key(meant)),
            ..Refusal::new(Reason::Invalid, parent.key(name), message)
        });
    }

    fn mismatch<T>(&self, expected: &str, remedy: &str) -> Result<T, Error> {
        let found = match self.value {
            Value::Null => "nothing",
            Value::Bool(_) => "a boolean",
            Value::Number(_) => "a number",
            Value::String(_) => "text",
            Value::Array(_) => "a list",
            Value::Object(_) => "a mapping",
        };
        Err(Error::Other(format!("expected {expected}, found {found}; {remedy}")))
    }

    fn text(&self) -> Result<&str, Error> {
        match self.value {
            Value::String(text) => Ok(text),
            Value::Bool(_) => {
                self.mismatch("text", "put it in quotes, as YAML reads yes, no, on, off, y and n as booleans")
            }
            Value::Number(_) => {
                self.mismatch("text", "put it in quotes, or if it is a duration add a unit, as in `60s`")
            }
            _ => self.mismatch("text", "write one value, in quotes"),
        }
    }

    fn integer<T: TryFrom<i64>>(&self, min: i64, max: i64) -> Result<T, Error> {
        // kubectl accepts `80.0` as 80. The cast saturates, and the range check catches that.
        let whole = |number: f64| (number.fract() == 0.0).then_some(number as i64);
        let Some(number) = self.value.as_i64().or_else(|| self.value.as_f64().and_then(whole)) else {
            return self.mismatch("a whole number", "write only digits, without quotes or a unit");
        };
        T::try_from(number).map_err(|_| Error::Other(format!("{number} is out of range; use {min} to {max}")))
    }

    fn entries<'de, V: Visitor<'de>>(&self, known: Option<&[&str]>, visitor: V) -> Result<V::Value, Error> {
        let Value::Object(map) = self.value else {
            return match known.filter(|fields| fields.len() <= MAX_LISTED_FIELDS) {
                Some(fields) => self.mismatch("a mapping", &format!("write `{{{}: …}}`", fields.join(": …, "))),
                None => self.mismatch("a mapping", "write `key: value` lines under it, and check their indentation"),
            };
        };
        let Some(known) = known else {
            let entries = map.iter().map(|(name, value)| (name.as_str(), value));
            return visitor.visit_map(Entries { parent: self, entries, current: None });
        };
        let ignores_case = self.context.validation == FieldValidation::RefuseIgnoringCase;
        let field = |name: &str| {
            known.iter().copied().find(|it| *it == name || (ignores_case && it.eq_ignore_ascii_case(name)))
        };
        map.keys().filter(|name| field(name).is_none()).for_each(|name| self.report_unknown_field(name, known));
        for name in map
            .iter()
            .filter(|(_, value)| value.is_null())
            .filter_map(|(name, _)| field(name))
            .filter(|it| SECURITY_FIELDS.contains(it))
        {
            let at = self.trail.path(&self.context.root).key(name);
            self.context.findings.borrow_mut().invalid::<()>(
                at,
                "this block is empty, so it protects nothing; indent its settings under it, or remove it",
            );
        }
        // Kubernetes drops a null field, so it counts as absent.
        let entries =
            map.iter().filter(|(_, value)| !value.is_null()).filter_map(|(name, it)| Some((field(name)?, it)));
        visitor.visit_map(Entries { parent: self, entries, current: None })
    }

    fn child<'b>(&'b self, value: &'b Value, trail: Trail<'b>) -> Reader<'b, 'f> {
        Reader { value, trail, context: self.context }
    }
}

macro_rules! integers {
    ($($method:ident $visit:ident $type:ty),*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            visitor.$visit(self.integer(<$type>::MIN.into(), <$type>::MAX.into())?)
        }
    )*};
}

impl<'de> Deserializer<'de> for Reader<'_, '_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) => number
                .deserialize_any(visitor)
                .map_err(|_| de::Error::custom("this number is not allowed here; write a whole number or text")),
            Value::String(text) => visitor.visit_str(text),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.entries(None, visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Bool(flag) => visitor.visit_bool(*flag),
            _ => self.mismatch("a boolean", "write `true` or `false`, without quotes"),
        }
    }

    integers!(
        deserialize_u8 visit_u8 u8,
        deserialize_u16 visit_u16 u16,
        deserialize_u32 visit_u32 u32,
        deserialize_i32 visit_i32 i32,
        deserialize_i64 visit_i64 i64
    );

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_str(self.text()?)
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, name: &'static str, visitor: V) -> Result<V::Value, Error> {
        match (name, self.value) {
            (LENIENT, _) => visitor.visit_seq(Elements([self].into_iter())),
            // Kubernetes accepts `cpu: 1` as `cpu: "1"`.
            ("Quantity", Value::Number(number)) => visitor.visit_newtype_struct(number.to_string().into_deserializer()),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let Value::Array(items) = self.value else {
            return self.mismatch("a list", "put it in square brackets, or start each entry with `- `");
        };
        let readers = items.iter().enumerate().map(|(index, item)| self.child(item, Trail::Index(&self.trail, index)));
        visitor.visit_seq(Elements(readers))
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.entries(None, visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.entries(Some(fields), visitor)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(self.text()?.into_deserializer())
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value.as_f64() {
            Some(number) => visitor.visit_f64(number),
            None => self.mismatch("a number", "write it without quotes or a unit"),
        }
    }

    serde::forward_to_deserialize_any! {
        i8 i16 i128 u64 u128 f32 char bytes byte_buf unit unit_struct tuple tuple_struct identifier
    }
}

struct Elements<I>(I);

impl<'de, 'a, 'f: 'a, I: Iterator<Item = Reader<'a, 'f>>> SeqAccess<'de> for Elements<I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.0.next().map(|reader| reader.read(seed)).transpose()
    }
}

struct Entries<'a, 'f, I> {
    parent: &'a Reader<'a, 'f>,
    entries: I,
    current: Option<(&'a str, &'a Value)>,
}

impl<'de, 'a, I: Iterator<Item = (&'a str, &'a Value)>> MapAccess<'de> for Entries<'a, '_, I> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<Option<S::Value>, Error> {
        self.current = self.entries.next();
        self.current.map(|(key, _)| seed.deserialize(key.into_deserializer())).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (key, value) = self.current.ok_or_else(|| Error::Other("a value has no key".to_owned()))?;
        self.parent.child(value, Trail::Key(&self.parent.trail, key)).read(seed)
    }
}
