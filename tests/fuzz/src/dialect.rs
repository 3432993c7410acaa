//! Takes a dialect through a case: its `request` becomes a pivot, and its `events` become a whole
//! reply and a stream. An adapter that speaks the same API reads both back.

use agentrouter_sdk::pivot::ChatRequest;
use agentrouter_sdk::{
    Adapter, Dialect, Embedding, Ending, Event, Frame, Reply, Request, StopReason, Target, Usage,
    json,
};

use crate::case::{self, Case, assert_json, carried};
use crate::wire::Node;

pub fn run<D: Dialect, Reader: Adapter>(data: &[u8], apis: &[&str]) {
    let Some(case) = Case::new(data) else { return };
    let Some(request) = case.request() else { return };
    if !apis.contains(&request.api().as_str()) {
        return;
    }
    let Ok(decoded) = D::decode_request(&request) else { return };
    if let Some(pivot) = &decoded.pivot {
        assert_json(pivot);
        // The chat dialect passes on whatever the client sent, and leaves the checks to adapters.
        let is_chat = case::parse(pivot).is_some_and(|pivot| pivot.get("messages").is_some());
        if request.api() != "chat" && is_chat && decoded.untranslatable.is_none() {
            ChatRequest::parse(pivot).unwrap_or_else(|why| panic!("{why:?} for {pivot}"));
        }
    }

    let (events, ending) = (events(&case), ending(&case));
    let reply = || Reply {
        id: "ID".to_owned(),
        model: case.text("/entry/model"),
        created: 7,
        state: carried(&decoded.state),
    };
    let whole = D::encode_reply(reply(), events.clone(), ending);
    if request.api().contains("embed") {
        return whole.iter().for_each(|whole| assert_json(whole));
    }
    let whole = whole.expect("any conversation's reply can be written");
    assert_json(&whole);
    // An adapter takes text in tags such as `<think>` or `[THINK]` for reasoning. The target
    // `reply_text` covers that.
    let may_have_tag = said(&events).contains(['<', '[']);
    let is_read_back = |read: &[Event]| may_have_tag || said(read) == said(&events);
    let mut read = Vec::new();
    Reader::decode_reply(reader::<Reader>(apis[0]), &whole, &mut read).expect(&whole);
    assert!(is_read_back(&read), "{whole}");

    let frames = stream::<D>(reply(), &events, ending, apis[0] == "ollama");
    let (mut state, mut read) = (reader::<Reader>(apis[0]), Vec::new());
    for frame in &frames {
        Reader::decode_frame(&mut state, frame, &mut read).expect(&frame.data);
    }
    assert!(is_read_back(&read), "{frames:?}");
    assert_eq!(read.last(), Some(&Event::End), "{frames:?}");
}

/// The case's events that the gateway would pass on: none is empty, and arguments follow their
/// call.
fn events(case: &Case) -> Vec<Event> {
    let mut calls = 0;
    let event = |event: Node| {
        let (kind, text) = event.entries().next()?;
        let text = Some(case::text(text)).filter(|text| !text.is_empty())?;
        let index = event.get("index").and_then(case::count).unwrap_or(0);
        Some(match kind.trim_matches('"') {
            "text" => Event::Text(text),
            "reasoning" => Event::Reasoning(text),
            "signature" => Event::Signature(text),
            "call" => {
                calls += 1;
                Event::tool_call(calls - 1, event.get("id").map_or("c", Node::raw), text)
            }
            "arguments" => Event::tool_arguments(index.checked_rem(calls)?, text),
            "embedding" => Event::Embedding(Embedding { index, vector: text }),
            _ => return None,
        })
    };
    case.list("/events").filter_map(event).collect()
}

fn ending(case: &Case) -> Ending {
    let reason = match case.text("/reason").as_str() {
        "length" => StopReason::Length,
        "tool_calls" => StopReason::ToolCalls,
        "content_filter" => StopReason::ContentFilter,
        _ => StopReason::EndTurn,
    };
    let count = |position: usize| case.count(&format!("/usage/{position}")).unwrap_or(0);
    let usage = Usage {
        cache_read_tokens: count(2),
        cache_write_tokens: count(3),
        reasoning_tokens: count(4),
        ..Usage::new(count(0), count(1))
    };
    Ending { reason, usage }
}

fn stream<D: Dialect>(
    reply: Reply<D::State>,
    events: &[Event],
    ending: Ending,
    is_ndjson: bool,
) -> Vec<Frame> {
    let take_frames = if is_ndjson { take_lines } else { take_frames };
    let mut out = String::new();
    let mut stream = D::begin_stream(reply, &mut out);
    let mut frames = take_frames(&mut out);
    for event in events {
        stream.encode_event(event.clone(), &mut out);
        frames.extend(take_frames(&mut out));
    }
    stream.end_stream(ending, &mut out);
    frames.extend(take_frames(&mut out));
    frames
}

/// Splits a stream more strictly than the gateway does: each event is whole, with one line of JSON.
fn take_frames(out: &mut String) -> Vec<Frame> {
    let out = std::mem::take(out);
    assert!((out.is_empty() || out.ends_with("\n\n")) && !out.contains('\r'), "{out:?}");
    let frame = |text: &str| {
        let named = text.strip_prefix("event: ").and_then(|rest| rest.split_once('\n'));
        let (event, line) = named.map_or((None, text), |(name, line)| (Some(name), line));
        let data = line.strip_prefix("data: ").filter(|data| !data.contains('\n')).expect(text);
        if data != "[DONE]" {
            assert_json(data);
        }
        Frame { event: event.map(str::to_owned), data: data.to_owned() }
    };
    out.split_terminator("\n\n").map(frame).collect()
}

fn take_lines(out: &mut String) -> Vec<Frame> {
    let out = std::mem::take(out);
    assert!((out.is_empty() || out.ends_with('\n')) && !out.contains('\r'), "{out:?}");
    let lines = out.lines().inspect(|line| assert_json(line));
    lines.map(|line| Frame { event: None, data: line.to_owned() }).collect()
}

fn reader<A: Adapter>(api: &str) -> A::State {
    let adapter: A = json::options("{}").expect("no option is required");
    let request = Request::new("chat", r#"{"messages":[{"role":"user","content":"x"}]}"#);
    crate::adapter::translate(&adapter, &Target::new("m").with_apis(&[api]), &request)
        .expect("the adapter sends a plain chat")
}

/// The answer's text without white space, since a dialect may leave out a blank block.
fn said(events: &[Event]) -> String {
    let texts = events.iter().filter_map(|event| match event {
        Event::Text(text) => Some(text),
        _ => None,
    });
    texts.flat_map(|text| text.split_whitespace()).collect()
}
