//! Long texts stay in the gateway while plugins translate the rest, and must arrive unchanged.

use agentrouter_harness::*;

use super::rig::*;

/// Texts that begin in each way that could mislead a plugin which sees only their start.
pub fn long_texts() -> [String; 5] {
    let code = "fn main() {\n\tprintln!(\"C:\\\\new\\b\\u0041\");\r\n}\u{8}\u{1}/ ".repeat(9);
    let like_a_reference = "\u{fdd0}00000000000000000\u{8}";
    [
        format!("Plain words come first, and then: {code}."),
        format!("\n{code}."),
        format!("{}then words.", " ".repeat(300)),
        format!("a{}", "北京🙂".repeat(60)),
        format!("{like_a_reference}{code}{like_a_reference}"),
    ]
}

pub fn in_every_place(cell: Cell, text: &str) -> Conversation {
    let arguments = json!({ "content": text, "more": [{ "text": text }] });
    let calls = vec![ToolCall::new("call_1", "write", arguments)];
    let said = Answer { text: text.to_owned(), calls, ..Answer::default() };
    let mut asked = cell.start().system(text).user(text).tool("write");
    asked.tools[0].parameters["description"] = json!(text);
    asked.assistant(&said).result("call_1", text)
}

pub fn assert_unchanged(heard: &Conversation, asked: &Conversation) {
    let texts: Vec<_> = heard.messages.iter().map(|message| &message.text).collect();
    assert_eq!(texts, [&asked.messages[0].text; 4]);
    assert_eq!(heard.messages[2].calls[0].arguments, asked.messages[2].calls[0].arguments);
    assert_eq!(heard.tools, asked.tools);
}

#[tokio::test]
async fn a_long_text_arrives_unchanged_from_every_place_in_every_cell() {
    let rig = Rig::start().await;
    each(cells().filter(|cell| !cell.stream), async |cell| {
        for text in long_texts() {
            let asked = in_every_place(cell, &text);
            rig.ask(cell, &asked).await.answer();
            assert_unchanged(&rig.heard(), &asked);
        }
    })
    .await;
}

#[tokio::test]
async fn a_long_image_arrives_unchanged_and_a_long_blank_text_is_left_out() {
    let rig = Rig::start().await;
    let image = IMAGE.replace('=', &"QUJD/+".repeat(100));
    for api in Api::ALL {
        for upstream in ["openai", "anthropic", "gemini"] {
            let cell = Cell { api, upstream, stream: false };
            let message = Message { images: vec![image.clone()], ..Message::user("Look.") };
            rig.ask(cell, &cell.start().with(message)).await.answer();
            assert_eq!(rig.heard().messages[0].images, [image.as_str()], "{cell:?}");
        }
        let cell = Cell { api, upstream: "anthropic", stream: false };
        let blank = Answer { text: " ".repeat(300), ..Answer::default() };
        rig.ask(cell, &cell.hello().assistant(&blank).user("Again")).await.answer();
        assert!(rig.heard().messages.iter().all(|message| message.role == Role::User));
    }
}

#[tokio::test]
async fn rules_read_the_whole_of_a_long_text_in_every_api() {
    let rules =
        [("found", "request.text contains 'the <needle>'"), ("long", "request.tokens > 500")];
    let rules = rules.map(|(name, condition)| {
        echo_block(name) + &rule_block(name, name) + &format!("condition = \"{condition}\"\n")
    });
    let gateway = Gateway::start(&(echo_block("main") + &rules.concat())).await;
    let (filler, note) = ("words\n".repeat(50), "\n<system-reminder>");
    for api in Api::ALL {
        for (text, expected) in [
            (filler.clone(), "main"),
            (format!("{filler}the <needle>"), "found"),
            (format!("{note}{filler}the <needle>"), "main"),
            (filler.repeat(10), "long"),
        ] {
            let conversation = Conversation::new("main").user("Hello").user(&text);
            let reply = gateway.ask(api, &conversation).send().await;
            assert_eq!(reply.served_by(), expected, "{api:?}");
        }
    }
}
