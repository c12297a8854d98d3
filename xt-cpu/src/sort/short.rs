//! Sorting many short rows side by side. An element's rank is the number of those in its row that come before it.

use xt_core::op::Sort;

use super::keys::{Bits, Order};
use crate::input::Input;
use crate::reader::{Access, Reader, TILE};
use crate::simd::{keep_loop, vectorized, with_target};
use crate::threads::{self, Shared};

/// The work grows with the square of the length.
pub const MAX_LEN: usize = 24;

/// # Safety
/// As for [`super::run`].
pub unsafe fn rows<B: Bits>(sort: &Sort, order: Order<B>, access: &Access, input: Input<'_>, out: Shared) {
    // SAFETY: as required.
    unsafe {
        if const { size_of::<B>() >= 4 } {
            abreast::<B, 8>(sort, order, access, input, out)
        } else {
            abreast::<B, 32>(sort, order, access, input, out)
        }
    }
}

unsafe fn abreast<B: Bits, const ROWS: usize>(
    sort: &Sort,
    order: Order<B>,
    access: &Access,
    input: Input<'_>,
    out: Shared,
) {
    let (count, len) = (input.layout.count(), input.layout.shape[input.layout.shape.len() - 1]);
    let (group, kept) = (TILE / len / ROWS * ROWS, sort.ranks.len());
    // SAFETY: each row has its own results.
    threads::split(count / len, 16 * count, |parts| unsafe {
        let (mut reader, _staging) = Reader::with_scratch(access, input.base);
        let [mut keys, mut ranks] = [[[B::ZERO; ROWS]; MAX_LEN]; 2];
        for (first, end) in parts.flat_map(|part| part.clone().step_by(group).map(move |first| (first, part.end))) {
            let count = group.min(end - first) * len;
            for (at, block) in reader.tile(first * len, count).slice::<B>(count).chunks(ROWS * len).enumerate() {
                with_target!(target => vectorized!(target, rank(order, block, &mut keys[..len], &mut ranks[..len])));
                for (row, elements) in block.chunks_exact(len).enumerate() {
                    // The column at each rank.
                    let mut columns = [0u8; 32];
                    (0..len).for_each(|column| columns[ranks[column][row].into() as usize % 32] = column as u8);
                    let start = (first + at * ROWS + row) * kept;
                    for (place, &column) in (start..).zip(&columns[sort.ranks.clone()]) {
                        match sort.indices {
                            true => *out.cast::<i64>().add(place) = column.into(),
                            false => *out.cast::<B>().add(place) = elements[usize::from(column)],
                        }
                    }
                }
            }
        }
    });
}

/// Finds the ranks in each column of a block of rows.
#[inline(always)]
fn rank<B: Bits, const ROWS: usize>(order: Order<B>, block: &[B], keys: &mut [[B; ROWS]], ranks: &mut [[B; ROWS]]) {
    for (row, elements) in block.chunks_exact(keys.len()).take(ROWS).enumerate() {
        keys.iter_mut().zip(elements).for_each(|(column, &element)| column[row] = element);
    }
    keys.as_flattened_mut().iter_mut().for_each(|key| *key = order.key(*key).0);
    // Ranks start as if each row were in order, and each pair that is not corrects both of its own.
    ranks.iter_mut().zip(0..).for_each(|(ranks, column)| *ranks = [B::truncated(column); ROWS]);
    for column in 1..keys.len() {
        let (own, mut counts) = (keys[column], ranks[column]);
        for (earlier, ranks) in keys[..column].iter().zip(&mut *ranks) {
            for row in 0..ROWS {
                let is_swapped = B::truncated((own[row] < earlier[row]).into());
                (counts[row], ranks[row]) = (counts[row].minus(is_swapped), ranks[row].plus(is_swapped));
            }
            keep_loop();
        }
        ranks[column] = counts;
    }
}
