//! Workflows: targets that use several models for one request.

mod access;
mod chains;
mod choices;
mod examples;
mod fan_out;
mod for_each;
mod loading;
mod services;

use agentrouter_harness::*;

/// The models `a`, `b` and `c`, which answer with their names, and the workflow `flow`.
struct Rig {
    gateway: Gateway,
    a: Mock,
    b: Mock,
    c: Mock,
}

impl Rig {
    /// `workflow` follows the workflow's name: its keys, its steps, then any other sections.
    async fn start(workflow: &str) -> Self {
        Self::with_capacity(1, workflow).await
    }

    async fn with_capacity(capacity: usize, workflow: &str) -> Self {
        let [a, b, c] = [Mock::start().await, Mock::start().await, Mock::start().await];
        let mut config = "retry.attempts = 0\ncircuit_breaker.failure_threshold = 99".to_owned();
        for (mock, name, kind) in [(&a, "a", "openai"), (&b, "b", "anthropic"), (&c, "c", "openai")]
        {
            mock.always(Turn::text(&format!("from {name}")));
            config += &(mock.model(name, kind) + &format!("capacity = {capacity}\n"));
        }
        let gateway = Gateway::start(&format!("{config}{FLOW}{workflow}")).await;
        Self { gateway, a, b, c }
    }

    fn ask(&self, text: &str) -> Request {
        self.gateway.chat("flow", text)
    }

    fn counts(&self) -> [usize; 3] {
        [&self.a, &self.b, &self.c].map(Mock::count)
    }
}

const FLOW: &str = "\n[[workflows]]\nname = 'flow'\n";

fn step(name: &str, keys: &str) -> String {
    format!("\n[[workflows.steps]]\nname = '{name}'\n{}\n", keys.replace("; ", "\n"))
}

/// `a` reads the input, and `last` reads what `a` wrote.
fn chain(last: &str) -> String {
    step("one", "model = 'a'; prompt = 'Read: {{ input }}'")
        + &step("two", &format!("model = '{last}'; prompt = 'Use: {{{{ steps.one.text }}}}'"))
}

fn every_way() -> impl Iterator<Item = (Api, Conversation)> {
    let asked = |stream| Conversation::new("flow").user("Hi").streamed(stream);
    Api::ALL.into_iter().flat_map(move |api| [false, true].map(|stream| (api, asked(stream))))
}

fn heard(mock: &Mock) -> String {
    mock.last().conversation.last_text().to_owned()
}

fn hang() -> Turn {
    Turn::text("never").at(Point::Head, Fault::Hang)
}

/// Of this many calls to a mock.
fn usage_of(calls: u64) -> Usage {
    Usage::new(11 * calls, 7 * calls)
}
