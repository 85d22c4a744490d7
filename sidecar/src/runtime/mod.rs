//! What every other part needs of the process: memory, threads, delays, counters, TLS and its pod.

pub mod allocator;
mod backoff;
pub mod memory;
pub mod meters;
mod pod;
pub mod spares;
pub mod threads;
pub mod tls;

pub use backoff::backoff;
pub use pod::this_pod;
