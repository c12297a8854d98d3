//! Stable orders that take linear time: of rows that already rise or fall, and of bytes.

use super::keys::{Bits, Order};

/// Shorter rows of bytes are sorted sooner than 256 counts are summed.
const MIN_COUNTED: usize = 64;

/// Writes the indices of a row's elements in their order, if that needs no sort. Returns whether it did.
pub fn order<B: Bits>(elements: &[B], order: Order<B>, indices: &mut [u64]) -> bool {
    let key = |&bits: &B| order.key(bits).0;
    if elements.is_sorted_by_key(key) {
        indices.iter_mut().zip(0..).for_each(|(index, at)| *index = at);
    } else if elements.iter().rev().map(key).is_sorted() {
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
