//! Turn N+1 goes upstream with turn N's bytes in front, in every pairing of dialect and adapter.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use fastrand::Rng;
use regex::Regex;
use serde_json::value::RawValue;

use super::*;

const SEEDS: u64 = 2;
const IMAGE: &str = "data:image/png;base64,iVBORw0KGgo=";

/// Each model's name, its adapter and its further settings.
const UPSTREAMS: [(&str, &str, &str); 15] = [
    ("openai", "openai", ""),
    ("openai-responses", "openai", "apis = ['responses']"),
    ("mistral", "openai", "model = 'mistral-large-latest'"),
    ("azure", "azure", "options = { api_version = '2024-10-21' }"),
    ("deepseek", "deepseek", "options = { loose_schemas = true }"),
    ("qwen", "qwen", "model = 'qwen-plus'"),
    ("qwen-vl", "qwen", "model = 'qwen3-vl-plus'"),
    ("anthropic", "anthropic", "model = 'claude-sonnet-4-5'"),
    ("anthropic-new", "anthropic", "model = 'claude-opus-5'"),
    ("anthropic-bedrock", "bedrock", "model = 'global.anthropic.claude-sonnet-4-6'"),
    ("nova", "bedrock", "model = 'us.amazon.nova-2-lite-v1:0'"),
    ("llama", "bedrock", "model = 'us.meta.llama4-maverick-17b-instruct-v1:0'"),
    ("gemini", "gemini", "model = 'gemini-3-pro'"),
    ("ollama", "ollama", ""),
    ("codex", "codex", "options = { template = 'chatml' }"),
];

/// The members that a provider reads before the conversation, and those that hold it.
const STARTS: [&str; 5] = ["tools", "toolConfig", "system", "systemInstruction", "instructions"];
const LISTS: [&str; 4] = ["messages", "input", "contents", "prompt"];

const WINDOW: &str = "context_window = 1700\nmax_output_tokens = 100\n";

const SHORT: Script =
    Script { turns: 10, has_images: true, is_stored: false, max_bytes: usize::MAX };
const LONG: Script = Script { turns: 24, has_images: false, ..SHORT };

#[derive(Clone, Copy)]
struct Script {
    turns: usize,
    has_images: bool,
    /// The client names a session, and sends only what is new.
    is_stored: bool,
    /// The upstream reports an overflow for a longer body.
    max_bytes: usize,
}

/// An upstream request's prompt, in the bytes that were sent.
#[derive(Debug)]
struct Prompt {
    start: Vec<String>,
    /// The conversation, less the brackets that close it.
    rest: String,
}

impl Prompt {
    fn of(body: &str) -> Self {
        let mut all = members(body).unwrap();
        // DashScope wraps the messages and the tools in objects.
        for wrapper in ["parameters", "input"] {
            let inner = all.get(wrapper).copied().and_then(|it| members(it.get()));
            all.extend(inner.unwrap_or_default());
        }
        let start = STARTS.iter().filter_map(|name| all.get(*name)).map(|it| unmarked(it.get()));
        let list = LISTS.iter().find_map(|name| all.get(*name)).unwrap();
        let rest = unmarked(list.get()).trim_end_matches([']', '}', '"']).to_owned();
        Self { start: start.collect(), rest }
    }

    /// Says where this parts from the prompt before it, if it does.
    fn break_from(&self, earlier: &Self) -> Option<String> {
        let [old, new] = [earlier, self].map(|it| format!("{:?}{}", it.start, it.rest));
        let same = old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count();
        let around = |text: &str| {
            let bytes = &text.as_bytes()[same.saturating_sub(80)..text.len().min(same + 120)];
            String::from_utf8_lossy(bytes).into_owned()
        };
        (same < old.len()).then(|| format!("\n  was {}\n  now {}", around(&old), around(&new)))
    }
}

fn members(json: &str) -> Option<BTreeMap<String, &RawValue>> {
    serde_json::from_str(json).ok()
}

/// Takes out cache marks, and the list of one part that a text needs in order to carry one.
fn unmarked(json: &str) -> String {
    static MARK: LazyLock<Regex> = LazyLock::new(|| {
        let mark = r#""cache_control":\{[^{}]*\}|\{"cachePoint":\{[^{}]*\}\}"#;
        Regex::new(&format!(",(?:{mark})|(?:{mark}),")).unwrap()
    });
    static PART: LazyLock<Regex> = LazyLock::new(|| {
        let text = r#""text":("(?:[^"\\]|\\.)*")"#;
        Regex::new(&format!(r#"\[\{{(?:"type":"text",{text}|{text},"type":"text")\}}\]"#)).unwrap()
    });
    PART.replace_all(&MARK.replace_all(json, ""), "$1$2").into_owned()
}

async fn start(settings: &str, more: &str) -> (Mock, Gateway) {
    let mock = Mock::start().await;
    let models = UPSTREAMS
        .map(|(name, adapter, own)| format!("{}{own}\n{settings}\n", mock.model(name, adapter)));
    let gateway = Gateway::start(&(models.concat() + more)).await;
    (mock, gateway)
}

fn pairings() -> impl Iterator<Item = (&'static str, Api)> {
    UPSTREAMS.into_iter().flat_map(|(upstream, ..)| Api::ALL.map(|api| (upstream, api)))
}

/// An answer with any of reasoning, text and calls, whose ids some providers cannot take back.
fn answer(rng: &mut Rng, number: usize, has_tools: bool, has_plain_ids: bool) -> Turn {
    let calls = if has_tools { rng.usize(..3) } else { 0 };
    let text = if calls == 0 || rng.bool() { format!("Answer {number}.") } else { String::new() };
    let mut turn = Turn::text(&text);
    if rng.bool() {
        turn = turn.reasoning(&format!("Thought {number}."), &format!("signed{number}"));
    }
    for call in 0..calls {
        let id = match if has_plain_ids { 3 } else { rng.u8(..4) } {
            0 => format!("functions.weather:{number}{call}"),
            1 => format!("call_{number}_{call}_{}", "long".repeat(20)),
            2 => format!("call_{call}"),
            _ => format!("call_{}", rng.u64(..)),
        };
        turn = turn.call(&id, "weather", json!({ "city": format!("Town {number}") }));
    }
    turn
}

/// The client's next request: the answer, then results or a prompt, and at times a system turn.
fn go_on(
    rng: &mut Rng,
    asked: Conversation,
    answer: &Answer,
    with_images: &[Role],
) -> Conversation {
    let mut next = asked.assistant(answer);
    let message = |rng: &mut Rng, role: Role| Message {
        images: Vec::from_iter(
            (with_images.contains(&role) && rng.u8(..3) == 0).then(|| IMAGE.to_owned()),
        ),
        ..Message::new(role, &prose(&rng.u32(..).to_string(), 60))
    };
    for call in &answer.calls {
        next = next.with(Message { call_id: call.id.clone(), ..message(rng, Role::Tool) });
    }
    if answer.calls.is_empty() || rng.u8(..4) == 0 {
        next = next.with(message(rng, Role::User));
    }
    if rng.u8(..4) == 0 { next.system(&format!("Reminder {}.", rng.u32(..))) } else { next }
}

/// Plays a conversation, and returns where each turn broke the prefix, by the turn's number.
async fn play(
    (mock, gateway): &(Mock, Gateway),
    (upstream, api): (&str, Api),
    seed: u64,
    Script { turns, has_images, is_stored, max_bytes }: Script,
) -> Result<Vec<(usize, String)>, String> {
    let (mut rng, mut breaks, mut earlier) = (Rng::with_seed(seed), Vec::new(), None);
    let has_tools = upstream != "codex";
    let is_relayed = match api {
        Api::Chat => matches!(upstream, "openai" | "mistral" | "azure" | "deepseek"),
        Api::Responses => upstream == "openai-responses",
        Api::Messages => upstream.starts_with("anthropic"),
    };
    let with_images: &[Role] = match api {
        _ if !has_images || matches!(upstream, "codex" | "deepseek" | "qwen") => &[],
        Api::Chat => &[Role::User],
        _ => &[Role::User, Role::Tool],
    };
    let mut asked = Conversation::new(upstream).system(&prose("the rules", 100));
    if has_tools {
        asked = asked.tool("weather").tool("time");
    }
    asked = asked.user(&format!("Task {seed} in {api:?}."));
    for number in 0..turns {
        let turn = answer(&mut rng, number, has_tools, is_relayed || is_stored);
        mock.choose(
            move |it| if it.text.len() > max_bytes { Turn::overflow() } else { turn.clone() },
        );
        asked.stream = rng.bool();
        let mut request = gateway.ask(api, &asked);
        if is_stored {
            request = request.header("x-session-id", &seed.to_string());
        }
        let reply = request.send().await;
        let answer = reply.outcome().map_err(|it| format!("turn {number}: {}", it.message))?;
        // A history that Mistral would refuse is translated instead of relayed, which reorders the
        // members of messages and tools. Their order is no part of the prompt.
        let sent = mock.last();
        let prompt = match (upstream, api) {
            ("mistral", Api::Chat) => Prompt::of(&sent.body.to_string()),
            _ => Prompt::of(&sent.text),
        };
        breaks.extend(earlier.and_then(|it| Some((number, prompt.break_from(&it)?))));
        earlier = Some(prompt);
        asked = go_on(&mut rng, asked, &answer, with_images);
        if is_stored {
            let reply = asked.messages.iter().rposition(|it| it.role == Role::Assistant).unwrap();
            asked.messages.drain(..=reply);
        }
    }
    mock.forget_requests();
    Ok(breaks)
}

#[tokio::test]
async fn each_turn_goes_up_with_the_last_in_front() {
    let (rig, mut found) = (start("", "").await, Vec::new());
    for (number, pairing) in pairings().enumerate() {
        for seed in (0..SEEDS).map(|seed| seed * 1000 + number as u64) {
            let failure = match play(&rig, pairing, seed, SHORT).await {
                Ok(breaks) => breaks.first().map(|(turn, place)| format!("turn {turn}:{place}")),
                Err(error) => Some(error),
            };
            found.extend(failure.map(|it| format!("{pairing:?}, seed {seed}, {it}")));
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

async fn assert_cuts_are_rare(settings: &str, more: &str, script: Script) {
    let (rig, mut found, mut cuts) = (start(settings, more).await, Vec::new(), 0);
    // Cutting is the host's work, so each upstream takes one API in turn.
    for (seed, pairing) in pairings().enumerate().filter(|(n, _)| n % 3 == n / 3 % 3) {
        let breaks = play(&rig, pairing, seed as u64, script).await;
        let turns = breaks.map(|all| Vec::from_iter(all.into_iter().map(|(turn, _)| turn)));
        cuts += turns.as_ref().map_or(0, Vec::len);
        if !turns.as_ref().is_ok_and(|turns| turns.len() <= script.turns / 6) {
            found.push(format!("{pairing:?}: {turns:?}"));
        }
    }
    assert!(cuts >= UPSTREAMS.len(), "only {cuts} cuts were made");
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[tokio::test]
async fn truncation_breaks_the_prefix_only_now_and_then() {
    assert_cuts_are_rare(&format!("{WINDOW}on_overflow = 'truncate'"), "", LONG).await;
}

#[tokio::test]
async fn so_does_truncation_after_an_overflow_that_the_upstream_reports() {
    let script = Script { max_bytes: 11_000, ..LONG };
    assert_cuts_are_rare("on_overflow = 'truncate'", "", script).await;
}

#[tokio::test]
async fn so_does_cutting_stored_history() {
    let script = Script { is_stored: true, ..LONG };
    assert_cuts_are_rare(WINDOW, "[sessions]\nhistory = true", script).await;
}

#[tokio::test]
async fn so_do_summaries() {
    let (writer, mut written) = (Mock::start().await, 0);
    writer.choose(move |_| {
        written += 1;
        Turn::text(&format!("Summary {written}."))
    });
    let more = writer.model("writer", "openai") + "[sessions]\nsummarize_with = 'writer'";
    assert_cuts_are_rare(&format!("{WINDOW}on_overflow = 'summarize'"), &more, LONG).await;
    assert!(writer.count() >= UPSTREAMS.len());
}
