//! The operations, against plain loops, ndarray and NumPy.
//!
//! For a longer search, set `PROPTEST_CASES` and `PROPTEST_RNG_SEED`, and vary `XT_SIMD` and `XT_THREADS`.

mod along_axes;
mod bad_input;
mod elementwise;
mod first_hour;
mod large;
mod layouts;
mod moving;
mod numpy;
mod oracle;
mod products;
#[path = "../support/mod.rs"]
mod support;
