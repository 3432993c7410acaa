//! Claude on Bedrock, signatures and binary frames.

use super::*;

#[tokio::test]
async fn every_client_finishes_a_tool_loop() {
    let mock = Mock::start().await;
    let config = block("claude", "bedrock", CLAUDE, &mock) + &block("nova", "bedrock", NOVA, &mock);
    let gateway = with_aws_keys(&config).start().await;
    assert_tool_loops(&gateway, &mock, "claude").await;
    assert_tool_loops(&gateway, &mock, "nova").await;
    let signed = mock.last();
    assert_mentions(
        signed.header("authorization").unwrap(),
        &["/eu-central-1/bedrock/aws4_request"],
    );
}

#[tokio::test]
async fn messages_are_relayed_in_the_version_that_the_model_takes() {
    let mock = Mock::start().await;
    let config = block("old", "bedrock", CLAUDE, &mock)
        + &block("new", "bedrock", "global.anthropic.claude-opus-5-5", &mock);
    let gateway = with_aws_keys(&config).start().await;
    for (model, asked, sent) in [
        ("old", "2026-10-21", "bedrock-2023-05-31"),
        ("new", "2026-10-21", "2026-10-21"),
        ("new", "2023-06-01", "bedrock-2023-05-31"),
    ] {
        let mut body = messages(model);
        (body["stream"], body["novelty"]) = (true.into(), json!({ "a": 1 }));
        let request = gateway.post("/v1/messages", &body).header("anthropic-version", asked);
        let betas = "claude-code-20250219, novel-2027-01-01,advanced-tool-use-2025-11-20";

        let reply = request.header("anthropic-beta", betas).send().await;

        assert_eq!(reply.answer().text, Mock::GREETING);
        assert_eq!(reply.events()[0].json()["message"]["model"], model);
        assert_mentions(reply.header("x-agentrouter-dropped").unwrap(), &["claude-code-20250219"]);
        let got = mock.last();
        assert!(got.path.ends_with("/invoke-with-response-stream"), "{}", got.path);
        assert_eq!(
            (&got.body["anthropic_version"], &got.body["novelty"]),
            (&json!(sent), &body["novelty"])
        );
        assert_eq!(
            got.body["anthropic_beta"],
            json!(["novel-2027-01-01", "tool-search-tool-2025-10-19"])
        );
        assert_eq!((got.header("anthropic-beta"), got.header("anthropic-version")), (None, None));
    }
}

#[tokio::test]
async fn an_arn_is_one_segment_and_names_its_region() {
    let mock = Mock::start().await;
    let arn = "arn:aws:bedrock:us-west-2:123456789012:application-inference-profile/abc123";
    let entry = |name| block(name, "bedrock", arn, &mock).replace("region = 'eu-central-1'\n", "");
    let config = entry("any") + &entry("claude") + "options.api = 'invoke'\n";
    let gateway = with_aws_keys(&config).env("AWS_REGION", "eu-west-1").start().await;
    for (model, ending) in [("any", "%2Fabc123/converse"), ("claude", "%2Fabc123/invoke")] {
        assert_eq!(gateway.chat(model, "Hi").send().await.answer().text, Mock::GREETING);
        let got = mock.last();
        assert!(got.path.ends_with(ending) && got.conversation.model == arn, "{}", got.path);
        assert_mentions(got.header("authorization").unwrap(), &["/us-west-2/bedrock/"]);
    }
}

#[tokio::test]
async fn tokens_are_counted_by_the_foundation_model() {
    let mock = Mock::start().await;
    mock.always(Turn::text("").usage(Usage::new(4321, 0)));
    let gateway = with_aws_keys(&block("claude", "bedrock", CLAUDE, &mock)).start().await;
    let foreign = json!({ "type": "thinking", "thinking": "Hm.", "signature": "agentrouter1:0000000000000000:x" });
    let body = json!({
        "model": "claude", "system": "Be brief.", "thinking": { "type": "enabled", "budget_tokens": 5000 },
        "messages": [
            { "role": "user", "content": "Hi" },
            { "role": "assistant", "content": [foreign, { "type": "text", "text": "Hello" }] },
            { "role": "user", "content": "More" },
        ],
    });
    let count = async || gateway.post("/v1/messages/count_tokens", &body).send().await.json();

    assert_eq!(count().await, json!({ "input_tokens": 4321 }));
    let got = mock.last();
    assert_eq!(got.path, "/model/anthropic.claude-sonnet-4-6/count-tokens");
    assert_eq!(got.conversation.messages.len(), 4);

    mock.once(Turn::error_saying(400, "The provided model doesn't support counting tokens."));
    let estimate = count().await["input_tokens"].as_u64().unwrap();
    assert!((1..100).contains(&estimate), "{estimate}");
}

#[tokio::test]
async fn failures_before_and_inside_a_stream_are_classified() {
    let (mock, backup) = (Mock::start().await, Mock::start().await);
    let patient = "retry.attempts = 0\ncircuit_breaker.failure_threshold = 1000\n";
    for id in [CLAUDE, NOVA] {
        let config = block("main", "bedrock", id, &mock)
            + patient
            + &backup.model("backup", "openai")
            + &fallback_block();
        let gateway = with_aws_keys(&config).start().await;
        for api in [Api::Messages, Api::Chat] {
            let ask = async |turn| {
                mock.once(turn);
                gateway.ask(api, &Conversation::new("main").user("Hi").streamed(true)).send().await
            };
            let failing = |point, fault| Turn::text("One two three.").at(point, fault);
            let damage = || Fault::Bytes("this is not a message at all".into());
            for turn in [
                Turn::error(403),
                Turn::error(424),
                Turn::error_saying(400, "This model doesn't support tool use in streaming mode."),
                Turn::error_saying(
                    400,
                    "The maximum tokens you requested exceeds the model limit of 4096.",
                ),
                Turn::error_saying(400, "too many images and documents: 21 + 0 > 20"),
                Turn::error_saying(400, "You can't include more than 5 documents in a request."),
                failing(Point::BeforeOutput, Fault::Error(424)),
                failing(Point::BeforeOutput, Fault::Error(503)),
                failing(Point::BeforeOutput, damage()),
            ] {
                assert_eq!(ask(turn).await.served_by(), "backup", "{id}, {api:?}");
            }
            let refused = ask(failing(Point::BeforeOutput, Fault::Error(400))).await;
            assert_mentions(&refused.error(400).message, &["scripted stream failure"]);
            for fault in [Fault::Error(500), Fault::Close, Fault::Cut, damage()] {
                let cut = ask(failing(Point::AfterOutput, fault)).await.outcome().unwrap_err();
                assert_eq!(cut.partial.text, "One ", "{id}, {api:?}");
            }
        }
    }
}

#[tokio::test]
async fn an_api_key_goes_as_a_bearer() {
    let mock = Mock::start().await;
    let config = format!("[[providers]]\nname = 'bedrock'\nendpoint = '{}'\n", mock.url);
    let gateway = Setup::new(&config).env("AWS_BEARER_TOKEN_BEDROCK", UPSTREAM_KEY).start().await;
    for id in [CLAUDE, NOVA] {
        assert_eq!(
            gateway.chat(&format!("bedrock/{id}"), "Hi").send().await.answer().text,
            Mock::GREETING
        );
        assert_eq!(mock.last().header("authorization"), Some(&*format!("Bearer {UPSTREAM_KEY}")));
    }
}

#[tokio::test]
async fn validation_passes_a_provider_unless_its_keys_are_refused() {
    let mock = Mock::start().await;
    let config = format!(
        "[[providers]]\nname = 'bedrock'\nregion = 'us-east-1'\nendpoint = '{}'\n",
        mock.url
    );
    let output = with_aws_keys(&config).run(&["--validate"]).await;
    assert_eq!(output.code, Some(0), "{}", output.text());
    let output =
        with_aws_keys(&config).env("AWS_SECRET_ACCESS_KEY", "wrong").run(&["--validate"]).await;
    assert_mentions(&output.stderr, &["`bedrock` answers 401"]);
}

#[tokio::test]
async fn any_adapter_can_have_its_calls_signed() {
    let mock = Mock::start().await;
    mock.allow_anonymous();
    let config = format!(
        "[[model_list]]\nname = 'm'\nmodel_type = 'openai'\nendpoint = '{}'\n\
         cloud = 'aws'\ncloud_scope = 'sagemaker'\nregion = 'us-east-2'\n",
        mock.url
    );
    let gateway = with_aws_keys(&config).start().await;
    assert_eq!(gateway.chat("m", "Hi").send().await.answer().text, Mock::GREETING);
    assert_mentions(
        mock.last().header("authorization").unwrap(),
        &["/us-east-2/sagemaker/aws4_request"],
    );
}
