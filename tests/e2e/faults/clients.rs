//! Sends each request as its plan says, and judges what comes back.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::sync::LazyLock;

use regex::Regex;
use tokio::time::timeout;

use super::plan::{Conduct, Dialect, Plan};
use super::*;

#[derive(Default)]
pub struct Tally {
    /// How often each kind of conduct, trouble and outcome occurred.
    pub counts: BTreeMap<String, u64>,
    /// The requests, input and output of the whole answers whose usage the provider reported.
    pub billed: [u64; 3],
    /// Replies that the ledger can only have estimated.
    pub unreported: u64,
    /// Calls in which a model could read a secret.
    pub leaks: u64,
}

impl Tally {
    /// By the name of the variant alone.
    pub fn count(&mut self, heading: &str, what: impl Debug) {
        let what = format!("{what:?}");
        let name = what.split(['(', ' ']).next().unwrap();
        *self.counts.entry(format!("{heading} {name}")).or_default() += 1;
    }
}

#[derive(Debug)]
enum Outcome {
    Whole,
    WholeFromFallback,
    ErrorAfterOutput,
    RouterFault,
}

pub async fn act(gateway: &Client, plan: &Plan, tally: &Mutex<Tally>) {
    tally.lock().unwrap().count("client", plan.conduct);
    let prompt = format!("{} {}", plan.number, plan.secret);
    let asked = Conversation::new("main").user(&prompt).streamed(plan.is_streamed);
    let key = if plan.conduct.stays() { STAYER } else { LEAVER };
    let request = match plan.dialect {
        Dialect::Api(api) => gateway.ask(api, &asked).bearer(key),
        Dialect::Speaker(speaker) => speaker.ask(gateway, &asked).bearer(key),
    };
    let request = if plan.is_http2 { request.http2() } else { request };
    let head = RawConnection::head(&format!("x-api-key: {key}\r\ncontent-length: 90"));
    match plan.conduct {
        Conduct::Stays => judge(plan, &request.send().await, tally),
        Conduct::TrapsAdapter => {
            judge(plan, &request.header("x-do", "late-trap").send().await, tally)
        }
        Conduct::TrapsRouter => {
            assert_eq!(request.header("x-do", "trap").send().await.status, 500, "{plan:?}");
            tally.lock().unwrap().count("outcome", Outcome::RouterFault);
        }
        Conduct::LeavesInHead => gateway.connect().await.write(&head[..40]).await,
        Conduct::LeavesInBody => gateway.connect().await.write(head + "{\"model\":").await,
        Conduct::LeavesWaiting { after_ms } => {
            _ = timeout(Duration::from_millis(after_ms), request.send()).await
        }
        Conduct::LeavesMidStream => {
            request.open().await.until_body_has(&format!("{}a", plan.number)).await
        }
        Conduct::StopsReading => {
            let unread = request.open().await;
            assert_eq!(unread.reply.status, 200, "{plan:?}");
            pause(TIMEOUT_MS * 3 / 2).await;
        }
    }
}

/// The fallback is always healthy and its queue long enough, so nothing may fail before output.
fn judge(plan: &Plan, reply: &Reply, tally: &Mutex<Tally>) {
    assert_eq!(reply.status, 200, "{plan:?} {reply:?}");
    assert_holds_nothing_foreign(plan, reply);
    let model = reply.served_by();
    let must_fail = plan.is_streamed && plan.breaks_off_at(model);
    let read = match plan.dialect {
        Dialect::Api(_) => reply.outcome().map_err(|error| error.partial.text),
        Dialect::Speaker(speaker) => speaker.outcome(reply),
    };
    let whole = plan.text(&plan.secret);
    let outcome = match read {
        Ok(answer) => {
            assert!(!must_fail, "a false ending: {plan:?} {reply:?}");
            let text = answer.text.split(" edition-").next().unwrap();
            assert_eq!((text, answer.stop), (&*whole, Stop::End), "{plan:?} {reply:?}");
            assert!(model == PLUGGED || answer.usage == plan.usage, "{plan:?} {reply:?}");
            if model == HEALTHY { Outcome::WholeFromFallback } else { Outcome::Whole }
        }
        Err(begun) => {
            assert!(must_fail, "a needless failure: {plan:?} {reply:?}");
            assert!(!begun.is_empty() && whole.starts_with(&begun), "{plan:?} {reply:?}");
            Outcome::ErrorAfterOutput
        }
    };
    let mut tally = tally.lock().unwrap();
    tally.count("outcome", outcome);
    if must_fail || model == PLUGGED {
        tally.unreported += 1;
    } else {
        let entry = [1, plan.usage.input, plan.usage.output];
        tally.billed.iter_mut().zip(entry).for_each(|(sum, more)| *sum += more);
    }
}

/// Looks at the raw reply, so that another request's bytes are found in an error or a field too.
fn assert_holds_nothing_foreign(plan: &Plan, reply: &Reply) {
    static NUMBERED: LazyLock<Regex> = LazyLock::new(|| Regex::new("([0-9]+)[翻😀]").unwrap());
    let is_own = |word: regex::Captures| word[1] == plan.number.to_string();
    assert!(NUMBERED.captures_iter(reply.text()).all(is_own), "{plan:?} {reply:?}");
    assert!(!reply.text().contains(neighbours::POISON), "{plan:?} {reply:?}");
}
