//! The rules for the keys that people make for themselves.

use super::*;

#[tokio::test]
async fn a_persons_key_expires_and_gets_no_more_than_their_team_has() {
    let issuer = OpenId::start().await;
    let team =
        "\n[[teams]]\nname = 'platform'\nmodels = ['m']\nbudget.usd = 10\nmax_concurrent = 4\n";
    let rule = rule_block("nightly", "m")
        + "condition = \"request.key == 'nightly' or request.key == 'ci'\"\n";
    let config = "rate_limit.per_key = { requests_per_minute = 60 }\n".to_owned()
        + &(echo_block("m") + PRICE + &echo_block("dear") + &rule)
        + &(team.to_owned() + "[[teams]]\nname = 'research'\n" + &issuer.block());
    let gateway = Gateway::start(&config).await;
    let (ann, bob) =
        (Browser::signed_in(&gateway, "ann").await, Browser::signed_in(&gateway, "bob").await);
    let make = async |person: &Browser, name: &str, mut entry: Value| {
        (entry["name"], entry["team"]) = (json!(name), json!("platform"));
        person.post(&gateway, "/api/keys", entry).await
    };
    let refusals = [
        (json!({ "expires": "2999-01-01" }), 400, "within the next year"),
        (json!({ "expires": "2020-01-01" }), 400, "within the next year"),
        (json!({ "budget": { "usd": 11 } }), 403, "at most 10"),
        (json!({ "max_concurrent": 5 }), 403, "at most 4"),
        (json!({ "requests_per_minute": 61 }), 403, "at most 60"),
        (json!({ "requests_per_minute": 1, "burst": 61 }), 403, "`burst`"),
        (json!({ "capture": false }), 403, "only an admin"),
        (
            json!({ "budget": { "usd": 1, "alert_url": "http://127.0.0.1:9" } }),
            403,
            "only an admin",
        ),
        (json!({ "owner": "someone" }), 400, "unknown key"),
    ];
    for (entry, status, why) in refusals {
        let reply = make(&ann, "laptop", entry).await;
        assert_eq!(reply.status, status, "{reply:?}");
        assert_mentions(reply.text(), &[why]);
    }
    for name in ["nightly", "Nightly", "ci-x"] {
        assert_mentions(make(&ann, name, json!({})).await.text(), &["Choose another"]);
    }

    let made = make(&ann, "laptop", json!({ "models": ["m", "dear"] })).await.json();
    let key = made["key"].as_str().unwrap();
    assert!(made["expires"].is_string(), "{made}");
    gateway.chat("dear", "Hi").bearer(key).send().await.error(403);
    assert_eq!(chat(&gateway, key).await, 200);
    let teams = bob.read(&gateway, "/api/teams").await;
    assert!(teams[1].is_null() && teams[0]["cost_usd"].as_f64().unwrap() > 0.0, "{teams}");
    assert_eq!(ann.status(&gateway, "DELETE", "/api/keys/laptop").await, 200);
    assert_eq!(make(&bob, "laptop", json!({})).await.json()["cost_usd"], 0.0);

    for number in 0..=20 {
        let status = make(&ann, &number.to_string(), json!({})).await.status;
        assert_eq!(status, if number < 20 { 201 } else { 409 });
    }
    for changes in 22..=100 {
        let status = ann.status(&gateway, "POST", "/api/keys/0/rotate").await;
        assert_eq!(status, if changes < 100 { 200 } else { 429 });
    }
    assert_eq!(ann.status(&gateway, "DELETE", "/api/keys/0").await, 200);
}
