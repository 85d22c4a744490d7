//! Makes glibc's allocator give memory back. Only the command does so; the library leaves its host's alone.

#[cfg(all(feature = "cli", target_os = "linux", target_env = "gnu"))]
pub use glibc::*;

#[cfg(all(feature = "cli", target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "no safe interface reaches the allocator")]
mod glibc {
    use std::sync::atomic::AtomicBool;
    use std::sync::atomic::Ordering::Relaxed;

    static IS_OURS: AtomicBool = AtomicBool::new(false);

    /// Left alone, glibc learns to keep freed buffers of up to 32 MiB, in a heap for each thread. No budget
    /// counts those, so under a memory limit they are returned to the system instead.
    pub fn fit_to_container() {
        IS_OURS.store(true, Relaxed);
        let Some(limit) = crate::runtime::memory::container_limit() else { return };
        let large_bytes = (limit / 128).min(32 << 20) as i32;
        for (option, bytes) in
            [(libc::M_MMAP_THRESHOLD, large_bytes), (libc::M_TRIM_THRESHOLD, 2 * large_bytes)]
        {
            // SAFETY: `mallopt` takes only numbers, and locks the allocator itself.
            unsafe { libc::mallopt(option, bytes) };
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
