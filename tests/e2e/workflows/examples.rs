//! The examples that plan, escalate and choose a price class, from each kind of client.

use std::process::Stdio;

use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::Command;

use super::*;

const SALES: &str = include_str!("../../../examples/sales-report.toml");
const PLAN: &str = r#"Here is my plan:
```json
{"tasks": [
  {"title": "Orders", "operation": "sum", "values": [120, 150, 180]},
  {"title": "Growth", "operation": "growth_percent", "values": [120, 150, 180]}
]}
```"#;

async fn start(example: &str, mock: &Mock, calculator: &str) -> Gateway {
    let setup = Setup::new(example).env("ANTHROPIC_URL", &mock.url);
    setup.env("ANTHROPIC_API_KEY", UPSTREAM_KEY).env("CALCULATOR_URL", calculator).start().await
}

fn asking(model: &str, text: &str) -> impl Iterator<Item = (Api, Conversation)> {
    every_way().map(move |(api, it)| (api, Conversation::new(model).user(text).streamed(it.stream)))
}

/// Each call in the timeline of a reply's request, as `step:model`. Each must have been charged.
async fn calls_of(gateway: &Gateway, reply: &Reply) -> Vec<String> {
    let path = format!("/api/requests?find={}", reply.header("x-request-id").unwrap());
    let record = async || gateway.admin.get(&path).send().await.json()[0].clone();
    eventually("the request's record", async || record().await.is_object()).await;
    let record = record().await;
    let spans = record["timeline"].as_array().unwrap();
    let calls = spans.iter().filter(|span| span["kind"] == "attempt").map(|call| {
        let step = spans.iter().find(|span| span["id"] == call["within"]).unwrap();
        let cost = call["usage"]["cost_usd"].as_f64().unwrap_or_else(|| panic!("{call}"));
        assert_eq!(cost > 0.0, call["name"] != "calculator", "{call}");
        format!("{}:{}", step["name"].as_str().unwrap(), call["name"].as_str().unwrap())
    });
    calls.collect()
}

async fn requests_by_model(gateway: Gateway) -> Value {
    let rows = gateway.stop().await.usage("model").await;
    let counts = rows.iter().map(|row| (row["name"].as_str().unwrap(), row["requests"].clone()));
    counts.collect()
}

#[tokio::test]
async fn a_sales_report_is_planned_computed_and_written_up() {
    let mut calculator = Command::new("python3");
    calculator.arg(in_project("examples/calculator.py")).arg("0").kill_on_drop(true);
    let mut calculator = calculator.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut printed = BufReader::new(calculator.stdout.take().unwrap()).lines();
    let url = in_time("the calculator", printed.next_line()).await.unwrap().unwrap();
    let mock = Mock::start().await;
    mock.choose(|asked| match asked.conversation.last_text().starts_with("Plan") {
        true => Turn::text(PLAN),
        false => Turn::text("Subject: Good news"),
    });
    let gateway = start(SALES, &mock, &url).await;

    for (api, asked) in asking("sales-report", "Orders by month: 120, 150, 180.") {
        let reply = gateway.ask(api, &asked).send().await;
        assert_eq!(reply.answer().text, "Subject: Good news");
        assert!(heard(&mock).ends_with("\n- Orders: 450.0\n- Growth: 50.0"), "{}", heard(&mock));
        let calls = ["plan:planner", "figures:calculator", "figures:calculator", "email:writer"];
        assert_eq!(calls_of(&gateway, &reply).await, calls);
    }
    let charged = json!({ "planner": 6, "calculator": 12, "writer": 6 });
    assert_eq!(requests_by_model(gateway).await, charged);
}

#[tokio::test]
async fn leaving_a_sales_report_cancels_every_calculation() {
    let (mock, calculator) = (Mock::start().await, Mock::start().await);
    mock.always(Turn::text(PLAN));
    calculator.always(Turn::raw(200, "application/json", "{}").at(Point::Head, Fault::Hang));
    let gateway = start(SALES, &mock, &calculator.url).await;

    for (number, (api, asked)) in (1..).zip(asking("sales-report", "Orders: 1, 2.")) {
        let leaving = gateway.ask(api, &asked).spawn();
        calculator.wait_for_requests(2 * number).await;
        leaving.abort();
        calculator.wait_for_cancelled(2 * number).await;
    }
    assert_eq!(requests_by_model(gateway).await, json!({ "planner": 6, "calculator": 12 }));
}

#[tokio::test]
async fn a_cheap_model_escalates_unless_its_check_passes() {
    let mock = Mock::start().await;
    let gateway = start(include_str!("../../../examples/escalate.toml"), &mock, "").await;
    let calls = ["draft:cheap", "check:cheap", "answer:strong"];
    for (api, asked) in asking("escalate", "Is 221 a prime?") {
        for (verdict, count, text) in [
            (r#"{"ok": true}"#, 2, "Yes."),
            (r#"{"ok": false}"#, 3, Mock::GREETING),
            ("Hard to say.", 3, Mock::GREETING),
        ] {
            mock.once(Turn::text("Yes.")).once(Turn::text(verdict));
            let reply = gateway.ask(api, &asked).send().await;
            assert_eq!(reply.answer().text, text);
            assert_eq!(calls_of(&gateway, &reply).await, calls[..count]);
        }
    }
    assert_eq!(requests_by_model(gateway).await, json!({ "cheap": 36, "strong": 12 }));
}

#[tokio::test]
async fn a_price_class_is_chosen_by_difficulty() {
    let mock = Mock::start().await;
    let gateway = start(include_str!("../../../examples/price-classes.toml"), &mock, "").await;
    for (api, asked) in asking("auto", "What is the capital of Peru?") {
        for (rating, call) in [
            (r#"{"difficulty": "easy"}"#, "easy:small"),
            (r#"{"difficulty": "Hard"}"#, "hard:large"),
            ("Lima.", "medium:medium"),
        ] {
            mock.once(Turn::text(rating));
            let reply = gateway.ask(api, &asked).send().await;
            assert_eq!(reply.answer().text, Mock::GREETING);
            assert_eq!(calls_of(&gateway, &reply).await, ["rate:small", call]);
        }
    }
    assert_eq!(requests_by_model(gateway).await, json!({ "small": 24, "medium": 6, "large": 6 }));
}
