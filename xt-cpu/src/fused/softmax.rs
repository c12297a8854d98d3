//! The softmax, as stages over its rows.

use smallvec::SmallVec;
use xt_core::Result;
use xt_core::backend::Place;
use xt_core::layout::Layout;
use xt_core::op::{Along, Binary, Elementwise, Reduction, Unary};

use super::builder::Builder;
use super::pass::Pass;
use super::{BLOCK, Kernel, loading};
use crate::input::Input;
use crate::reader::Access;
use crate::threads::{self, Shared};

/// # Safety
/// As for [`super::reduce`].
pub unsafe fn softmax(log: bool, input: Input<'_>, out: Shared) -> Result<()> {
    let (dtype, count, len) = (input.dtype, input.layout.count(), input.layout.shape[input.layout.shape.len() - 1]);
    let (rows, width) = (count / len, dtype.size());
    let along = Some(Along { outer: rows, len, inner: 1 });
    let (peak, total, log_total) = (Place::Local(0), Place::Local(1), Place::Local(2));
    let per_row = |len: usize| Access::new(&Layout::per_row(rows, len), width);
    // Instruction 2 is the input less its row's peak.
    let shifted = || {
        let mut builder = loading(&[input]);
        builder.load(peak, dtype, per_row(len));
        builder.apply(Elementwise::Binary(Binary::Sub), &[0, 1]);
        builder
    };
    let mut passes: SmallVec<Pass, 1> = SmallVec::with_capacity(4);
    passes.push(Pass::new(loading(&[input]), count, &[], &[(0, Reduction::Max, peak)], along));
    let mut powers = shifted();
    powers.apply(Elementwise::Unary(Unary::Exp), &[2]);
    let stores = if log { &[][..] } else { &[(3, Place::Output(0))] };
    passes.push(Pass::new(powers, count, stores, &[(3, Reduction::Sum, total)], along));
    if log {
        let (mut logarithm, mut result) = (Builder::default(), shifted());
        logarithm.load(total, dtype, per_row(1));
        logarithm.apply(Elementwise::Unary(Unary::Log), &[0]);
        passes.push(Pass::new(logarithm, rows, &[(1, log_total)], &[], None));
        result.load(log_total, dtype, per_row(len));
        result.apply(Elementwise::Binary(Binary::Sub), &[2, 3]);
        passes.push(Pass::new(result, count, &[(4, Place::Output(0))], &[], None));
    } else {
        let mut result = Builder::default();
        result.load(Place::Input(1), dtype, Access::new(&Layout::contiguous([count].into()), width));
        result.load(total, dtype, per_row(len));
        result.apply(Elementwise::Binary(Binary::Div), &[0, 1]);
        passes.push(Pass::new(result, count, &[(2, Place::Output(0))], &[], None));
    }
    // A few long rows are better divided within each stage.
    let parts = if len > BLOCK && rows < 4 * threads::thread_count() { 1 } else { rows };
    let kernel = Kernel::of_passes(passes, parts, &[(dtype, rows); 3]);
    // SAFETY: as required.
    unsafe { kernel.run_at(&[input.base, out], &[out]) }
}
