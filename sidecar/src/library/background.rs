//! The library's own runtime, so that it needs none from its host and leaves nothing in one.

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, JoinHandle, Thread};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use super::Error;

/// Dropping it ends its tasks, and waits for any write to the disk that is under way.
pub struct Background {
    handle: Handle,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Background {
    pub async fn start() -> Result<Self, Error> {
        let ((stop, stopped), (send_handle, handle)) = (oneshot::channel(), oneshot::channel());
        // The runtime lives on its thread throughout, since a host's async task may not drop one.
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
        Ok(Self { handle, running: Some((stop, thread)) })
    }

    pub fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.handle.spawn(task);
    }

    /// Runs `task` there, for as long as the caller waits for it.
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
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

/// Waits for `future` on this thread. Unlike a runtime's `block_on`, it may be called inside one.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    // Inside a tokio task, a spent budget would wait for that task to yield, which it cannot.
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
