//! Reads a large file document by document, so that an edit parses only the documents that it changes, and a first read uses
//! every core. The outcome is always that of parsing the file whole, which is done in any case of doubt.

use std::{collections::HashMap, path::Path, sync::Arc};

use xxhash_rust::xxh3::xxh3_128;

use super::{
    FileError,
    read::{Contents, parse, read_text},
};
use crate::{
    api::{
        Object,
        yaml::{MAX_DOCUMENTS, MAX_NODES},
    },
    common::parallel,
};

/// A smaller file is parsed in a few milliseconds, which is not worth the memory for its documents.
const LARGE_FILE_BYTES: usize = 128 << 10;
/// The limit on what aliases may expand to applies to a whole file. This much text cannot reach it.
const MAX_BYTES_WITH_ANCHORS: usize = 32 << 10;
const WORTH_THREADS: usize = 64;

#[derive(Clone)]
struct Parsed {
    lines_before: u32,
    values: usize,
    contents: Contents,
}

impl Parsed {
    /// Notes that the document now follows this many lines of its file.
    fn move_below(&mut self, lines: u32) {
        self.contents.objects.shrink_to_fit();
        self.contents.objects.iter_mut().for_each(|it| Arc::make_mut(it).origin.move_below(lines));
        let of_foreign = self.contents.foreign.iter_mut().filter_map(|it| it.place.as_mut()?.line.as_mut());
        of_foreign.for_each(|line| *line = *line - self.lines_before + lines);
        self.lines_before = lines;
    }
}

/// The documents that one file had when it was last read, by the hash of their text.
#[derive(Default)]
pub struct Documents(HashMap<u128, Parsed>);

impl Documents {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A resource whose text and place are unchanged is returned as the same `Arc` as before.
    pub fn read(&mut self, path: &Arc<Path>) -> Result<Vec<Arc<Object>>, FileError> {
        Ok(self.parse(path, &read_text(path)?)?.objects)
    }

    pub fn parse(&mut self, path: &Arc<Path>, text: &str) -> Result<Contents, FileError> {
        if let Some(contents) = (text.len() >= LARGE_FILE_BYTES).then(|| self.parse_each(path, text)).flatten() {
            return Ok(contents);
        }
        let (contents, _) = parse(path, text)?;
        *self = Self::default();
        Ok(contents)
    }

    fn parse_each(&mut self, path: &Arc<Path>, text: &str) -> Option<Contents> {
        let parse_one = |(lines_before, text): (u32, &str)| {
            let hash = xxh3_128(text.as_bytes());
            let mut parsed = match self.0.get(&hash) {
                Some(known) if known.lines_before == lines_before => return Some((hash, known.clone())),
                Some(known) => known.clone(),
                None => {
                    parse(path, text).map(|(contents, values)| Parsed { lines_before: 0, values, contents }).ok()?
                }
            };
            parsed.move_below(lines_before);
            Some((hash, parsed))
        };
        let documents = split(text).filter(|it| (2..=MAX_DOCUMENTS).contains(&it.len()))?;
        let parsed: Vec<_> = parallel::map(documents, WORTH_THREADS, parse_one).into_iter().collect::<Option<_>>()?;
        // The parser counts keys too, and allows two events for each node.
        if 4 * parsed.iter().map(|(_, it)| it.values).sum::<usize>() > MAX_NODES {
            return None;
        }
        let objects = parsed.iter().flat_map(|(_, it)| it.contents.objects.iter().cloned()).collect();
        let foreign = parsed.iter().flat_map(|(_, it)| it.contents.foreign.iter().cloned()).collect();
        self.0 = parsed.into_iter().collect();
        Some(Contents { objects, foreign })
    }
}

/// Returns each document with the number of lines before it, unless the documents may depend on each other. YAML allows
/// `---` at the start of a line nowhere else, not even within quotes.
fn split(text: &str) -> Option<Vec<(u32, &str)>> {
    let bytes = text.as_bytes();
    let has_directive = text.starts_with('%') || text.contains("\n%");
    let has_lone_return = memchr::memchr_iter(b'\r', bytes).any(|at| bytes.get(at + 1) != Some(&b'\n'));
    let markers =
        memchr::memmem::find_iter(bytes, "\n---").filter(|at| bytes.get(at + 4).is_none_or(u8::is_ascii_whitespace));
    let (mut documents, mut start, mut lines) = (Vec::new(), 0, 0);
    for end in markers.map(|at| at + 1).chain([text.len()]).take(MAX_DOCUMENTS + 1) {
        documents.push((u32::try_from(lines).ok()?, &text[start..end]));
        (lines, start) = (lines + memchr::memchr_iter(b'\n', &bytes[start..end]).count(), end);
    }
    let with_anchors: usize =
        documents.iter().filter(|(_, it)| may_have_anchor(it.as_bytes())).map(|(_, it)| it.len()).sum();
    (!has_directive && !has_lone_return && with_anchors <= MAX_BYTES_WITH_ANCHORS).then_some(documents)
}

fn may_have_anchor(text: &[u8]) -> bool {
    memchr::memchr_iter(b'&', text).any(|at| {
        !text[..at].last().is_some_and(u8::is_ascii_alphanumeric)
            && !text.get(at + 1).is_none_or(u8::is_ascii_whitespace)
    })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;

    use super::*;
    use crate::api::FieldPath;

    const PIECES: [&str; 14] = [
        "---\n",
        "--- # note\n",
        "---x: 1\n",
        "...\n",
        "# note\n",
        "\n",
        "\r\n",
        "\r",
        "a: &x 1\n",
        "b: *x\n",
        "c: \"open\n",
        "%YAML 1.2\n",
        "---\napiVersion: v1\nkind: Service\nmetadata: {name: twice}\n",
        "---\napiVersion: gateway.kusk.io/v1alpha1\nkind: API\nmetadata: {name: a}\nspec:\n  spec: |\n    paths: {}\n",
    ];

    fn service(number: usize) -> String {
        format!(
            "---\napiVersion: v1\nkind: Service\nmetadata:\n  name: s{number}\n# {}\nspec: {{}}\n",
            "x".repeat(LARGE_FILE_BYTES / 8)
        )
    }

    fn summary(object: &Object) -> impl PartialEq + std::fmt::Debug + use<> {
        let origin = &object.origin;
        (
            object.key().clone(),
            object.fingerprint,
            origin.start(),
            origin.lines.of(&FieldPath::from("spec")),
            origin.document_after,
        )
    }

    proptest! {
        #![proptest_config(crate::testing::seeded(40))]
        #[test]
        fn each_read_equals_a_parse_of_the_whole_file(edits in prop::collection::vec(prop::collection::vec((0..9usize, 0..PIECES.len()), 0..3), 4)) {
            let (file, mut documents) = (tempfile::NamedTempFile::new().unwrap(), Documents::default());
            let path = Arc::from(file.path());
            for insertions in edits {
                let mut pieces: Vec<_> = (0..9).map(service).collect();
                insertions.into_iter().for_each(|(at, piece)| pieces.insert(at, PIECES[piece].to_owned()));
                fs::write(&path, pieces.concat()).unwrap();
                let whole = parse(&path, &pieces.concat()).map(|(all, _)| Vec::from_iter(all.objects.iter().map(|it| summary(it))));
                prop_assert_eq!(documents.read(&path).map(|all| Vec::from_iter(all.iter().map(|it| summary(it)))), whole);
            }
        }
    }

    #[test]
    fn an_edit_parses_only_its_own_document() {
        let (file, mut documents) = (tempfile::NamedTempFile::new().unwrap(), Documents::default());
        let mut read =
            |text: String| fs::write(&file, text).map(|()| documents.read(&file.path().into()).unwrap()).unwrap();
        let text: String = (0..9).map(service).collect();
        let (before, after) = (read(text.clone()), read(text.replace("s4", "t4")));
        assert_eq!(before.iter().zip(&after).filter(|(old, new)| !Arc::ptr_eq(old, new)).count(), 1);
    }
}
