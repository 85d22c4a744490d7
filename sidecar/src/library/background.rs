//! The library's own async runtime, so that the host program need not have one, and no task of the
//! library is left in the host's.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, JoinHandle, Thread};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::Error;

/// A runtime on its own thread. Dropping this value ends the runtime's tasks, and waits for any
/// write to the disk that is under way.
pub struct Background {
    handle: Handle,
    /// `None` only while this value is dropped.
    running: Option<RuntimeThread>,
}

struct RuntimeThread {
    /// Dropping this sender stops the runtime.
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Background {
    pub async fn start() -> Result<Self, Error> {
        let (stop, stopped) = oneshot::channel();
        let (send_handle, handle) = oneshot::channel();
        // The runtime is made and dropped on its own thread, since tokio does not let an async task
        // of the host drop a runtime.
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = send_handle.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
            }
            Err(error) => drop(send_handle.send(Err(error))),
        };
        let thread = thread::Builder::new().name("chsink".into()).spawn(run);
        let thread = thread.map_err(Error::config)?;
        let handle = handle.await.map_err(Error::config)?.map_err(Error::config)?;
        Ok(Self { handle, running: Some(RuntimeThread { stop, thread }) })
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.handle.spawn(task);
    }

    /// Runs `task` on this runtime. The task is cancelled if the caller stops waiting for it.
    pub async fn run<T: Send + 'static>(
        &self,
        task: impl Future<Output = T> + Send + 'static,
    ) -> T {
        let mut tasks = tokio::task::JoinSet::new();
        tasks.spawn_on(task, &self.handle);
        tasks.join_all().await.remove(0)
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if let Some(RuntimeThread { stop, thread }) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// Waits for `future` on this thread. Unlike a runtime's `block_on`, it also works inside a runtime.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    // Inside a tokio task, a future that had spent the task's budget would wait for the task to
    // yield. The task cannot yield while this function blocks it, so the budget is lifted.
    let mut future = pin!(tokio::task::unconstrained(future));
    // Most writes need no waiting, and so no waker.
    if let Poll::Ready(output) = future.as_mut().poll(&mut Context::from_waker(Waker::noop())) {
        return output;
    }
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
