//! What every other part needs of the process: memory, threads, counters and TLS.

pub mod memory;
pub mod meters;
pub mod threads;
pub mod tls;
