//! Both APIs on every kind of upstream.

use std::fmt::Write;

use agentrouter_harness::*;
use expect_test::expect_file;
use fastrand::Rng;
use regex::Regex;

use super::clients::*;
use crate::translation::long_texts::{assert_unchanged, in_every_place, long_texts};
use crate::translation::properties::{calls, history, text, turn};
use crate::translation::rig::*;
use crate::translation::snapshots::{VARYING, show_call};

/// Each upstream, streamed and not. A cell's own API plays no part.
fn upstreams() -> impl Iterator<Item = Cell> {
    cells().filter(|cell| cell.api == Api::Chat)
}

#[tokio::test]
async fn text_calls_and_usage_survive_any_split_and_any_interleaving() {
    let rig = Rig::start().await;
    for (speaker, seed) in SPEAKERS.into_iter().flat_map(|it| (0..4).map(move |seed| (it, seed))) {
        eprintln!("{speaker:?}, seed {seed}");
        let seeds = std::cell::RefCell::new(Rng::with_seed(seed));
        each(upstreams(), async |cell| {
            let rng = &mut seeds.borrow_mut().fork();
            let (asked, mut turn) = (history(rng, cell), turn(rng));
            if rng.bool() {
                turn = turn.reasoning(&text(rng), "c2lnbmVk");
            }
            if rng.bool() {
                turn = turn.interleaved();
            }
            let cuts: Vec<_> =
                (0..4).map(|_| rng.usize(..2500)).flat_map(|at| at..at + 3).collect();
            let expected = turn.answer.clone();
            rig.mock.always(turn.line_ending(rng.choice(["\n", "\r\n"]).unwrap()).split_at(cuts));

            let answer = speaker.answer(&rig.gateway, &asked).await;

            let heard = rig.heard();
            assert_eq!((said(&heard), calls(&heard)), (said(&asked), calls(&asked)));
            assert_eq!((&answer.text, answer.stop), (&expected.text, expected.stop));
            assert_eq!(named(&answer.calls), named(&expected.calls));
            assert_eq!(
                Reasoning::joined(&answer.reasoning),
                Reasoning::joined(&expected.reasoning)
            );
            let usage = cell.reported(expected.usage);
            let reasoning = if speaker == Speaker::Gemini { usage.reasoning } else { 0 };
            assert_eq!(answer.usage, Usage { cache_written: 0, reasoning, ..usage });
        })
        .await;
    }
}

#[tokio::test]
async fn a_long_text_arrives_unchanged_from_every_place() {
    let rig = Rig::start().await;
    each(upstreams().filter(|cell| !cell.stream), async |cell| {
        for (speaker, text) in
            SPEAKERS.into_iter().flat_map(|it| long_texts().map(|text| (it, text)))
        {
            let asked = in_every_place(cell, &text);
            speaker.answer(&rig.gateway, &asked).await;
            assert_unchanged(&rig.heard(), &asked);
        }
    })
    .await;
}

/// A streamed turn that calls tools, then a whole one that answers from their results. Run this with
/// `UPDATE_EXPECT=1` after an intended change.
#[tokio::test]
async fn every_tool_loop_matches_its_snapshot() {
    let rig = Rig::start().await;
    let kinds = ["openai", "openai-responses", "anthropic", "qwen", "gemini", "ollama"];
    for speaker in SPEAKERS {
        each(upstreams().filter(|it| it.stream && kinds.contains(&it.upstream)), async |cell| {
            let question =
                Message { images: vec![IMAGE.into()], ..Message::user("Weather in \"北京\"?") };
            let asked =
                cell.start().system("Be brief.").tool("weather").tool("time").with(question);
            let usage = Usage { cached: 40, reasoning: 5, ..Usage::new(100, 20) };
            rig.mock.once(two_calls().reasoning("Both tools.", "c2lnbmVk").usage(usage));
            rig.mock.once(Turn::text("Sunny.").usage(usage));
            let (mut shown, mut next) = (String::new(), asked);
            for _ in 0..2 {
                let reply = speaker.ask(&rig.gateway, &next).send().await;
                show_call(&mut shown, &rig.mock.last());
                speaker
                    .chunks(&reply)
                    .iter()
                    .for_each(|chunk| writeln!(shown, "< {chunk}").unwrap());
                next = answered(next, &speaker.read(&reply)).streamed(false);
            }
            let own =
                [(r#""\d{4}-[\d:T-]+Z""#, r#""TIME""#), (r#"YWdlbnRyb3V0ZXIx[^"]+"#, "SEALED")];
            for (pattern, constant) in own.into_iter().chain(VARYING) {
                shown = Regex::new(pattern).unwrap().replace_all(&shown, constant).into_owned();
            }
            let name = format!("{}-to-{}", speaker.provider(), cell.upstream);
            expect_file![in_project(format!("tests/e2e/client_apis/snapshots/{name}.txt"))]
                .assert_eq(&shown);
        })
        .await;
    }
}

#[tokio::test]
async fn a_schema_and_an_output_limit_reach_the_model() {
    let rig = Rig::start().await;
    let schema = json!({ "type": "object", "properties": { "a": { "type": "string" } }, "required": ["a"], "additionalProperties": false });
    for speaker in SPEAKERS {
        for upstream in ["openai", "openai-responses", "anthropic", "gemini", "ollama"] {
            rig.mock.once(Turn::text("{").stop(Stop::Length));
            let asked = Conversation::new(upstream).user("Hi");
            let asked =
                Conversation { schema: Some(schema.clone()), max_tokens: Some(77), ..asked };
            assert_eq!(speaker.answer(&rig.gateway, &asked).await.stop, Stop::Length);
            assert_eq!((rig.heard().schema, rig.heard().max_tokens), (asked.schema, Some(77)));
        }
    }
}

#[tokio::test]
async fn errors_and_cut_streams_have_the_apis_own_shape() {
    let rig = Rig::start().await;
    for speaker in SPEAKERS {
        for upstream in ["openai", speaker.provider()] {
            let asked = Conversation::new(upstream).user("Hi").streamed(true);
            let send = async || speaker.ask(&rig.gateway, &asked).send().await;
            rig.mock.always(Turn::error_saying(400, "the request is not welcome"));
            assert_mentions(&speaker.error(&send().await, 400), &["the request is not welcome"]);

            rig.mock.always(Turn::overflow());
            let words = if speaker == Speaker::Gemini {
                "The input token count"
            } else {
                "the input length exceeds"
            };
            assert!(speaker.error(&send().await, 400).starts_with(words));

            rig.mock.always(Turn::text("One two three").at(Point::AfterOutput, Fault::Cut));
            let cut = send().await;
            assert!(cut.text().contains("One") && !speaker.error(&cut, 200).is_empty(), "{cut:?}");
        }
        let unknown = speaker.ask(&rig.gateway, &Conversation::new("nope").user("Hi")).send().await;
        assert_mentions(&speaker.error(&unknown, 404), &["nope"]);
    }
}

#[tokio::test]
async fn keep_alives_are_what_the_clients_can_read() {
    let mock = Mock::start().await;
    let models = mock.model("m", "openai")
        + &mock.model("gemini", "gemini")
        + &mock.model("ollama", "ollama");
    let gateway = Gateway::start(&format!("[server]\nkeep_alive_ms = 20\n{models}")).await;
    for speaker in SPEAKERS {
        for model in ["m", speaker.provider()] {
            let gate = Gate::default();
            mock.once(Turn::text("At last.").held(Point::Head, &gate));
            // The head is sent only with the first keep-alive.
            let stream = speaker
                .ask(&gateway, &Conversation::new(model).user("Hi").streamed(true))
                .open()
                .await;
            gate.open();
            let reply = stream.finish().await;
            assert_eq!(speaker.read(&reply).text, "At last.");
            match speaker {
                Speaker::Gemini => assert!(reply.text().starts_with("\n\n"), "{reply:?}"),
                Speaker::Ollama => assert_eq!(speaker.chunks(&reply)[0]["message"]["content"], ""),
            }
        }
    }
}
