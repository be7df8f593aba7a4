//! Keeps the segments of the store of revisions in fleetgate's namespace: certificates in Secrets, and all else in
//! ControllerRevisions. Every replica watches them, and only the leader writes.

use std::sync::Arc;

use anyhow::Context as _;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};
use tokio::sync::{mpsc, oneshot};

use super::{
    api::Collection,
    client::{DEFAULT_INSTALL_NAMESPACE, connect},
    context::Context,
    decode::PartialObject,
    reflect::{Presence, Reflector, WatchBatch},
};
use crate::{
    common::Name,
    control::{Recorder, Segments},
    revision::Segment,
};

const LABEL: &str = "fleetgate.dev/revisions";
const SECRET_ENTRY: &str = "segment.json";

pub struct ClusterStore {
    revisions: Collection,
    secrets: Collection,
}

impl ClusterStore {
    pub(super) fn new(client: &kube::Client, namespace: &str) -> Self {
        let of_kind = |version, plural| Collection::new(client, version, plural).within(namespace).labelled(LABEL);
        Self { revisions: of_kind("apps/v1", "controllerrevisions"), secrets: of_kind("v1", "secrets") }
    }

    /// Reads the revisions, but not the certificates, with the permissions of the user who runs the command.
    pub async fn read(namespace: Option<&str>) -> anyhow::Result<(Self, Recorder)> {
        let (client, recorder) = (connect().await?, Recorder::default());
        let usual = [client.default_namespace(), DEFAULT_INSTALL_NAMESPACE];
        for namespace in namespace.map_or(usual.to_vec(), |given| vec![given]) {
            let (store, mut token) = (Self::new(&client, namespace), String::new());
            loop {
                let page = store.revisions.page(&token).await.with_context(|| {
                    format!("cannot list the ControllerRevisions of namespace `{namespace}`; pass --namespace")
                })?;
                page.items
                    .iter()
                    .flatten()
                    .for_each(|it| _ = recorder.read(&PartialObject::of(it).metadata.name, &text_of(it, false)));
                token = page.metadata.r#continue;
                if token.is_empty() {
                    break;
                }
            }
            if recorder.store().names().next().is_some() {
                return Ok((store, recorder));
            }
        }
        anyhow::bail!("the cluster has no revisions of fleetgate's; pass its namespace with --namespace")
    }

    fn collection(&self, name: &str) -> &Collection {
        if Segment::is_private_name(name) { &self.secrets } else { &self.revisions }
    }
}

impl Segments for ClusterStore {
    async fn write(&self, Segment { name, text, is_private, .. }: &Segment) -> Result<(), String> {
        let metadata = json!({"name": **name, "labels": {LABEL: "true"}});
        let object = if *is_private {
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "immutable": true, "data": {SECRET_ENTRY: BASE64_STANDARD.encode(text)}})
        } else {
            let data = serde_json::from_str::<Value>(text).unwrap_or_default();
            json!({"apiVersion": "apps/v1", "kind": "ControllerRevision", "metadata": metadata, "revision": 1, "data": data})
        };
        self.collection(name).apply(name, &object, true).await.map(drop).map_err(|it| it.message)
    }

    async fn delete(&self, name: &str) -> Result<(), String> {
        self.collection(name).delete(name, None).await.map_err(|it| it.message)
    }
}

fn text_of(object: &RawValue, is_secret: bool) -> Vec<u8> {
    #[derive(Deserialize)]
    struct WithData<'a> {
        #[serde(borrow)]
        data: &'a RawValue,
    }
    let data = serde_json::from_str::<WithData>(object.get()).map_or("", |it| it.data.get());
    if !is_secret {
        return data.into();
    }
    let entries = serde_json::from_str::<Value>(data).unwrap_or_default();
    entries[SECRET_ENTRY].as_str().and_then(|it| BASE64_STANDARD.decode(it).ok()).unwrap_or_default()
}

/// Follows the store until its future is dropped. `listed` is told once all of it has been read.
pub async fn follow(context: Arc<Context>, listed: oneshot::Sender<()>) -> anyhow::Result<()> {
    let (sender, mut batches) = mpsc::channel::<WatchBatch<(Name, Option<Vec<u8>>)>>(4);
    let ClusterStore { revisions, secrets } = ClusterStore::new(&context.client, &context.namespace);
    let reflector = |collection, is_secret| {
        let convert = move |name, raw: Option<&RawValue>| Some((name, raw.map(|it| text_of(it, is_secret))));
        // A role from before the store existed must not keep a replica from serving.
        Reflector {
            collection,
            timeout: context.settings.watch_timeout,
            last_response: None,
            presence: Presence::Optional,
            convert,
            sender: sender.clone(),
        }
        .run()
    };
    let reading = async {
        let (mut unlisted, mut listed, recorder) = (2, Some(listed), &context.control.recorder);
        while let Some(batch) = batches.recv().await {
            for (name, text) in batch.changes {
                match text {
                    Some(text) if tokio::task::block_in_place(|| recorder.read(&name.name, &text)) => {
                        context.control.request_batch()
                    }
                    Some(_) => {}
                    None => recorder.forget(&name.name),
                }
            }
            unlisted -= usize::from(batch.is_first_list);
            _ = listed.take_if(|_| unlisted == 0).map(|it| it.send(()));
        }
    };
    tokio::join!(reflector(revisions, false), reflector(secrets, true), reading);
    anyhow::bail!("the watch of the revisions stopped")
}
