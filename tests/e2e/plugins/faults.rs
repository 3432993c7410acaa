//! A plugin that goes wrong fails its own request, and nothing else.

use super::*;

const OUT_OF_TIME: &str = "ran past its `timeout_ms`";
const OUT_OF_MEMORY: &str = "more than its `memory_mb`";
/// For deeds that must end by themselves, however busy the machine.
const PATIENT: &str = "timeout_ms = 20000\n";
const CRASHES: [(&str, &str); 4] = [
    ("trap", "unreachable"),
    ("exit", "xited"),
    ("recurse", "call stack exhausted"),
    ("allocate", OUT_OF_MEMORY),
];

#[track_caller]
fn assert_router_failed(reply: &Reply) {
    assert_mentions(&reply.error(500).message, &["`unruly`"]);
}

#[track_caller]
fn assert_fell_back(reply: &Reply) {
    assert_eq!(reply.served_by(), "backup");
    assert_eq!(reply.header("x-agentrouter-fallback"), Some("plugin_fault"));
    assert_eq!(reply.answer().text, Mock::GREETING);
}

/// For an adapter, this also shows that the model's breaker is closed.
async fn assert_still_serves(gateway: &Gateway) {
    assert_eq!(gateway.chat("main", "Hi").send().await.served_by(), "main");
}

/// Starts deeds that never end, checks that the one worker serves meanwhile, and returns their
/// replies.
async fn serve_beside_endless_deeds(gateway: &Gateway) -> Vec<Reply> {
    let mut stuck = Vec::new();
    for deed in ["sleep", "search", "spin"] {
        stuck.push(order(gateway, deed, &[]).spawn());
        gateway.logged(&format!("began to {deed}")).await;
        assert_still_serves(gateway).await;
        assert!(!stuck.last().unwrap().is_finished(), "`{deed}` held the worker");
    }
    let replies = futures_util::future::try_join_all(stuck).await.unwrap();
    gateway.logged(OUT_OF_TIME).await;
    assert_still_serves(gateway).await;
    replies
}

#[tokio::test]
async fn a_router_that_crashes_or_returns_garbage_is_a_500() {
    let gateway = routed(&format!("{PATIENT}memory_mb = 16")).await;
    let garbage: [(&str, &[&str], &str); 6] = [
        ("choose", &[], "empty list"),
        ("choose", &["main", "nowhere"], "unknown target"),
        ("choose-many", &["main"], "too many targets"),
        ("match", &[], "names a target"),
        ("refuse", &["200", "Fine."], "not an error"),
        ("hoard-patterns", &[], "patterns need more than its `memory_mb`"),
    ];
    let crashes = CRASHES.map(|(deed, cause)| (deed, &[][..], cause));
    for (deed, with, cause) in crashes.into_iter().chain(garbage) {
        assert_router_failed(&order(&gateway, deed, with).send().await);
        gateway.logged(cause).await;
        assert_still_serves(&gateway).await;
    }
    let long = order(&gateway, "refuse-at-length", &[]).send().await.error(403);
    assert_eq!(long.message.len(), 16 << 10);
}

#[tokio::test]
async fn a_router_that_never_returns_holds_up_no_other_request() {
    let gateway = routed("timeout_ms = 2000").await;
    serve_beside_endless_deeds(&gateway).await.iter().for_each(assert_router_failed);
}

#[tokio::test]
async fn an_adapter_that_never_returns_holds_up_no_other_request() {
    let Failover { gateway, .. } = adapted("timeout_ms = 2000").await;
    serve_beside_endless_deeds(&gateway).await.iter().for_each(assert_fell_back);
}

#[tokio::test]
async fn time_in_host_calls_counts() {
    let gateway = routed("").await;
    let request = gateway.chat("main", &"line\n".repeat(200_000));
    let began = std::time::Instant::now();
    assert_router_failed(&ordered(request, "read-forever", &[]).send().await);
    assert!(began.elapsed().as_secs() < 6, "a limit of 1 s took {:?}", began.elapsed());
}

#[tokio::test]
async fn a_flood_of_output_is_cut_short_and_forges_no_line() {
    let gateway = routed("").await;
    assert_router_failed(&order(&gateway, "flood", &[]).send().await);
    gateway.logged(OUT_OF_TIME).await;
    let log = gateway.log();
    assert_mentions(&log, &["a printed flood", "a logged flood", "dropping the rest"]);
    assert!(log.lines().count() < 100, "{} lines", log.lines().count());
    assert!(!log.lines().any(|line| line.starts_with("ERROR a forged")));
    assert_still_serves(&gateway).await;
}

#[tokio::test]
async fn an_adapters_bad_call_is_never_sent_and_the_next_candidate_answers() {
    let Failover { gateway, main, .. } = adapted(&format!("{PATIENT}memory_mb = 16")).await;
    let garbage: [(&str, &[&str], &str); 13] = [
        ("path", &["v1/chat"], "not a path"),
        ("path", &["/v1 HTTP/1.1\r\nx: y"], "not a path"),
        ("path", &["/v1#"], "not a path"),
        ("header", &["Content-Length", "1"], "reserved header"),
        ("header", &["transfer-encoding", "chunked"], "reserved header"),
        ("header", &["x", "y\r\nz: 1"], "reserved header"),
        ("header", &["no name", "y"], "reserved header"),
        ("key-in", &["host"], "reserved header"),
        ("many-headers", &[], "too many"),
        ("edit", &["/model", "1,\"more\":2"], "is not JSON"),
        ("edit", &["/missing/deeper", "1"], "not there"),
        ("blame", &[], "before calling it"),
        ("unfinished-answer", &[], "has no `stop`"),
    ];
    let crashes = CRASHES.map(|(deed, cause)| (deed, &[][..], cause));
    for (deed, with, cause) in crashes.into_iter().chain(garbage) {
        assert_fell_back(&order(&gateway, deed, with).send().await);
        gateway.logged(cause).await;
    }
    assert_eq!(main.count(), 0);
    assert_still_serves(&gateway).await;
}

#[tokio::test]
async fn an_adapter_that_fails_before_any_output_is_replaced_unseen() {
    let Failover { gateway, main, .. } = adapted(PATIENT).await;
    main.always(Turn::text("now"));
    for (deed, cause) in [
        ("late-trap", "unreachable"),
        ("late-orphan", "arguments before their tool call"),
        ("late-twice", "tool call twice"),
        ("late-many-calls", "too many tool calls"),
        ("late-huge", "events are too large"),
    ] {
        for request in [gateway.chat("main", "Hi"), gateway.chat_stream("main", "Hi")] {
            assert_fell_back(&ordered(request, deed, &[]).send().await);
        }
        gateway.logged(cause).await;
    }
    assert_still_serves(&gateway).await;
}

#[tokio::test]
async fn an_adapter_that_fails_mid_stream_ends_only_that_stream() {
    let Failover { gateway, main, backup } = adapted(&format!("{PATIENT}memory_mb = 16")).await;
    for deed in ["late-trap", "late-allocate", "late-orphan"] {
        let gate = Gate::default();
        main.always(Turn::text("first now last").held(Point::AfterOutput, &gate));
        let mut doomed = ordered(gateway.chat_stream("main", "Hi"), deed, &[]).open().await;
        let mut neighbour = gateway.chat_stream("main", "Hi").open().await;
        doomed.until("first").await;
        neighbour.until("first").await;
        gate.open();

        let error = doomed.finish().await.error(200);
        assert_mentions(&error.message, &["`unruly`"]);
        assert_eq!(error.partial.text, "first ");
        assert_eq!(neighbour.finish().await.answer().text, "first now last edition-A");
    }
    assert_eq!(backup.count(), 0);
}

#[tokio::test]
async fn a_leaky_router_is_recycled_before_it_fails_a_request() {
    // Each deed would reach its limit several times over.
    for (deed, limits) in [("leak", "memory_mb = 8"), ("leak-patterns", "")] {
        let gateway = routed(&format!("{PATIENT}{limits}")).await;
        for _ in 0..30 {
            assert_eq!(order(&gateway, deed, &[]).send().await.served_by(), "main");
        }
    }
}

#[tokio::test]
async fn streams_through_a_leaky_adapter_all_finish_and_memory_levels_off() {
    let Failover { gateway, main, .. } = adapted(&format!("{PATIENT}memory_mb = 16")).await;
    main.always(Turn::text("leak now please"));
    let mut resident = Vec::new();
    for _ in 0..2 {
        for _ in 0..100 {
            let reply = ordered(gateway.chat_stream("main", "Hi"), "late-leak", &[]).send().await;
            assert_eq!(reply.answer().text, "leak now please edition-A");
        }
        resident.push(gateway.resident_bytes() >> 20);
    }
    assert!(resident[1] < resident[0] + 20, "100 MB leaked, and MB resident went {resident:?}");
}
