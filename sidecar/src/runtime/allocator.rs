//! Makes glibc's allocator give memory back. Only the command does so; the library leaves its host's alone.

#[cfg(all(feature = "cli", target_os = "linux", target_env = "gnu"))]
pub use glibc::*;

#[cfg(all(feature = "cli", target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "no safe interface reaches the allocator")]
mod glibc {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;

    static IS_OURS: AtomicBool = AtomicBool::new(false);

    /// Left alone, glibc gives each thread a heap, and learns to keep freed buffers of up to 32 MiB in each.
    /// No budget counts those, and [`trim`] cannot free the end of any heap but the first. So there are few
    /// heaps, and under a memory limit large buffers are returned to the system at once.
    ///
    /// jemalloc and mimalloc are no faster for this work, and hold more memory.
    pub fn fit_to_container() {
        // SAFETY: `mallopt` takes only numbers, and locks the allocator itself.
        let set = |option, value: usize| unsafe { libc::mallopt(option, value as i32) };
        IS_OURS.store(true, Relaxed);
        set(libc::M_ARENA_MAX, crate::runtime::threads::processors().div_ceil(4));
        if let Some(limit) = crate::runtime::memory::container_limit() {
            let large_bytes = (limit / 128).min(32 << 20);
            set(libc::M_MMAP_THRESHOLD, large_bytes);
            set(libc::M_TRIM_THRESHOLD, 2 * large_bytes);
        }
    }

    /// Returns the free pages to the system.
    pub fn trim() {
        if IS_OURS.load(Relaxed) {
            // SAFETY: as for `mallopt`.
            unsafe { libc::malloc_trim(0) };
        }
    }
}

#[cfg(all(feature = "cli", not(all(target_os = "linux", target_env = "gnu"))))]
pub fn fit_to_container() {}

#[cfg(not(all(feature = "cli", target_os = "linux", target_env = "gnu")))]
pub fn trim() {}
