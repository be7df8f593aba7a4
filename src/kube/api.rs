//! Sends requests to the API server, each with a deadline.
//!
//! Where the kind of an object is known, the caller uses `kube::Api` and passes its request to
//! [`with_default_timeout`]. [`Collection`] is for the kinds that are chosen at run time. It leaves the objects of a
//! list or a watch as JSON text, because `kube::Api` would parse them whole, and then one object that is nested too
//! deeply would fail the whole list.

use std::{fmt::Debug, time::Duration};

use futures_util::{Stream, StreamExt};
use kube::{
    Api, Client,
    api::{
        DeleteParams, GetParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions, WatchEvent,
        WatchParams,
    },
    core::{Request, request},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::{Value, value::RawValue};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const PAGE_TIMEOUT: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 500;

pub const FORBIDDEN: u16 = 403;
pub const NOT_FOUND: u16 = 404;
pub const CONFLICT: u16 = 409;
pub const GONE: u16 = 410;
pub const INVALID: u16 = 422;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    /// The code is the HTTP status, or 0 if the API server did not answer.
    pub code: u16,
    pub message: String,
}

impl ApiError {
    pub fn unanswered(message: impl ToString) -> Self {
        Self { code: 0, message: message.to_string() }
    }
}

impl From<kube::Error> for ApiError {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { code: status.code, message: status.message },
            other => Self::unanswered(anyhow::Error::from(other).root_cause()),
        }
    }
}

pub type Reply<T> = Result<T, ApiError>;

#[derive(Deserialize)]
pub struct Page {
    pub metadata: PageMetadata,
    /// The API server sends null for the items of an empty metadata-only list.
    pub items: Option<Vec<Box<RawValue>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PageMetadata {
    pub resource_version: String,
    pub r#continue: String,
}

/// The objects of one kind, in one namespace or in all.
#[derive(Clone)]
pub struct Collection {
    client: Client,
    api_version: &'static str,
    pub plural: &'static str,
    namespace: Option<String>,
    labels: Option<String>,
    fields: Option<String>,
    /// Lists and watches return only the metadata of the objects.
    is_metadata_only: bool,
}

impl Collection {
    pub fn new(client: &Client, api_version: &'static str, plural: &'static str) -> Self {
        Self {
            client: client.clone(),
            api_version,
            plural,
            namespace: None,
            labels: None,
            fields: None,
            is_metadata_only: false,
        }
    }

    pub fn within(&self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.to_owned()), ..self.clone() }
    }

    pub fn labelled(self, selector: &str) -> Self {
        Self { labels: Some(selector.to_owned()), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { fields: Some(format!("metadata.name={name}")), ..self }
    }

    pub fn metadata_only(self) -> Self {
        Self { is_metadata_only: true, ..self }
    }

    fn request(&self) -> Request {
        let root = if self.api_version.contains('/') { "apis" } else { "api" };
        let scope = self.namespace.as_ref().map(|namespace| format!("/namespaces/{namespace}")).unwrap_or_default();
        Request::new(format!("/{root}/{}{scope}/{}", self.api_version, self.plural))
    }

    async fn send<T: DeserializeOwned>(
        &self,
        request: Result<axum::http::Request<Vec<u8>>, request::Error>,
        timeout: Duration,
    ) -> Reply<T> {
        let sending = self.client.request_text(request.map_err(ApiError::unanswered)?);
        let text = with_timeout(timeout, sending).await?;
        // The parser's error is left out, because it could quote a Secret.
        serde_json::from_str(&text).map_err(|_| ApiError::unanswered("the API server's response cannot be decoded"))
    }

    fn list_params(&self, token: &str) -> ListParams {
        ListParams {
            label_selector: self.labels.clone(),
            field_selector: self.fields.clone(),
            limit: Some(PAGE_SIZE),
            continue_token: Some(token.to_owned()).filter(|token| !token.is_empty()),
            ..ListParams::default()
        }
    }

    /// Lists one page. `token` is the continue token, which is empty for the first page.
    pub async fn page(&self, token: &str) -> Reply<Page> {
        if self.is_metadata_only {
            return self.page_of_metadata(token).await;
        }
        self.send(self.request().list(&self.list_params(token)), PAGE_TIMEOUT).await
    }

    pub async fn page_of_metadata(&self, token: &str) -> Reply<Page> {
        self.send(self.request().list_metadata(&self.list_params(token)), PAGE_TIMEOUT).await
    }

    /// Starts a watch from a resource version. The caller must enforce the deadline.
    pub async fn watch(
        &self,
        from: &str,
        timeout: Duration,
    ) -> Reply<impl Stream<Item = Reply<WatchEvent<Box<RawValue>>>> + use<>> {
        let params = WatchParams {
            label_selector: self.labels.clone(),
            field_selector: self.fields.clone(),
            timeout: timeout.as_secs().try_into().ok(),
            ..WatchParams::default()
        };
        let watch = if self.is_metadata_only { Request::watch_metadata } else { Request::watch };
        let request = watch(&self.request(), &params, from).map_err(ApiError::unanswered)?;
        Ok(self.client.request_events(request).await?.map(|event| Ok(event?)))
    }

    /// Tells whether the API server is known not to serve the collection's group. Any user may ask that.
    pub async fn lacks_its_group(&self) -> bool {
        let listing = with_default_timeout(self.client.list_api_group_resources(self.api_version)).await;
        listing.is_err_and(|error| error.code == NOT_FOUND)
    }

    pub async fn get(&self, name: &str) -> Reply<Option<Value>> {
        absent_if_not_found(self.send(self.request().get(name, &GetParams::default()), REQUEST_TIMEOUT).await)
    }

    /// Sends a server-side apply. With `force`, it takes over fields from other field managers.
    pub async fn apply(&self, name: &str, object: &Value, force: bool) -> Reply<Value> {
        let params = PatchParams { force, ..patch_params() };
        self.send(self.request().patch(name, &params, &Patch::Apply(object)), REQUEST_TIMEOUT).await
    }

    /// Sends a JSON merge patch. If the patch states a resource version or a UID, the object must still have it.
    pub async fn merge(&self, name: &str, patch: &Value) -> Reply<Value> {
        self.send(self.request().patch(name, &patch_params(), &Patch::Merge(patch)), REQUEST_TIMEOUT).await
    }

    /// Sends a JSON merge patch and returns the response as text, for an object that may be impossible to parse.
    pub async fn merge_raw(&self, name: &str, subresource: Option<&str>, patch: &Value) -> Reply<Box<RawValue>> {
        let (params, patch) = (patch_params(), Patch::Merge(patch));
        let request = match subresource {
            Some(subresource) => self.request().patch_subresource(subresource, name, &params, &patch),
            None => self.request().patch(name, &params, &patch),
        };
        self.send(request, REQUEST_TIMEOUT).await
    }

    /// Deletes an object. If `version` is given, the object must still be at that resource version.
    pub async fn delete(&self, name: &str, version: Option<&str>) -> Reply<()> {
        let preconditions =
            version.map(|version| Preconditions { resource_version: Some(version.to_owned()), uid: None });
        let request = self.request().delete(name, &DeleteParams { preconditions, ..DeleteParams::default() });
        absent_if_not_found(self.send::<Value>(request, REQUEST_TIMEOUT).await).map(drop)
    }
}

pub fn post_params() -> PostParams {
    PostParams { field_manager: Some(NAME.to_owned()), ..PostParams::default() }
}

pub fn patch_params() -> PatchParams {
    PatchParams::apply(NAME)
}

pub fn absent_if_not_found<T>(reply: Reply<T>) -> Reply<Option<T>> {
    match reply {
        Err(error) if error.code == NOT_FOUND => Ok(None),
        other => other.map(Some),
    }
}

/// This name is used for the Helm chart's Service, for the field manager, and as the prefix of other objects' names.
pub const NAME: &str = "fleetgate";

/// Runs a request of `kube::Api` with the default timeout.
pub async fn with_default_timeout<T>(request: impl Future<Output = kube::Result<T>>) -> Reply<T> {
    with_timeout(REQUEST_TIMEOUT, request).await
}

pub async fn with_timeout<T>(timeout: Duration, request: impl Future<Output = kube::Result<T>>) -> Reply<T> {
    Ok(tokio::time::timeout(timeout, request)
        .await
        .map_err(|_| ApiError::unanswered("no answer came in time from the API server"))??)
}

pub fn named(name: &str) -> ObjectMeta {
    ObjectMeta { name: Some(name.to_owned()), ..ObjectMeta::default() }
}

/// Sends a server-side apply that takes over the object's fields from any other field manager.
pub async fn force_apply<K: Clone + Debug + DeserializeOwned + Serialize>(
    api: &Api<K>,
    name: &str,
    object: &K,
) -> Reply<K> {
    with_default_timeout(api.patch(name, &patch_params().force(), &Patch::Apply(object))).await
}

/// Returns the metadata of an object that carries a record of fleetgate's in an annotation, and is found by a label.
pub fn record_metadata(name: &str, label: &str, annotation: &str, record: String) -> ObjectMeta {
    let one = |key: &str, value| Some([(key.to_owned(), value)].into());
    ObjectMeta { labels: one(label, "true".to_owned()), annotations: one(annotation, record), ..named(name) }
}
