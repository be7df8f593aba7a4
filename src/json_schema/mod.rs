//! A JSON Schema 2020-12 validator that works within a budget of steps.
//!
//! Tenants write the schemas, and any client can send the values. The `jsonschema` crate cannot be interrupted once it
//! has started, and its errors copy the value at every level of `anyOf`. So fleetgate walks the schema and the value
//! itself. That crate only checks the formats, and the tests compare this module's results with its results.
//!
//! A schema here refers only to the entries of its own `$defs`, or to those of one set of [`Definitions`].

mod assertion;
mod check;
mod compile;
pub mod pattern;
mod shape;
#[cfg(test)]
mod tests;
mod value;

use std::{
    collections::{BTreeMap, HashMap},
    ops::Index,
    sync::Arc,
};

use self::{assertion::Assertion, pattern::Pattern};
pub use self::{
    assertion::Type,
    check::{Checker, MAX_FAULTS},
    compile::{Compiler, MAX_PATTERN_STEPS, Problem},
    shape::Shape,
    value::{Json, Number},
};

/// The id of the root, a subschema or a definition within a [`Schema`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SchemaId(usize);

/// Compiled `$defs`, which many schemas can refer to.
pub struct Definitions {
    schema: Schema,
    ids: HashMap<String, SchemaId>,
}

impl Definitions {
    /// Estimates the memory that the definitions take.
    pub fn bytes(&self) -> usize {
        self.schema.bytes
    }
}

/// A compiled schema with all of its subschemas and definitions.
#[derive(Default)]
pub struct Schema {
    /// The ids of these subschemas come first, and those of `keywords` follow them.
    shared: Option<Arc<Definitions>>,
    keywords: Vec<Box<[Keyword]>>,
    /// This estimates the memory that the schema takes once its patterns are compiled.
    pub bytes: usize,
}

impl Schema {
    fn shared_keywords(&self) -> &[Box<[Keyword]>] {
        self.shared.as_ref().map_or(&[], |it| &it.schema.keywords)
    }

    /// Returns the subschema for `name` in the schema's own `properties`, without following `$ref` or `allOf`.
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
        let shared = self.shared_keywords();
        shared.get(id.0).unwrap_or_else(|| &self.keywords[id.0 - shared.len()])
    }
}

/// A compiled keyword. Keywords that depend on each other share one variant.
pub enum Keyword {
    /// This variant represents the schema `false`.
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
