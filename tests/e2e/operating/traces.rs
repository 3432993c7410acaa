//! OTLP traces, and trace context.

use super::*;

const TRACE: &str = "4bf92f3577b34da6a3ce929d0e0e4736";
const CLIENT_SPAN: &str = "00f067aa0ba902b7";

fn context(span: &str, flags: &str) -> String {
    format!("00-{TRACE}-{span}-{flags}")
}

#[tokio::test]
async fn a_request_and_its_attempts_join_the_clients_trace() {
    let collector = Collector::start().await;
    let more = format!("model = 'claude-x'\n{}", collector.block());
    let Failover { gateway, main, backup } = Failover::start("anthropic", &more).await;
    main.always(Turn::error(503));
    backup.always(Turn::text("Done.").usage(Usage::new(7, 3)));

    let request = gateway.chat_stream("x", "Hi").header("traceparent", &context(CLIENT_SPAN, "01"));
    let reply = request.header("tracestate", "vendor=1").send().await;

    let spans = collector.wait_for(3).await;
    let expected = json!([
        {
            "name": "POST /v1/chat/completions", "kind": "SPAN_KIND_SERVER", "trace": TRACE,
            "parent": CLIENT_SPAN, "error": null, "service.name": "agentrouter",
            "http.response.status_code": 200, "agentrouter.rule": "everything",
            "agentrouter.request_id": reply.header("x-request-id"),
        },
        {
            "name": "chat claude-x", "kind": "SPAN_KIND_CLIENT", "trace": TRACE, "parent": spans[0]["id"],
            "gen_ai.provider.name": "anthropic", "gen_ai.request.model": "claude-x", "error.type": "unavailable",
        },
        {
            "name": "chat backup", "trace": TRACE, "parent": spans[0]["id"], "error": null,
            "gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 7, "gen_ai.usage.output_tokens": 3,
        },
    ]);
    assert_has(&json!(spans), &expected);
    let times = [(0, "start"), (1, "start"), (1, "end"), (2, "start"), (2, "end"), (0, "end")];
    assert!(times.map(|(span, edge)| spans[span][edge].as_u64().unwrap()).is_sorted());
    for (mock, span) in [(main, &spans[1]), (backup, &spans[2])] {
        let (received, own) = (mock.last(), context(span["id"].as_str().unwrap(), "01"));
        assert_eq!(received.header("traceparent"), Some(own.as_str()));
        assert_eq!(received.header("tracestate"), Some("vendor=1"));
    }
}

#[tokio::test]
async fn a_clean_stop_sends_what_is_queued_and_unsampled_requests_are_left_out() {
    let (collector, mock) = (Collector::start().await, Mock::start().await);
    let mut gateway = Gateway::start(&(mock.model("m", "http") + &collector.block())).await;
    let unsampled = context(CLIENT_SPAN, "00");
    gateway.chat("m", "Hi").header("traceparent", &unsampled).send().await;
    assert_eq!(mock.last().header("traceparent"), Some(unsampled.as_str()));
    gateway.get("/healthz").send().await;
    gateway.chat("m", "Hi").header("traceparent", "garbage").send().await;

    gateway.signal(Signal::TERM);
    assert_eq!(gateway.exited().await, Some(0));

    let spans = collector.spans();
    assert_has(&json!(spans), &json!([{ "parent": "" }, { "parent": spans[0]["id"] }]));
    let [trace, span] = ["trace", "id"].map(|name| spans[1][name].as_str().unwrap());
    let passed_on = mock.last().headers.get_all("traceparent").iter().cloned().collect::<Vec<_>>();
    assert_eq!(passed_on, [format!("00-{trace}-{span}-01")]);
}

#[tokio::test]
async fn without_a_collector_the_clients_context_is_only_handed_on() {
    let mock = Mock::start().await;
    let gateway = Gateway::start(&mock.model("m", "openai")).await;
    gateway.chat("m", "Hi").send().await;
    assert_eq!(mock.last().header("traceparent"), None);
    let given = context(CLIENT_SPAN, "01");
    gateway.chat("m", "Hi").header("traceparent", &given).send().await;
    assert_eq!(mock.last().header("traceparent"), Some(given.as_str()));
}

#[tokio::test]
async fn a_collector_that_never_answers_holds_up_neither_requests_nor_the_stop() {
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = format!("telemetry.otlp_endpoint = 'http://{}'", silent.local_addr().unwrap());
    let setup =
        Setup::new(&(endpoint + &echo_block("m"))).env("OTEL_EXPORTER_OTLP_TIMEOUT", "600000");
    let mut gateway = setup.start().await;
    gateway.chat("m", "Hi").send().await.answer();
    let _stuck = in_time("an export", silent.accept()).await;

    for _ in 0..20 {
        gateway.chat("m", "Hi").send().await.answer();
    }
    gateway.signal(Signal::TERM);
    assert_eq!(gateway.exited().await, Some(0));
}

#[tokio::test]
async fn a_dead_collector_is_logged_and_its_losses_counted() {
    let closed = ClosedPort::reserve();
    let endpoint = format!("telemetry.otlp_endpoint = 'http://{}/v1/traces'", closed.addr);
    let gateway = Gateway::start(&(endpoint + &echo_block("m"))).await;
    gateway.chat("m", "Hi").send().await.answer();
    gateway.logged("cannot send traces").await;
    assert_eq!(sample(&scrape(&gateway).await, "traces_lost_total"), Some(1.0));
}

#[tokio::test]
async fn an_endpoint_that_cannot_work_is_refused_without_showing_its_password() {
    for endpoint in ["127.0.0.1:4318", "http://me:hunter2-hunter2@127.0.0.1:4318"] {
        let setup =
            Setup::new(&format!("telemetry.otlp_endpoint = '{endpoint}'{}", echo_block("m")));
        let output = setup.run(&["--validate", "--offline"]).await;
        assert_eq!(output.code, Some(1));
        assert_mentions(&output.stderr, &["telemetry.otlp_endpoint"]);
        assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
    }
}
