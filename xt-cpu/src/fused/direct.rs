//! The short way for one small elementwise primitive: its loop on all the elements, with no program.

use std::mem::MaybeUninit;

use xt_core::DType;
use xt_core::op::Elementwise;

use super::builder::converts;
use super::chain::Action;
use crate::copy::{self, Plane};
use crate::input::Input;
use crate::loops::{self, Loop, Tile};
use crate::reader::tiles;
use crate::threads::{self, Shared};

/// With more elements, the time to make a program does not show.
pub const MAX_LEN: usize = 256 << 10;

/// From this length on, a chain does arithmetic in place sooner than the operand can be staged.
const MIN_CHAINED: usize = 8 << 10;

/// The bytes of each operand that are staged at once.
const PIECE_BYTES: usize = 8 << 10;

/// Room for a piece of one value.
#[repr(align(64))]
struct Staging {
    _bytes: [u8; PIECE_BYTES],
}

/// Runs a primitive on `len` elements, unless its operands need more staging than is quick. Returns whether it did.
///
/// # Safety
/// As for [`super::elementwise`].
#[inline]
pub unsafe fn run(op: Elementwise, inputs: &[Input<'_>], len: usize, out: Shared) -> bool {
    let (mut tile, dtype) = (Tile { out, operands: [out; 3], len, start: 0 }, inputs[inputs.len() - 1].dtype);
    let (mut staged, is_small) = (0u8, len * op.cost() < 2 * threads::TASK_COST * op.abreast(dtype));
    for (at, input) in inputs.iter().enumerate() {
        tile.operands[at] = input.first();
        staged |= u8::from(input.base == out || !input.layout.is_contiguous()) << at;
    }
    if staged == 0 && !converts(op, dtype) {
        let run = loops::find(op, dtype);
        if is_small {
            run(&tile)
        } else {
            in_parallel(run, op, &tile, inputs)
        }
        return true;
    }
    let is_for_chain = len >= MIN_CHAINED
        && inputs.iter().any(|input| input.base == out)
        && matches!(dtype, DType::Float32 | DType::Float64)
        && Action::of(op).is_some();
    // SAFETY: as required.
    is_small && !is_for_chain && unsafe { with_staging(op, tile, inputs, staged) }
}

#[inline(never)]
fn in_parallel(run: Loop, op: Elementwise, whole: &Tile, inputs: &[Input<'_>]) {
    let &Tile { out, operands, len, .. } = whole;
    let widths = [0, 1, 2].map(|at| inputs[at.min(inputs.len() - 1)].dtype.size());
    let dtype = inputs[inputs.len() - 1].dtype;
    let width = op.dtype(dtype).size();
    threads::split(len.div_ceil(64), len * op.cost() / op.abreast(dtype), move |parts| {
        // A math function goes over its elements again if one is unusual, so it takes a tile at a time.
        for (start, len) in parts.flat_map(|part| tiles(64 * part.start..len.min(64 * part.end))) {
            let operands = [0, 1, 2].map(|at| operands[at].add(start * widths[at]));
            run(&Tile { out: out.add(start * width), operands, len, start });
        }
    });
}

/// Out of line, so that the usual case does not pay for a large frame.
#[inline(never)]
unsafe fn with_staging(op: Elementwise, whole: Tile, inputs: &[Input<'_>], staged: u8) -> bool {
    let from = inputs[inputs.len() - 1].dtype;
    let (to, is_converting) = (op.dtype(from), converts(op, from));
    let width = if is_converting { from.size().max(4) } else { from.size() };
    let mut piece = PIECE_BYTES / width;
    if inputs.iter().all(|input| input.layout.is_repeated() || input.layout.is_contiguous()) {
        // Smaller pieces take less filling, and stay in the first-level cache.
        piece /= 4;
    } else if whole.len > piece {
        return false;
    }
    // For each operand its staged and its widened form, and then the result before it is narrowed.
    let mut staging = MaybeUninit::<[Staging; 6]>::uninit();
    let room = Shared(staging.as_mut_ptr().cast());
    let size = (piece.min(whole.len) * width).next_multiple_of(64);
    let room = |at: usize| room.add(at * size);
    let run = if is_converting && to.is_half() {
        loops::before_narrowing(op, from.widened())
    } else {
        loops::find(op, if is_converting { from.widened() } else { from })
    };
    for start in (0..whole.len).step_by(piece) {
        let len = piece.min(whole.len - start);
        let convert = |run: Loop, from: Shared, out: Shared| run(&Tile { out, operands: [from; 3], len, start });
        let mut tile = Tile { out: whole.out.add(start * to.size()), len, start, ..whole };
        for (at, input) in inputs.iter().enumerate() {
            let (width, is_staged, is_new) =
                (input.dtype.size(), staged >> at & 1 == 1, start == 0 || !input.layout.is_repeated());
            let narrow = if is_staged { room(at) } else { input.first().add(start * width) };
            // SAFETY: the staging has room, and the caller's input is valid.
            unsafe {
                match (is_staged && is_new, len == whole.len) {
                    (true, true) => copy::gather_all(width, input.first(), input.layout, narrow),
                    (true, false) => {
                        let column = isize::from(!input.layout.is_repeated());
                        let part = Plane { start: input.first().add(start * width), row: 0, column };
                        copy::plane(width, part, Plane::dense(narrow, len), 1, len);
                    }
                    (false, _) => {}
                }
            }
            tile.operands[at] = if is_converting && from.is_half() { room(3 + at) } else { narrow };
            if tile.operands[at] != narrow && is_new {
                convert(loops::widening(from), narrow, tile.operands[at]);
            }
        }
        if is_converting && to.is_half() {
            run(&Tile { out: room(5), ..tile });
            convert(loops::narrowing(to), room(5), tile.out);
        } else {
            run(&tile);
        }
    }
    true
}
