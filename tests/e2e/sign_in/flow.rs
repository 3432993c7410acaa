//! The code flow, and what it refuses.

use super::issuer::{CLIENT_SECRET, SigningKey, seconds};
use super::*;

#[tokio::test]
async fn a_person_signs_in_and_out() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&config(&issuer)).await;
    let mut browser = Browser::default();
    let refusal = browser.visit(&gateway, "/api/me").await;
    assert_eq!(
        (refusal.status, &refusal.json()["error"]["sign_in"]),
        (401, &json!("./auth/login"))
    );

    let begun = browser.visit(&gateway, "/auth/login?view=requests%3Ffind%3Dx").await;
    let asked = query_of(location(&begun));
    assert_eq!(asked["redirect_uri"], format!("{}/auth/callback", gateway.admin.url));
    assert_eq!(asked["scope"], "email groups offline_access openid");
    assert_mentions(cookies_set(&begun)[0], &["; HttpOnly", "; SameSite=Lax"]);
    let finished = browser.visit(&gateway, &authorize(location(&begun), "ann").await).await;
    assert_eq!(location(&finished), "../#requests?find=x");
    assert_mentions(cookies_set(&finished)[0], &["Max-Age=43200; HttpOnly; SameSite=Strict"]);
    assert_eq!(Vec::from_iter(browser.cookies.keys()), ["agentrouter-session"]);

    let me = browser.read(&gateway, "/api/me").await;
    assert_eq!((&me["admin"], &me["person"]["name"]), (&json!(false), &json!("ann@example.com")));
    assert_eq!(me["person"]["teams"], json!(["platform", "research"]));
    assert_eq!(me["person"]["sign_in_by"], Value::Null);
    assert_eq!(gateway.admin.get("/api/me").send().await.json()["admin"], true);

    let elsewhere = Browser::signed_in(&gateway, "ann").await;
    let left = browser.request(&gateway, "POST", "/auth/logout").send().await;
    assert_mentions(cookies_set(&left)[0], &["agentrouter-session=; ", "Max-Age=0"]);
    assert!(!browser.is_signed_in(&gateway).await && elsewhere.is_signed_in(&gateway).await);
}

#[tokio::test]
async fn a_callback_counts_once_and_only_in_the_browser_that_began_it() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&config(&issuer)).await;
    let (mut own, mut other) = (Browser::default(), Browser::default());
    let callback = authorize(location(&own.visit(&gateway, "/auth/login").await), "ann").await;
    assert_eq!(location(&other.visit(&gateway, &callback).await), "../#sign-in-failed=stale");
    let others = authorize(location(&other.visit(&gateway, "/auth/login").await), "bob").await;
    assert_eq!(location(&other.visit(&gateway, &callback).await), "../#sign-in-failed=stale");
    assert_eq!(issuer.calls("/token"), 0);

    // With the right state, another browser's code still lacks its PKCE verifier.
    let (state, code) = (&query_of(&callback)["state"], &query_of(&others)["code"]);
    let swapped = format!("/auth/callback?state={state}&code={code}");
    let mixed_up = format!("{callback}&iss=https://other.example.com");
    for refused in [swapped, mixed_up] {
        assert_eq!(location(&own.visit(&gateway, &refused).await), "../#sign-in-failed=refused");
    }
    let mut copy = own.clone();
    own.visit(&gateway, &format!("{callback}&iss={}", issuer.url)).await;
    assert_eq!(location(&copy.visit(&gateway, &callback).await), "../#sign-in-failed=refused");
    assert!(own.is_signed_in(&gateway).await && !copy.is_signed_in(&gateway).await);
    assert_eq!(location(&other.sign_in(&gateway, "nobody").await), "../#sign-in-failed=refused");

    for view in ["//other.example.com", "https://other.example.com", "a%0D%0Ab", "%C3%A9"] {
        let begun = own.visit(&gateway, &format!("/auth/login?view={view}")).await;
        let finished = own.visit(&gateway, &authorize(location(&begun), "ann").await).await;
        assert!(location(&finished).starts_with("../#"), "{finished:?}");
    }
}

#[tokio::test]
async fn an_id_token_must_be_for_this_client_and_this_sign_in() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&(config(&issuer) + "audiences = ['api']")).await;
    let wrong = [
        json!({ "iss": "https://other.example.com" }),
        json!({ "aud": "api" }),
        json!({ "aud": null }),
        json!({ "aud": ["agentrouter", "other"] }),
        json!({ "azp": "other" }),
        json!({ "nonce": "another" }),
        json!({ "nonce": null }),
        json!({ "exp": seconds() - 120 }),
        json!({ "exp": null }),
        json!({ "iat": seconds() + 3600 }),
        json!({ "iat": null }),
        json!({ "sub": null }),
        json!({ "sub": "" }),
    ];
    for changes in wrong {
        issuer.state().id_token = changes.clone();
        let mut browser = Browser::default();
        let reply = browser.sign_in(&gateway, "ann").await;
        assert_eq!(location(&reply), "../#sign-in-failed=refused", "{changes}");
        assert!(!browser.is_signed_in(&gateway).await);
    }
    gateway.logged("the ID token is not valid: it was issued to another client").await;
    issuer.state().id_token =
        json!({ "aud": ["agentrouter", "other"], "azp": "agentrouter", "iat": seconds() + 20 });
    issuer.state().keys = vec![SigningKey::ec("second")];
    Browser::signed_in(&gateway, "ann").await;
}

#[tokio::test]
async fn groups_come_from_userinfo_where_the_id_token_has_none() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&config(&issuer)).await;
    Browser::signed_in(&gateway, "bob").await;
    assert_eq!(issuer.calls("/userinfo"), 0);
    issuer.state().prefers_userinfo = true;
    let me = Browser::signed_in(&gateway, "bob").await.read(&gateway, "/api/me").await;
    assert_eq!(me["person"]["teams"], json!(["platform"]));
    assert_eq!(me["person"]["name"], "bob@example.com");

    issuer.state().userinfo = json!({ "sub": "root", "groups": ["gateway-admins"] });
    let reply = Browser::default().sign_in(&gateway, "bob").await;
    assert_eq!(location(&reply), "../#sign-in-failed=refused");
}

#[tokio::test]
async fn the_client_proves_itself_in_the_way_that_the_issuer_takes() {
    for (method, key) in [("client_secret_post", "client_secret"), ("none", "encryption_key")] {
        let issuer = OpenId::start().await;
        issuer.state().metadata = json!({
            "token_endpoint_auth_methods_supported": [method], "scopes_supported": ["openid", "phone"],
        });
        let config = config(&issuer).replace("client_secret", key).replace("realm'", "realm/'");
        let more = "scopes = ['phone']\nparameters = { ui_locales = 'de' }";
        let gateway = Gateway::start(&(config + more)).await;
        let mut browser = Browser::signed_in(&gateway, "ann").await;
        let asked = query_of(location(&browser.visit(&gateway, "/auth/login").await));
        assert_eq!((&*asked["scope"], &*asked["ui_locales"]), ("openid phone", "de"));

        // This issuer's errors quote the request.
        let callback =
            authorize(location(&browser.visit(&gateway, "/auth/login").await), "ann").await;
        issuer.state().failure = Some((401, "invalid_client"));
        let reply = browser.visit(&gateway, &callback).await;
        assert_eq!(location(&reply), "../#sign-in-failed=unavailable");
        gateway.logged("invalid_client").await;
        let log = gateway.log();
        assert!(
            !log.contains(CLIENT_SECRET) && !log.contains(&query_of(&callback)["code"]),
            "{log}"
        );
    }
}

#[tokio::test]
async fn unused_members_of_a_token_reply_may_have_any_type() {
    let issuer = OpenId::start().await;
    issuer.state().tokens = json!({ "expires_in": "3599", "scope": ["openid"] });
    let gateway = Gateway::start(&(config(&issuer) + "recheck_ms = 100")).await;
    Browser::signed_in(&gateway, "ann").await;
    // Each refresh needs the token from the reply before it.
    eventually("two refreshes", async || issuer.state().refreshes >= 2).await;
}

#[tokio::test]
async fn an_issuer_that_is_down_stops_neither_the_start_nor_keys() {
    let issuer = OpenId::start().await;
    issuer.state().failure = Some((503, "down"));
    let gateway = Gateway::start(&(config(&issuer) + &key_block("ci"))).await;
    assert_eq!(chat(&gateway, "secret-of-ci").await, 200);
    assert_eq!(gateway.get("/readyz").send().await.status, 200);
    assert_eq!(gateway.admin.get("/api/status").send().await.status, 200);
    assert_eq!(chat(&gateway, &issuer.jwt("ann")).await, 503);
    let reply = Browser::default().visit(&gateway, "/auth/login").await;
    assert_eq!(location(&reply), "../#sign-in-failed=unavailable");

    issuer.state().failure = None;
    let jwt = issuer.jwt("ann");
    eventually("the issuer to be used", async || chat(&gateway, &jwt).await == 200).await;
    let browser = Browser::signed_in(&gateway, "ann").await;
    issuer.state().failure = Some((503, "down"));
    assert_eq!(chat(&gateway, &issuer.jwt("bob")).await, 200);
    assert!(browser.is_signed_in(&gateway).await);
}

#[tokio::test]
async fn an_issuer_that_goes_by_another_name_is_not_believed() {
    let issuer = OpenId::start().await;
    issuer.state().metadata = json!({ "issuer": "https://other.example.com" });
    let gateway = Gateway::start(&config(&issuer)).await;
    assert_eq!(chat(&gateway, &issuer.jwt("ann")).await, 503);
    gateway.logged("it calls itself `https://other.example.com`, unlike `oidc.issuer`").await;
}
