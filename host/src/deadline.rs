//! Time limits for the request path, where most waits are over before they begin.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Sleep, sleep};

/// None if `work` is not done within `limit`. Unlike tokio's `timeout`, it reads the clock only
/// if it has to wait, and holds no second copy of a large future.
pub async fn within<F: Future + Unpin>(limit: Duration, mut work: F) -> Option<F::Output> {
    let mut timer = pin!(None::<Sleep>);
    poll_fn(|context| {
        if let Poll::Ready(outcome) = Pin::new(&mut work).poll(context) {
            return Poll::Ready(Some(outcome));
        }
        if timer.is_none() {
            timer.set(Some(sleep(limit)));
        }
        timer
            .as_mut()
            .as_pin_mut()
            .map_or(Poll::Pending, |timer| timer.poll(context).map(|()| None))
    })
    .await
}
