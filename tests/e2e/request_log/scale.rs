//! Searches of a month of made-up requests, which are written as the gateway writes its own.
//! `make bench-requests` runs these on ten million, and holds each search to 100 ms.

use std::time::{Duration, Instant};

use agentrouter_config::Config;
use agentrouter_store::request_log::{Attempt, Detail, Head, RequestLog, Span, SpanKind, Spend};

use super::*;

const MONTH_MICROS: i64 = 29 * 86_400_000_000;
const LIMIT: Duration = Duration::from_millis(100);

on_both_engines!(searches_find_what_a_scan_would);

/// What is sought, the query for it, and the requests that it must find.
type Search<'a> = (&'a str, String, &'a dyn Fn(&MadeUp) -> bool);

/// Everything about a request follows from its number.
struct MadeUp {
    number: u64,
    id: u128,
    key: u64,
    model: u64,
    session: u64,
    status: u16,
}

impl MadeUp {
    fn new(number: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(number);
        let (id, key) = (random.u128(..) >> 32, random.u64(..1000));
        // One model is seldom used, and one key only ever once.
        let model = if random.u32(..2000) == 0 { 9 } else { random.u64(..5) };
        let status = if random.u32(..100) == 0 { [429, 502][random.usize(..2)] } else { 200 };
        let (key, session) = (if number == 7 { 1000 } else { key }, number / 500 * 50 + key % 50);
        Self { number, id, key, model, session, status }
    }

    fn id(&self) -> String {
        format!("{:024x}", self.id)
    }

    fn session(&self) -> String {
        format!("{:032x}", fastrand::Rng::with_seed(self.session).u128(..))
    }

    fn push(&self, log: &RequestLog, began: i64) {
        let (id, session) = (self.id(), self.session());
        let (key, model) = (format!("service-{}", self.key), format!("model-{}", self.model));
        let (team, provider_id) =
            (format!("team-{}", self.key % 40), format!("req_{:024x}", !self.id));
        let tokens = self.id as u32 % 100_000;
        let spend =
            Spend { input_tokens: tokens, cost: i64::from(tokens) * 3000, ..Spend::default() };
        let attempt = Attempt {
            first_token: Some(tokens.into()),
            finish_reason: Some("tool_calls".into()),
            provider_request_id: Some(provider_id.as_str().into()),
            spend: Some(spend),
            miss: None,
        };
        let span = Span {
            id: (self.id as u64).swap_bytes(),
            parent: None,
            start: 200,
            duration: 1_999_000,
            name: Some(model.as_str().into()),
            outcome: "ok".into(),
            failure: None,
            kind: SpanKind::Attempt(attempt),
        };
        let head = Head {
            id: &id,
            began,
            ended: began + 2_000_000,
            status: self.status,
            is_troubled: self.status != 200,
            key: Some(&key),
            team: Some(&team),
            session: Some(&session),
            target: Some("coder"),
            model: Some(&model),
            provider_request_ids: [provider_id.as_str()].into_iter().collect(),
            ..Head::default()
        };
        let detail = Detail {
            method: "POST".into(),
            path: "/v1/messages".into(),
            client: Some("coding-agent/2.1.0 (external, cli)".into()),
            requested_model: Some("coder".into()),
            spans: vec![span],
            ..Detail::default()
        };
        log.push(&head, &detail);
    }
}

fn log_of(engine: &Engine, setup: &Setup) -> RequestLog {
    let mut config = Config::default();
    config.server.data_dir = setup.data_dir();
    if let Engine::Postgres(server) = engine {
        config.database.url = Some(server.url().into());
    }
    RequestLog::new(&config).unwrap()
}

async fn searches_find_what_a_scan_would(engine: Engine) {
    let asked_for = std::env::var("LOGGED_REQUESTS").ok().map(|it| it.parse::<u64>().unwrap());
    let count = asked_for.unwrap_or(20_000);
    let setup = Setup::new(&(echo_block("m") + &engine.block()));
    let (log, now) = (log_of(&engine, &setup), jiff::Timestamp::now().as_second() * 1_000_000);
    // The requests are as far apart as ten million are in a month, or closer.
    let gap = MONTH_MICROS / count.max(10_000_000) as i64 / 1000 * 1000;
    let began = |number: u64| now - 10_000_000 - (count - number) as i64 * gap;
    for number in 0..count {
        MadeUp::new(number).push(&log, began(number));
        // The last thousand are written a few at a time, as a quiet gateway's are.
        if number % 10_000 == 0 || (count - number < 1000 && number % 50 == 0) {
            log.flush().await.unwrap();
        }
    }
    log.flush().await.unwrap();
    let gateway = setup.start().await;

    let (old, middle) = (MadeUp::new(3), MadeUp::new(count / 2));
    let [from, to] = [count / 3, count / 3 + 50].map(|number| began(number) / 1000);
    let failed = (0..).map(MadeUp::new).find(|it| it.status == 502).unwrap();
    let searches: [Search; 16] = [
        ("the newest", String::new(), &|_| true),
        ("an id", format!("find={}", old.id()), &|it| it.id == old.id),
        ("the start of an id", format!("find={}", &old.id()[..10]), &|it| {
            it.id >> 56 == old.id >> 56
        }),
        ("a provider's id", format!("find=req_{:024x}", !old.id), &|it| it.id == old.id),
        ("a key", "key=service-17".into(), &|it| it.key == 17),
        ("a key used once", "key=service-1000".into(), &|it| it.key == 1000),
        ("the start of a key", "find=service-99".into(), &|it| it.key == 99 || it.key / 10 == 99),
        ("nothing", "find=nobody".into(), &|_| false),
        ("a session", format!("session={}", old.session()), &|it| it.session == old.session),
        ("a rare model", "model=model-9".into(), &|it| it.model == 9),
        ("a team's model", "team=team-3&model=model-1".into(), &|it| {
            it.key % 40 == 3 && it.model == 1
        }),
        ("a status", "status=429".into(), &|it| it.status == 429),
        ("a key's trouble", format!("key=service-{}&troubled=true", failed.key), &|it| {
            it.key == failed.key && it.status != 200
        }),
        ("a time", format!("from={from}&to={to}"), &|it| {
            (from..=to).contains(&(began(it.number) / 1000))
        }),
        ("a page", format!("before={}", middle.id()), &|it| it.number < middle.number),
        ("a key's page", format!("key=service-17&before={}", middle.id()), &|it| {
            it.key == 17 && it.number < middle.number
        }),
    ];
    let mut expected = [const { Vec::new() }; 16];
    for request in (0..count).rev().map(MadeUp::new) {
        for (ids, (.., is_wanted)) in expected.iter_mut().zip(&searches) {
            ids.extend((ids.len() < 100 && is_wanted(&request)).then(|| request.id()));
        }
    }
    let mut slowest = Duration::ZERO;
    for ((what, query, _), expected) in searches.iter().zip(expected) {
        assert_eq!(found(&gateway, query).await, expected, "{what}");
        if asked_for.is_some() {
            let took = median_time(&gateway, query).await;
            println!("{:>7.1} ms  {what} ({} found)", took.as_secs_f64() * 1e3, expected.len());
            slowest = slowest.max(took);
        }
    }
    assert!(slowest < LIMIT, "a search took {slowest:?}");
}

async fn median_time(gateway: &Gateway, query: &str) -> Duration {
    let mut times = [Duration::ZERO; 5];
    for time in &mut times {
        let began = Instant::now();
        gateway.admin.get(&format!("/api/requests?{query}")).send().await;
        *time = began.elapsed();
    }
    times.sort();
    times[2]
}

#[tokio::test]
async fn records_that_outgrow_memory_are_counted_and_the_newest_are_kept() {
    let setup = Setup::new(&echo_block("m"));
    let (log, now) = (log_of(&Engine::Sqlite, &setup), jiff::Timestamp::now().as_microsecond());
    let detail = Detail { path: "/long".repeat(2000).into(), ..Detail::default() };
    let id = |number: i64| format!("{number:024x}");
    for number in 0..4000 {
        let time = now - 4000 + number;
        log.push(&Head { id: &id(number), began: time, ended: time, ..Head::default() }, &detail);
    }
    log.flush().await.unwrap();

    let lost = log.health().lost_records as i64;
    assert!((500..1000).contains(&lost), "{lost} are lost");
    let gateway = setup.start().await;
    let oldest = found(&gateway, &format!("before={}", id(lost + 2))).await;
    assert_eq!(oldest, [id(lost + 1), id(lost)]);
}
