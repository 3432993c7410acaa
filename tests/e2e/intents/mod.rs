//! Routing by what a prompt asks for.

mod encoder;
mod eval;
mod feedback;
mod llm;
mod review;
mod rules;

use agentrouter_harness::*;

const ENGLISH: &str = include_str!("../../fixtures/intents/english.toml");
const TRANSLATE: &str = "Please translate this into Polish";
const UNRELATED: &str = "how do I boil an egg";

/// Translations go to `translator` and all else to `general`. `settings` go under `[intent]`.
fn config(settings: &str) -> String {
    let (models, rule) =
        (echo_block("general") + &echo_block("translator"), rule_block("t", "translator"));
    format!(
        "[intent]\n{settings}\n{ENGLISH}{models}{rule}condition = \"intent == 'translation'\"\n"
    )
}

async fn intent_of(gateway: &Gateway, text: &str) -> Option<String> {
    let reply = gateway.chat("general", text).send().await;
    reply.answer();
    reply.header("x-agentrouter-intent").map(str::to_owned)
}

/// What `intent eval` prints for one of the sets in `fixtures/intents`.
async fn evaluate(setup: &Setup, set: &str) -> String {
    let data = format!("{}/../fixtures/intents/{set}.jsonl", env!("CARGO_MANIFEST_DIR"));
    let output = setup.run(&["intent", "eval", "--data", &data]).await;
    assert_eq!(output.code, Some(0), "{}", output.text());
    output.stdout
}

/// The percentage in a row of that report.
#[track_caller]
fn percent(report: &str, label: &str) -> f64 {
    let (_, rest) = report.split_once(label).unwrap_or_else(|| panic!("no {label} in {report}"));
    rest.split('%').next().unwrap().trim().parse().unwrap()
}
