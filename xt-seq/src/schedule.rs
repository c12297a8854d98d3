//! Which row of packed data holds each step of each sequence.

use std::cmp::Reverse;

use xt_core::{Result, ensure, error};

use crate::rows::{reserved, starts};

/// The shape of a packed batch. A sequence's rank is its place when the longest come first.
#[derive(Debug, PartialEq, Eq)]
pub struct Schedule {
    /// For each step, how many sequences reach it, and its first row.
    pub batch_sizes: Vec<usize>,
    step_starts: Vec<usize>,
    /// For each rank, its sequence.
    pub order: Vec<usize>,
    /// For each sequence, its rank and its length.
    pub ranks: Vec<usize>,
    pub lengths: Vec<usize>,
    pub rows: usize,
}

/// What a caller promises about the lengths.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lengths {
    Descending,
    Any,
}

/// For each `n` below the first of some descending sizes, how many exceed `n`. This turns the sorted lengths into the
/// batch sizes, and back.
fn transposed(name: &'static str, sizes: &[usize]) -> Result<Vec<usize>> {
    let mut counts = reserved(name, sizes[0])?;
    sizes.iter().enumerate().rev().for_each(|(at, &size)| counts.resize(size, at + 1));
    Ok(counts)
}

/// The first place at which the next size is greater.
fn rise(sizes: &[usize]) -> Option<(usize, usize, usize)> {
    sizes.windows(2).position(|pair| pair[0] < pair[1]).map(|at| (at, sizes[at], sizes[at + 1]))
}

fn total(sizes: &[usize]) -> usize {
    sizes.iter().fold(0, |sum, &size| sum.saturating_add(size))
}

impl Schedule {
    pub fn of_lengths(name: &'static str, lengths: &[usize], promise: Lengths) -> Result<Self> {
        ensure!(!lengths.is_empty(), Argument, name, "needs at least one sequence");
        if let Some(at) = lengths.iter().position(|&length| length == 0) {
            return Err(error!(Argument, name, "sequence {at} has the length 0, which cannot be packed"));
        }
        if let Some((at, length, next)) = rise(lengths).filter(|_| promise == Lengths::Descending) {
            let advice = format!("`{name}_unsorted` takes any order");
            return Err(error!(
                Argument,
                name, "the lengths rise from {length} to {next} after sequence {at}; {advice}"
            ));
        }
        let mut order = Vec::from_iter(0..lengths.len());
        order.sort_by_key(|&at| Reverse(lengths[at]));
        let batch_sizes = transposed(name, &Vec::from_iter(order.iter().map(|&at| lengths[at])))?;
        Self::new(name, batch_sizes, order)
    }

    pub fn new(name: &'static str, batch_sizes: Vec<usize>, order: Vec<usize>) -> Result<Self> {
        if let Some((at, size, next)) = rise(&batch_sizes) {
            return Err(error!(Argument, name, "the batch sizes rise from {size} to {next} after step {at}"));
        }
        ensure!(
            batch_sizes.last().is_some_and(|&size| size > 0),
            Argument,
            name,
            "a batch size is 0, or there is none"
        );
        let (batch, given) = (batch_sizes[0], order.len());
        ensure!(given == batch, Argument, name, "there are {given} sorted indices for {batch} sequences");
        let mut ranks = vec![batch; batch];
        for (rank, &at) in order.iter().enumerate() {
            ensure!(at < batch, Argument, name, "the sorted index {at} is out of range for {batch} sequences");
            ensure!(ranks[at] == batch, Argument, name, "the sorted index {at} is repeated");
            ranks[at] = rank;
        }
        let sorted = transposed(name, &batch_sizes)?;
        let lengths = ranks.iter().map(|&rank| sorted[rank]).collect();
        let mut step_starts = reserved(name, batch_sizes.len())?;
        step_starts.extend(starts(&batch_sizes));
        Ok(Self { rows: total(&batch_sizes), batch_sizes, step_starts, order, ranks, lengths })
    }

    /// The row of a step that a sequence reaches.
    pub fn row(&self, sequence: usize, step: usize) -> usize {
        self.step_starts[step] + self.ranks[sequence]
    }

    /// Adds a position to a list for each row in turn, given the row's sequence and step.
    pub fn list_rows(&self, list: &mut Vec<i64>, position: impl Fn(usize, usize) -> usize) {
        for (step, &size) in self.batch_sizes.iter().enumerate() {
            list.extend(self.order[..size].iter().map(|&sequence| position(sequence, step) as i64));
        }
    }
}
