//! Reads the resources of one file.

use std::{
    collections::HashSet,
    fs::File,
    io::{self, Read},
    os::fd::AsFd,
    path::Path,
    sync::Arc,
};

use serde_json::Value;

use super::{FileError, ForeignResource, fingerprint};
use crate::api::{
    FieldPath, Kind, Lines, Location, Object, Origin, read_document,
    yaml::{self, Dialect, Document},
};

const MAX_FILE_BYTES: u64 = 32 << 20;
/// The work that is allowed for an API grows with its size, so YAML aliases must not multiply that size without limit.
const MAX_API_EXPANSION: usize = 16;

pub fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

/// Reads a text file, which must be in UTF-8 or UTF-16 and within the size limit. The path `-` is the standard input.
pub fn read_text(path: &Path) -> Result<String, FileError> {
    let fault = |line, message| FileError { place: Location { file: path.into(), line }, message };
    let mut bytes = Vec::new();
    let opened = if is_standard_input(path) {
        io::stdin().as_fd().try_clone_to_owned().map(File::from)
    } else {
        File::open(path)
    };
    let file = opened.and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes));
    if file.map_err(|error| FileError::from_io(path, &error))? as u64 > MAX_FILE_BYTES {
        return Err(fault(
            None,
            format!("the file is larger than the limit of {} MiB; split it", MAX_FILE_BYTES >> 20),
        ));
    }
    decode(&bytes)
        .map_err(|line| fault(Some(line), "the file is not UTF-8 or UTF-16 text; save the file as UTF-8".to_owned()))
}

/// The resources in a text.
#[derive(Clone, Default)]
pub struct Contents {
    pub objects: Vec<Arc<Object>>,
    pub foreign: Vec<ForeignResource>,
}

/// Parses a file's text, or some of its documents. It also returns the number of values in the text.
pub fn parse(path: &Arc<Path>, text: &str) -> Result<(Contents, usize), FileError> {
    let fault = |line, message| FileError { place: Location { file: path.clone(), line }, message };
    let documents: Vec<ParsedResources> =
        yaml::parse(text, Dialect::Kubectl).map_err(|error| fault(error.line, error.message))?;

    let values = documents.iter().map(|it| it.values).sum();
    let foreign = documents.iter().flat_map(|it| &it.foreign).map(|(resource, line)| ForeignResource {
        place: Some(Location { file: path.clone(), line: *line }),
        ..resource.clone()
    });
    let foreign = foreign.collect();
    let (mut objects, mut source, mut api_bytes) = (Vec::new(), None, 0);
    for parsed in documents.into_iter().flat_map(|parsed| parsed.objects) {
        let mut object = parsed.map_err(|(line, message)| fault(line, message))?;
        object.origin.file = Some(path.clone());
        if object.key().kind == Kind::Api {
            api_bytes += object.content.len();
            if api_bytes > MAX_API_EXPANSION * text.len() {
                let message = format!(
                    "YAML aliases repeat the file's APIs past the limit of {MAX_API_EXPANSION} times the file's size; \
                     write them out"
                );
                return Err(fault(None, message));
            }
            let source = source.get_or_insert_with(|| text.lines().collect::<Vec<_>>());
            let opens_block =
                |line: &u32| source.get((*line as usize).wrapping_sub(1)).is_some_and(|it| it.contains(": |"));
            object.origin.document_after = object.origin.lines.of(&"spec.spec".into()).filter(opens_block);
        }
        objects.push(Arc::new(object));
    }
    Ok((Contents { objects, foreign }, values))
}

/// Guesses which resources a file that cannot be parsed may hold, by collecting the word after each `name`.
pub fn names_in(path: &Path) -> HashSet<String> {
    let mut bytes = Vec::new();
    _ = File::open(path).and_then(|file| file.take(MAX_FILE_BYTES).read_to_end(&mut bytes));
    // Without its zero bytes, ASCII text in UTF-16 reads as plain ASCII.
    bytes.retain(|byte| *byte != 0);
    let words =
        || bytes.split(|byte| !byte.is_ascii_alphanumeric() && !b"-.".contains(byte)).filter(|word| !word.is_empty());
    let names = words().zip(words().skip(1)).filter(|(key, _)| *key == b"name");
    names.map(|(_, name)| String::from_utf8_lossy(name).into_owned()).collect()
}

/// Decodes the bytes as text. The error is the number of the first line that cannot be decoded.
fn decode(bytes: &[u8]) -> Result<String, u32> {
    // Without a byte order mark, UTF-16 is recognised by the zero byte in its first character, which is ASCII.
    let encoding = match bytes {
        [0, 1..=0x7f, ..] => encoding_rs::UTF_16BE,
        [1..=0x7f, 0, ..] => encoding_rs::UTF_16LE,
        _ => encoding_rs::UTF_8,
    };
    let (text, _, is_malformed) = encoding.decode(bytes);
    if is_malformed {
        let readable = text.split(char::REPLACEMENT_CHARACTER).next().unwrap_or_default();
        return Err(u32::try_from(readable.matches('\n').count() + 1).unwrap_or(u32::MAX));
    }
    // Concatenating files leaves their byte order marks at the start of lines.
    Ok(text.replace("\n\u{feff}", "\n"))
}

/// The resources of one YAML document.
#[derive(Default)]
struct ParsedResources {
    /// An entry that is not a valid resource has its line and an error message instead.
    objects: Vec<Result<Object, (Option<u32>, String)>>,
    /// Each foreign resource comes with its line.
    foreign: Vec<(ForeignResource, Option<u32>)>,
    values: usize,
}

impl From<Document> for ParsedResources {
    fn from(document: Document) -> Self {
        let mut parsed = Self { values: document.lines.count(), ..Self::default() };
        parsed.add(&document.value, document.lines);
        parsed
    }
}

impl ParsedResources {
    fn add(&mut self, value: &Value, lines: Lines) {
        let is_list = value["kind"].as_str().is_some_and(|kind| kind.ends_with("List"));
        let (items, at) = match (value, &value["items"]) {
            (Value::Array(items), _) => (items, FieldPath::default()),
            (_, Value::Array(items)) if is_list => (items, "items".into()),
            _ => {
                let object = read_document(value, Origin { lines: lines.clone(), ..Origin::default() });
                return match object {
                    Ok(Some(mut object)) => {
                        object.origin.omits_namespace = object.key().kind.has_namespace()
                            && value["metadata"]["namespace"].as_str().is_none_or(str::is_empty);
                        object.origin.annotations_hash = fingerprint::of_annotations(value);
                        self.objects.push(Ok(object))
                    }
                    Ok(None) => self
                        .foreign
                        .extend(ForeignResource::read(value).map(|it| (it, lines.of(&FieldPath::default())))),
                    Err(error) => {
                        self.objects.push(Err((lines.of(&error.field), format!("{}: {}", error.field, error.message))))
                    }
                };
            }
        };
        items.iter().enumerate().for_each(|(index, item)| self.add(item, lines.within(&at.index(index))));
    }
}
