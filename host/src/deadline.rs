//! Time limits for the request path, where most waits are over before they begin.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, Sleep, sleep};

/// One timer for many waits, as for each chunk of a stream: moving a timer on costs much less
/// than setting and cancelling one.
#[derive(Default)]
pub struct Patience(Option<Pin<Box<Sleep>>>);

impl Patience {
    /// None if `work` is not done within `limit`. Unlike tokio's `timeout`, it reads the clock
    /// only if it has to wait, and holds no second copy of a large future.
    pub fn within<F: Future + Unpin>(
        &mut self,
        limit: Duration,
        mut work: F,
    ) -> impl Future<Output = Option<F::Output>> {
        let mut is_set = false;
        poll_fn(move |context| {
            if let Poll::Ready(outcome) = Pin::new(&mut work).poll(context) {
                return Poll::Ready(Some(outcome));
            }
            let timer = match &mut self.0 {
                Some(timer) if is_set => timer,
                Some(timer) => {
                    timer.as_mut().reset(Instant::now() + limit);
                    timer
                }
                none => none.insert(Box::pin(sleep(limit))),
            };
            is_set = true;
            timer.as_mut().poll(context).map(|()| None)
        })
    }
}
