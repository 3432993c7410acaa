//! Putting stored turns in an order that providers accept.
//!
//! Turns are stored as they finish, so another may lie between a tool call and its result, and a
//! call may never get one. A thread is a turn together with those that answer its calls.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use crate::api::Api;
use crate::pipeline::transcript::{self, Role};
use crate::wire::Node;

const NO_RESULT: &str = "The call was not carried out.";

/// Groups positions in `turns`, with the threads in the order of their last turns. A turn that
/// answers a call again is a retry, and takes the place of what followed the call before.
pub fn arrange(turns: &[Vec<Node>]) -> Vec<Vec<usize>> {
    let mut threads: Vec<Vec<usize>> = Vec::new();
    // For each call: its turn, that turn's thread, and its position there.
    let mut callers = HashMap::new();
    for (turn, items) in turns.iter().enumerate() {
        let answered = items.iter().flat_map(|item| transcript::results(*item));
        let caller = answered.filter_map(|id| callers.get(&id).copied()).find(
            |&(caller, thread, position): &(usize, usize, usize)| {
                threads[thread].get(position) == Some(&caller)
            },
        );
        let (thread, position) = match caller {
            Some((_, thread, position)) => (thread, position + 1),
            None => {
                threads.push(Vec::new());
                (threads.len() - 1, 0)
            }
        };
        threads[thread].truncate(position);
        threads[thread].push(turn);
        let calls = reply(items).iter().flat_map(|item| transcript::calls(*item));
        callers.extend(calls.map(|id| (id, (turn, thread, position))));
    }
    threads.sort_by_key(|thread| thread.last().copied());
    threads
}

/// Items that answer those calls of `turn` which `next` does not.
pub fn missing_results(api: Api, turn: &[Node], next: &[Node]) -> Vec<String> {
    let answered: HashSet<_> = next.iter().flat_map(|item| transcript::results(*item)).collect();
    let calls = reply(turn).iter().flat_map(|item| transcript::calls(*item).map(|id| (*item, id)));
    let results = calls.filter(|(_, id)| !answered.contains(id)).filter_map(|(item, id)| match api {
        Api::Chat => Some(json!({ "role": "tool", "tool_call_id": id, "content": NO_RESULT })),
        Api::Responses => transcript::text(item, "type")
            .filter(|kind| kind == "function_call" || kind == "custom_tool_call")
            .map(|kind| json!({ "type": format!("{kind}_output"), "call_id": id, "output": NO_RESULT })),
        _ => Some(json!({ "type": "tool_result", "tool_use_id": id, "content": NO_RESULT })),
    });
    let results: Vec<Value> = results.collect();
    match api {
        Api::Messages if !results.is_empty() => {
            vec![transcript::message("user", &Value::from(results).to_string())]
        }
        _ => results.iter().map(Value::to_string).collect(),
    }
}

/// The items at the end of a turn that the model wrote.
fn reply<'a, 'b>(items: &'a [Node<'b>]) -> &'a [Node<'b>] {
    let is_sent = |item: &Node| matches!(transcript::role(*item), Role::Prompt | Role::Result);
    &items[items.iter().rposition(is_sent).map_or(0, |last| last + 1)..]
}
