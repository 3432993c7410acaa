//! Three gateways on PostgreSQL and on Redis under Sentinel keep one exact ledger while each of
//! those fails. `LEDGER_REQUESTS` makes the test longer.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use tokio::sync::RwLock;
use tokio::task::JoinSet;

use super::*;

const CLIENTS_EACH: usize = 4;
/// The faults come between this many bursts of requests.
const BURSTS: u64 = 6;
const REVOCATION: Duration = Duration::from_secs(2);
/// A gateway is killed once all have been sent this many more requests.
const LAST_REQUESTS: u64 = 120;
/// At each of the two kills, a client may have one call in flight and one being settled.
const MOST_UNSETTLED: u64 = 2 * 2 * CLIENTS_EACH as u64;

/// The key of nearly all requests.
const STEADY: &str = "steady";
/// The key of the requests that a gateway takes just before it is killed.
const LAST_MOMENTS: &str = "last-moments";
/// The key of the streams that are open when their gateway is killed.
const CUT_OFF: &str = "cut-off";
/// A key that is made and revoked meanwhile.
const VISITOR: &str = "visitor";

/// Requests, input tokens and output tokens, by key.
type Counts = BTreeMap<String, [u64; 3]>;

/// Sends requests to every gateway: at full speed during a burst, and otherwise now and then.
struct Load {
    /// Each gateway, with the key to use. A client holds the lock until it has its answer.
    lanes: [RwLock<(Client, &'static str)>; 3],
    sent: AtomicU64,
    burst_ends_at: AtomicU64,
    is_over: AtomicBool,
}

impl Load {
    async fn drive(self: Arc<Self>, lane: usize) {
        while !self.is_over.load(Relaxed) {
            let (lane, number) = (self.lanes[lane].read().await, self.sent.fetch_add(1, Relaxed));
            let (gateway, key) = &*lane;
            let asked = Conversation::new("m").user(key).streamed(number.is_multiple_of(2));
            let request = by(key, gateway.ask(Api::ALL[number as usize % 3], &asked));
            match *key {
                STEADY => _ = request.send().await.answer(),
                _ => request.send_regardless().await,
            }
            drop(lane);
            if number >= self.burst_ends_at.load(Relaxed) {
                pause(50).await;
            }
        }
    }

    async fn burst(&self, requests: u64, mock: &Mock) {
        let end = self.sent.load(Relaxed) + requests;
        self.burst_ends_at.store(end, Relaxed);
        while let sent = self.sent.load(Relaxed)
            && sent < end
        {
            eventually("more requests", async || self.sent.load(Relaxed) > sent).await;
            mock.forget_requests();
            pause(20).await;
        }
    }
}

/// Returns what the mock has billed. Each prompt is the name of its key.
fn count_calls(mock: &Mock) -> Arc<Mutex<Counts>> {
    let (billed, mut rng) = (Arc::<Mutex<Counts>>::default(), fastrand::Rng::with_seed(1));
    let counts = billed.clone();
    mock.choose(move |request| {
        let (key, usage) = (request.conversation.last_text(), [1, rng.u64(1..900), rng.u64(1..90)]);
        let mut counts = counts.lock().unwrap();
        let sums = counts.entry(key.to_owned()).or_default();
        sums.iter_mut().zip(usage).for_each(|(sum, more)| *sum += more);
        let turn = Turn::text("Begun and ended.").usage(Usage::new(usage[1], usage[2]));
        if key == CUT_OFF { turn.at(Point::AfterOutput, Fault::Hang) } else { turn }
    });
    billed
}

fn config(mock: &Mock, database: &Postgres, redis: &Watched) -> String {
    let limits = "budget.usd = 1000000\nmax_concurrent = 1000\nrequests_per_minute = 10000000\n";
    let key = |name| key_block(name) + "team = 'crew'\n" + limits;
    [
        "log.level = 'warn'\n".to_owned(),
        mock.model("m", "openai") + "capacity = 1000\nprice = { input = 1, output = 2 }\n",
        format!("[[teams]]\nname = 'crew'\n{limits}"),
        [STEADY, LAST_MOMENTS, CUT_OFF].map(key).concat(),
        database.block(),
        cluster_block(&redis.url()),
    ]
    .concat()
}

async fn assert_revoked_everywhere(gateways: &[Gateway]) {
    let entry = json!({ "name": VISITOR, "team": "crew" });
    let made = gateways[0].admin.post("/api/keys", &entry).send().await.json();
    let key = made["key"].as_str().unwrap_or_else(|| panic!("{made}"));
    let ask = async |gateway: &Gateway| gateway.chat("m", VISITOR).bearer(key).send().await.status;
    for gateway in gateways {
        eventually("the new key to be known", async || ask(gateway).await == 200).await;
    }
    let revoked = gateways[1].admin.request("DELETE", &format!("/api/keys/{VISITOR}")).send().await;
    assert!(matches!(revoked.status, 200 | 204), "{revoked:?}");
    let began = Instant::now();
    for gateway in gateways {
        eventually("the key to be refused", async || {
            let (age, status) = (began.elapsed(), ask(gateway).await);
            assert!(status == 401 || age < REVOCATION, "{status} after {age:?}");
            status == 401
        })
        .await;
    }
    println!("a revoked key was refused by all after {:.0?}", began.elapsed());
}

/// Kills a gateway under load, and starts it again in its folder. `meanwhile` runs in between.
async fn kill(mut gateway: Gateway, lane: usize, load: &Load, meanwhile: impl Future) -> Gateway {
    load.lanes[lane].write().await.1 = LAST_MOMENTS;
    let mut stream = by(CUT_OFF, gateway.chat_stream("m", CUT_OFF)).open().await;
    stream.until("Begun").await;
    let end = load.sent.load(Relaxed) + LAST_REQUESTS;
    eventually("the last requests", async || load.sent.load(Relaxed) >= end).await;
    gateway.signal(Signal::KILL);
    gateway.exited().await;
    let mut lane = load.lanes[lane].write().await;
    meanwhile.await;
    let gateway = gateway.into_setup().start().await;
    eventually("readiness", async || gateway.get("/readyz").send().await.status == 200).await;
    *lane = (Client::clone(&gateway), STEADY);
    gateway
}

#[tokio::test(flavor = "multi_thread")]
async fn the_ledger_equals_the_providers_count_through_every_failure() {
    let requests = std::env::var("LEDGER_REQUESTS").map_or(2400, |it| it.parse::<u64>().unwrap());
    let (mock, mut database, mut redis) =
        tokio::join!(Mock::start(), Postgres::start(), Watched::start(REDIS));
    let (billed, config) = (count_calls(&mock), config(&mock, &database, &redis));
    let start = || Gateway::start(&config);
    let gateways: [Gateway; 3] = tokio::join!(start(), start(), start()).into();
    let load = Arc::new(Load {
        lanes: gateways.each_ref().map(|gateway| RwLock::new((Client::clone(gateway), STEADY))),
        sent: AtomicU64::new(0),
        burst_ends_at: AtomicU64::new(0),
        is_over: AtomicBool::new(false),
    });
    let (began, burst) = (Instant::now(), || load.burst(requests.div_ceil(BURSTS), &mock));
    let clients = JoinSet::from_iter((0..3 * CLIENTS_EACH).map(|it| load.clone().drive(it % 3)));

    tokio::join!(burst(), assert_revoked_everywhere(&gateways));
    tokio::join!(burst(), database.restart());
    tokio::join!(burst(), async {
        redis.lose_primary().await;
        until_all_log(&gateways, "Redis has a new primary").await;
    });
    let [first, second, third] = gateways;
    let (_, second) = tokio::join!(burst(), kill(second, 1, &load, async {}));
    database.stop().await;
    let (_, third) = tokio::join!(burst(), kill(third, 2, &load, database.revive()));
    burst().await;
    load.is_over.store(true, Relaxed);
    clients.join_all().await;
    println!("{} requests in {:.0?}", load.sent.load(Relaxed), began.elapsed());

    let (setup, ..) = tokio::join!(first.stop(), second.stop(), third.stop());
    let (by_key, by_team) = (setup.usage("key").await, setup.usage("team").await);
    let billed = billed.lock().unwrap().clone();
    assert_ledger(&by_key, &by_team, &billed);
    let [_, input, output] = billed[STEADY];
    let nanodollars = (input + 2 * output) * 1000;
    assert_eq!(spent(&redis.replica, STEADY).await, Some(nanodollars));
}

fn assert_ledger(by_key: &[Value], by_team: &[Value], billed: &Counts) {
    let columns = ["requests", "input_tokens", "output_tokens"];
    let row = |key: &str| by_key.iter().find(|row| row["name"] == key).expect("a row for each key");
    let number = |row: &Value, column: &str| row[column].as_u64().unwrap();
    let estimated = |key| columns.map(|column| number(row(key), &format!("estimated_{column}")));
    let all = |key| columns.map(|column| number(row(key), column));
    for (key, billed) in billed {
        let (all, estimated) = (all(key), estimated(key));
        println!(
            "{key}: billed {billed:?}; in the ledger {all:?}, of which estimated {estimated:?}"
        );
    }
    for key in [STEADY, VISITOR] {
        assert_eq!((all(key), estimated(key)), (billed[key], [0; 3]), "{key}");
    }
    assert_eq!([all(CUT_OFF)[0], estimated(CUT_OFF)[0]], [billed[CUT_OFF][0]; 2]);
    // A call is noted just before it goes out, so an estimate may be of one that never arrived.
    let (calls, unsettled) = (all(LAST_MOMENTS)[0], estimated(LAST_MOMENTS)[0]);
    assert!((calls - unsettled..=calls).contains(&billed[LAST_MOMENTS][0]), "a call was lost");
    assert!(unsettled <= MOST_UNSETTLED, "calls that had ended are only estimates");
    let [crew] = by_team else { panic!("{by_team:?}") };
    for column in columns {
        assert_eq!(number(crew, column), by_key.iter().map(|row| number(row, column)).sum::<u64>());
    }
}
