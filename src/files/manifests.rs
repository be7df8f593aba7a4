//! Reads files and directories once, for the commands that need no server.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{
    FileError, ForeignResource,
    catalog::Catalog,
    documents::Documents,
    read::{is_standard_input, read_text},
    walk,
};
use crate::{
    api::{Event, Object},
    common::parallel,
};

/// The content of one file. A command keeps it, because a pipe can be read only once.
pub struct Text {
    pub file: Arc<Path>,
    pub content: String,
}

/// Reads the manifests under these paths. A file that is named directly is included whatever its extension is.
pub fn read_all(paths: &[PathBuf]) -> (Vec<Text>, Vec<FileError>) {
    let mut errors = Vec::new();
    let mut files = Vec::<Arc<Path>>::new();
    for path in paths {
        if path.is_dir() && !is_standard_input(path) {
            let listing = walk::list(path, |_| {});
            errors.extend(listing.errors.into_iter().chain(listing.dangling));
            files.extend(listing.files.into_keys());
        } else {
            files.push(path.as_path().into());
        }
    }
    let mut texts = Vec::new();
    for file in once_each(files, |it| it) {
        match read_text(&file) {
            Ok(content) => texts.push(Text { file, content }),
            Err(error) => errors.push(error),
        }
    }
    (texts, errors)
}

/// Keeps the first item of each file, so that naming both a file and its directory defines no resource twice.
fn once_each<T>(items: impl IntoIterator<Item = T>, file_of: impl Fn(&T) -> &Path) -> Vec<T> {
    let mut by_file = BTreeMap::new();
    for item in items {
        let file = file_of(&item);
        by_file.entry(file.canonicalize().unwrap_or_else(|_| file.to_owned())).or_insert(item);
    }
    by_file.into_values().collect()
}

#[derive(Default)]
pub struct Manifests {
    pub objects: Vec<Arc<Object>>,
    pub foreign: Vec<ForeignResource>,
    pub errors: Vec<FileError>,
}

impl Manifests {
    /// Parses the texts, and puts each resource that names no namespace into `namespace`.
    pub fn parse<'a>(texts: impl IntoIterator<Item = &'a Text>, namespace: &str) -> Self {
        let (mut all, mut catalog, namespace) = (Self::default(), Catalog::default(), Arc::<str>::from(namespace));
        let parse = |text: &'a Text| (Documents::default().parse(&text.file, &text.content), &text.file);
        for (outcome, file) in parallel::map(once_each(texts, |it| &it.file), 2, parse) {
            match outcome {
                Ok(mut contents) => {
                    for object in contents.objects.iter_mut().filter(|it| it.origin.omits_namespace) {
                        Arc::make_mut(object).rank.key.name.namespace = namespace.clone();
                    }
                    catalog.set_file(file, contents.objects);
                    all.foreign.extend(contents.foreign);
                }
                Err(error) => all.errors.push(error),
            }
        }
        for resource in all.foreign.iter_mut().filter(|it| it.name.namespace.is_empty()) {
            resource.name.namespace = namespace.clone();
        }
        let written = |event| if let Event::Put(object) = event { Some(object) } else { None };
        all.objects = catalog.take_edits().into_iter().filter_map(written).collect();
        all
    }

    /// Adds the errors of the files that could not be read.
    pub fn with_errors(mut self, errors: impl IntoIterator<Item = FileError>) -> Self {
        self.errors.extend(errors);
        self.errors.sort();
        self.errors.dedup();
        self
    }
}

/// Reads and parses files and directories, as `serve --dir` would.
pub fn load(paths: &[PathBuf]) -> (Vec<Event>, Vec<FileError>) {
    let (texts, errors) = read_all(paths);
    let Manifests { objects, errors, .. } = Manifests::parse(&texts, "default").with_errors(errors);
    (objects.into_iter().map(Event::Put).collect(), errors)
}
