//! The issuer's JWTs as keys.

use aws_lc_rs::hmac;

use super::issuer::{SigningKey, encode, seconds};
use super::*;

#[tokio::test]
async fn a_jwt_is_charged_to_its_person_and_team_and_stays_in_the_gateway() {
    let (issuer, mock) = (OpenId::start().await, Mock::start().await);
    let teams = "[[teams]]\nname = 'platform'\nmodels = ['m']\n\
        [[teams]]\nname = 'research'\nrequests_per_minute = 1\n";
    let config = mock.model("m", "openai") + PRICE + &echo_block("other") + teams + &issuer.block();
    let gateway = Gateway::start(&config).await;
    let jwt = issuer.jwt("ann");
    assert_eq!(chat(&gateway, &jwt).await, 200);
    let beside_another = gateway.chat("m", "Hi").bearer("not-ours").header("x-api-key", &jwt);
    beside_another.send().await.answer();
    gateway.chat("other", "Hi").bearer(&jwt).send().await.error(403);

    let in_team = async |team: &str, jwt: &str| {
        gateway.chat("m", "Hi").bearer(jwt).header("x-agentrouter-team", team).send().await.status
    };
    assert_eq!(in_team("research", &jwt).await, 200);
    assert_eq!(in_team("research", &issuer.jwt("ann")).await, 429);
    assert_eq!(in_team("research", &issuer.jwt("bob")).await, 403);
    assert_eq!(in_team("everyone", &jwt).await, 403);
    assert_eq!(mock.count(), 3);
    assert_eq!(gateway.get("/v1/usage").bearer(&jwt).send().await.json()["cost_usd"], 0.075);
    let signature = jwt.rsplit('.').next().unwrap();
    assert!(mock.requests().iter().all(|sent| !format!("{:?}", sent.headers).contains(signature)));

    // A JWT that is remembered still follows its team's terms.
    reload(&gateway, &config.replace("models = ['m']", "models = ['other']")).await;
    assert_eq!(chat(&gateway, &jwt).await, 403);
    assert!(!gateway.log().contains(signature));
    let rows = gateway.stop().await.usage("key,team").await;
    let mut charged =
        Vec::from_iter(rows.iter().filter(|row| row["cost_usd"].as_f64() > Some(0.0)));
    charged.sort_by_key(|row| row["team"].to_string());
    let charged = charged.iter().map(|row| json!([row["key"], row["team"], row["requests"]]));
    let key = "person:ann@example.com";
    assert_eq!(charged.collect::<Value>(), json!([[key, "platform", 2], [key, "research", 1]]));
}

#[tokio::test]
async fn two_people_with_one_name_share_no_limit() {
    let issuer = OpenId::start().await;
    let limit = "rate_limit.per_key.requests_per_minute = 1\n";
    let gateway = Gateway::start(&format!("{limit}{}", config(&issuer))).await;
    let namesake = issuer.jwt_with("ann", json!({ "sub": "another" }));

    assert_eq!(chat(&gateway, &namesake).await, 200);
    assert_eq!(chat(&gateway, &namesake).await, 429);
    assert_eq!(chat(&gateway, &issuer.jwt("ann")).await, 200);
}

#[tokio::test]
async fn only_a_sound_jwt_of_someone_in_a_team_is_let_in() {
    let issuer = OpenId::start().await;
    let open = "server.allow_anonymous = true\n";
    let gateway = Gateway::start(&format!("{open}{}audiences = ['api']", config(&issuer))).await;
    gateway.chat("m", "Hi").send().await.error(401);
    for changes in [json!({ "aud": "api" }), json!({ "aud": ["x", "api"], "groups": "platform" })] {
        assert_eq!(chat(&gateway, &issuer.jwt_with("ann", changes)).await, 200);
    }
    let wrong = [
        json!({ "iss": "https://other.example.com" }),
        json!({ "iss": [issuer.url] }),
        json!({ "aud": "other" }),
        json!({ "aud": null }),
        json!({ "exp": seconds() - 1 }),
        json!({ "exp": null }),
        json!({ "exp": "never" }),
        json!({ "nbf": seconds() + 3600 }),
        json!({ "sub": null }),
        json!({ "events": {} }),
    ];
    let mut refused = Vec::from_iter(wrong.map(|changes| issuer.jwt_with("root", changes)));
    let claims = issuer.state().claims("root");
    let unsigned = |algorithm: &str| {
        format!(
            "{}.{}",
            encode(json!({ "alg": algorithm }).to_string()),
            encode(claims.to_string())
        )
    };
    // The issuer's key set holds this shared secret, which is thus no secret.
    let mac =
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"shared"), unsigned("HS256").as_bytes());
    let signature = issuer.jwt("ann").rsplit('.').next().unwrap().to_owned();
    refused.extend([
        unsigned("none") + ".",
        format!("{}.{}", unsigned("HS256"), encode(mac)),
        format!("{}.{signature}", unsigned("RS256")),
        SigningKey::ec("first").sign(&claims),
        "a.b.c".to_owned(),
    ]);
    for jwt in refused {
        assert_eq!(chat(&gateway, &jwt).await, 401, "{jwt}");
        assert_eq!(gateway.admin.get("/api/me").bearer(&jwt).send().await.status, 401, "{jwt}");
    }

    for jwt in
        [issuer.jwt("eve"), issuer.jwt("root"), issuer.jwt_with("ann", json!({ "groups": null }))]
    {
        let refusal = gateway.chat("m", "Hi").bearer(&jwt).send().await.error(403);
        assert_mentions(&refusal.message, &["claim `groups` names no team"]);
    }
    let brief = issuer.jwt_with("ann", json!({ "exp": seconds() + 3 }));
    assert_eq!(chat(&gateway, &brief).await, 200);
    eventually("the JWT to expire", async || chat(&gateway, &brief).await == 401).await;
}

#[tokio::test]
async fn signing_keys_rotate_and_strangers_cannot_make_us_fetch_them_at_will() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&config(&issuer)).await;
    let first = issuer.jwt("ann");
    assert_eq!(chat(&gateway, &first).await, 200);
    issuer.state().keys.push(SigningKey::ec("second"));
    let second = issuer.jwt("ann");
    assert_eq!([chat(&gateway, &second).await, chat(&gateway, &first).await], [200, 200]);

    let (before, began) = (issuer.calls("/keys"), std::time::Instant::now());
    for _ in 0..30 {
        let forged = SigningKey::ec("unknown").sign(&issuer.state().claims("ann"));
        assert_eq!(chat(&gateway, &forged).await, 401);
    }
    assert!(issuer.calls("/keys") - before <= 3 + began.elapsed().as_secs() as usize / 2);

    issuer.state().keys.remove(0);
    reload(&gateway, &(config(&issuer) + "recheck_ms = 100")).await;
    eventually("the first key to go", async || chat(&gateway, &first).await == 401).await;
    assert_eq!(chat(&gateway, &second).await, 200);
}

#[tokio::test]
async fn the_teams_claim_may_be_nested_or_have_dots_in_its_name() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&config(&issuer)).await;
    let forms = [
        ("realm.roles", json!({ "realm": { "roles": ["platform", 7] } })),
        ("https://example.com/teams", json!({ "https://example.com/teams": { "platform": {} } })),
    ];
    for (claim, changes) in forms {
        let jwt = issuer.jwt_with("eve", changes);
        assert_eq!(chat(&gateway, &jwt).await, 403);
        reload(&gateway, &config(&issuer).replace("'groups'", &format!("'{claim}'"))).await;
        assert_eq!(
            [chat(&gateway, &jwt).await, chat(&gateway, &issuer.jwt("ann")).await],
            [200, 403]
        );
    }
}
