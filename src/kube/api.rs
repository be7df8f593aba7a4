//! Requests to the API server, each with a deadline. Objects stay plain JSON, so that one which
//! fits no type of ours cannot spoil a whole list.

use std::time::Duration;

use futures_util::{Stream, StreamExt};
use kube::{
    Client,
    api::{
        DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions, WatchEvent, WatchParams,
    },
    core::{Request, request},
};
use serde::{Deserialize, de::DeserializeOwned};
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
    /// 0 if the server did not answer.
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
    /// Null in an empty list of metadata.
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
}

impl Collection {
    pub fn new(client: &Client, api_version: &'static str, plural: &'static str) -> Self {
        Self { client: client.clone(), api_version, plural, namespace: None, labels: None, fields: None }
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
        let text = tokio::time::timeout(timeout, sending)
            .await
            .map_err(|_| ApiError::unanswered("no answer came in time"))??;
        // The cause is left out, since it could quote a Secret.
        serde_json::from_str(&text).map_err(|_| ApiError::unanswered("the answer cannot be decoded"))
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

    /// `token` is empty for the first page.
    pub async fn page(&self, token: &str) -> Reply<Page> {
        self.send(self.request().list(&self.list_params(token)), PAGE_TIMEOUT).await
    }

    pub async fn page_of_metadata(&self, token: &str) -> Reply<Page> {
        self.send(self.request().list_metadata(&self.list_params(token)), PAGE_TIMEOUT).await
    }

    /// The caller must set the deadline.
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
        let request = self.request().watch(&params, from).map_err(ApiError::unanswered)?;
        Ok(self.client.request_events(request).await?.map(|event| Ok(event?)))
    }

    pub async fn get(&self, name: &str) -> Reply<Option<Value>> {
        absent_if_not_found(self.send(self.request().get(name, &GetParams::default()), REQUEST_TIMEOUT).await)
    }

    pub async fn create(&self, object: &Value) -> Reply<Value> {
        self.send(self.request().create(&post_params(), object.to_string().into()), REQUEST_TIMEOUT).await
    }

    pub async fn create_under(&self, name: &str, subresource: &str, object: &Value) -> Reply<Value> {
        let request = self.request().create_subresource(subresource, name, &post_params(), object.to_string().into());
        self.send(request, REQUEST_TIMEOUT).await
    }

    /// Fails with a conflict unless the object still has the resource version that it states.
    pub async fn replace(&self, name: &str, object: &Value) -> Reply<Value> {
        self.send(self.request().replace(name, &post_params(), object.to_string().into()), REQUEST_TIMEOUT).await
    }

    /// Server-side apply. With `force`, it takes fields from other managers.
    pub async fn apply(&self, name: &str, object: &Value, force: bool) -> Reply<Value> {
        let params = PatchParams { force, ..patch_params() };
        self.send(self.request().patch(name, &params, &Patch::Apply(object)), REQUEST_TIMEOUT).await
    }

    /// A merge patch. If it states a resource version or a uid, the object must still have it.
    pub async fn merge(&self, name: &str, patch: &Value) -> Reply<Value> {
        self.send(self.request().patch(name, &patch_params(), &Patch::Merge(patch)), REQUEST_TIMEOUT).await
    }

    /// For an object that may be too odd to parse, so the answer is left as text.
    pub async fn merge_raw(&self, name: &str, subresource: Option<&str>, patch: &Value) -> Reply<Box<RawValue>> {
        let (params, patch) = (patch_params(), Patch::Merge(patch));
        let request = match subresource {
            Some(subresource) => self.request().patch_subresource(subresource, name, &params, &patch),
            None => self.request().patch(name, &params, &patch),
        };
        self.send(request, REQUEST_TIMEOUT).await
    }

    /// With `version`, only if the object is still at that resource version.
    pub async fn delete(&self, name: &str, version: Option<&str>) -> Reply<()> {
        let preconditions =
            version.map(|version| Preconditions { resource_version: Some(version.to_owned()), uid: None });
        let request = self.request().delete(name, &DeleteParams { preconditions, ..DeleteParams::default() });
        absent_if_not_found(self.send::<Value>(request, REQUEST_TIMEOUT).await).map(drop)
    }
}

fn post_params() -> PostParams {
    PostParams { field_manager: Some(NAME.to_owned()), ..PostParams::default() }
}

fn patch_params() -> PatchParams {
    PatchParams::apply(NAME)
}

pub fn absent_if_not_found<T>(reply: Reply<T>) -> Reply<Option<T>> {
    match reply {
        Err(error) if error.code == NOT_FOUND => Ok(None),
        other => other.map(Some),
    }
}

/// Doubling waits between the tries of something that fails.
#[derive(Default)]
pub struct Backoff {
    failures: u32,
}

impl Backoff {
    pub fn next(&mut self) -> Duration {
        const FIRST: Duration = Duration::from_millis(200);
        const LONGEST: Duration = Duration::from_secs(5);
        self.failures = self.failures.saturating_add(1);
        LONGEST.min(FIRST * 2u32.pow(self.failures.min(8) - 1))
    }

    /// Whether the failure just counted is the first in a row, and so worth logging.
    pub fn is_new(&self) -> bool {
        self.failures == 1
    }
}

/// Of the chart's Service, our field manager, and the start of what else we name.
pub const NAME: &str = "fleetgate";
