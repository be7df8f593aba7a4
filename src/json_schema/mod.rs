//! JSON Schema 2020-12, within a budget of steps.
//!
//! Tenants write the schemas and anyone writes the values. The `jsonschema` crate cannot be stopped once it has begun,
//! and its errors copy the value at every level of `anyOf`. So the walk over schema and value is ours. That crate
//! checks the formats, and the tests hold our results to its results.
//!
//! A schema here refers only to the entries of its own `$defs`.

mod assertion;
mod check;
mod compile;
pub mod pattern;
mod shape;
#[cfg(test)]
mod tests;
mod value;

use std::{collections::BTreeMap, ops::Index, sync::Arc};

use self::{assertion::Assertion, pattern::Pattern};

pub use self::{
    assertion::Type,
    check::{Checker, MAX_FAULTS},
    compile::{Compiler, MAX_PATTERN_STEPS, Problem},
    shape::Shape,
    value::{Json, Number},
};

/// One schema among those of a [`Schema`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SchemaId(usize);

/// A compiled schema with all of its subschemas and definitions.
#[derive(Default)]
pub struct Schema {
    keywords: Vec<Box<[Keyword]>>,
    /// An estimate of the memory that the schema takes once its patterns are compiled.
    pub bytes: usize,
}

impl Schema {
    /// The entry `name` of the `properties` that are written in the schema itself.
    pub fn property(&self, schema: SchemaId, name: &str) -> Option<SchemaId> {
        self[schema].iter().find_map(|keyword| match keyword {
            Keyword::Properties(properties) => properties.named.get(name).copied(),
            _ => None,
        })
    }
}

impl Index<SchemaId> for Schema {
    type Output = [Keyword];

    fn index(&self, id: SchemaId) -> &[Keyword] {
        &self.keywords[id.0]
    }
}

/// Keywords that depend on each other are one variant.
pub enum Keyword {
    /// The schema `false`.
    False,
    Assertion(Assertion),
    Ref(SchemaId),
    Properties(Box<Properties>),
    PropertyNames(SchemaId),
    Items {
        prefix: Box<[SchemaId]>,
        rest: Option<SchemaId>,
    },
    Contains {
        schema: SchemaId,
        min: usize,
        max: usize,
    },
    AllOf(Box<[SchemaId]>),
    AnyOf(Box<[SchemaId]>),
    OneOf(Box<[SchemaId]>),
    Not(SchemaId),
    If {
        condition: SchemaId,
        then: Option<SchemaId>,
        otherwise: Option<SchemaId>,
    },
    DependentSchemas(BTreeMap<String, SchemaId>),
    UnevaluatedProperties(SchemaId),
    UnevaluatedItems(SchemaId),
}

pub struct Properties {
    named: BTreeMap<String, SchemaId>,
    patterns: Vec<(Arc<Pattern>, SchemaId)>,
    additional: Option<SchemaId>,
}
