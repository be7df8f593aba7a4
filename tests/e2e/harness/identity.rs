//! Provides a small identity provider with a JWKS, a token endpoint and an external authorization service.

use std::{
    collections::{BTreeMap, HashMap},
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
};

use axum::{
    Json, Router,
    extract::Request,
    http::StatusCode,
    response::{IntoResponse, Response},
    routing::{get, post},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use parking_lot::Mutex;
use ring::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING as ES256, EcdsaKeyPair, KeyPair},
};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::{Authority, Envoy, authority::serve, manifest::oauth2_at};

/// The provider serves its JWKS at `/keys`. `/token` redeems the code `good` for a client that sends
/// [`Self::client_secret`]. Any other path admits `Authorization: <user>`, refuses `mallory`, and fails for `crash`.
pub struct IdentityProvider {
    pub address: SocketAddr,
    pub url: String,
    pub client_secret: Arc<Mutex<String>>,
    /// `/token` responds with this value.
    pub tokens: Arc<Mutex<Value>>,
    /// The provider records the method and path of each authorization check here.
    pub checks: Arc<Mutex<Vec<String>>>,
    pub key_fetches: Arc<AtomicUsize>,
    /// While this is true, `/keys` answers 503.
    pub is_down: Arc<AtomicBool>,
    key: EcdsaKeyPair,
    task: JoinHandle<()>,
}

impl IdentityProvider {
    pub fn start() -> Self {
        Self::start_at("127.0.0.1", None)
    }

    pub fn start_at(ip: &str, tls: Option<&Authority>) -> Self {
        let random = SystemRandom::new();
        let key =
            EcdsaKeyPair::from_pkcs8(&ES256, EcdsaKeyPair::generate_pkcs8(&ES256, &random).unwrap().as_ref(), &random)
                .unwrap();
        let [x, y] = [1..33, 33..65].map(|range| BASE64.encode(&key.public_key().as_ref()[range]));
        let keys = json!({"keys": [{"kty": "EC", "crv": "P-256", "alg": "ES256", "x": x, "y": y}]});
        let (client_secret, checks) = (Arc::new(Mutex::new("hunter2".to_owned())), Arc::<Mutex<Vec<_>>>::default());
        let tokens = Arc::new(Mutex::new(json!({"access_token": "the-token", "expires_in": 3600})));
        let (secret, seen, issued) = (client_secret.clone(), checks.clone(), tokens.clone());
        let (key_fetches, is_down) = (Arc::<AtomicUsize>::default(), Arc::<AtomicBool>::default());
        let (fetches, down) = (key_fetches.clone(), is_down.clone());
        let router = Router::new()
            .route(
                "/keys",
                get(async move || {
                    fetches.fetch_add(1, SeqCst);
                    if down.load(SeqCst) { Err(StatusCode::SERVICE_UNAVAILABLE) } else { Ok(Json(keys)) }
                }),
            )
            .route("/token", post(async move |form: String| redeem(&form, &secret.lock(), &issued.lock())))
            .fallback(async move |request: Request| {
                seen.lock().push(format!("{} {}", request.method(), request.uri()));
                authorise(request.headers().get("authorization").map(|it| it.to_str().unwrap()))
            });
        let (address, task) = serve(router, &format!("{ip}:0"), tls.map(|authority| (authority, ip)));
        let url = format!("http{}://{address}", if tls.is_some() { "s" } else { "" });
        Self { address, url, client_secret, tokens, checks, key_fetches, is_down, key, task }
    }

    /// Returns an `Authorization` value that holds a signed JWT with `claims`.
    pub fn bearer(&self, claims: Value) -> String {
        let signed = [json!({"alg": "ES256"}), claims].map(|part| BASE64.encode(part.to_string())).join(".");
        format!("Bearer {signed}.{}", BASE64.encode(self.key.sign(&SystemRandom::new(), signed.as_bytes()).unwrap()))
    }

    /// Returns a value for a manifest's `auth` field, as [`Self::custom`] and [`Self::oauth2`] do.
    pub fn jwt(&self) -> String {
        format!("{{jwt: {{providers: [{{name: id, jwks: '{}/keys'}}]}}}}", self.url)
    }

    pub fn custom(&self) -> String {
        format!("{{custom: {{host: {{hostname: '{}', port: {}}}}}}}", self.address.ip(), self.address.port())
    }

    pub fn oauth2(&self, credentials: &str, more: &str) -> String {
        oauth2_at(&self.url, credentials, more)
    }
}

impl Drop for IdentityProvider {
    fn drop(&mut self) {
        self.task.abort();
    }
}

fn redeem(form: &str, secret: &str, tokens: &Value) -> Response {
    let form: HashMap<_, _> = form_urlencoded::parse(form.as_bytes()).collect();
    if [&form["code"], &form["client_id"], &form["client_secret"]] != ["good", "shop", secret] {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    Json(tokens).into_response()
}

fn authorise(user: Option<&str>) -> Response {
    match user {
        None | Some("mallory") => {
            (StatusCode::UNAUTHORIZED, [("www-authenticate", "Basic")], "who are you?").into_response()
        }
        Some("crash") => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        Some("nameless") => StatusCode::OK.into_response(),
        Some(user) => [("x-current-user", user.to_owned()), ("x-internal", "secret".to_owned())].into_response(),
    }
}

/// Follows the OAuth2 flow as a browser would. Returns the cookies, or `None` if Envoy refuses the callback.
pub fn log_in(envoy: &Envoy, target: &str) -> Option<String> {
    let mut jar = BTreeMap::new();
    let mut visit = |target: &str| {
        let reply =
            envoy.send("GET", target, &[("cookie", &jar.values().cloned().collect::<Vec<String>>().join("; "))]);
        for cookie in
            reply.headers.get_all("set-cookie").iter().map(|it| it.to_str().unwrap().split(';').next().unwrap())
        {
            jar.insert(cookie.split('=').next().unwrap().to_owned(), cookie.to_owned());
        }
        reply
    };
    let (host, sent_away) = (target.split('/').next().unwrap(), visit(target));
    let query = sent_away.header("location")?.strip_prefix("https://id.test/login?")?;
    let asked: BTreeMap<_, _> = form_urlencoded::parse(query.as_bytes()).collect();
    assert_eq!([&*asked["redirect_uri"], &*asked["client_id"]], [&format!("http://{host}/callback"), "shop"]);
    let back = visit(&format!("{host}/callback?code=good&state={}", asked["state"]));
    (back.header("location") == Some(&format!("http://{target}")))
        .then(|| jar.into_values().collect::<Vec<_>>().join("; "))
}
