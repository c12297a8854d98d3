//! The softmax, as a fusion.

use smallvec::SmallVec;
use xt_core::Result;
use xt_core::backend::{Fusion, Instruction, Place, Stage};
use xt_core::layout::Layout;
use xt_core::op::{Along, Binary, Elementwise, Reduction, Unary};

use crate::arguments::Input;
use crate::task::Task;

/// Writes the softmax of each row, or its logarithm, to the task's output.
pub fn softmax(task: &mut Task, log: bool, input: &Input) -> Result<()> {
    let (dtype, count, len) = (input.dtype, input.layout.count(), input.row_len());
    let (rows, peak, total, log_total, out) =
        (count / len, Place::Local(0), Place::Local(1), Place::Local(2), Place::Output(0));
    let along = Some(Along { outer: rows, len, inner: 1 });
    let of_row = |place, len| Instruction::Load(place, dtype, Layout::per_row(rows, len));
    let unary = |function, x| Instruction::Apply(Elementwise::Unary(function), dtype, [x].into());
    let binary = |function, a, b| Instruction::Apply(Elementwise::Binary(function), dtype, [a, b].into());
    let x = || Instruction::Load(Place::Input(0), dtype, input.layout.clone());
    // Value 2 is the input less its row's peak.
    let shifted = |rest: Vec<_>| [x(), of_row(peak, len), binary(Binary::Sub, 0, 1)].into_iter().chain(rest).collect();
    let storing = |len, instructions: Vec<_>, place| {
        let stores = [(instructions.len() - 1, place)].into();
        Stage { len, instructions, stores, reductions: SmallVec::new(), along: None }
    };
    let reducing = |instructions: Vec<_>, reduction, place| {
        let reductions = [(instructions.len() - 1, reduction, place)].into();
        Stage { len: count, instructions, stores: SmallVec::new(), reductions, along }
    };

    let peaks = reducing(vec![x()], Reduction::Max, peak);
    // The last stage computes the powers again, which costs less than a pass over memory would.
    let powers = reducing(shifted(vec![unary(Unary::Exp, 2)]), Reduction::Sum, total);
    let stages = if log {
        let logarithm = storing(rows, vec![of_row(total, 1), unary(Unary::Log, 0)], log_total);
        let result = storing(count, shifted(vec![of_row(log_total, len), binary(Binary::Sub, 2, 3)]), out);
        [peaks, powers, logarithm, result].into()
    } else {
        let quotient = vec![unary(Unary::Exp, 2), of_row(total, len), binary(Binary::Div, 3, 4)];
        [peaks, powers, storing(count, shifted(quotient), out)].into()
    };
    super::run(task, &Fusion { stages, rows, locals: vec![(dtype, rows); 3] }, &|_, _, _, _| Ok(input.clone()))
}
