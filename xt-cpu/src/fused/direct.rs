//! The short way for one small primitive: its loop on all the elements, with no program.

use std::mem::MaybeUninit;

use xt_core::DType;
use xt_core::backend::Runs;
use xt_core::op::{Elementwise, Op};

use super::builder::converts;
use super::chain::Action;
use crate::copy::{self, Plane};
use crate::fold::folder;
use crate::input::Input;
use crate::loops::{self, Loop, Tile};
use crate::reader::{TILE, tiles};
use crate::simd::{Bound, opaque};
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

/// Runs an elementwise primitive or a reduction that is one call of its loop. Returns whether it did.
///
/// # Safety
/// The runs must be valid, and suit the primitive.
#[inline]
pub unsafe fn on_runs(op: &Op, &Runs { operands, dtype, len, out }: &Runs) -> bool {
    // They were just written one by one, and to read two at once would stall.
    let address = |start: *const u8| Shared(start.cast_mut().map_addr(|at| opaque(at as isize) as usize));
    let (operands, out) = (operands.map(address), Shared(out));
    match *op {
        Op::Elementwise(op) if !converts(op, dtype) => {
            loops::find(op, dtype, Bound::Arithmetic)(&Tile { out, operands, len, start: 0 })
        }
        // SAFETY: as required.
        Op::Reduce(reduction, _) if len <= TILE => unsafe {
            folder(reduction, dtype).whole(operands[0], out, 1, len, 1)
        },
        _ => return false,
    }
    true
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
        let run = loops::find(op, dtype, Bound::Arithmetic);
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
        loops::find(op, if is_converting { from.widened() } else { from }, Bound::Arithmetic)
    };
    let widening = (is_converting && from.is_half()).then(|| loops::widening(from));
    let narrowing = (is_converting && to.is_half()).then(|| loops::narrowing(to));
    let convert =
        |run: Loop, from: Shared, out: Shared, len: usize| run(&Tile { out, operands: [from; 3], len, start: 0 });
    // The bytes from each operand's element to the next. One that has none is the same in every piece.
    let (mut tile, mut steps) = (Tile { len: piece.min(whole.len), ..whole }, [0; 3]);
    for (at, input) in inputs.iter().enumerate() {
        let width = input.dtype.size();
        if input.layout.is_repeated() {
            let value = Plane { start: input.first(), row: 0, column: 0 };
            // SAFETY: the staging has room, and the caller's input is valid.
            unsafe { copy::plane(width, value, Plane::dense(room(at), tile.len), 1, tile.len) };
            widening.inspect(|&widen| convert(widen, room(at), room(3 + at), tile.len));
        } else {
            steps[at] = width;
        }
        tile.operands[at] = room(if widening.is_some() { 3 + at } else { at });
    }
    while tile.start < whole.len {
        let (start, out) = (tile.start, whole.out.add(tile.start * to.size()));
        tile.len = piece.min(whole.len - start);
        for at in (0..inputs.len()).filter(|&at| steps[at] > 0) {
            let mut elements = whole.operands[at].add(start * steps[at]);
            if staged >> at & 1 == 1 {
                // SAFETY: as above, and only a contiguous operand has several pieces.
                unsafe {
                    if tile.len == whole.len {
                        copy::gather_all(steps[at], elements, inputs[at].layout, room(at));
                    } else {
                        room(at).0.copy_from_nonoverlapping(elements.0, tile.len * steps[at]);
                    }
                }
                elements = room(at);
            }
            match widening {
                Some(widen) => convert(widen, elements, tile.operands[at], tile.len),
                None => tile.operands[at] = elements,
            }
        }
        tile.out = if narrowing.is_some() { room(5) } else { out };
        run(&tile);
        narrowing.inspect(|&narrow| convert(narrow, room(5), out, tile.len));
        tile.start += piece;
    }
    true
}
