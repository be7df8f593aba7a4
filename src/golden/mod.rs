//! The golden tests give each folder of `tests/golden` to the engine, and compare the result with the files beside it.
//! `tests/golden/README.md` describes a folder and tells how to rewrite those files.

mod certificates;
mod envoy;
mod verdicts;

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use serde::Deserialize;
use serde_json::Value;

use crate::{
    api::{Event, yaml},
    compile::Platform,
    engine::{Engine, FeatureGates, OperatorNamespaces, Options},
    files, inspect,
};

/// A case's `options.yaml` sets the flags of `serve`, the Envoy that connects, and how much is written out.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
struct CaseOptions {
    kubernetes: bool,
    operator_namespaces: Option<BTreeSet<String>>,
    reverse_tunnel: bool,
    older_envoy: bool,
    versions_only: bool,
}

struct Case {
    engine: Engine,
    options: CaseOptions,
}

impl Case {
    fn load(folder: &Path) -> Self {
        let if_present = |name| Some(folder.join(name)).filter(|file| file.exists());
        let options: CaseOptions = if_present("options.yaml")
            .map(|file| serde_saphyr::from_str(&fs::read_to_string(file).unwrap()).unwrap())
            .unwrap_or_default();
        let mut engine = Engine::new(Options {
            platform: if options.kubernetes { Platform::Kubernetes } else { Platform::Files },
            has_sidecars: options.kubernetes,
            trust: OperatorNamespaces(options.operator_namespaces.clone()),
            gates: FeatureGates { reverse_tunnel: options.reverse_tunnel },
            ..Options::default()
        });
        engine.apply(certificates::secrets().into_iter().chain(events_of(folder.join("manifests.yaml"))));
        if let Some(edit) = if_present("edit.yaml") {
            engine.apply(events_of(edit));
        }
        Self { engine, options }
    }
}

fn events_of(file: PathBuf) -> Vec<Event> {
    let (events, errors) = files::load(&[file]);
    assert_eq!(errors, []);
    events
}

/// Removes the fields that are false, zero or empty, as protobuf's own JSON does, so that a file shows only what is set.
fn without_defaults(value: Value) -> Value {
    let is_default = |value: &Value| match value {
        Value::Null => true,
        Value::Bool(flag) => !flag,
        Value::Number(number) => number.as_u64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
    };
    match value {
        Value::Array(items) => items.into_iter().map(without_defaults).collect(),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(name, value)| (name, without_defaults(value)));
            fields.filter(|(_, value)| !is_default(value)).collect()
        }
        other => other,
    }
}

#[test]
fn each_case_gives_its_golden_files() {
    let defaults = Case::load(Path::new("tests/golden/defaults"));
    let defaults = envoy::Defaults::new(&envoy::resources(&defaults.engine, false));
    insta::glob!("../../tests/golden", "*/manifests.yaml", |manifests| {
        let folder = manifests.parent().unwrap();
        let Case { engine, options } = Case::load(folder);
        let mut resources = envoy::resources(&engine, options.older_envoy);
        if !folder.ends_with("defaults") {
            defaults.abbreviate(&mut resources);
        }
        let mut outputs = vec![("verdicts", without_defaults(verdicts::verdicts(&engine)))];
        if options.versions_only {
            envoy::keep_only_versions(&mut resources);
        } else {
            outputs.push(("routing", without_defaults(serde_json::to_value(inspect::config_dump(&engine)).unwrap())));
        }
        outputs.push(("envoy", resources));

        let mut settings = insta::Settings::clone_current();
        settings.set_snapshot_path(folder);
        settings.set_prepend_module_to_snapshot(false);
        settings.set_omit_expression(true);
        settings.remove_snapshot_suffix();
        settings.remove_input_file();
        settings.bind(|| {
            for (name, output) in outputs {
                let text = yaml::write(&output).unwrap().replace(&format!("{}/", folder.display()), "");
                insta::assert_snapshot!(name, text);
            }
        });
    });
}
