//! Requests that are more than one call, or less: workflows and batches.

use super::*;

const WORKFLOW: &str = r#"
[[workflows]]
name = "report"

[[workflows.steps]]
name = "draft"
model = "writer"

[[workflows.steps]]
name = "unwanted"
model = "writer"
when = "input_length > 1000"

[[workflows.steps]]
name = "polish"
needs = ["draft"]
model = "editor"
prompt = "Polish: {{ steps.draft.text }}"
"#;

#[tokio::test]
async fn each_step_holds_its_attempts_in_the_timeline_and_the_trace() {
    let (collector, mock) = (Collector::start().await, Mock::start().await);
    mock.once(Turn::error(503));
    let models = mock.model("writer", "openai") + &mock.model("editor", "openai");
    let gateway = Gateway::start(&(models + WORKFLOW + &collector.block())).await;

    let request = recorded(&gateway, gateway.chat_stream("report", "Hi")).await;

    let [draft, polish] = [0, 3].map(|step| &request["timeline"][step]["id"]);
    let timeline = json!([
        { "kind": "step", "name": "draft", "outcome": "ok", "within": null },
        { "name": "writer", "outcome": "unavailable", "within": draft },
        { "name": "writer", "outcome": "ok", "within": draft },
        { "kind": "step", "name": "polish", "outcome": "ok", "within": null },
        { "name": "editor", "outcome": "ok", "within": polish },
    ]);
    assert_has(&request, &json!({ "target": "report", "timeline": timeline }));
    let spans = collector.wait_for(6).await;
    let span = |name: &str| spans.iter().find(|span| span["name"] == name).unwrap();
    assert_has(span("step polish"), &json!({ "id": polish, "parent": spans[0]["id"] }));
    assert_eq!(&span("chat editor")["parent"], polish);
    let passed_on = mock.last().header("traceparent").unwrap().to_owned();
    assert_mentions(&passed_on, &[span("chat editor")["id"].as_str().unwrap()]);
}

#[tokio::test]
async fn a_workflow_is_explained_by_its_steps() {
    let gateway = Gateway::start(&(echo_block("writer") + &echo_block("editor") + WORKFLOW)).await;
    let body = Api::Chat.write(&Conversation::new("report").user("Hi"));

    let explained = gateway.admin.post("/api/explain", &json!({ "body": body })).send().await;

    let steps = ["draft", "polish"];
    assert_has(&explained.json(), &json!({ "target": "report", "steps": steps, "error": null }));
}

#[tokio::test]
async fn each_request_in_a_batch_is_counted_with_its_own_share() {
    let mock = Mock::start().await;
    let batch = "batch = { max_size = 2, max_wait_ms = 20000 }\n";
    let gateway = Gateway::start(&(mock.model("m", "openai") + batch)).await;
    let embed =
        || gateway.post("/v1/embeddings", &json!({ "model": "m", "input": "the same words" }));

    let (one, other) = tokio::join!(recorded(&gateway, embed()), recorded(&gateway, embed()));

    let shares = [one, other].map(|it| it["usage"]["input_tokens"].as_f64().unwrap());
    let metrics = scrape(&gateway).await;
    let attempts =
        |outcome| sample(&metrics, &format!(r#"attempts_total{{model="m",outcome="{outcome}"}}"#));
    assert_eq!((mock.count(), attempts("ok"), attempts("cancelled")), (1, Some(2.0), None));
    assert!(shares.iter().all(|share| *share > 0.0), "{shares:?}");
    assert_eq!(
        sample(&metrics, r#"tokens_total{model="m",kind="input"}"#),
        Some(shares[0] + shares[1])
    );
}
