//! Sorting rows. Elements become unsigned keys in the same order, and a key packed with its index makes a sort stable.

mod network;
mod quick;

use std::ops::{BitAnd, BitOr, BitXor, Range};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use xt_core::op::Sort;
use xt_core::{DType, Result, ensure};

use self::quick::Sorter;
use crate::kernels::Input;
use crate::lane::Lane;
use crate::pool::Scratch;
use crate::reader::{Access, Reader, tiles};
use crate::simd::{vectorized, with_simd};
use crate::threads::{self, Shared};

/// The bits of an element, and the key that holds them.
trait Bits: Lane + Ord + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Into<u64> {
    type Key: Lane + Ord + From<Self>;

    fn truncated(wide: u64) -> Self;
    fn of_key(key: Self::Key) -> Self;
}

macro_rules! bits {
    ($($type:ident $key:ident)*) => {$(
        impl Bits for $type {
            type Key = $key;

            #[inline(always)]
            fn truncated(wide: u64) -> Self {
                wide as Self
            }

            #[inline(always)]
            fn of_key(key: $key) -> Self {
                key as Self
            }
        }
    )*};
}
bits!(u8 u32 u16 u32 u32 u32 u64 u64);

/// The map between a dtype's bits and keys.
#[derive(Clone, Copy)]
struct Order<B> {
    /// The sign bit, or 0 for an unsigned dtype.
    sign: B,
    /// For a float, the bits of infinity.
    infinity: Option<B>,
    /// All ones for a descending order.
    reversal: B,
}

impl<B: Bits> Order<B> {
    fn new(dtype: DType, descending: bool) -> Self {
        let is_signed = !dtype.is_unsigned() && dtype != DType::Bool;
        let infinity = match dtype {
            DType::Float16 => Some(0x7c00),
            DType::BFloat16 => Some(0x7f80),
            DType::Float32 => Some(f32::INFINITY.to_bits().into()),
            _ => dtype.is_float().then_some(f64::INFINITY.to_bits()),
        };
        let sign = B::truncated(u64::from(is_signed) << (8 * dtype.size() - 1));
        Self { sign, infinity: infinity.map(B::truncated), reversal: if descending { B::HIGHEST } else { B::ZERO } }
    }

    /// The key, and whether it loses something: all NaNs have one key, and both zeros another.
    #[inline(always)]
    fn key(self, bits: B) -> (B, bool) {
        let Some(infinity) = self.infinity else { return (bits ^ self.sign ^ self.reversal, false) };
        let size = bits & self.sign.minus(B::ONE);
        let key = if bits >= self.sign { self.sign.minus(size) } else { self.sign | size };
        (if size > infinity { B::HIGHEST } else { key } ^ self.reversal, (size > infinity) | (bits == self.sign))
    }

    #[inline(always)]
    fn bits(self, key: B) -> B {
        let key = key ^ self.reversal;
        if self.infinity.is_some() && key < self.sign { self.sign.minus(key) | self.sign } else { key ^ self.sign }
    }
}

/// # Safety
/// The input must be valid, and `out` must have room for the wanted ranks of each row.
pub unsafe fn run(sort: &Sort, input: Input<'_>, out: Shared) -> Result<()> {
    // SAFETY: as required.
    unsafe { crate::lane::with_word!(input.dtype.size(), B => rows::<B>(sort, input, out)) }
}

unsafe fn rows<B: Bits>(sort: &Sort, input: Input<'_>, out: Shared) -> Result<()> {
    let (count, len) = (input.layout.count(), input.layout.shape[input.layout.shape.len() - 1]);
    let (access, order) = (Access::of(&input), Order::<B>::new(input.dtype, sort.descending));
    let result_bytes = sort.ranks.len() * if sort.indices { 8 } else { size_of::<B>() };
    // A few long rows are better divided one at a time.
    let by_rows = len < 1 << 17 || count / len >= 2 * threads::thread_count();
    threads::try_split(count / len, if by_rows { count.saturating_mul(16) } else { 0 }, |parts| {
        let scratch = Scratch::for_elements("sort", DType::UInt64, 2 * len + 16)?;
        let (mut reader, _staging) = Reader::with_scratch(&access, input.base);
        let copy = Scratch::for_elements("sort", input.dtype, if input.layout.is_contiguous() { 0 } else { len })?;
        for index in parts.flatten() {
            // SAFETY: the scratch holds two rows of keys, and each row has its own results.
            unsafe {
                let mut elements = input.first().add(index * len * size_of::<B>());
                if !input.layout.is_contiguous() {
                    elements = copy.start;
                    for (start, count) in tiles(0..len) {
                        elements
                            .cast::<B>()
                            .add(start)
                            .copy_from(reader.tile(index * len + start, count).cast(), count);
                    }
                }
                let row =
                    Row { elements: elements.slice(len), order, ranks: sort.ranks.clone(), scratch: scratch.start };
                let out = out.add(index * result_bytes);
                if sort.indices {
                    row.by_indices(|index| index as i64, out)?;
                } else if !row.by_values(out) {
                    row.by_indices(|index| row.elements[index], out)?;
                }
            }
        }
        Ok(())
    })
}

struct Row<'a, B> {
    elements: &'a [B],
    order: Order<B>,
    ranks: Range<usize>,
    scratch: Shared,
}

/// Fills `len` places from as many elements, on all threads if they are many. Returns whether any was flagged.
#[inline(always)]
unsafe fn convert<T: Copy + Sync, U>(
    from: &[T],
    to: Shared,
    each: impl Fn(usize, T) -> (U, bool) + Sync + Copy,
) -> bool {
    let flagged = AtomicBool::new(false);
    threads::split(from.len(), from.len(), |parts| {
        for part in parts {
            // SAFETY: the caller has room, and the parts are apart.
            let to = unsafe { to.add(part.start * size_of::<U>()).slice_mut::<U>(part.len()) };
            let is_flagged = with_simd!(simd => vectorized!(simd, {
                let (each, first, mut any) = (each, part.start, false);
                for (at, (to, &from)) in to.iter_mut().zip(&from[part]).enumerate() {
                    let (value, flag) = each(first + at, from);
                    (*to, any) = (value, any | flag);
                }
                any
            }));
            if is_flagged {
                flagged.store(true, Relaxed);
            }
        }
    });
    flagged.into_inner()
}

impl<B: Bits> Row<'_, B> {
    /// Sorts the keys alone, unless they would not give the elements back. Returns whether it did.
    unsafe fn by_values(&self, out: Shared) -> bool {
        let (len, order, width) = (self.elements.len(), self.order, size_of::<B::Key>());
        let keys =
            if self.ranks.len() == len && width == size_of::<B>() { out } else { self.scratch.add(8 * len + 64) };
        // SAFETY: the scratch holds two rows of keys.
        unsafe {
            let to_key = move |_, bits| (B::Key::from(order.key(bits).0), order.key(bits).1);
            if convert(self.elements, self.scratch, to_key) {
                return false;
            }
            Sorter::<B::Key>::sort(self.scratch, keys, len, self.ranks.clone());
            let sorted = self.scratch.add(self.ranks.start * width).slice::<B::Key>(self.ranks.len());
            convert(sorted, out, move |_, key| (order.bits(B::of_key(key)), false));
        }
        true
    }

    /// Sorts keys packed with their indices, and writes a function of the index at each wanted rank.
    unsafe fn by_indices<U>(&self, result: impl Fn(usize) -> U + Sync + Copy, out: Shared) -> Result<()> {
        let (len, order) = (self.elements.len(), self.order);
        let (keys, spare, index_bits) = (self.scratch, self.scratch.add(8 * len + 64), (len | 1).ilog2() + 1);
        ensure!(index_bits <= 32, Size, "sort", "a stable order of {len} elements is past the limit of 2^32");
        let (key, index) =
            (move |bits| order.key(bits).0.into(), move |packed: u64| (packed & ((1 << index_bits) - 1)) as usize);
        // Wide keys are sorted by the high bits of their distance from the least, and ties again by the low bits.
        let (mut least, mut dropped) = (0u64, 0);
        if size_of::<B>() == 8 {
            let (low, high) = with_simd!(simd => vectorized!(simd, {
                self.elements.iter().fold((u64::MAX, 0), |(low, high): (u64, u64), &bits| (low.min(key(bits)), high.max(key(bits))))
            }));
            (least, dropped) = (low, index_bits.saturating_sub((high - low).leading_zeros()));
        }
        // SAFETY: the scratch holds two rows of keys.
        unsafe {
            convert(self.elements, keys, move |at, bits| {
                ((key(bits) - least) >> dropped << index_bits | at as u64, false)
            });
            Sorter::<u64>::sort(keys, spare, len, if dropped == 0 { self.ranks.clone() } else { 0..len });
            let unsettled = keys.slice_mut::<u64>(if dropped == 0 { 0 } else { len });
            for ties in unsettled.chunk_by_mut(|a, b| a >> index_bits == b >> index_bits).filter(|ties| ties.len() > 1)
            {
                for packed in ties.iter_mut() {
                    let low = (key(self.elements[index(*packed)]) - least) & ((1 << dropped) - 1);
                    *packed = low << index_bits | index(*packed) as u64;
                }
                Sorter::<u64>::sort(Shared(ties.as_mut_ptr().cast()), spare, ties.len(), 0..ties.len());
            }
            let sorted = keys.add(8 * self.ranks.start).slice::<u64>(self.ranks.len());
            convert(sorted, out, move |_, packed| (result(index(packed)), false));
        }
        Ok(())
    }
}
