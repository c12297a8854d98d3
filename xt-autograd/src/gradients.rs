//! The sums that a backward sweep gathers.

use std::ops::Range;

use rustc_hash::FxHashMap;
use xt_core::batch::{Level, hidden, hide, reveal};
use xt_core::history::Node;
use xt_core::layout::Span;
use xt_core::{Keep, Result, Tensor, add};

/// The gradient so far of each node that depends on a target.
pub struct Gradients {
    /// Those of 16-bit floats may be in `float32` until they are complete.
    sums: FxHashMap<u64, Option<Tensor>>,
    /// For sums that are zero but for some slices, the range of each axis that holds those.
    bounds: FxHashMap<u64, Vec<Range<usize>>>,
    are_for_leaves: bool,
}

impl Gradients {
    pub fn new(nodes: usize, are_for_leaves: bool) -> Self {
        Self {
            sums: FxHashMap::with_capacity_and_hasher(nodes, Default::default()),
            bounds: FxHashMap::default(),
            are_for_leaves,
        }
    }

    /// Starts a node's sum, and returns whether it is new.
    pub fn expect(&mut self, node: &Node) -> bool {
        self.sums.insert(node.id, None).is_none()
    }

    /// Ends a node's sum.
    pub fn take(&mut self, node: &Node) -> Option<Tensor> {
        self.sums.remove(&node.id).flatten()
    }

    /// Whether a node's gradient is still to be used.
    pub fn wants(&self, node: &Node) -> bool {
        self.sums.contains_key(&node.id)
    }

    /// Whether a node's gradient is a sum over a hidden axis that the node lacks. While a `vmap` around the
    /// differentiation is under way, each of its examples has a gradient of its own instead.
    pub fn sums_over(&self, node: &Node, level: Level) -> bool {
        !node.levels.contains(&level) && (self.are_for_leaves || !level.is_open())
    }

    /// Sums a gradient over the hidden axes along which its node was repeated.
    pub fn gathered(&self, node: &Node, mut gradient: Tensor) -> Result<Tensor> {
        for (level, size) in hidden(&gradient).collect::<Vec<_>>() {
            if self.sums_over(node, level) {
                gradient = reveal(&gradient, level, size)?.sum(0)?;
            } else if size != 1 && node.levels.iter().zip(&node.shape).any(|own| own == (&level, &1)) {
                gradient = hide(&reveal(&gradient, level, size)?.sum(Keep(0))?, level);
            }
        }
        Ok(gradient)
    }

    /// Adds to a node's gradient, if that is wanted.
    pub fn add(&mut self, node: &Node, gradient: Tensor) -> Result<()> {
        if !self.wants(node) {
            return Ok(());
        }
        let gradient = self.gathered(node, gradient)?;
        self.update(node, |sum| match sum {
            Some(sum) => add(sum, gradient),
            None => Ok(gradient),
        })
    }

    /// Replaces a node's gradient by a function of it, which can then work in place.
    pub fn update(&mut self, node: &Node, change: impl FnOnce(Option<Tensor>) -> Result<Tensor>) -> Result<()> {
        if let Some(sum) = self.sums.get_mut(&node.id) {
            self.bounds.remove(&node.id);
            *sum = Some(change(sum.take())?);
        }
        Ok(())
    }

    /// The same for a change to one slice. The function is told whether that slice still holds zeros.
    pub fn update_slice(
        &mut self,
        node: &Node,
        spans: &[Span],
        change: impl FnOnce(Option<Tensor>, bool) -> Result<Tensor>,
    ) -> Result<()> {
        let Some(sum) = self.sums.get_mut(&node.id) else { return Ok(()) };
        if sum.is_none() {
            self.bounds.insert(node.id, vec![Range { start: usize::MAX, end: 0 }; spans.len()]);
        }
        let mut is_untouched = false;
        for (bound, span) in self.bounds.get_mut(&node.id).into_iter().flatten().zip(spans) {
            let last = span.start.wrapping_add_signed(span.len.saturating_sub(1) as isize * span.step);
            let (start, end) = (span.start.min(last), span.start.max(last) + 1);
            is_untouched |= end <= bound.start || start >= bound.end;
            *bound = bound.start.min(start)..bound.end.max(end);
        }
        *sum = Some(change(sum.take(), is_untouched)?);
        Ok(())
    }
}
