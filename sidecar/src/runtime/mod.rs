//! What every other part needs of the process: memory, threads, delays, counters and TLS.

mod backoff;
pub mod memory;
pub mod meters;
pub mod spares;
pub mod threads;
pub mod tls;

pub use backoff::backoff;
