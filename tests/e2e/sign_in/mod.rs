//! Signing in with OpenID Connect, and what each role may do.

mod flow;
pub mod issuer;
mod jwts;
mod leaving;
mod own_keys;
mod roles;
mod sessions;
mod settings;

use agentrouter_harness::*;

use issuer::{Form, OpenId};

const TEAMS: &str = "\n[[teams]]\nname = 'platform'\n[[teams]]\nname = 'research'\n";

/// More keys of `[oidc]` can be appended.
fn config(issuer: &OpenId) -> String {
    echo_block("m") + TEAMS + &issuer.block()
}

/// A browser's cookies, and the headers that a proxy adds to its requests.
#[derive(Clone, Default)]
struct Browser {
    cookies: std::collections::BTreeMap<String, String>,
    headers: Vec<(&'static str, &'static str)>,
}

fn location(reply: &Reply) -> &str {
    reply.header("location").unwrap_or_else(|| panic!("no redirect: {reply:?}"))
}

fn query_of(url: &str) -> Form {
    issuer::form(url.split_once('?').unwrap().1)
}

fn cookies_set(reply: &Reply) -> Vec<&str> {
    reply.headers.get_all("set-cookie").iter().map(|line| line.to_str().unwrap()).collect()
}

/// Signs in at the issuer's `url`, and returns the path to which that sends the browser back.
async fn authorize(url: &str, name: &str) -> String {
    let reply = Client::new(url).get(&format!("&login_hint={name}")).send().await;
    format!("/auth/callback?{}", location(&reply).split_once('?').unwrap().1)
}

impl Browser {
    async fn signed_in(gateway: &Gateway, name: &str) -> Self {
        let mut browser = Self::default();
        assert_eq!(location(&browser.sign_in(gateway, name).await), "../#");
        browser
    }

    fn request(&self, gateway: &Gateway, method: &str, path: &str) -> Request {
        let cookies = self.cookies.iter().map(|(name, value)| format!("; {name}={value}"));
        let cookies = format!("other=caf\u{e9}{}", cookies.collect::<String>());
        let request = Client::new(&gateway.admin.url).request(method, path);
        let dress = |request: Request, (name, value): &(&str, &str)| request.header(name, value);
        self.headers.iter().fold(request.header("cookie", &cookies), dress)
    }

    /// Keeps the cookies that the reply sets.
    async fn visit(&mut self, gateway: &Gateway, path: &str) -> Reply {
        let reply = self.request(gateway, "GET", path).send().await;
        for line in cookies_set(&reply) {
            match line.split(';').next().unwrap().split_once('=').unwrap() {
                (name, "") => self.cookies.remove(name),
                (name, value) => self.cookies.insert(name.into(), value.into()),
            };
        }
        reply
    }

    async fn sign_in(&mut self, gateway: &Gateway, name: &str) -> Reply {
        let callback = authorize(location(&self.visit(gateway, "/auth/login").await), name).await;
        self.visit(gateway, &callback).await
    }

    async fn status(&self, gateway: &Gateway, method: &str, path: &str) -> u16 {
        self.request(gateway, method, path).send().await.status
    }

    async fn is_signed_in(&self, gateway: &Gateway) -> bool {
        let status = self.status(gateway, "GET", "/api/me").await;
        assert!([200, 401].contains(&status), "{status}");
        status == 200
    }

    async fn read(&self, gateway: &Gateway, path: &str) -> Value {
        let reply = self.request(gateway, "GET", path).send().await;
        assert_eq!(reply.status, 200, "{reply:?}");
        reply.json()
    }

    async fn post(&self, gateway: &Gateway, path: &str, body: Value) -> Reply {
        self.request(gateway, "POST", path).body(body.to_string()).send().await
    }

    /// Returns the key's secret.
    async fn make_key(&self, gateway: &Gateway, name: &str, team: &str) -> String {
        let reply = self.post(gateway, "/api/keys", json!({ "name": name, "team": team })).await;
        assert_eq!(reply.status, 201, "{reply:?}");
        reply.json()["key"].as_str().unwrap().to_owned()
    }
}

/// The status of a chat request with this key or JWT.
async fn chat(gateway: &Gateway, token: &str) -> u16 {
    gateway.chat("m", "Hi").bearer(token).send().await.status
}

async fn reload(gateway: &Gateway, config: &str) {
    gateway.setup.rewrite_config(config);
    let reply = gateway.admin.request("POST", "/api/reload").send().await;
    assert_eq!(reply.status, 200, "{reply:?}");
}

/// Two gateways with one database. With SQLite, that takes one `data_dir`.
async fn pair(config: &str, engine: &Engine) -> [Gateway; 2] {
    let one = Gateway::start(config).await;
    let shared = match engine {
        Engine::Sqlite => format!("server.data_dir = {:?}\n", one.setup.data_dir()),
        Engine::Postgres(_) => String::new(),
    };
    let other = Gateway::start(&(shared + config)).await;
    [one, other]
}
