//! The gateway with its upstreams, Redis and PostgreSQL, and what is done to them.

use std::fs;

use futures_util::future::join_all;

use super::plan::Plan;
use super::*;

pub struct Stage {
    pub gateway: Gateway,
    mocks: Vec<(&'static str, Mock)>,
    steady: Mock,
    redis: Redis,
    database: Postgres,
    /// The config, but for the keys.
    settings: String,
}

#[derive(Debug, Clone, Copy)]
pub enum Upheaval {
    SwapPlugins,
    FreezeRedis,
    BreakConfig,
    RestartRedis,
    RestartDatabase,
}

impl Upheaval {
    pub const ALL: [Self; 5] = [
        Self::SwapPlugins,
        Self::FreezeRedis,
        Self::BreakConfig,
        Self::RestartRedis,
        Self::RestartDatabase,
    ];
}

impl Stage {
    pub async fn set(seed: u64, tally: &Arc<Mutex<Tally>>) -> Self {
        let (redis, database) = tokio::join!(Redis::start(), Postgres::start());
        let mut mocks = Vec::new();
        let mut settings = format!(
            "server.write_timeout_ms = {TIMEOUT_MS}\n\
             log = {{ file = 'log', max_size_mb = 20, max_backups = 1 }}\n\
             circuit_breaker = {{ failure_threshold = 3, recovery_timeout_ms = 50 }}\n\
             cluster.redis.addr = '{}'\n\
             plugins.unruly = {{ path = 'adapter.wasm', timeout_ms = 20000 }}\n\
             plugins.router = {{ path = 'router.wasm', timeout_ms = 20000 }}\n\
             [[filters]]\nname = 'secrets'\nplugin = 'redact'\n\
             [[routing_rules]]\nname = 'by-plugin'\nplugin = 'router'\n",
            redis.addr()
        );
        settings += &database.block();
        settings += &(fallback_block() + "condition = \"request.model == 'main'\"\n");
        for (name, model_type, more) in FLAKY.into_iter().chain([(HEALTHY, "openai", "")]) {
            let (mock, tally) = (Mock::start().await, tally.clone());
            mock.choose(move |request| {
                let (number, secret) = request.conversation.last_text().split_once(' ').unwrap();
                let plan = Plan::new(seed, number.parse().unwrap());
                tally.lock().unwrap().leaks += u64::from(request.text.contains(SECRET_PREFIX));
                if let Some(trouble) = plan.trouble_at(name) {
                    tally.lock().unwrap().count("upstream", trouble);
                }
                plan.turn_at(name, secret)
            });
            settings += &mock.model(name, model_type);
            settings +=
                &format!("capacity = {CAPACITY}\nprice = {{ input = 1, output = 2 }}\n{more}\n");
            if name != HEALTHY {
                settings += &format!("group = 'main'\ntimeout_ms = {TIMEOUT_MS}\n");
            }
            mocks.push((name, mock));
        }
        let steady = Mock::start().await;
        settings += &neighbours::config(&steady);
        let setup = Setup::new(&with_keys(&settings, ROOMY));
        install_plugins(&setup, 'A');
        Self { gateway: setup.start().await, mocks, steady, redis, database, settings }
    }

    pub async fn suffer(&mut self, upheaval: Upheaval, round: usize) {
        match upheaval {
            Upheaval::SwapPlugins => {
                install_plugins(&self.gateway.setup, ['B', 'A'][round % 2]);
                let more = echo_block(&format!("passing-{round}"));
                self.reload(&with_keys(&(self.settings.clone() + &more), ROOMY), 200).await;
            }
            Upheaval::BreakConfig => {
                let broken = self.settings.clone() + &rule_block("dangling", "nowhere");
                self.reload(&with_keys(&broken, ROOMY), 400).await
            }
            Upheaval::FreezeRedis => {
                self.redis.freeze();
                pause(700).await;
                self.redis.thaw();
            }
            Upheaval::RestartRedis => self.redis.restart().await,
            Upheaval::RestartDatabase => {
                self.database.stop().await;
                // This is long enough for a write of the ledger to fail.
                pause(600).await;
                self.database.revive().await;
            }
        }
        self.mocks.iter().for_each(|(_, mock)| mock.forget_requests());
        self.steady.forget_requests();
    }

    async fn reload(&self, config: &str, status: u16) {
        self.gateway.setup.rewrite_config(config);
        let reply = self.gateway.admin.request("POST", "/api/reload").send().await;
        assert_eq!(reply.status, status, "{reply:?}");
    }

    pub fn assert_capacity_held(&self) {
        let peaks: Vec<_> =
            self.mocks.iter().map(|(name, mock)| (name, mock.peak_concurrency())).collect();
        println!("most calls at once, with a capacity of {CAPACITY}: {peaks:?}");
        assert!(peaks.iter().all(|(_, peak)| *peak <= CAPACITY), "{peaks:?}");
    }

    /// Shows, by using all of them, that no slot, place in a queue or reservation is still taken.
    pub async fn assert_all_given_back(&mut self) {
        let is_clear =
            async || !self.redis.query("KEYS agentrouter:leases:*").await.contains("leases");
        eventually("Redis to hold no lease", is_clear).await;
        // From here the gateway's own counts decide.
        self.redis.stop().await;
        self.reload(&with_keys(&self.settings, CAPACITY), 200).await;
        for (name, mock) in &self.mocks {
            let ask = |key| self.gateway.chat(name, "Hi").bearer(key);
            for key in [STAYER, LEAVER] {
                mock.always(Turn::text("Hi").usage(Usage::new(0, 0)));
                let is_served = async || ask(key).send().await.status == 200;
                eventually("the key's breaker to close", is_served).await;
                let gate = Gate::default();
                mock.forget_requests();
                // Without usage these are estimates, which leaves the exact sums alone.
                mock.always(Turn::text("Hi").usage(Usage::new(0, 0)).held(Point::Head, &gate));
                let calls: Vec<_> = (0..CAPACITY).map(|_| ask(key).spawn()).collect();
                mock.wait_for_requests(CAPACITY).await;
                gate.open();
                for reply in join_all(calls).await {
                    assert_eq!(reply.unwrap().served_by(), *name);
                }
            }
        }
    }
}

/// More requests at once than the clients make.
const ROOMY: usize = 10_000;

fn with_keys(settings: &str, max_concurrent: usize) -> String {
    let limits = format!(
        "max_concurrent = {max_concurrent}\nrequests_per_minute = 10000000\n\
         tokens_per_minute = 1000000000\nbudget.usd = 1000000\n"
    );
    let key = |name| key_block(name) + &format!("team = '{CREW}'\n{limits}");
    format!("{settings}\n[[teams]]\nname = '{CREW}'\n{limits}")
        + &["stayer", "leaver"].map(key).concat()
}

fn install_plugins(setup: &Setup, letter: char) {
    for (name, built) in [("adapter.wasm", unruly_adapter()), ("router.wasm", unruly_router())] {
        fs::write(setup.path("plugin.new"), edition(&built, letter)).unwrap();
        fs::rename(setup.path("plugin.new"), setup.path(name)).unwrap();
    }
}
