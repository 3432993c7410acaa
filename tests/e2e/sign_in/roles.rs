//! What an admin, a person and a stranger may each do.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use regex::Regex;

use super::*;

const OPEN_TO_PEOPLE: [&str; 11] = [
    "GET /api/me",
    "GET /api/connect",
    "GET /api/usage",
    "GET /api/teams",
    "GET /api/requests",
    "GET /api/requests/x",
    "GET /api/keys",
    "POST /api/keys",
    "GET /api/keys/x",
    "DELETE /api/keys/x",
    "POST /api/keys/x/rotate",
];

/// Every path that the admin listener's source names, so that a new route is walked unasked.
fn paths_in(folder: &Path) -> BTreeSet<String> {
    let (literal, parameter) =
        (Regex::new(r#""(/[a-z][^" ]*)""#).unwrap(), Regex::new(r"\{.*?\}|\*").unwrap());
    let mut paths = BTreeSet::new();
    for entry in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if entry.is_dir() {
            paths.extend(paths_in(&entry));
            continue;
        }
        for found in literal.captures_iter(&fs::read_to_string(entry).unwrap()) {
            let path = parameter.replace_all(&found[1], "x");
            // Some routes are put together from a collection's path.
            paths.extend((!path.contains("/x")).then(|| format!("{path}/x")));
            paths.insert(path.into());
        }
    }
    paths.retain(|path| !path.starts_with("/console/") && !path.starts_with("/auth/"));
    paths
}

#[tokio::test]
async fn every_route_checks_the_role() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&config(&issuer)).await;
    let (ann, root) =
        (Browser::signed_in(&gateway, "ann").await, Browser::signed_in(&gateway, "root").await);
    let key = ann.make_key(&gateway, "laptop", "platform").await;
    let (anns_jwt, roots_jwt) = (issuer.jwt("ann"), issuer.jwt("root"));
    // Everyone looks local here, as they do behind a proxy on the gateway's machine.
    let stranger = Browser::default();

    let paths = paths_in(&in_project("host/src/admin"));
    assert!(["/metrics", "/api/audit", "/api/samples/x"].iter().all(|path| paths.contains(*path)));
    for path in &paths {
        for method in ["GET", "POST", "PUT", "PATCH", "DELETE"] {
            let (route, bare) =
                (format!("{method} {path}"), stranger.request(&gateway, method, path));
            for request in [bare.clone(), bare.clone().bearer(&key)] {
                assert_eq!(request.send().await.status, 401, "{route}");
            }
            for request in [ann.request(&gateway, method, path), bare.clone().bearer(&anns_jwt)] {
                let status = request.header("x-agentrouter-role", "admin").send().await.status;
                let expected = match OPEN_TO_PEOPLE.contains(&&*route) {
                    true => [200, 400, 404].as_slice(),
                    false => &[403],
                };
                assert!(expected.contains(&status), "{route}: {status}");
            }
            let admins = [root.request(&gateway, method, path), bare.bearer(&roots_jwt)];
            for request in admins.into_iter().chain([gateway.admin.request(method, path)]) {
                let status = request.send().await.status;
                assert!(![401, 403].contains(&status) && status < 500, "{route}: {status}");
            }
        }
    }

    reload(&gateway, &config(&issuer).replace("['gateway-admins']", "['research']")).await;
    assert_eq!(root.status(&gateway, "GET", "/api/status").await, 403);
    assert_eq!(ann.status(&gateway, "GET", "/api/status").await, 200);
}

on_both_engines!(a_person_has_only_their_own_and_an_admin_has_all);

async fn a_person_has_only_their_own_and_an_admin_has_all(engine: Engine) {
    let (issuer, mock) = (OpenId::start().await, Mock::start().await);
    let config = mock.model("m", "openai") + PRICE + TEAMS + &issuer.block() + &engine.block();
    let gateway = Gateway::start(&config).await;
    let (ann, root) =
        (Browser::signed_in(&gateway, "ann").await, Browser::signed_in(&gateway, "root").await);
    // An address is no identity: Bob has Ann's, and is in her team.
    issuer.state().id_token = json!({ "email": "ann@example.com" });
    let bob = Browser::signed_in(&gateway, "bob").await;

    let key = ann.make_key(&gateway, "laptop", "platform").await;
    let reply = gateway.chat("m", "Hi").bearer(&key).send().await;
    let request = format!("/api/requests/{}", reply.header("x-request-id").unwrap());
    let id = ann.read(&gateway, "/api/me").await["person"]["id"].as_str().unwrap().to_owned();
    for path in ["/api/keys", "/api/usage?by=key", "/api/usage?key=laptop", "/api/requests"] {
        for viewer in [&ann, &root] {
            let shows = async || viewer.read(&gateway, path).await.to_string().contains("laptop");
            eventually(path, shows).await;
        }
        assert_eq!(bob.read(&gateway, path).await, json!([]), "{path}");
        let own_page = Browser { headers: vec![("x-agentrouter-role", "person")], ..root.clone() };
        assert_eq!(own_page.read(&gateway, path).await, json!([]), "{path}");
    }
    for path in ["usage?format=csv", &format!("usage?owner={id}"), &format!("requests?owner={id}")]
    {
        let reply = bob.request(&gateway, "GET", &format!("/api/{path}")).send().await;
        assert!(!reply.text().contains("laptop"), "{reply:?}");
    }
    let hers = [
        ("GET", &*request),
        ("GET", "/api/keys/laptop"),
        ("POST", "/api/keys/laptop/rotate"),
        ("DELETE", "/api/keys/laptop"),
    ];
    for (method, path) in hers {
        assert_eq!(bob.status(&gateway, method, path).await, 404, "{method} {path}");
    }
    assert_eq!(chat(&gateway, &key).await, 200);
    for (method, path) in hers {
        assert_eq!(ann.status(&gateway, method, path).await, 200, "{method} {path}");
    }

    // Her key's name is free again, and its past stays hers.
    bob.make_key(&gateway, "laptop", "platform").await;
    assert_eq!(bob.read(&gateway, "/api/usage?by=key").await, json!([]));
    let eve = Browser::signed_in(&gateway, "eve").await;
    let beyond = [
        (&bob, json!({ "name": "other", "team": "research" })),
        (&eve, json!({ "name": "other" })),
        (&eve, json!({ "name": "other", "team": "everyone" })),
    ];
    for (person, entry) in beyond {
        let reply = person.post(&gateway, "/api/keys", entry).await;
        assert!([400, 403].contains(&reply.status), "{reply:?}");
    }
}
