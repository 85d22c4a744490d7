//! Work that must stay off the async runtime.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use super::memory::container_limit;

/// A thread that reads a request takes memory before it is charged, so each needs this much of the limit.
const MEMORY_PER_THREAD: usize = 32 << 20;

/// The processors that this process may use, which respects a container's limits on CPU and memory.
pub fn processors() -> usize {
    let affordable = container_limit().map_or(usize::MAX, |limit| limit / MEMORY_PER_THREAD);
    std::thread::available_parallelism().map_or(1, usize::from).min(affordable).clamp(1, 16)
}

/// Runs `work` on a thread that only computes. There is at most one of those for each processor.
pub async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    static POOL: LazyLock<Runtime> = LazyLock::new(|| {
        let mut pool = Builder::new_current_thread();
        pool.max_blocking_threads(processors()).thread_name("pipeline");
        #[expect(clippy::expect_used, reason = "a runtime without drivers acquires nothing")]
        pool.build().expect("the pipeline threads can be made")
    });
    join(POOL.spawn_blocking(work)).await
}

/// [`compute`], but work that `is_quick` runs here, since that takes less time than handing it over.
pub async fn compute_unless<T: Send + 'static>(
    is_quick: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> T {
    if is_quick { work() } else { compute(work).await }
}

/// Runs `work` on a thread that may wait for the disk.
pub async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    join(tokio::task::spawn_blocking(work)).await
}

/// Waits for a task that no one aborts, and passes its panic on.
pub async fn join<T>(task: JoinHandle<T>) -> T {
    match task.await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(output) => output,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is stopping, and will drop this future too.
        Err(Err(_)) => std::future::pending().await,
    }
}
