//! The structure that a schema expects of a value. Parameters and form fields arrive as text, and their shape tells the
//! validator how to parse them.

use std::collections::HashSet;

use super::{Assertion, Checker, Json, Keyword, SchemaId, Type};
use crate::common::budget::Exhausted;

pub struct Shape<'a> {
    /// These schemas are written for the value. There are several if the enclosing value has alternatives.
    roots: Vec<SchemaId>,
    /// These are the `items` and `properties` keywords of the roots, and of every schema that they include through
    /// `$ref`, `allOf` and similar keywords.
    keywords: Vec<&'a Keyword>,
    types: Vec<Type>,
    pub is_binary: bool,
}

impl<'a> Shape<'a> {
    pub fn new(roots: impl IntoIterator<Item = SchemaId>, checker: &Checker<'a>) -> Result<Self, Exhausted> {
        let (schema, roots) = (checker.schema, Vec::from_iter(roots));
        let (mut seen, mut pending, mut keywords, mut types) = (HashSet::new(), roots.clone(), Vec::new(), Vec::new());
        let mut is_binary = false;
        while let Some(id) = pending.pop() {
            let own = if seen.insert(id) { &schema[id] } else { &[] };
            checker.budget.spend(4 + own.len())?;
            let has_type = matches!(own.first(), Some(Keyword::Assertion(Assertion::Type(_))));
            for keyword in own {
                match keyword {
                    Keyword::Assertion(Assertion::Type(written)) => types.extend(written),
                    Keyword::Assertion(Assertion::Enum(values)) if !has_type => types.extend(&values.types),
                    Keyword::Assertion(Assertion::Binary) => is_binary = true,
                    Keyword::Assertion(Assertion::Required { .. }) if !has_type => types.push(Type::Object),
                    Keyword::Items { .. } if !has_type => types.push(Type::Array),
                    Keyword::Properties(_) if !has_type => types.push(Type::Object),
                    Keyword::Ref(id) => pending.push(*id),
                    Keyword::AllOf(ids) | Keyword::AnyOf(ids) | Keyword::OneOf(ids) => pending.extend(ids),
                    Keyword::DependentSchemas(ids) => pending.extend(ids.values()),
                    Keyword::If { condition, then, otherwise } => {
                        pending.extend(then.iter().chain(otherwise));
                        // `nullable` is translated to an `if` that tests for null.
                        if let [Keyword::Assertion(Assertion::Type(tested))] = &schema[*condition] {
                            types.extend(tested.iter().filter(|it| **it == Type::Null));
                        }
                    }
                    _ => {}
                }
            }
            keywords.extend(own.iter().filter(|it| matches!(it, Keyword::Items { .. } | Keyword::Properties(_))));
        }
        Ok(Self { roots, keywords, is_binary, types: Type::ALL.into_iter().filter(|it| types.contains(it)).collect() })
    }

    /// Tells whether the schemas name this type, or imply it.
    pub fn allows(&self, kind: Type) -> bool {
        self.types.contains(&kind)
    }

    pub fn is_untyped(&self) -> bool {
        self.types.is_empty()
    }

    pub fn allows_scalar(&self) -> bool {
        self.is_untyped() || self.types.iter().any(|it| !matches!(it, Type::Array | Type::Object | Type::Null))
    }

    pub fn allows_other_than_array(&self) -> bool {
        self.types != [Type::Array]
    }

    /// Returns the number of steps that [`Self::prefix_len`] and [`Self::is_free_form`] take.
    pub fn steps(&self) -> usize {
        1 + self.keywords.len()
    }

    pub fn accepts(&self, value: &Json, checker: &mut Checker) -> Result<bool, Exhausted> {
        for root in &self.roots {
            if checker.is_valid(*root, value)? {
                return Ok(true);
            }
        }
        Ok(self.roots.is_empty())
    }

    /// Returns the index from which all items have the same shape.
    pub fn prefix_len(&self) -> usize {
        let lengths =
            self.keywords.iter().map(|it| if let Keyword::Items { prefix, .. } = it { prefix.len() } else { 0 });
        lengths.max().unwrap_or(0)
    }

    pub fn item(&self, index: usize, checker: &Checker<'a>) -> Result<Self, Exhausted> {
        checker.budget.spend(self.keywords.len())?;
        let schemas = self.keywords.iter().filter_map(|keyword| match keyword {
            Keyword::Items { prefix, rest } => prefix.get(index).copied().or(*rest),
            _ => None,
        });
        Self::new(schemas, checker)
    }

    pub fn property(&self, name: &str, checker: &mut Checker<'a>) -> Result<Self, Exhausted> {
        checker.budget.spend(self.keywords.len())?;
        let mut schemas = Vec::new();
        for keyword in &self.keywords {
            let Keyword::Properties(properties) = keyword else { continue };
            let declared = properties.declared(name, checker.budget, &mut checker.matcher)?;
            schemas.extend(properties.additional.filter(|_| declared.is_empty()).into_iter().chain(declared));
        }
        Self::new(schemas, checker)
    }

    /// Tells whether `properties` or `patternProperties` has an entry for the name.
    pub fn declares(&self, name: &str, checker: &mut Checker) -> Result<bool, Exhausted> {
        checker.budget.spend(1 + self.keywords.len())?;
        for keyword in &self.keywords {
            let Keyword::Properties(properties) = keyword else { continue };
            if !properties.declared(name, checker.budget, &mut checker.matcher)?.is_empty() {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Tells whether the object is meant to have properties that it does not declare.
    pub fn is_free_form(&self, checker: &Checker) -> bool {
        let all =
            || self.keywords.iter().filter_map(|it| if let Keyword::Properties(it) = it { Some(it) } else { None });
        all().all(|it| it.named.is_empty() && it.patterns.is_empty())
            || all().filter_map(|it| it.additional).any(|id| !matches!(checker.schema[id], [Keyword::False]))
    }
}
