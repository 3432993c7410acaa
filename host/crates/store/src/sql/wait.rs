//! Waiting for PostgreSQL from any thread, with a limit on the time.

use std::pin::pin;
use std::sync::{Arc, LazyLock};
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};
use std::time::Duration;

use anyhow::{Result, anyhow};
use tokio::runtime::{Builder, Runtime};

/// Drives the sockets and timers of every connection, away from the threads that serve requests.
pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    builder.worker_threads(1).thread_name("postgres").enable_all();
    builder.build().expect("cannot start a thread")
});

pub async fn within<T>(limit: Duration, future: impl Future<Output = T>) -> Result<T> {
    let limited = {
        let _timers = RUNTIME.enter();
        tokio::time::timeout(limit, future)
    };
    limited.await.map_err(|_| anyhow!("PostgreSQL gave no answer in {} s", limit.as_secs()))
}

/// Unlike Tokio's `block_on`, this also works on a runtime's thread, as start-up and commands need.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let mut future = pin!(tokio::task::unconstrained(future));
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => thread::park(),
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
