//! The ledger against the upstream's own count. `LEDGER_REQUESTS` sets the number of requests.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures_util::{StreamExt, stream};

use super::*;

const KEYS: [&str; 3] = ["ann", "bob", "cat"];
const MODELS: [&str; 2] = ["anthropic", "openai"];

/// Whole replies with their input, output and cost in hundredths of a cent, and then cut streams.
type Books = Arc<Mutex<BTreeMap<String, [u64; 5]>>>;

/// The prompt says who is asking, and whether the reply is to be whole, cut or refused.
fn keep_books(mock: &Mock) -> Books {
    let (books, mut random) = (Books::default(), fastrand::Rng::with_seed(5));
    let kept = books.clone();
    mock.choose(move |request| {
        let (key, fate) = request.conversation.messages[0].text.split_once(' ').unwrap();
        let (fresh, cached, output) = (random.u64(1..900), random.u64(..900), random.u64(1..90));
        let usage = Usage { cached, ..Usage::new(fresh + cached, output) };
        let turn = Turn::text("Two words").usage(usage);
        let (turn, entry) = match fate {
            "refused" => (Turn::error(400), [0; 5]),
            "cut" => (turn.at(Point::AfterOutput, Fault::Close), [0, 0, 0, 0, 1]),
            _ => (turn, [1, usage.input, output, fresh * 10 + cached + output * 20, 0]),
        };
        let mut books = kept.lock().unwrap();
        for name in [key, &request.conversation.model] {
            let sums = books.entry(name.to_owned()).or_default();
            sums.iter_mut().zip(entry).for_each(|(sum, more)| *sum += more);
        }
        turn
    });
    books
}

async fn mixed_load(gateway: &Gateway, seeds: std::ops::Range<u64>) {
    let send = async |seed| {
        let mut random = fastrand::Rng::with_seed(seed);
        let (key, model) = (random.choice(KEYS).unwrap(), random.choice(MODELS).unwrap());
        let (fate, streamed) = match random.u8(..20) {
            0 => ("refused", random.bool()),
            1 => ("cut", true),
            _ => ("whole", random.bool()),
        };
        let asked = Conversation::new(model).user(&format!("{key} {fate}")).streamed(streamed);
        let request = gateway.ask(random.choice(Api::ALL).unwrap(), &asked);
        let reply = request.bearer(&format!("secret-of-{key}")).send().await;
        assert_eq!(reply.outcome().is_ok(), fate == "whole", "{reply:?}");
    };
    stream::iter(seeds).for_each_concurrent(16, send).await;
}

#[tokio::test]
async fn the_ledger_equals_the_upstreams_count_across_a_restart() {
    let total = std::env::var("LEDGER_REQUESTS").map_or(2000, |count| count.parse().unwrap());
    let mock = Mock::start().await;
    let books = keep_books(&mock);
    let settings = "log.level = 'error'\ncircuit_breaker.failure_threshold = 1000\n".to_owned();
    let models = MODELS.map(|kind| mock.model(kind, kind) + PRICE).concat();
    let mut setup = Setup::new(&(settings + &models + &KEYS.map(key_block).concat()));
    for half in [0..total / 2, total / 2..total] {
        let gateway = setup.start().await;
        mixed_load(&gateway, half).await;
        setup = gateway.stop().await;
    }

    assert_eq!(mock.count() as u64, total);
    let rows = [setup.usage("key").await, setup.usage("model").await].concat();
    let ledger = rows.iter().map(|row| {
        let number = |column: &str| row[column].as_f64().unwrap();
        let exact = |column: &str| number(column) - number(&format!("estimated_{column}"));
        let (cost, cut) = (exact("cost_usd") * 1e4, number("estimated_requests"));
        let sums = [exact("requests"), exact("input_tokens"), exact("output_tokens"), cost, cut];
        (row["name"].as_str().unwrap().to_owned(), sums.map(|sum| sum.round() as u64))
    });
    assert_eq!(ledger.collect::<BTreeMap<_, _>>(), *books.lock().unwrap());
}
