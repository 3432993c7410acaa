//! Sessions: affinity, stored history, and fitting a conversation to a model.

mod affinity;
mod background;
mod compaction;
mod confinement;
mod fitting;
mod history;
mod ownership;
mod references;
mod renaming;
mod responses;
mod retrieval;
mod rotation;
mod rules;
mod size;
mod storage;

use agentrouter_harness::*;

const HISTORY: &str = "\n[sessions]\nhistory = true\n";

fn cluster(redis: &Redis) -> String {
    format!("\n[cluster]\nredis.addr = '{}'\n", redis.addr())
}

/// Runs `test` on a lone gateway and on one in a cluster. Its models are `m`, which speaks every
/// API, and `claude`, which speaks only Messages. `more` is added to `[sessions]`.
async fn on_both_stores(more: &str, test: impl AsyncFn(&Gateway, &Mock)) {
    let redis = Redis::start().await;
    for store in [String::new(), cluster(&redis)] {
        let mock = Mock::start().await;
        let config = [
            &mock.model("m", "openai"),
            "apis = ['chat', 'responses', 'messages']\n",
            &mock.model("claude", "anthropic"),
            &store,
            HISTORY,
            more,
        ];
        test(&Gateway::start(&config.concat()).await, &mock).await;
    }
}

fn in_session(gateway: &Gateway, id: &str, api: Api, conversation: &Conversation) -> Request {
    gateway.ask(api, conversation).header("x-session-id", id)
}

/// Sends one user message to `m`, and expects an answer.
async fn say(gateway: &Gateway, id: &str, text: &str) {
    gateway.chat("m", text).header("x-session-id", id).send().await.answer();
}

/// The texts of the messages that the upstream got last.
fn heard(mock: &Mock) -> Vec<String> {
    mock.last().conversation.messages.into_iter().map(|message| message.text).collect()
}

fn answer_with_re(mock: &Mock) {
    mock.choose(|request| Turn::text(&format!("re {}", request.conversation.last_text())));
}

fn weather_call(id: &str) -> Turn {
    Turn::default().call(id, "weather", json!({ "city": "Oslo" }))
}

fn every_form() -> impl Iterator<Item = (Api, bool)> {
    Api::ALL.into_iter().flat_map(|api| [(api, false), (api, true)])
}
