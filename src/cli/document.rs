//! This module serves a bare OpenAPI document for `fleetgate dev`.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use serde_json::{Map, Value, json};
use tracing::error;

use super::generate::{EditArgs, Manifest};
use crate::{
    api::{Event, Kind, Origin, options::KEY},
    control::Control,
    openapi::{self, METHODS, bundle::Sources},
};

const NAME: &str = "dev";
const POLL_PERIOD: Duration = Duration::from_millis(200);

/// Serves the document, and reloads it when its files change. Only a failure of the first load is returned.
pub async fn follow(control: Arc<Control>, path: PathBuf, edits: EditArgs, port: u16) -> anyhow::Result<()> {
    let spec = json!({"service": {"ports": [{"port": port, "targetPort": port}]}, "accesslog": {"format": "text"}});
    let fleet = Event::Put(Arc::new(Manifest::new(Kind::EnvoyFleet, NAME, spec).object(Origin::default())?));
    loop {
        let (mut sources, start) = (Sources::default(), SystemTime::now());
        match tokio::task::block_in_place(|| api(&path, &edits, &mut sources)) {
            Ok(api) => {
                _ = tokio::task::block_in_place(|| control.apply(vec![fleet.clone(), api], |_| Default::default()))
            }
            Err(error) if control.is_loaded() => {
                error!("{error:#}. The last version that could be read is still served")
            }
            Err(error) => return Err(error),
        }
        let stamps =
            || -> Vec<_> { sources.paths().map(|path| fs::metadata(path).and_then(|it| it.modified()).ok()).collect() };
        let read = stamps();
        let was_written_meanwhile = read.iter().flatten().any(|written| (start..SystemTime::now()).contains(written));
        while stamps() == read && !was_written_meanwhile {
            tokio::time::sleep(POLL_PERIOD).await;
        }
        // An editor may still be writing.
        tokio::time::sleep(POLL_PERIOD).await;
    }
}

fn api(path: &Path, edits: &EditArgs, sources: &mut Sources) -> anyhow::Result<Event> {
    let mut document = edits.load(path, None, sources)?;
    mock_where_no_upstream(&mut document);
    let manifest = Manifest::new(Kind::Api, NAME, json!({"spec": document.to_string()}));
    Ok(Event::Put(Arc::new(manifest.object(Origin { file: Some(path.into()), ..Origin::default() })?)))
}

fn has_destination(level: &Value) -> bool {
    let mut keys = openapi::entries(&level[KEY]).map(|(key, _)| key.to_ascii_lowercase());
    keys.any(|key| matches!(key.as_str(), "upstream" | "upstreams" | "redirect"))
}

fn mock_where_no_upstream(document: &mut Value) {
    if has_destination(document) {
        return;
    }
    let items = document.get_mut("paths").and_then(Value::as_object_mut).into_iter().flat_map(Map::values_mut);
    for item in items.filter(|item| !has_destination(item)) {
        if item["$ref"].is_string() {
            mock(item);
        }
        let operations = item.as_object_mut().into_iter().flatten().filter(|(key, _)| METHODS.contains(&key.as_str()));
        operations.filter(|(_, operation)| !has_destination(operation)).for_each(|(_, operation)| mock(operation));
    }
}

fn mock(level: &mut Value) {
    let options = level.as_object_mut().map(|fields| fields.entry(KEY).or_insert(Value::Null));
    options
        .into_iter()
        .filter(|it| it.is_null() || it.is_object())
        .for_each(|it| it["mocking"] = json!({"enabled": true}));
}
