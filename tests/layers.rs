//! Holds the source to its layers. Imports point one way between folders, and no files import each other in a circle.
//! docs/architecture.md gives each folder's job.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{Item, UseTree, Visibility, visit::Visit};

/// Each folder of `src/` may import `common`, and the folders that are listed with it.
const LAYERS: &[(&str, &[&str])] = &[
    ("common", &[]),
    ("api", &[]),
    ("ir", &[]),
    ("revision", &["api"]),
    ("rollout", &["ir", "revision"]),
    ("snapshot", &[]),
    ("traffic", &["ir"]),
    ("json_schema", &[]),
    ("pem", &["ir"]),
    ("files", &["api"]),
    ("openapi", &["api", "files", "json_schema"]),
    ("compile", &["api", "ir", "openapi", "pem"]),
    ("engine", &["api", "compile", "ir", "pem", "revision"]),
    ("render", &["ir", "pem", "snapshot"]),
    ("validator", &["ir", "json_schema"]),
    ("identity", &["compile", "engine", "ir", "pem"]),
    ("xds", &["identity", "rollout", "snapshot", "traffic"]),
    ("inspect", &["api", "compile", "engine", "files", "ir", "render"]),
    (
        "control",
        &[
            "api", "compile", "engine", "files", "identity", "ir", "pem", "render", "revision", "rollout", "snapshot",
            "xds",
        ],
    ),
    (
        "admin",
        &["api", "control", "engine", "identity", "inspect", "ir", "render", "revision", "snapshot", "traffic", "xds"],
    ),
    ("server", &["admin", "control", "identity", "render", "validator", "xds"]),
    (
        "kube",
        &[
            "api", "compile", "control", "engine", "files", "identity", "ir", "pem", "render", "revision", "server",
            "snapshot", "xds",
        ],
    ),
];

/// Nothing but the crate's root imports this folder, and it may import any other.
const TOP: &str = "cli";

type ItemPath = Vec<String>;

#[derive(Default)]
struct Module {
    /// These are the names that the module defines itself.
    defined: BTreeSet<String>,
    /// Each name that a `use` brings in has the path that it was written with.
    imported: BTreeMap<String, ItemPath>,
    globs: Vec<ItemPath>,
    /// The module depends on these paths. A `pub use` is no dependency, since it only passes a name on.
    used: Vec<ItemPath>,
}

impl Module {
    fn add_use(&mut self, tree: &UseTree, mut path: ItemPath, is_reexport: bool) {
        let (ident, name) = match tree {
            UseTree::Path(step) => {
                return self.add_use(&step.tree, [path, vec![step.ident.to_string()]].concat(), is_reexport);
            }
            UseTree::Group(group) => {
                return group.items.iter().for_each(|it| self.add_use(it, path.clone(), is_reexport));
            }
            UseTree::Glob(_) => {
                let is_ours = ["crate", "self", "super"].contains(&path[0].as_str());
                return self.globs.extend(is_ours.then_some(path));
            }
            UseTree::Name(it) => (&it.ident, None),
            UseTree::Rename(it) => (&it.ident, Some(it.rename.to_string())),
        };
        path.extend((ident != "self").then(|| ident.to_string()));
        self.used.extend((!is_reexport).then(|| path.clone()));
        self.imported.insert(name.unwrap_or_else(|| path.last().unwrap().clone()), path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&item.tree, Vec::new(), !matches!(item.vis, Visibility::Inherited));
    }

    fn visit_visibility(&mut self, _: &Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        self.used.push(path.segments.iter().map(|it| it.ident.to_string()).collect());
        syn::visit::visit_path(self, path);
    }
}

#[derive(Default)]
struct Source(BTreeMap<ItemPath, Module>);

impl Source {
    fn read() -> Self {
        let mut source = Self::default();
        source.add(Path::new("src/lib.rs"), Vec::new());
        source
    }

    fn add(&mut self, file: &Path, path: ItemPath) {
        let mut module = Module::default();
        for item in syn::parse_file(&fs::read_to_string(file).unwrap()).unwrap().items {
            let defined = match &item {
                // Only tests and fuzz targets are behind a `cfg`, and they may use anything.
                Item::Mod(it) if it.attrs.iter().any(|it| it.path().is_ident("cfg")) => continue,
                Item::Mod(it) if it.content.is_none() => {
                    let name = it.ident.to_string();
                    let files = [format!("{name}.rs"), format!("{name}/mod.rs")].map(|it| file.with_file_name(it));
                    self.add(files.iter().find(|it| it.exists()).unwrap(), [path.clone(), vec![name]].concat());
                    None
                }
                Item::Const(it) => Some(&it.ident),
                Item::Enum(it) => Some(&it.ident),
                Item::Fn(it) => Some(&it.sig.ident),
                Item::Struct(it) => Some(&it.ident),
                Item::Trait(it) => Some(&it.ident),
                Item::Type(it) => Some(&it.ident),
                _ => None,
            };
            module.defined.extend(defined.map(ToString::to_string));
            module.visit_item(&item);
        }
        self.0.insert(path, module);
    }

    /// Gives the module that defines what `path` names, as it is written in `from`. Other crates give `None`.
    fn resolve(&self, from: &[String], path: &[String]) -> Option<ItemPath> {
        let Some((first, rest)) = path.split_first() else { return Some(from.to_vec()) };
        let (module, child) = (&self.0[from], [from, std::slice::from_ref(first)].concat());
        match first.as_str() {
            "crate" => self.resolve(&[], rest),
            "self" => self.resolve(from, rest),
            "super" => self.resolve(&from[..from.len() - 1], rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            _ if module.defined.contains(first) => Some(from.to_vec()),
            _ => match module.imported.get(first) {
                Some(target) if target[0] == *first => None,
                Some(target) => self.resolve(from, &[target, rest].concat()),
                None => {
                    let mut globbed = module.globs.iter().filter_map(|glob| self.resolve(from, glob));
                    globbed.find(|it| self.0[it].defined.contains(first))
                }
            },
        }
    }

    fn imports(&self) -> BTreeMap<&ItemPath, BTreeSet<ItemPath>> {
        let imports_of = |(path, module): (&ItemPath, &Module)| {
            // A lone lower-case name is a variable or a function, even if a child module has that name too.
            let used = module.used.iter().filter(|it| it.len() > 1 || module.imported.contains_key(&it[0]));
            used.filter_map(|it| self.resolve(path, it)).filter(|it| it != path && !it.is_empty()).collect()
        };
        self.0.iter().map(|entry| (entry.0, imports_of(entry))).collect()
    }
}

#[test]
fn each_folder_imports_only_the_folders_below_it() {
    let source = Source::read();
    let mut found = BTreeMap::<_, BTreeSet<_>>::new();
    for (module, imports) in
        source.imports().into_iter().filter(|(module, _)| module.first().is_some_and(|it| it != TOP))
    {
        let others = imports.iter().map(|it| it[0].clone()).filter(|it| *it != module[0] && it != "common");
        found.entry(module[0].as_str()).or_default().extend(others);
    }
    let allowed = LAYERS.iter().map(|(folder, below)| (*folder, below.iter().map(ToString::to_string).collect()));
    assert_eq!(found, allowed.collect());
    for (index, (folder, below)) in LAYERS.iter().enumerate() {
        assert!(
            below.iter().all(|it| LAYERS[..index].iter().any(|(earlier, _)| earlier == it)),
            "{folder} imports a later layer"
        );
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let source = Source::read();
    let mut imports = source.imports();
    // Taking away the files that import nothing, and those that nothing imports, leaves only the circles.
    loop {
        let left = imports.clone();
        imports.retain(|module, own| {
            own.iter().any(|it| left.contains_key(it)) && left.values().any(|it| it.contains(*module))
        });
        if imports.len() == left.len() {
            break;
        }
    }
    assert_eq!(imports.keys().map(|it| it.join("::")).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn src_has_no_loose_files() {
    let entries = fs::read_dir("src").unwrap().map(|entry| entry.unwrap().path());
    let files: BTreeSet<_> = entries.filter(|it| it.is_file()).collect();
    assert_eq!(files, ["src/lib.rs".into(), "src/main.rs".into()].into());
}
