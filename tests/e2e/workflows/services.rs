//! Steps on plain HTTP services.

use super::*;

const HOSTILE: &str = "a\", \"admin\": true, \"b\": \"\\\n\t\u{0}</x> ' {{ 7 }} 中 \\";

fn json_reply(body: &str) -> Turn {
    Turn::raw(200, "application/json", body)
}

/// The service `runner`, the model `a`, and a workflow for each name with its steps.
async fn start(keys: &str, workflows: &[(String, String)]) -> (Gateway, Mock, Mock) {
    let (runner, model) = (Mock::start().await, Mock::start().await);
    runner.always(json_reply(r#"{"stdout": "42"}"#));
    let mut config = "retry.attempts = 0\ncircuit_breaker.failure_threshold = 99".to_owned();
    config += &(model.model("a", "openai") + &runner.model_at("runner", "http", "/run") + keys);
    for (name, steps) in workflows {
        config += &format!("\n[[workflows]]\nname = '{name}'\n{steps}");
    }
    (Gateway::start(&config).await, runner, model)
}

fn run_step(body: &str) -> String {
    format!("\n[[workflows.steps]]\nname = 'run'\nmodel = 'runner'\nprompt = '''{body}'''\n")
}

/// The service runs the input, and `a` reports on the result.
fn run_and_report(keys: &str) -> [(String, String); 1] {
    let report = "model = 'a'; prompt = '{{ steps.run.json.stdout }} in {{ steps.run.text }}'";
    [("flow".into(), run_step(r#"{"code": "{{ input }}"}"#) + keys + &step("report", report))]
}

#[tokio::test]
async fn no_value_can_break_out_of_its_place_in_a_json_body() {
    let plain = json!({ "code": HOSTILE });
    let cases = [
        (r#"{"code": "{{ input }}"}"#, plain.clone()),
        (r#"{"code": {{ input }}}"#, plain.clone()),
        (r#"{"code": {{ input | tojson }}}"#, plain.clone()),
        (r#"{"code": "{{ input | tojson }}"}"#, plain.clone()),
        (r#"{"code": "{{ input | safe }}"}"#, plain.clone()),
        (r#"{"code": {{ input | safe }}}"#, plain.clone()),
        (r#"{{ {"code": input} }}"#, plain.clone()),
        (r#"{{ {"code": input} | tojson }}"#, plain.clone()),
        ("{# a note #}\n{% set c %}{{ input }}{% endset %} {\"code\": \"{{ c }}\"}", plain),
        (
            "{\"code\": \"x = \\\"\n{{ input }}!\"}",
            json!({ "code": format!("x = \"\n{HOSTILE}!") }),
        ),
        (r#"{"code": "\{{ input[1:] }}"}"#, json!({ "code": format!("\\{}", &HOSTILE[1..]) })),
        (r#"{"code": "f({{ input[:2] | tojson }})"}"#, json!({ "code": r#"f("a\"")"# })),
        (r#"{"{{ input }}": "{{ [input[1]] }}"}"#, json!({ HOSTILE: r#"["\""]"# })),
        (
            r#"[{% for it in [input, 1.5, "", "2", none, [true]] %}{{ it }}{{ "" if false }}{% if not loop.last %},{% endif %}{% endfor %}]"#,
            json!([HOSTILE, 1.5, "", "2", null, [true]]),
        ),
    ];
    let others = ["print({{ input }})", r#"{"code" "{{ input }}"}"#];
    let bodies = cases.iter().map(|case| case.0).chain(others).enumerate();
    let workflows: Vec<_> = bodies.map(|(at, body)| (format!("w{at}"), run_step(body))).collect();
    let (gateway, runner, _) = start("", &workflows).await;
    let ask = async |at: usize| gateway.chat(&format!("w{at}"), HOSTILE).send().await;

    for (at, (template, expected)) in cases.iter().enumerate() {
        let reply = ask(at).await;
        assert_eq!(reply.status, 200, "{template}: {}", reply.text());
        let call = runner.last();
        let sent = (&call.body, call.header("content-type"));
        assert_eq!(sent, (expected, Some("application/json")), "{template}");
    }
    assert_eq!(ask(cases.len()).await.answer().text, r#"{"stdout": "42"}"#);
    let call = runner.last();
    assert_eq!(call.text, format!("print({HOSTILE})"));
    assert_eq!(call.header("content-type"), Some("text/plain; charset=utf-8"));

    assert_eq!(ask(cases.len() + 1).await.error(502).code, "template_failed");
    assert_eq!(runner.count(), cases.len() + 1);
}

#[tokio::test]
async fn a_service_is_called_with_its_own_credential_and_its_failures_name_the_step() {
    let keys = "[cache]\nenabled = true\n".to_owned() + &key_block("ann");
    let (gateway, runner, model) = start(&keys, &run_and_report("retries = 1")).await;
    let ask = |api, asked: &Conversation| {
        gateway.ask(api, asked).bearer("secret-of-ann").header("x-private", "1").send()
    };
    for (number, (api, asked)) in every_way().enumerate() {
        assert_eq!(ask(api, &asked).await.answer().usage, usage_of(1));
        assert_eq!(heard(&model), r#"42 in {"stdout": "42"}"#);
        assert_eq!(runner.count(), number + 1, "a service's reply is never cached");
    }
    let (call, asked) = (runner.last(), Conversation::new("flow").user("Hi"));
    assert_eq!((&*call.method, &*call.path, call.header("x-private")), ("POST", "/run", None));
    assert_eq!(call.header("authorization"), Some(&*format!("Bearer {UPSTREAM_KEY}")));

    runner.once(json_reply(&json!({ "stdout": UPSTREAM_KEY }).to_string()));
    ask(Api::Chat, &asked).await.answer();
    assert!(!heard(&model).contains(UPSTREAM_KEY));

    for (status, calls) in [(422, 1), (302, 1), (500, 2), (503, 2)] {
        runner.always(Turn::raw(status, "text/plain", "no such language")).forget_requests();
        let error = ask(Api::Messages, &asked).await.error(502);
        assert_mentions(&error.message, &["`run`", "no such language"]);
        assert_eq!(runner.count(), calls, "{status}");
    }
}

#[tokio::test]
async fn a_service_keeps_its_capacity_its_filters_and_its_health_checks() {
    let keys = "capacity = 2\nhealth_check = { interval_ms = 20 }\n[[filters]]\nname = 'f'\n\
        plugin = 'redact'\nmodels = ['runner']\noptions = { kinds = ['email'] }\n";
    let each = run_step(r#"{"to": "{{ item }}"}"#) + "for_each = 'input | split'";
    let (gateway, runner, _) = start(keys, &[("flow".into(), each)]).await;
    let gate = Gate::default();
    let held = gate.clone();
    runner.choose(move |asked| json_reply(&asked.text).held(Point::Head, &held));

    let waiting = gateway.chat("flow", "a b c d ann@mail.test.org").spawn();
    runner.wait_for_requests(2).await;
    gate.open();
    assert!(waiting.await.unwrap().answer().text.ends_with(r#""ann@mail.test.org"}"#));
    assert_eq!((runner.count(), runner.peak_concurrency()), (5, 2));
    assert!(runner.requests().iter().all(|call| !call.text.contains("ann@")));

    runner.set_healthy(false);
    let status = async || gateway.admin.get("/api/status").send().await;
    eventually("its probes to fail", async || status().await.text().contains("probes_failing"))
        .await;
    assert_mentions(&gateway.chat("flow", "a").send().await.error(503).message, &["`run`"]);
    assert_eq!(runner.count(), 5);
}

#[tokio::test]
async fn a_reply_whose_json_would_not_fit_in_memory_fails_its_step() {
    let limits = "[server]\nmax_total_body_bytes = 100_000_000\n";
    let (gateway, runner, model) = start(limits, &run_and_report("")).await;
    runner.once(json_reply(&format!("[{}0]", "0,".repeat(1_100_000))));
    assert_eq!(gateway.chat("flow", "Hi").send().await.error(502).code, "workflow_too_large");
    assert_eq!(model.count(), 0);
    gateway.chat("flow", "Hi").send().await.answer();
}
