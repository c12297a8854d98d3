//! Sorting a few hundred keys in registers, by a bitonic network.
//!
//! A key's rank is its lane times the number of registers, plus its register. So most comparisons are between whole
//! registers, and need no shuffle.

use fearless_simd::prelude::*;

use crate::lane::{Lane, load, store, transposed};

/// The most keys that the network takes.
pub const fn capacity<S: Simd, K: Lane>() -> usize {
    16 * K::Vector::<S>::LEN
}

/// Sorts `len` keys from one place to another, which may be the same.
///
/// # Safety
/// Both must hold that many, which is at most the capacity.
#[inline(always)]
pub unsafe fn sort<S: Simd, K: Lane>(simd: S, from: *const K, to: *mut K, len: usize) {
    // SAFETY: as required.
    unsafe {
        match len.div_ceil(K::Vector::<S>::LEN) {
            0..=2 => sort_in::<S, K, 2>(simd, from, to, len),
            3..=4 => sort_in::<S, K, 4>(simd, from, to, len),
            5..=8 => sort_in::<S, K, 8>(simd, from, to, len),
            _ => sort_in::<S, K, 16>(simd, from, to, len),
        }
    }
}

#[inline(always)]
unsafe fn sort_in<S: Simd, K: Lane, const R: usize>(simd: S, from: *const K, to: *mut K, len: usize) {
    let lanes = K::Vector::<S>::LEN;
    let mut keys = [K::Vector::<S>::splat(simd, K::HIGHEST); R];
    let mut spare = [K::Vector::<S>::splat(simd, K::HIGHEST); 1];
    let (whole, spare) = (len / lanes, spare[0].as_mut_slice().as_mut_ptr());
    // SAFETY: whole vectors lie within `len`, and the part of one goes by way of the spare.
    unsafe {
        crate::runs::copy(spare, from.add(whole * lanes), len % lanes);
        for (at, keys) in keys.iter_mut().enumerate() {
            if at <= whole {
                *keys = load(simd, if at < whole { from.add(at * lanes) } else { spare });
            }
        }
        network::<S, K, R>(simd, &mut keys);
        for (at, &keys) in transposed(keys).iter().enumerate() {
            if at <= whole {
                store(keys, if at < whole { to.add(at * lanes) } else { spare });
            }
        }
        crate::runs::copy(to.add(whole * lanes), spare, len % lanes);
    }
}

/// Orders each register with the one whose index differs by `XOR`.
#[inline(always)]
fn exchange<S: Simd, V: SimdBase<S>, const R: usize, const XOR: usize>(keys: &mut [V; R]) {
    for low in 0..R {
        let high = low ^ XOR;
        if low < high && high < R {
            (keys[low], keys[high]) = (keys[low].min(keys[high]), keys[low].max(keys[high]));
        }
    }
}

#[inline(always)]
fn network<S: Simd, K: Lane, const R: usize>(simd: S, keys: &mut [K::Vector<S>; R]) {
    macro_rules! exchanges {
        ($($least:literal: $($xor:literal)*;)*) => {$(
            if R >= $least {
                $(exchange::<S, _, R, $xor>(keys);)*
            }
        )*};
    }
    // The byte shuffle to the lanes whose indices differ by `xor`, and the lanes in which `bit` is clear.
    macro_rules! partners {
        ($xor:expr, $bit:expr) => {{
            const CLEAR: [u64; 4] = [0x5555, 0x3333, 0x0f0f, 0x00ff];
            let bytes = <K::Vector<S> as SimdBase<S>>::ByteVector::from_fn(
                simd,
                #[inline(always)]
                |at| (at ^ ($xor * size_of::<K>())) as u8,
            );
            (bytes, <K::Vector<S> as SimdBase<S>>::Mask::from_bitmask(simd, CLEAR[($bit as usize).ilog2() as usize]))
        }};
    }
    macro_rules! merges {
        ($($size:literal: $($distance:literal)*;)*) => {$(
            if K::Vector::<S>::LEN >= $size {
                let (mirror, is_low) = partners!($size - 1, $size / 2);
                for at in 0..R / 2 {
                    let (own, other) = (keys[at], keys[R - 1 - at].swizzle_dyn(mirror));
                    keys[at] = is_low.select(own.min(other), own.max(other));
                    keys[R - 1 - at] = is_low.select(own.max(other), own.min(other)).swizzle_dyn(mirror);
                }
                $(
                    let (partner, is_low) = partners!($distance, $distance);
                    for own in keys.iter_mut() {
                        let other = own.swizzle_dyn(partner);
                        *own = is_low.select(own.min(other), own.max(other));
                    }
                )*
                exchanges!(16: 8; 8: 4; 4: 2; 2: 1;);
            }
        )*};
    }
    exchanges!(2: 1; 4: 3 1; 8: 7 2 1; 16: 15 4 2 1;);
    merges!(2: ; 4: 1; 8: 2 1; 16: 4 2 1;);
}
