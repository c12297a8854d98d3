//! Binary searches. Several step together, so that their reads overlap and none branches.

use std::hint::select_unpredictable;

use super::keys::{Bits, Order};
use crate::input::Input;
use crate::lane::with_word;
use crate::pool::Scratch;
use crate::reader::{Access, Reader};
use crate::simd::{vectorized, with_target};
use crate::threads::{self, Shared};

const PIECE: usize = 256;

/// In a longer row the time goes to cache misses, not to making keys.
const MAX_KEYED: usize = 64 << 10;

/// # Safety
/// The operands must be valid and suit the primitive, and `out` must have room for an `i64` for each value.
pub unsafe fn search(right: bool, sorted: Input<'_>, values: Input<'_>, out: Shared) {
    // SAFETY: as required.
    unsafe { with_word!(sorted.dtype.size(), B => rows::<B>(right, sorted, values, out)) }
}

unsafe fn rows<B: Bits>(right: bool, sorted: Input<'_>, values: Input<'_>, out: Shared) {
    let last = sorted.layout.shape.len() - 1;
    let (len, stride, each) = (sorted.layout.shape[last], sorted.layout.strides[last], values.layout.shape[last]);
    let (access, order, count) = (Access::of(&values), Order::<B>::new(sorted.dtype, false), values.layout.count());
    let depth = len.ilog2() as usize + 1;
    // SAFETY: every probe is in its row, and each value has its own result.
    threads::split(count, count.saturating_mul(2 * depth), |parts| unsafe {
        let (mut reader, _staging) = Reader::with_scratch(&access, values.base);
        // A row that is probed often enough is turned into keys first.
        let is_keyed = len <= MAX_KEYED.min(each.saturating_mul(depth / 2) / threads::thread_count());
        let (table, mut keyed) = (Scratch::bounded(if is_keyed { len * size_of::<B>() } else { 0 }), None);
        let [mut keys, mut probes] = [[B::ZERO; PIECE]; 2];
        for mut part in parts {
            while !part.is_empty() {
                let count = part.len().min(PIECE).min(each - part.start % each);
                let row = sorted.first().cast::<B>().offset(sorted.layout.distance(part.start / each * len));
                let element = |at: usize| *row.offset(at as isize * stride);
                let (values, places) =
                    (reader.tile(part.start, count).slice::<B>(count), out.add(8 * part.start).slice_mut(count));
                part.start += count;
                with_target!(target => vectorized!(target, keys.iter_mut().zip(values).for_each(|(key, &value)| *key = order.key(value).0)));
                if is_keyed {
                    if keyed.replace(row) != Some(row) {
                        table
                            .start
                            .slice_mut(len)
                            .iter_mut()
                            .enumerate()
                            .for_each(|(at, key)| *key = order.key(element(at)).0);
                    }
                    in_keys(right, table.start.slice(len), &keys, places);
                    continue;
                }
                places.fill(0);
                for step in steps(len) {
                    // These reads are quicker one by one than by a vector's gather.
                    for (probe, &place) in probes.iter_mut().zip(&*places) {
                        *probe = element(place as usize + step - 1);
                    }
                    with_target!(target => vectorized!(target, for ((place, &key), &probe) in places.iter_mut().zip(&keys).zip(&probes) {
                        let probe = order.key(probe).0;
                        *place += step as i64 & -i64::from((probe < key) | (right & (probe == key)));
                    }));
                }
            }
        }
    });
}

/// How far a search in a row may advance with each probe. The steps add up to its length.
#[inline(always)]
fn steps(len: usize) -> impl Iterator<Item = usize> {
    (0..=len.ilog2()).map(move |halvings| (len >> halvings).div_ceil(2))
}

/// Finds the places of the first keys in a row of keys that the cache holds, a few at a time in registers.
fn in_keys<B: Bits>(right: bool, row: &[B], keys: &[B; PIECE], places: &mut [i64]) {
    const ABREAST: usize = 8;
    for (keys, places) in keys.as_chunks::<ABREAST>().0.iter().zip(places.chunks_mut(ABREAST)) {
        // Whatever is no greater than a key is less than the next one. Everything is no greater than the last.
        let (bounds, mut passed) = (keys.map(|key| key.plus(B::truncated(right.into()))), [0; ABREAST]);
        for step in steps(row.len()) {
            for (passed, &bound) in passed.iter_mut().zip(&bounds) {
                // SAFETY: the steps add up to the row's length.
                let probe = unsafe { *row.get_unchecked(*passed + step - 1) };
                *passed = select_unpredictable(probe < bound, *passed + step, *passed);
            }
        }
        for ((place, passed), &key) in places.iter_mut().zip(passed).zip(keys) {
            *place = if right && key == B::HIGHEST { row.len() } else { passed } as i64;
        }
    }
}
