//! Swapping an adapter and the config again and again, under load.

use std::cell::Cell;
use std::fs;

use futures_util::future::join_all;

use super::*;

const SWAPS: usize = 200;
const CLIENTS: usize = 4;
/// By then the pools and the allocator have reached their working size.
const SETTLED_AFTER: usize = 100;
/// Keeping each swap's code alone would take several times this.
const MOST_GROWTH_MB: u64 = 12;

#[tokio::test]
async fn two_hundred_swaps_under_load_fail_no_request_and_memory_levels_off() {
    let (mock, slow) = (Mock::start().await, Mock::start().await);
    mock.always(Turn::text("one two three").at(Point::AfterOutput, Fault::DelayMs(20)));
    let config = |swap: usize| {
        let models = mock.model("main", "unruly") + &slow.model(&format!("slow-{swap}"), "unruly");
        models + &plugin_block("unruly", "plugin.wasm") + "timeout_ms = 20000"
    };
    let editions = ['A', 'B'].map(|letter| (letter, edition(&unruly_adapter(), letter)));
    let gateway = Setup::new(&config(0)).file("plugin.wasm", &editions[0].1).start().await;
    let (is_swapping, answered) = (Cell::new(true), Cell::new(0));

    let load = join_all((0..CLIENTS).map(async |client| {
        let conversation = Conversation::new("main").user("Hi").streamed(client > 0);
        while is_swapping.get() {
            let reply = gateway.ask(Api::ALL[client % 3], &conversation).send().await;
            assert!(reply.answer().text.starts_with("one two three edition-"));
            answered.set(answered.get() + 1);
        }
    }));
    let swapping = async {
        let mut resident = Vec::new();
        for swap in 1..=SWAPS {
            // This stream outlives both its adapter and its model's entry.
            let gate = Gate::default();
            slow.once(Turn::text("before after").held(Point::AfterOutput, &gate));
            let mut open = gateway.chat_stream(&format!("slow-{}", swap - 1), "Hi").open().await;
            open.until("before").await;

            let (old, (new, wasm)) = (editions[(swap - 1) % 2].0, &editions[swap % 2]);
            fs::write(gateway.setup.path("plugin.new"), wasm).unwrap();
            fs::rename(gateway.setup.path("plugin.new"), gateway.setup.path("plugin.wasm"))
                .unwrap();
            gateway.setup.rewrite_config(&config(swap));
            assert_eq!(reload(&gateway).await.status, 200);

            let fresh = gateway.chat(&format!("slow-{swap}"), "Hi").send().await;
            assert!(fresh.answer().text.ends_with(*new));
            gate.open();
            assert_eq!(open.finish().await.answer().text, format!("before after edition-{old}"));
            resident.push(gateway.resident_bytes() >> 20);
        }
        is_swapping.set(false);
        resident
    };
    let (_, resident) = tokio::join!(load, swapping);

    let samples: Vec<_> = resident.iter().skip(24).step_by(25).collect();
    println!("{} requests; MB resident after every 25 swaps: {samples:?}", answered.get());
    assert!(answered.get() >= CLIENTS);
    // The least of a stretch leaves out what the allocator has yet to give back.
    let least_before = |end: usize| resident[end - 25..end].iter().min().unwrap();
    assert!(*least_before(SWAPS) <= least_before(SETTLED_AFTER) + MOST_GROWTH_MB, "{samples:?}");
}
