//! Where a session counts, and for how long.

use super::*;

on_both_engines!(a_session_holds_on_every_gateway_and_after_a_restart);

async fn a_session_holds_on_every_gateway_and_after_a_restart(engine: Engine) {
    let issuer = OpenId::start().await;
    let [one, other] = pair(&(engine.block() + &config(&issuer)), &engine).await;
    let mut browser = Browser::default();
    let callback = authorize(location(&browser.visit(&one, "/auth/login").await), "ann").await;
    browser.visit(&other, &callback).await;
    assert!(browser.is_signed_in(&one).await);

    let stored = match &engine {
        Engine::Postgres(server) => {
            let people = "SELECT people::text, encode(refresh_token, 'escape') FROM people";
            server
                .query(&format!("{people}; SELECT encode(hash, 'escape') FROM people_sessions"))
                .await
        }
        Engine::Sqlite => {
            let read = |name| std::fs::read(one.setup.data_dir().join(name)).unwrap_or_default();
            String::from_utf8_lossy(&["people.sqlite", "people.sqlite-wal"].map(read).concat())
                .into()
        }
    };
    let refresh_token = issuer.state().refresh_tokens.keys().next().unwrap().clone();
    assert!(stored.contains("ann@example.com") && !stored.contains(&refresh_token));
    assert!(!stored.contains(&browser.cookies["agentrouter-session"]));

    let one = one.stop().await.start().await;
    assert!(browser.is_signed_in(&one).await);
    browser.request(&other, "POST", "/auth/logout").send().await;
    assert!(!browser.is_signed_in(&one).await);
}

#[tokio::test]
async fn sessions_end_by_age_by_number_and_with_their_client() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&config(&issuer)).await;
    let mut browsers = Vec::new();
    for _ in 0..21 {
        browsers.push(Browser::signed_in(&gateway, "ann").await);
    }
    assert!(!browsers[0].is_signed_in(&gateway).await && browsers[1].is_signed_in(&gateway).await);

    reload(&gateway, &(config(&issuer) + "session_ms = 300")).await;
    let brief = Browser::signed_in(&gateway, "bob").await;
    eventually("the session to end", async || !brief.is_signed_in(&gateway).await).await;
    assert!(browsers[20].is_signed_in(&gateway).await);
    reload(&gateway, &config(&issuer).replace("'agentrouter'", "'another'")).await;
    assert!(!browsers[20].is_signed_in(&gateway).await);
}

#[tokio::test]
async fn a_session_counts_only_on_the_consoles_own_pages() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&config(&issuer)).await;
    let root = Browser::signed_in(&gateway, "root").await;
    let foreign = [
        ("sec-fetch-site", "cross-site"),
        ("sec-fetch-site", "same-site"),
        ("origin", "https://page.example.com"),
        ("origin", "null"),
        ("origin", &gateway.url),
    ];
    for (name, value) in foreign {
        for path in ["/api/reload", "/auth/logout"] {
            let reply = root.request(&gateway, "POST", path).header(name, value).send().await;
            assert_eq!(reply.status, 403, "{name}: {value}");
        }
    }
    for (name, value) in [("sec-fetch-site", "same-origin"), ("origin", &gateway.admin.url)] {
        let reply = root.request(&gateway, "POST", "/api/reload").header(name, value).send().await;
        assert_eq!(reply.status, 200, "{name}: {value}");
    }
    let session = &root.cookies["agentrouter-session"];
    let with_cookie =
        gateway.chat("m", "Hi").header("cookie", &format!("agentrouter-session={session}"));
    with_cookie.bearer(session).send().await.error(401);
}

#[tokio::test]
async fn behind_a_tls_proxy_the_address_is_the_browsers_and_cookies_are_secure() {
    let issuer = OpenId::start().await;
    let gateway = Gateway::start(&config(&issuer)).await;
    let host = "console.example.com";
    let proxies = [
        (vec![("host", host), ("x-forwarded-proto", "https")], ""),
        (vec![("x-forwarded-host", host), ("x-forwarded-proto", "https, http")], ""),
        (vec![("forwarded", "for=192.0.2.1;proto=https;host=\"console.example.com\"")], ""),
        (vec![("x-forwarded-host", "other.example.com")], "/llm"),
    ];
    for (headers, prefix) in proxies {
        if !prefix.is_empty() {
            let url = format!("console_url = 'https://{host}{prefix}/'");
            reload(&gateway, &(config(&issuer) + &url)).await;
        }
        let mut browser = Browser { headers, ..Browser::default() };
        let begun = browser.visit(&gateway, "/auth/login").await;
        let callback = format!("https://{host}{prefix}/auth/callback");
        assert_eq!(query_of(location(&begun))["redirect_uri"], callback);
        let finished = browser.visit(&gateway, &authorize(location(&begun), "root").await).await;
        for cookie in [cookies_set(&begun), cookies_set(&finished)].concat() {
            assert!(cookie.starts_with("__Host-") && cookie.ends_with("; Secure"), "{cookie}");
        }
        for (scheme, status) in [("https", 200), ("http", 403)] {
            let request = browser.request(&gateway, "POST", "/api/reload");
            let reply = request.header("origin", &format!("{scheme}://{host}")).send().await;
            assert_eq!(reply.status, status);
        }
    }
}

#[tokio::test]
async fn while_the_database_is_away_keys_and_jwts_work_and_no_session_is_lost() {
    let (issuer, mut server) = (OpenId::start().await, Postgres::start().await);
    let gateway = Gateway::start(&(server.block() + &config(&issuer))).await;
    let ann = Browser::signed_in(&gateway, "ann").await;
    let key = ann.make_key(&gateway, "laptop", "platform").await;
    server.stop().await;
    assert_eq!([chat(&gateway, &key).await, chat(&gateway, &issuer.jwt("bob")).await], [200, 200]);
    assert_eq!(ann.status(&gateway, "GET", "/api/me").await, 503);
    assert_eq!(gateway.admin.get("/api/status").send().await.status, 200);
    server.revive().await;
    eventually("the session", async || ann.status(&gateway, "GET", "/api/me").await == 200).await;
}
