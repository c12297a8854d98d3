//! Deferral shows only in time: the queue, the planner and fusion, on tensors that are large enough to meet them.

mod pending;
mod plans;
mod program;
mod programs;
#[path = "../support/mod.rs"]
mod support;
