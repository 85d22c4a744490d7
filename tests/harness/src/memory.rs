//! How much memory a running process has taken, in bytes.

/// The most that it has had resident.
pub fn peak(pid: u32) -> u64 {
    status_bytes(pid, "VmHWM:")
}

/// [`peak`] without the program's own file, whose pages a kernel can always free.
pub fn anonymous_peak(pid: u32) -> u64 {
    peak(pid) - status_bytes(pid, "RssFile:")
}

fn status_bytes(pid: u32, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    let kibibytes: u64 = value.trim_end_matches("kB").trim().parse().unwrap();
    kibibytes << 10
}
