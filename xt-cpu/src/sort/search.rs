//! Binary searches. Those of a tile step together, so that their reads overlap and none branches.

use super::keys::{Bits, Order};
use crate::input::Input;
use crate::lane::with_word;
use crate::reader::{Access, Reader};
use crate::simd::{vectorized, with_simd};
use crate::threads::{self, Shared};

const ABREAST: usize = 256;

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
    // SAFETY: every probe is in its row, and each value has its own result.
    threads::split(count, count.saturating_mul(4 * (len.ilog2() as usize + 1)), |parts| unsafe {
        let (mut reader, _staging) = Reader::with_scratch(&access, values.base);
        let [mut keys, mut probes] = [[B::ZERO; ABREAST]; 2];
        for mut part in parts {
            while !part.is_empty() {
                let count = part.len().min(ABREAST).min(each - part.start % each);
                let row = sorted.first().cast::<B>().offset(sorted.layout.distance(part.start / each * len));
                let (values, passed) = (reader.tile(part.start, count).slice::<B>(count), out.add(8 * part.start));
                let (passed, mut left) = (passed.slice_mut::<i64>(count), len as i64);
                keys.iter_mut().zip(values).for_each(|(key, &value)| *key = order.key(value).0);
                passed.fill(0);
                // Each answer is from `passed` to `passed + left`.
                while left > 0 {
                    let step = left - left / 2;
                    // These reads are quicker one by one than by a vector's gather.
                    for (probe, passed) in probes.iter_mut().zip(&*passed) {
                        *probe = *row.offset((passed + step - 1) as isize * stride);
                    }
                    with_simd!(simd => vectorized!(simd, for ((passed, &key), &probe) in passed.iter_mut().zip(&keys).zip(&probes) {
                        let probe = order.key(probe).0;
                        *passed += step & -i64::from((probe < key) | (right & (probe == key)));
                    }));
                    left /= 2;
                }
                part.start += count;
            }
        }
    });
}
