//! Bundles an OpenAPI document and the files that it refers to into one document. Schemas may be recursive, so they
//! move into the document's own schema section. Everything else is copied to where it is used.

use std::{
    collections::{BTreeMap, VecDeque},
    path::{Path, PathBuf},
};

use anyhow::{Context as _, anyhow, bail, ensure};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};

use super::{
    MAX_EXPANDED_BYTES,
    references::{self, Context, Reference},
    weight,
};
use crate::{common::text::quoted, files};

const MAX_NESTING: usize = 32;
/// This limits the depth at which content is inlined, so that the bundled document can still be parsed.
const MAX_DEPTH: usize = 64;

/// The files that have been read, or that failed to be read, keyed by their canonical paths.
#[derive(Default)]
pub struct Sources(BTreeMap<PathBuf, Option<(String, Value)>>);

impl Sources {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.0.keys()
    }

    /// Reads a file once, and returns its canonical path, its text and its parsed content.
    pub fn read(&mut self, path: &Path) -> anyhow::Result<(PathBuf, &str, &Value)> {
        ensure!(
            !path.to_string_lossy().contains("://"),
            "{} is a URL, and fleetgate does not fetch URLs; download the document, and name the file",
            path.display()
        );
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (text, value) = match self.0.entry(real.clone()).or_default() {
            Some(read) => read,
            unread => {
                let text = files::read_text(path).map_err(|error| anyhow!("{error}"))?;
                let document =
                    super::parse_fragment(&text).map_err(|problem| anyhow!("{}: {problem}", path.display()))?;
                unread.insert((text, document.value))
            }
        };
        Ok((real, text, value))
    }
}

pub fn bundle(path: &Path, sources: &mut Sources) -> anyhow::Result<Value> {
    let (main, _, root) = sources.read(path)?;
    let root = root.clone();
    ensure!(
        root.is_object(),
        "{}: this file is not an OpenAPI document; name one that has `openapi:` or `swagger:`",
        path.display()
    );
    let schema_section = if root.get("swagger").is_some() { "/definitions" } else { "/components/schemas" };
    let mut bundler = Bundler {
        sources,
        main: main.clone(),
        root,
        schema_section,
        hoisted: BTreeMap::new(),
        pending: VecDeque::new(),
        bytes: 0,
    };
    bundler.enqueue(references::find(&bundler.root, Context::Object), "", &main, 0);
    while let Some(pending) = bundler.pending.pop_front() {
        let (target, file) = (quoted(&pending.reference.target), pending.file.display().to_string());
        bundler.inline(pending).with_context(|| format!("{file}: cannot inline {target}"))?;
    }
    Ok(bundler.root)
}

struct Pending {
    reference: Reference,
    /// The reference was written in this file.
    file: PathBuf,
    nesting: usize,
}

struct Bundler<'a> {
    sources: &'a mut Sources,
    main: PathBuf,
    root: Value,
    /// This is the JSON pointer of the section in which the document keeps its schemas.
    schema_section: &'static str,
    /// This maps each moved schema's original file and pointer to its pointer in the bundled document.
    hoisted: BTreeMap<(PathBuf, String), String>,
    pending: VecDeque<Pending>,
    bytes: usize,
}

impl Bundler<'_> {
    /// Queues references to be inlined. Schemas come last, since the schema section may itself be in another file.
    fn enqueue(&mut self, found: Vec<Reference>, base: &str, file: &Path, nesting: usize) {
        for reference in found.into_iter().filter(|it| file != self.main || !it.target.starts_with('#')) {
            let reference = Reference { pointer: format!("{base}{}", reference.pointer), ..reference };
            let pending = Pending { reference, file: file.to_owned(), nesting };
            if pending.reference.context == Context::Schema {
                self.pending.push_back(pending)
            } else {
                self.pending.push_front(pending)
            }
        }
    }

    fn inline(&mut self, Pending { reference, file, nesting }: Pending) -> anyhow::Result<()> {
        let (location, fragment) = reference.target.split_once('#').unwrap_or((&reference.target, ""));
        ensure!(
            !location.contains("://"),
            "fleetgate does not fetch URLs; download the document, and refer to the file"
        );
        let [location, pointer] =
            [location, fragment].map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
        let path = if location.is_empty() { file } else { file.with_file_name(location) };
        let (file, _, content) = self.sources.read(&path)?;
        if file == self.main {
            self.redirect(&reference.pointer, fragment);
            return Ok(());
        }
        let key = (file, pointer);
        if let Some(known) = self.hoisted.get(&key).filter(|_| reference.context == Context::Schema).cloned() {
            self.redirect(&reference.pointer, &known);
            return Ok(());
        }
        let Some(content) = content.pointer(&key.1).cloned() else {
            bail!("the referenced file has nothing at that JSON pointer; correct the reference")
        };
        self.bytes += weight(&content);
        ensure!(
            self.bytes < MAX_EXPANDED_BYTES,
            "the bundled document would exceed {} MiB; split the API",
            MAX_EXPANDED_BYTES >> 20
        );
        ensure!(
            nesting < MAX_NESTING && reference.pointer.matches('/').count() < MAX_DEPTH,
            "the references form a loop or are nested too deeply, and only schemas may be recursive; break the loop"
        );
        let mut place = reference.pointer;
        if reference.context == Context::Schema {
            let name = self.add_schema(&key)?;
            self.redirect(&place, &name);
            self.hoisted.insert(key.clone(), name.clone());
            place = name;
        }
        let nesting = if reference.context == Context::Schema { 0 } else { nesting + 1 };
        self.enqueue(references::find(&content, reference.context), &place, &key.0, nesting);
        let Some(holder) = self.root.pointer_mut(&place) else { return Ok(()) };
        // Fields that are written next to the `$ref`, such as `x-kusk` on a path, are kept.
        let siblings = std::mem::replace(holder, content);
        if let (Value::Object(fields), Value::Object(siblings)) = (holder, siblings) {
            for (key, value) in siblings.into_iter().filter(|(key, _)| key != "$ref") {
                let is_free = !fields.contains_key(&key) || key == "summary" || key == "description";
                ensure!(
                    is_free,
                    "both the referenced object and the object with the `$ref` have {}; keep one",
                    quoted(&key)
                );
                fields.insert(key, value);
            }
        }
        Ok(())
    }

    fn redirect(&mut self, holder: &str, pointer: &str) {
        if let Some(Value::Object(holder)) = self.root.pointer_mut(holder) {
            holder.insert("$ref".into(), format!("#{pointer}").into());
        }
    }

    /// Adds an empty schema and returns its pointer. It is named after the last segment of the original pointer, or
    /// else after the file.
    fn add_schema(&mut self, (file, pointer): &(PathBuf, String)) -> anyhow::Result<String> {
        let stem = pointer
            .rsplit_once('/')
            .map_or_else(|| file.file_stem().unwrap_or_default().to_string_lossy(), |(_, last)| last.into());
        let stem = stem.replace(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c), "_");
        let mut schemas = self.root.as_object_mut();
        for key in self.schema_section.split('/').skip(1) {
            schemas = schemas.and_then(|fields| fields.entry(key).or_insert_with(|| json!({})).as_object_mut());
        }
        let schemas = schemas.with_context(|| format!("`#{}` is not a mapping; correct it", self.schema_section))?;
        let mut names = [stem.clone()].into_iter().chain((2..).map(|n| format!("{stem}_{n}")));
        let name = names.find(|name| !schemas.contains_key(name)).unwrap_or_default();
        schemas.insert(name.clone(), json!({}));
        Ok(format!("{}/{name}", self.schema_section))
    }
}
