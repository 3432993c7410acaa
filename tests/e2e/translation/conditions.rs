//! A condition's values mean the same in every client API.

use agentrouter_harness::*;

use super::rig::*;

#[tokio::test]
async fn the_same_conversation_meets_the_same_rule() {
    let image = Message { images: vec![IMAGE.into()], ..Message::user("Look") };
    let start = || Conversation::new("echo");
    let in_loop = start().system("Be brief.").user("Earlier").user("翻译 \"this\"\n").tool("time");
    let cases = [
        (
            r#"request.text == '翻译 "this"\n' and input_length == 10 and request.has_tools"#,
            answered(in_loop, &two_calls().answer),
        ),
        (
            "request.has_images and not request.has_tools and request.text == 'Look'",
            start().with(image),
        ),
        (
            "request.text contains 'def ' and not request.text contains 'n' and 'f' in request.text \
             and request.text contains 'x' and not request.text contains 'Earlier'",
            start().user("Earlier").user("x\ndef f"),
        ),
        (
            "request.tokens == 111 and not request.has_images",
            start().system("Be brief.").user(&"one ".repeat(100)),
        ),
    ];
    let mut config = echo_block("echo");
    for (number, (condition, _)) in cases.iter().enumerate() {
        config += &format!(
            "{}condition = {}\n",
            rule_block(&number.to_string(), "echo"),
            json!(condition)
        );
    }
    let gateway = Gateway::start(&config).await;

    for (number, (condition, conversation)) in cases.iter().enumerate() {
        for api in Api::ALL {
            let reply = gateway.ask(api, conversation).send().await;
            let rule = reply.header("x-agentrouter-rule");
            assert_eq!(rule, Some(&*number.to_string()), "{api:?}: {condition}");
        }
    }
}

#[tokio::test]
async fn the_text_of_a_long_conversation_is_found_however_far_back_it_is() {
    let rule = rule_block("asked", "echo") + "condition = \"request.text == 'Fix it'\"\n";
    let gateway = Gateway::start(&(echo_block("echo") + &rule)).await;
    let work = |conversation: Conversation, rounds: std::ops::Range<usize>| {
        rounds.fold(conversation, |conversation, round| {
            let call = ToolCall::new(&format!("call_{round}"), "time", json!({}));
            let answer = Answer { calls: vec![call.clone()], ..Answer::default() };
            conversation.assistant(&answer).result(&call.id, "Fix that")
        })
    };

    for (before, after) in [(40, 0), (40, 3), (30, 10), (0, 40)] {
        let start = Conversation::new("echo").system("Be brief.").tool("time").user("Earlier");
        let asked = work(work(start, 0..before).user("Fix it"), before..before + after);
        let reminded = asked.clone().user("<system-reminder>Be careful.</system-reminder>");
        let moved_on = asked.clone().user("Thanks");
        for (conversation, expected) in
            [(asked, Some("asked")), (reminded, Some("asked")), (moved_on, None)]
        {
            for api in Api::ALL {
                let reply = gateway.ask(api, &conversation).send().await;
                assert_eq!(reply.header("x-agentrouter-rule"), expected, "{api:?} after {before}");
            }
        }
    }
}
