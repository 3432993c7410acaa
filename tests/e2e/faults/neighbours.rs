//! Keys that must not affect each other, on a model that fails only when a request poisons it.

use tokio::time::timeout;

use super::*;

const MODEL: &str = "steady";
/// The upstream quotes this prompt in its errors, and no other key may ever read it.
pub const POISON: &str = "POISON";
const TEAM: &str = "thrifty";
const TEAMMATES: [&str; 2] = ["teammate-1", "teammate-2"];
const BUDGET_USD: f64 = 0.05;
/// What each of the spender's answers uses, at $1 and $2 for a million tokens.
const ANSWER: (u64, u64) = (200, 500);

#[derive(Debug, Clone, Copy)]
pub enum Neighbour {
    /// Sends only requests that make the upstream fail.
    Poisoner,
    /// Sends good requests to the same model.
    Bystander,
    /// Asks for far more than its budget allows.
    Spender,
    /// Does the same with its team's budget, by one of two keys.
    Teammate(&'static str),
}

impl Neighbour {
    /// Several clients share the spender's key, so that its requests race for the last cent.
    pub fn crowd() -> impl Iterator<Item = Self> {
        let spenders =
            [Self::Spender; 8].into_iter().chain(TEAMMATES.map(Self::Teammate).repeat(3));
        spenders.chain([Self::Poisoner, Self::Poisoner, Self::Bystander])
    }

    pub async fn act(self, gateway: &Client, tally: &Mutex<Tally>) {
        let ask = |key: &str, text: &str| {
            let asked = Conversation { max_tokens: Some(ANSWER.1), ..Conversation::new(MODEL) };
            gateway.ask(Api::Chat, &asked.user(text)).bearer(&format!("secret-of-{key}")).send()
        };
        match self {
            Self::Poisoner => {
                let reply = timeout(Duration::from_millis(TIMEOUT_MS * 2), ask("poisoner", POISON));
                assert!(!reply.await.is_ok_and(|reply| reply.status == 200));
            }
            Self::Bystander => {
                let reply = ask("bystander", "Hi").await;
                assert!(
                    reply.answer().text == "Fine." && !reply.text().contains(POISON),
                    "{reply:?}"
                );
            }
            Self::Spender | Self::Teammate(_) => {
                let key = if let Self::Teammate(key) = self { key } else { "spender" };
                let reply = ask(key, &"word ".repeat(ANSWER.0 as usize)).await;
                assert!(matches!(reply.status, 200 | 429), "{reply:?}");
                if reply.status == 200 || reply.error(429).code != "insufficient_quota" {
                    return;
                }
            }
        }
        tally.lock().unwrap().count("neighbour", self);
        // These clients are answered at once, and would otherwise crowd out the rest of the load.
        pause(if let Self::Spender | Self::Teammate(_) = self { 200 } else { 20 }).await;
    }
}

/// The model, whose breaker would stay open long enough to be noticed, and the keys.
pub fn config(mock: &Mock) -> String {
    let mut poisoned = 0;
    mock.choose(move |request| {
        if request.conversation.last_text() != POISON {
            let turn = Turn::text("Fine.").usage(Usage::new(ANSWER.0, ANSWER.1));
            return turn.at(Point::Head, Fault::DelayMs(20));
        }
        poisoned += 1;
        match [500, 429, 403, 400].get(poisoned % 5) {
            Some(status) => Turn::error_saying(*status, POISON),
            None => Turn::text("").at(Point::Head, Fault::Hang),
        }
    });
    let settings = format!(
        "price = {{ input = 1, output = 2 }}\ntimeout_ms = {TIMEOUT_MS}\n\
         circuit_breaker = {{ failure_threshold = 2, recovery_timeout_ms = 1000 }}\n"
    );
    let keys = ["poisoner", "bystander", "spender"].map(key_block).concat();
    let budget = format!("budget.usd = {BUDGET_USD}\n");
    let members = TEAMMATES.map(|name| key_block(name) + &format!("team = '{TEAM}'\n")).concat();
    let team = format!("[[teams]]\nname = '{TEAM}'\n{budget}{members}");
    mock.model(MODEL, "openai") + &settings + &keys + &budget + &team
}

pub fn assert_budgets_held(by_key: &[Value], by_team: &[Value]) {
    for (rows, name) in [(by_key, "spender"), (by_team, TEAM)] {
        let row = rows.iter().find(|row| row["name"] == name).unwrap();
        let spent = row["cost_usd"].as_f64().unwrap();
        let one_answer = (ANSWER.0 + 2 * ANSWER.1) as f64 / 1e6;
        println!("{name} spent ${spent} of ${BUDGET_USD}, where an answer costs ${one_answer}");
        assert!((BUDGET_USD..=BUDGET_USD + one_answer).contains(&spent), "{row}");
    }
}
