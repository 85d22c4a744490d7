//! Makes the allocator give large buffers back.

/// Left alone, glibc learns to keep freed buffers of up to 32 MiB, in a heap for each thread. No budget
/// counts those, so under a memory limit they are returned to the system instead.
#[cfg(all(target_os = "linux", target_env = "gnu"))]
#[expect(unsafe_code, reason = "no safe interface sets these options")]
pub fn fit_to_container() {
    let Some(limit) = crate::runtime::memory::container_limit() else { return };
    let large_bytes = (limit / 128).min(32 << 20) as i32;
    for (option, bytes) in
        [(libc::M_MMAP_THRESHOLD, large_bytes), (libc::M_TRIM_THRESHOLD, 2 * large_bytes)]
    {
        // SAFETY: `mallopt` takes only numbers, and locks the allocator itself.
        unsafe { libc::mallopt(option, bytes) };
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu")))]
pub fn fit_to_container() {}
