//! People who leave a team or the company, and issuers that cannot say.

use super::issuer::{CLIENT_SECRET, seconds};
use super::*;

const OFTEN: &str = "recheck_ms = 100\n";

/// Waits until the gateways have called the issuer's token endpoint a few more times.
async fn some_checks(issuer: &OpenId) {
    let enough = issuer.calls("/token") + 4;
    eventually("more checks", async || issuer.calls("/token") >= enough).await;
}

async fn refused_by_all(gateways: &[Gateway], token: &str) {
    for gateway in gateways {
        eventually("a refusal", async || chat(gateway, token).await == 401).await;
    }
}

on_both_engines!(whoever_leaves_loses_what_they_had_on_every_gateway);

async fn whoever_leaves_loses_what_they_had_on_every_gateway(engine: Engine) {
    let issuer = OpenId::start().await;
    let gateways = pair(&(engine.block() + &config(&issuer) + OFTEN), &engine).await;
    let [one, other] = &gateways;
    let (ann, bob) = (Browser::signed_in(one, "ann").await, Browser::signed_in(other, "bob").await);
    let root = Browser::signed_in(one, "root").await;
    let platform = ann.make_key(one, "for-platform", "platform").await;
    let research = ann.make_key(other, "for-research", "research").await;
    let (bobs, jwt) = (bob.make_key(one, "bobs", "platform").await, issuer.jwt("ann"));
    // Each refresh token is good for one use, so two gateways that shared a turn would be refused.
    eventually("many checks", async || issuer.state().refreshes >= 15).await;
    assert_eq!([chat(other, &platform).await, chat(one, &research).await], [200, 200]);

    issuer.state().people.insert("ann".into(), vec!["platform"]);
    issuer.state().people.insert("root".into(), vec![]);
    refused_by_all(&gateways, &research).await;
    for gateway in &gateways {
        let in_research =
            gateway.chat("m", "Hi").bearer(&jwt).header("x-agentrouter-team", "research");
        eventually("the team to go", async || in_research.clone().send().await.status == 403).await;
        assert_eq!([chat(gateway, &platform).await, chat(gateway, &jwt).await], [200, 200]);
    }
    assert_eq!(ann.read(other, "/api/me").await["person"]["teams"], json!(["platform"]));
    eventually("the role to go", async || root.status(other, "GET", "/api/status").await == 403)
        .await;

    // Signing out does not end the checks.
    bob.request(one, "POST", "/auth/logout").send().await;
    issuer.state().people.remove("ann");
    refused_by_all(&gateways, &platform).await;
    refused_by_all(&gateways, &jwt).await;
    assert!(!ann.is_signed_in(other).await);
    assert_eq!(chat(other, &bobs).await, 200);
    issuer.state().people.remove("bob");
    refused_by_all(&gateways, &bobs).await;
    let trail = one.admin.get("/api/audit").send().await;
    assert_mentions(trail.text(), &["\"sign-in\""]);

    let [one, _] = gateways;
    let one = one.stop().await.start().await;
    refused_by_all(std::slice::from_ref(&one), &jwt).await;
    issuer.state().people.insert("ann".into(), vec!["platform"]);
    Browser::signed_in(&one, "ann").await;
    let fresh = issuer.jwt_with("ann", json!({ "iat": seconds() + 1 }));
    assert_eq!([chat(&one, &fresh).await, chat(&one, &platform).await], [200, 401]);
}

#[tokio::test]
async fn an_outage_or_a_fault_of_ours_is_no_refusal() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&(config(&issuer) + OFTEN)).await;
    let bob = Browser::signed_in(&gateway, "bob").await;
    let key = bob.make_key(&gateway, "laptop", "platform").await;
    for failure in [(500, "invalid_grant"), (429, "slow_down"), (401, "invalid_client"), (404, "")]
    {
        issuer.state().failure = Some(failure);
        some_checks(&issuer).await;
    }
    issuer.state().failure = None;
    for id_token in [json!({ "sub": "root" }), json!({ "aud": "other" }), json!({})] {
        issuer.state().id_token = id_token;
        some_checks(&issuer).await;
    }
    assert_eq!(bob.read(&gateway, "/api/me").await["admin"], false);
    assert_eq!(chat(&gateway, &key).await, 200);

    // The old secret still opens the stored tokens, as `encryption_key`.
    issuer.change_client_secret("made-up-second-secret");
    let rotated = config(&issuer).replace(CLIENT_SECRET, "made-up-second-secret");
    reload(&gateway, &format!("{rotated}{OFTEN}encryption_key = '{CLIENT_SECRET}'")).await;
    some_checks(&issuer).await;
    issuer.state().people.remove("bob");
    refused_by_all(&[gateway], &key).await;
}

#[tokio::test]
async fn a_link_in_place_of_too_many_groups_costs_no_key() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&(config(&issuer) + OFTEN)).await;
    let bob = Browser::signed_in(&gateway, "bob").await;
    let key = bob.make_key(&gateway, "laptop", "platform").await;
    issuer.state().userinfo = json!({ "groups": null });
    issuer.state().id_token = json!({ "groups": null, "_claim_names": { "groups": "src1" } });
    let reply = Browser::default().sign_in(&gateway, "bob").await;
    assert_eq!(location(&reply), "../#sign-in-failed=unavailable");
    gateway.logged("a link in place of the claim `groups` of bob@example.com").await;
    some_checks(&issuer).await;
    assert_eq!(chat(&gateway, &key).await, 200);

    // With no link, a missing claim does mean no groups.
    issuer.state().id_token = json!({ "groups": null });
    refused_by_all(&[gateway], &key).await;
}

#[tokio::test]
async fn a_refresh_whose_reply_was_lost_costs_a_sign_in_and_no_key() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&(config(&issuer) + OFTEN)).await;
    let bob = Browser::signed_in(&gateway, "bob").await;
    let key = bob.make_key(&gateway, "laptop", "platform").await;
    issuer.state().loses_next_refresh = true;
    eventually("the session to end", async || !bob.is_signed_in(&gateway).await).await;
    Browser::signed_in(&gateway, "bob").await;
    some_checks(&issuer).await;
    assert_eq!(chat(&gateway, &key).await, 200);
}

#[tokio::test]
async fn whoever_cannot_be_confirmed_keeps_their_keys_for_a_stated_time() {
    let issuer = OpenId::start().await;
    let gateways = [Gateway::start(&(config(&issuer) + OFTEN)).await];
    let gateway = &gateways[0];
    let checked =
        Browser::signed_in(gateway, "ann").await.make_key(gateway, "anns", "platform").await;
    issuer.state().withholds_refresh_tokens = true;
    let bob = Browser::signed_in(gateway, "bob").await;
    let me = &bob.read(gateway, "/api/me").await["person"];
    assert_eq!(me["sign_in_by"], me["confirmed_at"].as_i64().unwrap() + 7 * 24 * 3_600_000);
    issuer.state().withholds_refresh_tokens = false;
    let bobs = bob.make_key(gateway, "bobs", "platform").await;
    let jwt = issuer.jwt_with("eve", json!({ "groups": ["platform"] }));
    let made =
        gateway.admin.post("/api/keys", &json!({ "name": "eves" })).bearer(&jwt).send().await;
    let eves = made.json()["key"].as_str().unwrap().to_owned();
    assert_eq!([chat(gateway, &bobs).await, chat(gateway, &eves).await], [200, 200]);

    reload(gateway, &(config(&issuer) + OFTEN + "max_unconfirmed_ms = 1500")).await;
    refused_by_all(&gateways, &bobs).await;
    refused_by_all(&gateways, &eves).await;
    assert!(!bob.is_signed_in(gateway).await);
    assert_eq!([chat(gateway, &checked).await, chat(gateway, &jwt).await], [200, 200]);
    issuer.state().failure = Some((503, "down"));
    refused_by_all(&gateways, &checked).await;
}

#[tokio::test]
async fn a_sign_in_or_an_admin_takes_things_away_with_no_wait_for_a_check() {
    let issuer = OpenId::start().await;
    let gateways = [Gateway::start(&config(&issuer)).await];
    let gateway = &gateways[0];
    let (ann, jwt) = (Browser::signed_in(gateway, "ann").await, issuer.jwt("ann"));
    let platform = ann.make_key(gateway, "for-platform", "platform").await;
    let research = ann.make_key(gateway, "for-research", "research").await;
    issuer.state().people.insert("ann".into(), vec!["platform"]);
    Browser::signed_in(gateway, "ann").await;
    refused_by_all(&gateways, &research).await;

    let people = gateway.admin.get("/api/people").send().await.json();
    let path = format!("/api/people/{}", people[0]["id"].as_str().unwrap());
    let removed = gateway.admin.request("DELETE", &path).send().await;
    assert_eq!(removed.json(), json!({ "revoked_keys": 1 }));
    assert_eq!([chat(gateway, &platform).await, chat(gateway, &jwt).await], [401, 401]);
    assert!(!ann.is_signed_in(gateway).await);
    assert_eq!(gateway.admin.get("/api/people").send().await.json()[0]["removed"], true);

    // Coming back does not revive an earlier JWT, even on a gateway that starts afterwards.
    assert!(Browser::signed_in(gateway, "ann").await.is_signed_in(gateway).await);
    let [gateway] = gateways;
    refused_by_all(&[gateway.stop().await.start().await], &jwt).await;
}

#[tokio::test]
async fn a_key_whose_owners_record_is_lost_does_not_go_unchecked() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&config(&issuer)).await;
    let bob = Browser::signed_in(&gateway, "bob").await;
    let key = bob.make_key(&gateway, "laptop", "platform").await;
    let setup = gateway.stop().await;
    for ending in ["", "-wal", "-shm"] {
        _ = std::fs::remove_file(setup.data_dir().join(format!("people.sqlite{ending}")));
    }
    setup.rewrite_config(&(config(&issuer) + OFTEN));
    let gateway = setup.start().await;
    let people = async || gateway.admin.get("/api/people").send().await.json();
    eventually("the owner's record", async || people().await[0]["sign_in_by"].is_i64()).await;
    assert_eq!(chat(&gateway, &key).await, 200);
    reload(&gateway, &(config(&issuer) + OFTEN + "max_unconfirmed_ms = 200")).await;
    refused_by_all(&[gateway], &key).await;
}
