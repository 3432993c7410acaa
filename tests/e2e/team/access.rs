//! Keys over their life, and who may reach the listener.

use super::*;

#[tokio::test]
async fn a_new_key_works_from_its_printed_block_until_it_is_removed() {
    let others = echo_block("m") + &key_block("bob");
    let name = "实习生 \"x\" \\ 'y'";
    let printed = Setup::new("").run(&["key", "new", name]).await.stdout;
    let key = printed.lines().find(|line| line.starts_with("sk-")).unwrap();
    let block = &printed[printed.find("[[keys]]").unwrap()..];
    assert!(!block.contains(key));

    let gateway = Gateway::start(&(others.clone() + block)).await;
    let request = gateway.chat("m", "Hi").bearer(key);
    request.clone().send().await.answer();
    gateway.setup.rewrite_config(&others);
    gateway.logged("config reloaded").await;
    request.send().await.error(401);
    assert_eq!(gateway.stop().await.usage("key").await[0]["name"], name);
}

#[tokio::test]
async fn a_name_that_the_config_would_refuse_makes_no_key() {
    for name in ["", " ann", "a\nb", "${HOME}"] {
        let output = Setup::new("").run(&["key", "new", name]).await;
        assert_eq!((output.code, output.stdout.as_str()), (Some(1), ""), "{name:?}");
    }
}

#[tokio::test]
async fn a_keys_models_bind_every_path() {
    let mock = Mock::start().await;
    let rule = rule_block("files", "service") + "match.path = '/files'\n";
    let models = [mock.model("m", "anthropic"), mock.model("service", "http"), echo_block("free")];
    let key = key_block("ann") + "models = ['free']";
    let gateway = Gateway::start(&(models.concat() + &rule + &key)).await;
    let messages = json!([{ "role": "user", "content": "Hi" }]);
    let body =
        json!({ "model": "m", "max_tokens": 9, "messages": messages, "input": "x", "prompt": "x" });
    let apis = ["chat/completions", "completions", "embeddings", "responses", "messages"];
    let paths = apis.into_iter().chain(["messages/count_tokens"]).map(|api| format!("/v1/{api}"));
    for path in paths.chain(["/files".to_owned()]) {
        assert_eq!(gateway.post(&path, &body).bearer(ANN).send().await.status, 403, "{path}");
    }
    assert_eq!(gateway.get("/v1/models/m").bearer(ANN).send().await.status, 404);
    assert_eq!(mock.count(), 0);
}

#[tokio::test]
async fn a_client_is_one_address_however_proxies_write_it() {
    let config = "server.trusted_proxies = ['127.0.0.1', '10.0.0.0/8']\n\
        rate_limit.per_ip = { requests_per_minute = 1 }\n";
    let gateway = Gateway::start(&(config.to_owned() + &echo_block("m"))).await;
    let clients = [
        ["192.0.2.1", "192.0.2.1:4711", "::ffff:192.0.2.1", "192.0.2.1 ,10.1.1.1", "192.0.2.1,"],
        ["192.0.2.2", "é, 192.0.2.2", "nonsense, 192.0.2.2", "10.0.0.1, 192.0.2.2", ",192.0.2.2"],
        ["2001:db8::1", "2001:DB8::2", "[2001:db8::1]:443", "[2001:db8::1]", "2001:db8::1,,"],
    ];
    for spellings in clients {
        for (index, chain) in spellings.into_iter().enumerate() {
            let reply = gateway.chat("m", "Hi").header("x-forwarded-for", chain).send().await;
            assert_eq!(reply.status, if index == 0 { 200 } else { 429 }, "{chain}");
        }
    }
    // None of those was taken for the proxy itself.
    gateway.chat("m", "Hi").send().await.answer();
}

#[tokio::test]
async fn a_browser_needs_no_key_for_its_preflight_and_can_read_refusals() {
    const ORIGIN: &str = "https://app.example";
    let origins = "server.cors_origins = ['https://App.example:443']\n".to_owned();
    let gateway = Gateway::start(&(origins + &echo_block("m") + &key_block("ann"))).await;
    let preflight = gateway
        .request("OPTIONS", "/v1/chat/completions")
        .header("access-control-request-method", "POST")
        .header("access-control-request-headers", "authorization");
    let allowed = preflight.clone().header("origin", ORIGIN).send().await;
    assert_eq!(allowed.status, 204);
    assert_eq!(allowed.header("access-control-allow-headers"), Some("authorization"));
    for other in ["http://app.example", "https://app.example:8443"] {
        let refused = preflight.clone().header("origin", other).send().await;
        assert_eq!((refused.status, refused.header("access-control-allow-origin")), (403, None));
    }
    let keyless = gateway.chat("m", "Hi").header("origin", ORIGIN).send().await;
    assert_eq!(
        (keyless.status, keyless.header("access-control-allow-origin")),
        (401, Some(ORIGIN))
    );
}

#[tokio::test]
async fn the_tls_listener_outlasts_bad_clients_and_names_bad_files() {
    let server = "[server]\ntls = { cert = 'cert.pem', key = 'key.pem' }\nidle_timeout_ms = 1000\n";
    let with = |cert: &str, key: &str| {
        Setup::new(&(server.to_owned() + &echo_block("m")))
            .file("cert.pem", cert)
            .file("key.pem", key)
    };
    let Certificate { pem, key_pem } = &*CERTIFICATE;
    for (cert, key, culprit) in [(key_pem, key_pem, "tls.cert"), (pem, pem, "tls.key")] {
        let output = with(cert, key).run(&["--validate", "--offline"]).await;
        assert_eq!(output.code, Some(1));
        assert_mentions(&output.text(), &[culprit]);
    }

    let from_windows = |pem: &str| format!("\u{feff}{}", pem.replace('\n', "\r\n"));
    let gateway = with(&from_windows(pem), &from_windows(key_pem)).start().await;
    let (mut silent, mut plain) = (gateway.connect().await, gateway.connect().await);
    plain.ask(&Conversation::new("m").user("Hi")).await;
    assert!(!plain.read_to_end().await.contains("200"));
    assert_eq!(silent.read_to_end().await, "");
    gateway.chat("m", "Hi").send().await.answer();
}

#[tokio::test]
async fn a_path_cannot_climb_out_of_what_a_rule_opens() {
    let mock = Mock::start().await;
    mock.always(Turn::raw(200, "text/plain", "A file."));
    let rule = rule_block("files", "service") + "match.path = '/files/.*'\n";
    let gateway = Gateway::start(&(mock.model("service", "http") + &rule)).await;
    for step in ["../", "%2e%2E/", "..%2f", "..%5c", "..;/"] {
        let reply = gateway.get(&format!("/files/{step}admin")).send().await;
        assert_eq!((reply.status, mock.count()), (400, 0), "{step}");
    }
    assert_eq!(gateway.get("/files/a..b?up=/../").send().await.text(), "A file.");
}
