//! Estimating whether a kernel waits for memory or for its arithmetic.

use smallvec::SmallVec;
use xt_core::DType;
use xt_core::backend::{Fusion, Instruction, Place, Stage};
use xt_core::layout::Layout;
use xt_core::op::Elementwise;

use super::pair::Pair;
use crate::input::Input;
use crate::simd::Bound;

/// Fewer bytes may stay in the second-level caches.
const MANY_BYTES: usize = 3 << 20;

/// Arithmetic hides behind memory if there are this many bytes for each two additions.
const BYTES_PER_TWO: usize = 5;

pub fn of_primitive(op: Elementwise, inputs: &[Input<'_>]) -> Bound {
    let Input { dtype, layout, .. } = inputs[inputs.len() - 1];
    let (len, to) = (layout.count(), op.dtype(dtype));
    let read = inputs.iter().map(|input| bytes(input.layout, input.dtype));
    weighed(read.fold(len * to.size(), usize::saturating_add), len.saturating_mul(cost(op, [dtype, to])))
}

pub fn of_fusion(fusion: &Fusion) -> Bound {
    // Most kernels are too small, even if every value were eight bytes of memory.
    let most = |stage: &Stage| stage.len.saturating_mul(8 * (stage.instructions.len() + stage.stores.len()));
    if fusion.stages.iter().map(most).fold(0, usize::saturating_add) < MANY_BYTES {
        return Bound::Arithmetic;
    }
    // What is read again, or was just written, comes from a cache.
    let (mut places, mut total) = (SmallVec::<(Place, usize), 8>::new(), 0usize);
    let mut touch = |place: Place, bytes: usize| match places.iter_mut().find(|known| known.0 == place) {
        _ if matches!(place, Place::Local(_)) => {}
        Some(known) => known.1 = known.1.max(bytes),
        None => places.push((place, bytes)),
    };
    for stage in &fusion.stages {
        let dtype = |at: usize| match stage.instructions[at] {
            Instruction::Load(_, dtype, _) | Instruction::Apply(_, dtype, _) => dtype,
        };
        // A pair has its own loop, which is the same either way.
        let is_paired = stage.stores.is_empty()
            && stage.reductions.iter().all(|&(at, reduction, _)| Pair::of(stage, at, reduction).is_some());
        for instruction in &stage.instructions {
            match instruction {
                Instruction::Load(place, dtype, layout) => touch(*place, bytes(layout, *dtype)),
                Instruction::Apply(..) if is_paired => {}
                Instruction::Apply(op, to, operands) => {
                    total = total.saturating_add(stage.len.saturating_mul(cost(*op, [dtype(operands[0]), *to])))
                }
            }
        }
        stage.stores.iter().for_each(|&(at, place)| touch(place, stage.len.saturating_mul(dtype(at).size())));
    }
    weighed(places.iter().fold(0, |sum, place| sum.saturating_add(place.1)), total)
}

fn weighed(bytes: usize, cost: usize) -> Bound {
    if bytes >= MANY_BYTES && cost / 2 <= bytes / BYTES_PER_TWO { Bound::Memory } else { Bound::Arithmetic }
}

fn bytes(layout: &Layout, dtype: DType) -> usize {
    layout.count().min(layout.extent().1) * dtype.size()
}

/// The time for one element, in additions of `float32`. AVX2 has no instruction for much of the work on other dtypes.
fn cost(op: Elementwise, dtypes: [DType; 2]) -> usize {
    let weight = |dtype: DType| match dtype {
        DType::Float32 | DType::Bool => 1,
        DType::Float64 => 2,
        _ => 32,
    };
    let functions = if op.cost() > 2 { 4 } else { 1 };
    op.cost() * functions * weight(dtypes[0]).max(weight(dtypes[1]))
}
