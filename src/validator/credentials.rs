//! Checks passwords and API keys for Envoy, over ext_authz. Like validation, it keeps no state that matters: Envoy
//! sends a table of hashes whenever this process does not know that table's version.

use std::{collections::HashMap, sync::Arc, time::Duration};

use base64::{Engine, engine::general_purpose::STANDARD_PAD_INDIFFERENT as BASE64};
use envoy_types::pb::{
    envoy::{
        config::core::v3::{HeaderValue, HeaderValueOption, header_value_option::HeaderAppendAction},
        service::auth::v3::{
            self as auth, CheckResponse, DeniedHttpResponse, OkHttpResponse,
            authorization_server::{Authorization, AuthorizationServer},
            check_response::HttpResponse,
        },
        r#type::v3::HttpStatus,
    },
    google::{
        protobuf::{Struct, Value, value::Kind},
        rpc,
    },
};
use moka::future::Cache;
use tokio::sync::{Mutex, Semaphore};
use tonic::{Code, Status};

use super::password;
use crate::ir::{
    SecretBytes,
    credential_table::{
        CHECKED_KEY, CheckRequest, CredentialTable, REQUEST_METADATA, TABLE_HEADER, VERSION_LEN, VERSION_METADATA,
        key_digest,
    },
};

const MAX_MESSAGE_BYTES: usize = 16 << 20;
const MAX_TABLE_BYTES: u64 = 64 << 20;
/// `htpasswd` takes no longer password.
const MAX_PASSWORD_LEN: usize = 255;
const MAX_REMEMBERED_PASSWORDS: u64 = 100_000;
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
/// A password that has not had its turn after this time gets 503.
const MAX_WAIT: Duration = Duration::from_secs(5);

/// The root key opens the tables of Envoys that have no identity.
pub fn service(root_key: Option<SecretBytes>) -> AuthorizationServer<Checker> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let checker = Checker {
        root_key,
        tables: Cache::builder().max_capacity(MAX_TABLE_BYTES).weigher(|_, table: &Arc<Table>| table.bytes).build(),
        verified: Cache::builder().max_capacity(MAX_REMEMBERED_PASSWORDS).time_to_idle(REMEMBERED_FOR).build(),
        hashing: Arc::new(Semaphore::new((cores / 2).clamp(1, 4))),
    };
    AuthorizationServer::new(checker).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

struct Table {
    content: CredentialTable,
    bytes: u32,
    /// Only one password of a table waits for [`Checker::hashing`], so guesses at one table hardly delay the others.
    turn: Mutex<()>,
}

pub struct Checker {
    root_key: Option<SecretBytes>,
    tables: Cache<String, Arc<Table>>,
    /// The key is a digest of a hash and a password. A user who has passed once does not wait behind guesses.
    verified: Cache<String, bool>,
    hashing: Arc<Semaphore>,
}

struct Overloaded;

#[tonic::async_trait]
impl Authorization for Checker {
    /// If the call ends in an error, Envoy answers 503.
    async fn check(&self, call: tonic::Request<auth::CheckRequest>) -> Result<tonic::Response<CheckResponse>, Status> {
        let (metadata, _, message) = call.into_parts();
        let entry = |name| metadata.get(name).and_then(|it| it.to_str().ok());
        let asked = entry(REQUEST_METADATA).and_then(|it| serde_json::from_str::<CheckRequest>(it).ok());
        let (Some(asked), Some(version)) = (asked, entry(VERSION_METADATA)) else {
            return Err(Status::invalid_argument("the call does not say what to check"));
        };
        let headers = message.attributes.and_then(|it| it.request?.http).map(|it| it.headers).unwrap_or_default();
        let Some(table) = self.table(version, &headers).await? else {
            return Ok(tonic::Response::new(allowed(
                OkHttpResponse::default(),
                [(CHECKED_KEY, Kind::BoolValue(false))],
            )));
        };
        let presented = headers.get(&asked.header).map_or("", |it| it.trim());
        Ok(tonic::Response::new(match self.client(&table, &asked.header, presented).await {
            Ok(Some(client)) => passed(&asked, client),
            Ok(None) => {
                let challenge = asked
                    .realm
                    .map(|realm| header("www-authenticate", &format!("Basic realm=\"{realm}\", charset=\"UTF-8\"")));
                denied(401, "the credentials are missing or wrong", challenge)
            }
            Err(Overloaded) => denied(503, "too many passwords are being checked", Some(header("retry-after", "5"))),
        }))
    }
}

impl Checker {
    /// Returns `None` if the version is unknown and the call has come without its table.
    async fn table(&self, version: &str, headers: &HashMap<String, String>) -> Result<Option<Arc<Table>>, Status> {
        let Some(encoded) = headers.get(TABLE_HEADER) else { return Ok(self.tables.get(version).await) };
        let decoding = async {
            let content = CredentialTable::decode(encoded, self.root_key.as_ref())?;
            Some(Arc::new(Table { content, bytes: encoded.len().try_into().unwrap_or(u32::MAX), turn: Mutex::new(()) }))
        };
        let own_version = encoded.get(..VERSION_LEN).unwrap_or_default();
        let table = self.tables.optionally_get_with_by_ref(own_version, decoding).await;
        table.map(Some).ok_or_else(|| {
            Status::invalid_argument(
                "the table of credentials cannot be read; an Envoy with a sidecar needs an identity",
            )
        })
    }

    /// Returns the name of the client whose credentials these are.
    async fn client(&self, table: &Table, header: &str, presented: &str) -> Result<Option<String>, Overloaded> {
        let after_scheme = |scheme: &str| {
            presented.split_once(' ').filter(|it| it.0.eq_ignore_ascii_case(scheme)).map(|it| it.1.trim())
        };
        let users = match &table.content {
            CredentialTable::ApiKeys(clients) => {
                let key = after_scheme("Bearer").filter(|_| header == "authorization").unwrap_or(presented);
                return Ok(clients.get(&key_digest(key.as_bytes())).cloned());
            }
            CredentialTable::Passwords(users) => users,
        };
        let pair = after_scheme("Basic").and_then(|it| BASE64.decode(it).ok()).unwrap_or_default();
        let Some(colon) = pair.iter().position(|it| *it == b':').filter(|it| pair.len() - it <= MAX_PASSWORD_LEN + 1)
        else {
            return Ok(None);
        };
        let user = str::from_utf8(&pair[..colon]).ok().and_then(|it| users.get_key_value(it));
        // An unknown user costs the same work, so that the time of the answer does not show who is known.
        let Some((_, hash)) = user.or(users.first_key_value()) else { return Ok(None) };
        let verifying = self.verify(table, pair[colon + 1..].to_vec(), hash.clone());
        let is_right =
            self.verified.try_get_with(key_digest(&[hash.as_bytes(), b" ", &pair].concat()), verifying).await;
        let is_right = is_right.map_err(|_| Overloaded)?;
        Ok(user.filter(|_| is_right).map(|(name, _)| name.clone()))
    }

    async fn verify(&self, table: &Table, password: Vec<u8>, hash: String) -> Result<bool, Overloaded> {
        let waiting = async { (table.turn.lock().await, self.hashing.clone().acquire_owned().await) };
        let (_turn, permit) = tokio::time::timeout(MAX_WAIT, waiting).await.map_err(|_| Overloaded)?;
        // The task holds the permit, since it runs on even if the client leaves.
        let hashing = tokio::task::spawn_blocking(move || (password::matches(&password, &hash), drop(permit)).0);
        hashing.await.map_err(|_| Overloaded)
    }
}

fn header(name: &str, value: &str) -> HeaderValueOption {
    HeaderValueOption {
        header: Some(HeaderValue { key: name.to_owned(), value: value.to_owned(), ..Default::default() }),
        append_action: HeaderAppendAction::OverwriteIfExistsOrAdd.into(),
        ..Default::default()
    }
}

fn passed(asked: &CheckRequest, client: String) -> CheckResponse {
    let response = OkHttpResponse {
        headers: asked.client_header.iter().map(|name| header(name, &client)).collect(),
        headers_to_remove: vec![TABLE_HEADER.to_owned()],
        ..Default::default()
    };
    allowed(response, [(CHECKED_KEY, Kind::BoolValue(true)), (&asked.client_key, Kind::StringValue(client))])
}

fn allowed<'a>(response: OkHttpResponse, metadata: impl IntoIterator<Item = (&'a str, Kind)>) -> CheckResponse {
    let fields = metadata.into_iter().map(|(key, kind)| (key.to_owned(), Value { kind: Some(kind) })).collect();
    CheckResponse {
        status: Some(rpc::Status::default()),
        dynamic_metadata: Some(Struct { fields }),
        http_response: Some(HttpResponse::OkResponse(response)),
    }
}

fn denied(status: i32, body: &str, more: Option<HeaderValueOption>) -> CheckResponse {
    let response = DeniedHttpResponse {
        status: Some(HttpStatus { code: status }),
        headers: Vec::from_iter(more),
        body: body.to_owned(),
    };
    CheckResponse {
        status: Some(rpc::Status { code: Code::PermissionDenied.into(), ..Default::default() }),
        dynamic_metadata: None,
        http_response: Some(HttpResponse::DeniedResponse(response)),
    }
}
