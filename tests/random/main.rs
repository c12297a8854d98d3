//! Random numbers against their exact distributions. Every draw whose statistics are judged has a fixed seed.

mod continuous;
mod discrete;
#[cfg(feature = "init")]
mod initializers;
#[cfg(feature = "distributions")]
mod sampled;
mod statistics;
mod streams;
