//! The schemas that requests are checked against. Each is translated and checked once for the whole document.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use serde_json::{Value, value::RawValue};
use xxhash_rust::xxh3::xxh3_64;

use super::{
    Document, Node,
    document::place_within,
    entries, items,
    read_only::{Names, ReadOnly},
    translate::{Target, Translator},
};
use crate::{
    api::{FieldPath, Findings},
    json_schema::{Compiler, MAX_PATTERN_STEPS, Problem, pattern::Pattern},
};

/// Nesting is limited because the validator must parse the rules as JSON again, and translating `nullable` adds levels.
const MAX_DEPTH: usize = 100;
/// Shared definitions must fit in one message to the validator, along with an operation's rules.
const MAX_SHARED_BYTES: usize = 4 << 20;

type ByName<'a> = BTreeMap<&'a Arc<str>, &'a RawValue>;

pub struct Schemas<'a> {
    document: &'a Document,
    read_only: ReadOnly<'a>,
    compiler: Compiler<'a>,
    definitions: Definitions<'a>,
    /// The index is that of the definition.
    states: Vec<State>,
    /// This counts the calls of [`Self::translate`].
    operations: usize,
}

#[derive(Default)]
struct State {
    /// An error holds the field path and the cause.
    translation: Option<Result<Translation, (FieldPath, String)>>,
    /// This is the last operation that has reached the definition.
    reached_by: usize,
    /// Some operation needs the definition.
    is_needed: bool,
}

#[derive(Default)]
struct Definitions<'a> {
    all: Vec<Definition<'a>>,
    indexes: HashMap<(*const Value, Names<'a>), usize>,
    names: HashSet<String>,
}

struct Definition<'a> {
    source: Node<'a>,
    read_only: Names<'a>,
    /// A definition gets a name once it is referred to. The name does not depend on the other definitions, so an edit
    /// changes only the rules of the operations that it concerns.
    name: Option<Arc<str>>,
}

struct Translation {
    json: Box<RawValue>,
    references: Vec<usize>,
    patterns: Vec<Arc<Pattern>>,
}

impl<'a> Definitions<'a> {
    fn index(&mut self, schema: &'a Value, read_only: Names<'a>, at: impl FnOnce() -> FieldPath) -> usize {
        *self.indexes.entry((schema, read_only.clone())).or_insert_with(|| {
            self.all.push(Definition { source: Node { value: schema, at: at() }, read_only, name: None });
            self.all.len() - 1
        })
    }

    fn name(&mut self, index: usize, pointer: &str) -> &str {
        let Definition { read_only, name, .. } = &mut self.all[index];
        name.get_or_insert_with(|| {
            let hash = format!("{:016x}", xxh3_64(format!("{pointer}{read_only:?}").as_bytes()));
            let name = if self.names.contains(&hash[..6]) { format!("{hash}{index}") } else { hash[..6].to_owned() };
            self.names.insert(name.clone());
            name.into()
        })
    }
}

impl<'a> Schemas<'a> {
    pub fn new(document: &'a Document) -> Self {
        let (read_only, compiler) = (ReadOnly::new(document), Compiler::new(&document.limits.steps));
        Self { document, read_only, compiler, definitions: Definitions::default(), states: Vec::new(), operations: 0 }
    }

    /// Returns the translations of `roots` in the same order, and the `$defs` that they need. The validator is
    /// guaranteed to be able to compile them.
    pub fn translate(
        &mut self,
        roots: Vec<Node<'a>>,
        operation: &Node,
        findings: &mut Findings,
    ) -> Option<(Vec<&RawValue>, ByName<'_>)> {
        let roots: Vec<_> =
            roots.into_iter().map(|it| self.definitions.index(it.value, Names::new(), || it.at)).collect();
        let (mut pending, mut referred, mut patterns) = (roots.clone(), Vec::new(), HashMap::new());
        self.operations += 1;
        while let Some(index) = pending.pop() {
            self.states.resize_with(self.definitions.all.len(), State::default);
            if std::mem::replace(&mut self.states[index].reached_by, self.operations) == self.operations {
                continue;
            }
            if self.states[index].translation.is_none() {
                self.states[index].translation = Some(self.translate_one(index, findings)?);
            }
            match self.states[index].translation.as_ref()? {
                Ok(translation) => {
                    self.document.charge(4 + translation.references.len() + translation.patterns.len())?;
                    pending.extend(&translation.references);
                    referred.extend(translation.references.iter().copied());
                    patterns.extend(translation.patterns.iter().map(|it| (Arc::as_ptr(it), it.compile_steps)));
                }
                Err((at, message)) => return findings.invalid(at.clone(), message),
            }
        }
        if patterns.values().sum::<usize>() >= MAX_PATTERN_STEPS {
            let message = "the document's schemas exceed the limit on patterns, which is about 1000 short ones; \
                simplify them, or turn `validation` off";
            return findings.invalid(operation.at.clone(), message);
        }
        referred.iter().for_each(|index| self.states[*index].is_needed = true);
        let json = |index: usize| Some(&*self.translation(index)?.json);
        let named = referred.into_iter().map(|index| Some((self.definitions.all[index].name.as_ref()?, json(index)?)));
        Some((roots.into_iter().map(json).collect::<Option<_>>()?, named.collect::<Option<_>>()?))
    }

    fn translation(&self, index: usize) -> Option<&Translation> {
        self.states[index].translation.as_ref()?.as_ref().ok()
    }

    /// Returns every definition that [`Self::translate`] has returned, and whether the validator can take them all at once.
    pub fn needed_definitions(&self) -> (BTreeMap<Arc<str>, Box<str>>, bool) {
        let needed = || {
            let indexes = (0..self.states.len()).filter(|index| self.states[*index].is_needed);
            indexes.filter_map(|index| Some((self.definitions.all[index].name.clone()?, self.translation(index)?)))
        };
        let patterns: HashMap<_, _> =
            needed().flat_map(|(_, it)| &it.patterns).map(|it| (Arc::as_ptr(it), it.compile_steps)).collect();
        let bytes: usize = needed().map(|(name, it)| name.len() + it.json.get().len()).sum();
        let can_be_shared = patterns.values().sum::<usize>() < MAX_PATTERN_STEPS && bytes <= MAX_SHARED_BYTES;
        (needed().map(|(name, it)| (name, it.json.get().into())).collect(), can_be_shared)
    }

    /// Translates and checks one definition. Returns `None` if the document's work budget is exhausted.
    fn translate_one(
        &mut self,
        index: usize,
        findings: &mut Findings,
    ) -> Option<Result<Translation, (FieldPath, String)>> {
        let Self { document, read_only, definitions, .. } = self;
        let Definition { source, read_only: inherited, .. } = &definitions.all[index];
        let (source, inherited, mut references) = (source.clone(), inherited.clone(), Vec::new());
        let refer = &mut |Target { schema, pointer, read_only }| {
            let index = definitions.index(schema, read_only, || document.place_of(&pointer));
            references.push(index);
            format!("#/$defs/{}", definitions.name(index, &pointer))
        };
        let mut translator = Translator { document, read_only, refer, problem: None };
        let Some(translated) = translator.translate(source.value, &inherited) else {
            return translator.problem.map(|message| Err((source.at, message)));
        };
        let checked = match depth(&translated) {
            ..=MAX_DEPTH => self.compiler.check(&translated),
            _ => Err(Problem { pointer: String::new(), message: "it is nested too deeply".to_owned() }),
        };
        for Problem { pointer, message } in self.compiler.warnings.drain(..) {
            findings.warn(place_in_source(&source, &pointer), message);
        }
        references.sort_unstable();
        references.dedup();
        Some(match checked {
            Ok(patterns) => {
                Ok(Translation { json: serde_json::value::to_raw_value(&translated).ok()?, references, patterns })
            }
            Err(Problem { pointer, message }) => Err((
                place_in_source(&source, &pointer),
                format!("this schema cannot be used: {message}; correct it, or turn `validation` off"),
            )),
        })
    }
}

/// Converts a pointer into the translated schema to a field path in the written one. It drops each `else` that the
/// translation of `nullable` added.
fn place_in_source(source: &Node, pointer: &str) -> FieldPath {
    let mut written = String::new();
    for segment in pointer.split('/').skip(1) {
        let longer = format!("{written}/{segment}");
        if segment != "else" || source.value.pointer(&longer).is_some() {
            written = longer;
        }
    }
    place_within(source, &written)
}

fn depth(value: &Value) -> usize {
    1 + entries(value).map(|(_, it)| it).chain(items(value)).map(depth).max().unwrap_or(0)
}
