use agentrouter_sdk::{Conditions, ModelState, Request};

use super::{compile, holds};
use crate::evaluate::{Source, Test};

const BODY: &str = r##"{"model":"coder","stream":true,"n":2.0,"user":null,"a/b~":1,"stop":["x",3],
    "metadata":{"team":"ide","inner":"{\"ids\":[1,2]}"},
    "messages":[{"role":"system","content":"\u7ffb\u8bd1 a\/b\n# TODO Now"},
    {"role":"user","content":[{"type":"image_url"},{"type":"text","text":"def run(x):"}]}]}"##;

fn request() -> Request {
    let state = ModelState { healthy: true, in_flight: 3, latency_ms: None, error_rate: 0.25 };
    Request::new("chat", BODY)
        .with_path("/v1/chat/completions")
        .with_header("x-language", "Python")
        .with_header("x-priority", "10")
        .with_header("x-debug", "True")
        .with_query("beta", "1")
        .with_key("intern")
        .with_text("def 翻译(x):😀")
        .with_tools(true)
        .with_tokens(1200)
        .with_model_state("codex-7b-python", state)
}

/// Each line is `+` or `-`, for whether it holds, and a condition. `$` is the decoded body.
fn check(table: &str) {
    for line in table.trim().lines() {
        let (expected, condition) = line.trim().split_at(1);
        let condition = condition.replace("$.", "json.decode(request.body).");
        assert_eq!(holds(&condition, &request()), expected == "+", "{condition}");
    }
}

#[test]
fn names_read_the_request() {
    check(
        r#"
        + request.method == 'POST' and request.api == "chat" && request.key == 'intern'
        + request.path startsWith '/v1/' and request.path endsWith 'completions'
        + request.model in ['a', 'coder',] and ['coder'] contains request.model
        + request.headers['X-LANGUAGE'] == 'Python' and request.query.beta == '1'
        + lower(request.headers['X-Language']) == 'python' and lower('A') == 'a'
        + request.has_tools and !request.has_images and request.has_images == false
        + request.tokens >= 1_200 and request.tokens <= 1.2e3 and request.tokens > -1
        - request.tokens < 1200 or request.tokens > 1200 or request.tokens != 1200
        + input_length == 11 and len([1, 2]) == 2
        + models['codex-7b-python'].healthy and models['codex-7b-python'].in_flight == 3
        + models['codex-7b-python'].error_rate > 0.2
        "#,
    );
}

#[test]
fn not_binds_looser_than_a_test_and_tighter_than_and() {
    check(
        "
        + not request.model == 'x'
        + true or false and false
        - (true || false) && false
        - not true and false
        + (request.tokens > 1) == true
        ",
    );
}

#[test]
fn a_test_on_a_missing_value_is_false_unless_it_tests_for_null() {
    check(
        "
        - request.headers['X-No'] == 'a' or request.headers['X-No'] != 'a'
        - request.headers['X-No'] < 1 or request.headers['X-No'] in ['a']
        - request.headers['X-No'] matches '' or request.headers['X-No'] contains ''
        - request.headers['X-No'] == request.query['no'] or len(request.query['no']) == 0
        - models.idle.healthy or models['codex-7b-python'].latency_ms < 500 or $.no.such[3]
        + not (request.headers['X-No'] == 'a')
        + request.headers['X-No'] == null and null == $.user and $.messages[2] == null
        + request.model != null and $.messages != null
        ",
    );
}

#[test]
fn headers_compare_as_the_numbers_and_booleans_that_they_spell() {
    check(
        "
        + request.headers['X-Priority'] > 9 and request.headers['X-Priority'] > '9'
        + request.headers['X-Priority'] == 10.0 and request.headers['X-Priority'] in [5, 10]
        + request.headers['X-Debug'] == true and request.headers['X-Language'] != 1
        - request.headers['X-Language'] > 1 or request.headers['X-Language'] <= 1
        - request.headers['X-Priority'] == '10.0'
        + request.headers['X-Language'] < 'Q'
        ",
    );
}

#[test]
fn searches_do_not_depend_on_spelling() {
    check(
        r#"
        + request.body contains '翻译 a/b\n' and '"stream":true' in request.body
        + request.body matches '^# TODO \w+$' and request.body contains request.model
        + lower(request.body) contains 'a/b\n# todo now'
        - request.body contains 'todo' or lower(request.body) contains 'a.b'
        + request.text matches 'def \w+\(' and request.text matches 'def \\w+\\('
        + request.text contains '\u7ffb' and request.text endsWith '\ud83d\ude00'
        + 'it\'s' == "it's" and len('\d\u12') == 6
        "#,
    );
}

#[test]
fn decoded_json_is_walked_and_compared() {
    check(
        r#"
        + $.messages[0].content contains '# TODO' and $.messages[-1].role == 'user'
        + $.messages[-1].content startsWith 'def' and $.messages[1].content == 'def run(x):'
        + $.stream and $.n == 2 and json.decode(request.body)['a/b~'] == 1
        + len($.messages) == 2 and len($.model) == 5 and len($.metadata) == 2
        + $.stop == ['x', 3] and $.stop contains 3 and 'team' in $.metadata and $.stop == $.stop
        - $.stop == ['x'] or $.stop contains 'y' or 'ide' in $.metadata or $.model
        + json.decode($.metadata.inner).ids[-1] == 2 and len(json.decode($.metadata.inner)) == 1
        + json.decode(request.text).a == null and json.decode($.metadata.inner).ids[-3] == null
        "#,
    );
}

#[test]
fn the_first_candidate_that_holds_wins() {
    let program = compile(&["true", "false", "true"]).unwrap();
    assert_eq!(program.first_match(&request(), &[1, 2, 0]), Some(2));
    assert_eq!(program.first_match(&request(), &[1, 9]), None);
}

#[test]
fn the_body_is_left_with_the_gateway_and_reads_are_shared() {
    let program = compile(&[
        "request.body contains 'a'",
        "json.decode(request.body).a[-1]['b/c']",
        "request.text contains 'a' or input_length > 1 or len(request.text) > 2",
    ])
    .unwrap();
    assert!(matches!(program.tests[0], Test::BodyMatches(_)));
    assert_eq!(program.sources[1], Source::Json("/a/-1/b~1c".to_owned()));
    assert!(matches!(program.sources[2..], [Source::Name { .. }, Source::Derived(_, 2)]));
}

#[test]
fn long_chains_do_not_recurse() {
    assert!(holds(&format!("{}true", "false or ".repeat(100_000)), &request()));
}

#[test]
fn a_workflows_steps_are_read_by_field() {
    let check = serde_json::json!({ "text": "No.", "json": { "ok": false }, "skipped": false });
    let request = request().with_step("a-check", check);
    for (condition, expected) in [
        ("steps['a-check'].json.ok == false and steps['a-check'].text startsWith 'No'", true),
        ("steps['a-check'].skipped or steps['a-check'].json.other == false", false),
        ("steps.absent.json == null", true),
    ] {
        assert_eq!(holds(condition, &request), expected, "{condition}");
    }
    for mistake in ["steps.a", "steps.a.txt == 'x'", "steps.a.text.b == 1", "steps[0].skipped"] {
        assert!(compile(&[mistake]).is_err(), "{mistake}");
    }
}
