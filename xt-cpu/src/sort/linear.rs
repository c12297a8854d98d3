//! Stable orders that take linear time: of rows that already rise or fall, and of bytes.

use super::keys::{Bits, Order};
use crate::simd::{vectorized, with_target};

/// Shorter rows of bytes are sorted sooner than 256 counts are summed.
const MIN_COUNTED: usize = 64;

/// Writes the indices of a row's elements in their order, if that needs no sort. Returns whether it did.
pub fn order<B: Bits>(elements: &[B], order: Order<B>, indices: &mut [u64]) -> bool {
    let key = |&bits: &B| order.key(bits).0;
    let (rises, falls, has_ties) = with_target!(target => vectorized!(target, course(elements, order)));
    if !falls {
        indices.iter_mut().zip(0..).for_each(|(index, at)| *index = at);
    } else if !rises && !has_ties {
        indices.iter_mut().rev().zip(0..).for_each(|(index, at)| *index = at);
    } else if !rises {
        let (mut rank, mut end) = (0, elements.len());
        for ties in elements.chunk_by(|a, b| key(a) == key(b)).rev() {
            end -= ties.len();
            indices[rank..rank + ties.len()].iter_mut().zip(end as u64..).for_each(|(index, at)| *index = at);
            rank += ties.len();
        }
    } else if size_of::<B>() == 1 && elements.len() >= MIN_COUNTED {
        by_counting(elements.iter().map(|bits| key(bits).into() as u8), indices);
    } else {
        return false;
    }
    true
}

/// Whether a row ever rises, falls and stays level. It is read only until it has both risen and fallen.
#[inline(always)]
fn course<B: Bits>(elements: &[B], order: Order<B>) -> (bool, bool, bool) {
    const PIECE: usize = 32;
    let (mut rises, mut falls, mut has_ties) = (false, false, false);
    for (earlier, later) in elements.chunks(PIECE).zip(elements[1..].chunks(PIECE)) {
        for (&a, &b) in earlier.iter().zip(later) {
            let (a, b) = (order.key(a).0, order.key(b).0);
            (rises, falls, has_ties) = (rises | (a < b), falls | (a > b), has_ties | (a == b));
        }
        if rises && falls {
            break;
        }
    }
    (rises, falls, has_ties)
}

fn by_counting(keys: impl Iterator<Item = u8> + Clone, indices: &mut [u64]) {
    let (mut ranks, mut total) = ([0; 256], 0);
    keys.clone().for_each(|key| ranks[usize::from(key)] += 1);
    for rank in &mut ranks {
        (*rank, total) = (total, total + *rank);
    }
    for (key, at) in keys.zip(0..) {
        let rank = &mut ranks[usize::from(key)];
        indices[*rank] = at;
        *rank += 1;
    }
}
