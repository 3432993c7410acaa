//! An OpenID provider that enforces the protocol, and that a test can make misbehave.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::SystemTime;

use agentrouter_harness::{Value, json};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair, RSA_PKCS1_SHA256, RsaKeyPair,
};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use http::request::Parts;
use http::{Request, Response};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

pub const CLIENT_SECRET: &str = "made-up-client-secret-5e1f";

static RSA: LazyLock<RsaKeyPair> =
    LazyLock::new(|| RsaKeyPair::generate(KeySize::Rsa2048).unwrap());

pub type Form = HashMap<String, String>;

pub struct OpenId {
    pub url: String,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
pub struct State {
    /// Everyone whom it accepts, with their groups.
    pub people: HashMap<String, Vec<&'static str>>,
    /// The last one signs.
    pub keys: Vec<SigningKey>,
    /// The status and the error with which it answers every request.
    pub failure: Option<(u16, &'static str)>,
    /// Its next refresh takes effect, and a proxy then answers 504.
    pub loses_next_refresh: bool,
    pub withholds_refresh_tokens: bool,
    /// The groups and the name are not in ID tokens.
    pub prefers_userinfo: bool,
    /// These replace members of the discovery document, of the token endpoint's replies, of ID
    /// tokens and of userinfo.
    pub metadata: Value,
    pub tokens: Value,
    pub id_token: Value,
    pub userinfo: Value,
    /// The path of each request so far.
    pub paths: Vec<String>,
    /// Each refresh token that is still good, and whose it is. One is good for a single use.
    pub refresh_tokens: HashMap<String, String>,
    pub refreshes: usize,
    client_secret: Option<String>,
    access_tokens: HashMap<String, String>,
    codes: HashMap<String, Form>,
    url: String,
}

pub enum SigningKey {
    Rsa,
    Ec(&'static str, EcdsaKeyPair),
}

pub fn encode(bytes: impl AsRef<[u8]>) -> String {
    URL_SAFE_NO_PAD.encode(bytes)
}

pub fn form(text: &str) -> Form {
    form_urlencoded::parse(text.as_bytes()).into_owned().collect()
}

pub fn seconds() -> i64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64
}

fn random() -> String {
    format!("{:032x}", fastrand::u128(..))
}

/// A `null` removes the member.
fn changed(mut object: Value, changes: &Value) -> Value {
    let members = object.as_object_mut().unwrap();
    members.extend(changes.as_object().cloned().unwrap_or_default());
    members.retain(|_, value| !value.is_null());
    object
}

impl SigningKey {
    pub fn ec(id: &'static str) -> Self {
        Self::Ec(id, EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap())
    }

    pub fn jwk(&self) -> Value {
        match self {
            Self::Rsa => {
                // In the key's DER form, nine bytes come before the modulus.
                let modulus = encode(&RSA.public_key().as_ref()[9..265]);
                json!({ "kty": "RSA", "alg": "RS256", "kid": "first", "n": modulus, "e": "AQAB" })
            }
            Self::Ec(id, key) => {
                let (x, y) = key.public_key().as_ref()[1..].split_at(32);
                let (x, y) = (encode(x), encode(y));
                json!({ "kty": "EC", "alg": "ES256", "kid": id, "crv": "P-256", "x": x, "y": y })
            }
        }
    }

    pub fn sign(&self, claims: &Value) -> String {
        let jwk = self.jwk();
        let header = json!({ "alg": jwk["alg"], "kid": jwk["kid"] });
        let message = format!("{}.{}", encode(header.to_string()), encode(claims.to_string()));
        let (random, mut signature) = (SystemRandom::new(), vec![0; 256]);
        match self {
            Self::Rsa => {
                RSA.sign(&RSA_PKCS1_SHA256, &random, message.as_bytes(), &mut signature).unwrap();
            }
            Self::Ec(_, key) => {
                signature = key.sign(&random, message.as_bytes()).unwrap().as_ref().into();
            }
        }
        format!("{message}.{}", encode(signature))
    }
}

impl OpenId {
    /// It knows `ann` and `bob` in teams, `eve` in none, and `root` as an admin.
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/realm", listener.local_addr().unwrap());
        let people = [
            ("ann", vec!["platform", "research", "everyone"]),
            ("bob", vec!["platform"]),
            ("eve", vec!["everyone"]),
            ("root", vec!["gateway-admins"]),
        ];
        let state = Arc::new(Mutex::new(State {
            people: people.map(|(name, groups)| (name.to_owned(), groups)).into(),
            keys: vec![SigningKey::Rsa],
            url: url.clone(),
            ..State::default()
        }));
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let state = shared.clone();
                let service = service_fn(move |request| respond(request, state.clone()));
                tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
            }
        });
        Self { url, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    pub fn change_client_secret(&self, secret: &str) {
        self.state().client_secret = Some(secret.to_owned());
    }

    /// More keys of `[oidc]` can be appended.
    pub fn block(&self) -> String {
        format!(
            "\n[oidc]\nissuer = '{}'\nclient_id = 'agentrouter'\nclient_secret = '{CLIENT_SECRET}'\n\
             teams_claim = 'groups'\nadmins = ['gateway-admins']\n",
            self.url
        )
    }

    pub fn jwt(&self, name: &str) -> String {
        self.jwt_with(name, json!({}))
    }

    pub fn jwt_with(&self, name: &str, changes: Value) -> String {
        let state = self.state();
        state.sign(&changed(state.claims(name), &changes))
    }

    pub fn calls(&self, path: &str) -> usize {
        self.state().paths.iter().filter(|called| called.ends_with(path)).count()
    }
}

async fn respond(
    request: Request<Incoming>,
    state: Arc<Mutex<State>>,
) -> Result<Response<String>, Infallible> {
    let (head, body) = request.into_parts();
    let body = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let (body, mut state) = (String::from_utf8_lossy(&body), state.lock().unwrap());
    state.paths.push(head.uri.path().to_owned());
    let answer = state.failure.map_or_else(|| state.answer(&head, &form(&body)), Err);
    let reply = Response::builder().header("content-type", "application/json");
    let reply = match answer {
        Ok(Value::String(place)) => reply.status(302).header("location", place).body(String::new()),
        Ok(document) => reply.body(document.to_string()),
        Err((status, error)) => {
            let error = json!({ "error": error, "error_description": format!("You sent {body}") });
            reply.status(status).body(error.to_string())
        }
    };
    Ok(reply.unwrap())
}

type Answer = Result<Value, (u16, &'static str)>;

const INVALID_GRANT: (u16, &str) = (400, "invalid_grant");

impl State {
    fn sign(&self, claims: &Value) -> String {
        self.keys.last().unwrap().sign(claims)
    }

    fn profile(&self, name: &str) -> Value {
        json!({ "sub": name, "email": format!("{name}@example.com"), "groups": self.people[name] })
    }

    pub fn claims(&self, name: &str) -> Value {
        let (now, id) = (seconds(), random());
        let token = json!({ "iss": self.url, "aud": "agentrouter", "iat": now, "exp": now + 600, "jti": id });
        changed(self.profile(name), &token)
    }

    fn document(&self) -> Value {
        let at = |path: &str| format!("{}/{path}", self.url);
        let document = json!({
            "issuer": self.url, "authorization_endpoint": at("authorize?tenant=1"),
            "token_endpoint": at("token"), "userinfo_endpoint": at("userinfo"), "jwks_uri": at("keys"),
            "scopes_supported": ["openid", "email", "phone", "groups", "offline_access"],
            "token_endpoint_auth_methods_supported": ["client_secret_basic"],
        });
        changed(document, &self.metadata)
    }

    fn answer(&mut self, head: &Parts, body: &Form) -> Answer {
        let credentials = head.headers.get("authorization").map_or("", |it| it.to_str().unwrap());
        match (head.method.as_str(), head.uri.path()) {
            ("GET", "/realm/.well-known/openid-configuration") => Ok(self.document()),
            ("GET", "/realm/keys") => {
                let useless = [json!({ "kty": "oct", "k": encode("shared") }), json!({ "kty": 7 })];
                let keys = useless.into_iter().chain(self.keys.iter().map(SigningKey::jwk));
                Ok(json!({ "keys": keys.collect::<Value>() }))
            }
            ("GET", "/realm/authorize") => self.authorize(form(head.uri.query().unwrap())),
            ("POST", "/realm/token") if self.knows_client(credentials, body) => self.token(body),
            ("POST", "/realm/token") => Err((401, "invalid_client")),
            ("GET", "/realm/userinfo") => {
                let name = self.access_tokens.get(credentials).ok_or((401, "invalid_token"))?;
                Ok(changed(self.profile(name), &self.userinfo))
            }
            _ => Err((404, "not_found")),
        }
    }

    /// The person is the one in `login_hint`.
    fn authorize(&mut self, query: Form) -> Answer {
        let offered = self.document()["scopes_supported"].as_array().unwrap().clone();
        let scopes: Vec<&str> = query["scope"].split(' ').collect();
        let fixed = [
            ("tenant", "1"),
            ("client_id", "agentrouter"),
            ("response_type", "code"),
            ("code_challenge_method", "S256"),
        ];
        let is_sound = fixed.iter().all(|(name, value)| query[*name] == *value)
            && ["state", "nonce", "code_challenge"].iter().all(|name| query[*name].len() >= 32)
            && scopes.contains(&"openid")
            && scopes.iter().all(|scope| offered.contains(&json!(scope)));
        if !is_sound {
            return Err((400, "invalid_request"));
        }
        let back = format!("{}?state={}", query["redirect_uri"], query["state"]);
        if !self.people.contains_key(&query["login_hint"]) {
            return Ok(format!("{back}&error=access_denied").into());
        }
        let code = random();
        self.codes.insert(code.clone(), query);
        Ok(format!("{back}&code={code}").into())
    }

    fn knows_client(&self, credentials: &str, body: &Form) -> bool {
        let secret = self.client_secret.as_deref().unwrap_or(CLIENT_SECRET);
        let sent = body.get("client_secret").map(String::as_str);
        match self.document()["token_endpoint_auth_methods_supported"][0].as_str() {
            Some("client_secret_post") => credentials.is_empty() && sent == Some(secret),
            Some("none") => credentials.is_empty() && sent.is_none(),
            _ => {
                let pair = STANDARD.encode(format!("agentrouter:{secret}"));
                credentials == format!("Basic {pair}") && sent.is_none()
            }
        }
    }

    fn token(&mut self, body: &Form) -> Answer {
        if body["grant_type"] == "refresh_token" {
            let name = self.refresh_tokens.remove(&body["refresh_token"]).ok_or(INVALID_GRANT)?;
            self.refreshes += 1;
            let tokens = self.issue(&name, None, true);
            let is_lost = std::mem::take(&mut self.loses_next_refresh);
            return if is_lost { Err((504, "timeout")) } else { tokens };
        }
        let asked = self.codes.remove(&body["code"]).ok_or(INVALID_GRANT)?;
        if body["redirect_uri"] != asked["redirect_uri"]
            || encode(Sha256::digest(&body["code_verifier"])) != asked["code_challenge"]
        {
            return Err(INVALID_GRANT);
        }
        let is_offline = asked["scope"].contains("offline_access")
            && asked.get("prompt").is_some_and(|prompt| prompt == "consent");
        self.issue(&asked["login_hint"], Some(&asked["nonce"]), is_offline)
    }

    fn issue(&mut self, name: &str, nonce: Option<&String>, is_offline: bool) -> Answer {
        self.people.get(name).ok_or(INVALID_GRANT)?;
        let mut claims = changed(self.claims(name), &json!({ "nonce": nonce }));
        if self.prefers_userinfo {
            claims = changed(claims, &json!({ "groups": null, "email": null }));
        }
        let (access, id_token) = (random(), self.sign(&changed(claims, &self.id_token)));
        self.access_tokens.insert(format!("Bearer {access}"), name.to_owned());
        let mut tokens =
            json!({ "access_token": access, "token_type": "Bearer", "id_token": id_token });
        if is_offline && !self.withholds_refresh_tokens {
            let token = random();
            self.refresh_tokens.insert(token.clone(), name.to_owned());
            tokens["refresh_token"] = token.into();
        }
        Ok(changed(tokens, &self.tokens))
    }
}
