//! The keywords that validate a value without applying a subschema.

use std::{
    cmp::Ordering,
    collections::{HashMap, HashSet},
    sync::{Arc, LazyLock},
};

use jsonschema::Validator;
use serde_json::json;

use super::{
    Json, Number,
    pattern::{self, Matcher, Pattern},
};
use crate::common::{
    budget::{Budget, Exhausted},
    text::printable,
};

const MAX_SHOWN_CHARS: usize = 200;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Null,
    Boolean,
    Integer,
    Number,
    String,
    Array,
    Object,
}

impl Type {
    pub(super) const ALL: [Self; 7] =
        [Self::Null, Self::Boolean, Self::Integer, Self::Number, Self::String, Self::Array, Self::Object];

    pub(super) fn as_str(self) -> &'static str {
        ["null", "boolean", "integer", "number", "string", "array", "object"][self as usize]
    }

    pub(super) fn has(self, value: &Json) -> bool {
        match (self, value) {
            (Self::Integer, Json::Number(number)) => number.is_integer(),
            (Self::Null, Json::Null)
            | (Self::Boolean, Json::Boolean(_))
            | (Self::Number, Json::Number(_))
            | (Self::String, Json::String(_))
            | (Self::Array, Json::Array(_))
            | (Self::Object, Json::Object(_)) => true,
            _ => false,
        }
    }
}

pub enum Assertion {
    Type(Box<[Type]>),
    /// This variant also represents `const`, as an enum of one value.
    Enum(Box<Enum>),
    /// A number may not lie on the `beyond` side of the limit.
    Bound {
        limit: Number,
        beyond: Ordering,
        is_exclusive: bool,
    },
    MultipleOf(Number),
    /// The length of a value of this type may not lie on the `beyond` side of the limit.
    Length {
        of: Type,
        limit: usize,
        beyond: Ordering,
    },
    Pattern(Arc<Pattern>),
    Format(&'static str, &'static Validator),
    /// This variant represents `format: regex`.
    IsPattern,
    /// `format: binary` holds for every value, but it tells the validator how to read a part of a form.
    Binary,
    UniqueItems,
    /// The property `name` is required, either always or when the property `beside` is present.
    Required {
        name: Box<str>,
        beside: Option<Arc<str>>,
    },
}

pub struct Enum {
    pub values: HashSet<Json>,
    /// These are the types that occur among the values.
    pub types: Box<[Type]>,
    pub shown: String,
}

/// The `jsonschema` crate checks these formats. Apart from `regex` and `binary`, any other format is only an
/// annotation.
static FORMATS: LazyLock<HashMap<&str, Validator>> = LazyLock::new(|| {
    let names = "date date-time duration email hostname ipv4 ipv6 iri iri-reference json-pointer \
                 relative-json-pointer time uri uri-reference uri-template uuid";
    let options = jsonschema::draft202012::options().should_validate_formats(true).offline();
    names.split(' ').filter_map(|name| Some((name, options.build(&json!({"format": name})).ok()?))).collect()
});

impl Assertion {
    pub(super) fn format(name: &str) -> Option<Self> {
        match name {
            "regex" => Some(Self::IsPattern),
            "binary" => Some(Self::Binary),
            _ => FORMATS.get_key_value(name).map(|(name, validator)| Self::Format(name, validator)),
        }
    }

    pub(super) fn holds(&self, value: &Json, budget: &Budget, matcher: &mut Matcher) -> Result<bool, Exhausted> {
        Ok(match (self, value) {
            (Self::Type(types), _) => types.iter().any(|it| it.has(value)),
            (Self::Enum(allowed), _) if !allowed.types.iter().any(|it| it.has(value)) => false,
            (Self::Enum(allowed), _) => {
                budget.spend(value.steps())?;
                allowed.values.contains(value)
            }
            (Self::Bound { limit, beyond, is_exclusive }, Json::Number(number)) => match number.compare(*limit) {
                Ordering::Equal => !is_exclusive,
                side => side != *beyond,
            },
            (Self::MultipleOf(divisor), Json::Number(number)) => {
                budget.spend(16)?;
                number.is_multiple_of(*divisor)
            }
            (Self::Length { of: Type::String, limit, beyond }, Json::String(text)) => {
                budget.spend(text.len() / 128)?;
                text.chars().count().cmp(limit) != *beyond
            }
            (Self::Length { of: Type::Array, limit, beyond }, Json::Array(items)) => items.len().cmp(limit) != *beyond,
            (Self::Length { of: Type::Object, limit, beyond }, Json::Object(fields)) => {
                fields.len().cmp(limit) != *beyond
            }
            (Self::Pattern(pattern), Json::String(text)) => matcher.is_match(pattern, text, budget)?,
            (Self::Format(_, validator), Json::String(text)) => {
                budget.spend(8 + text.len() / 2)?;
                validator.is_valid(&(**text).into())
            }
            (Self::IsPattern, Json::String(text)) => pattern::is_ecma_262(text, budget)?,
            (Self::UniqueItems, Json::Array(items)) => {
                budget.spend(value.steps() + 4 * items.len())?;
                let mut seen = HashSet::with_capacity(items.len());
                items.iter().all(|item| seen.insert(item))
            }
            (Self::Required { name, beside }, Json::Object(_)) => {
                budget.spend(1 + (name.len() + beside.as_deref().map_or(0, str::len)) / 64)?;
                beside.as_ref().is_some_and(|other| value.field(other).is_none()) || value.field(name).is_some()
            }
            _ => true,
        })
    }

    /// Describes a failure of this assertion. The message quotes only the schema, since a value may be a credential.
    pub(super) fn message(&self) -> String {
        let shown = |text: &str| printable(text, MAX_SHOWN_CHARS);
        match self {
            Self::Type(types) => {
                let names: Vec<_> = types.iter().map(|it| format!("\"{}\"", it.as_str())).collect();
                format!("value is not of type {}", names.join(" or "))
            }
            Self::Enum(allowed) => format!("value is not one of {}", allowed.shown),
            Self::Bound { limit, beyond, is_exclusive } => {
                let (side, bound) = if beyond.is_lt() { ("less", "minimum") } else { ("greater", "maximum") };
                format!(
                    "value is {side} than {}the {bound} of {limit}",
                    if *is_exclusive { "or equal to " } else { "" }
                )
            }
            Self::MultipleOf(divisor) => format!("value is not a multiple of {divisor}"),
            Self::Length { of: Type::String, limit, beyond } => {
                format!("value is {} than {limit} characters", if beyond.is_lt() { "shorter" } else { "longer" })
            }
            Self::Length { of, limit, beyond } => {
                let parts = if *of == Type::Array { "items" } else { "properties" };
                format!("value has {} than {limit} {parts}", if beyond.is_lt() { "fewer" } else { "more" })
            }
            Self::Pattern(pattern) => format!("value does not match \"{}\"", shown(pattern.as_str())),
            Self::Format(name, _) => format!("value is not a \"{name}\""),
            Self::IsPattern => "value is not a \"regex\"".to_owned(),
            Self::Binary => "value is not binary".to_owned(),
            Self::UniqueItems => "value has non-unique elements".to_owned(),
            Self::Required { name, .. } => format!("\"{}\" is a required property", shown(name)),
        }
    }
}
