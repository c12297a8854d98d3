//! Fixtures, property-test strategies and sample data for xt's tests and examples.

pub mod cases;
mod digits;
pub mod strategies;

pub use self::digits::{Digits, digits};
