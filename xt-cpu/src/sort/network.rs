//! Sorting a few hundred keys in registers, by a bitonic network.
//!
//! A key's rank is its lane times the number of registers, plus its register. So most comparisons are between whole
//! registers, and need no shuffle.

use crate::lane::{Lane, transposed};
use crate::unit::KeyUnit;

/// The most keys that the network takes.
pub const fn capacity<U: KeyUnit>(_: U) -> usize {
    16 * U::LANES
}

/// Sorts `len` keys from one place to another, which may be the same.
///
/// # Safety
/// Both must hold that many, which is at most the capacity.
#[inline(always)]
pub unsafe fn sort<U: KeyUnit>(unit: U, from: *const U::Element, to: *mut U::Element, len: usize) {
    // SAFETY: as required.
    unsafe {
        match len.div_ceil(U::LANES) {
            0..=2 => sort_in::<U, 2>(unit, from, to, len),
            3..=4 => sort_in::<U, 4>(unit, from, to, len),
            5..=8 => sort_in::<U, 8>(unit, from, to, len),
            _ => sort_in::<U, 16>(unit, from, to, len),
        }
    }
}

#[inline(always)]
unsafe fn sort_in<U: KeyUnit, const R: usize>(unit: U, from: *const U::Element, to: *mut U::Element, len: usize) {
    let (lanes, mut spare) = (U::LANES, unit.splat(Lane::HIGHEST));
    let (mut keys, whole, spare) = ([spare; R], len / lanes, (&raw mut spare).cast::<U::Element>());
    // SAFETY: whole vectors lie within `len`, and the part of one goes by way of the spare.
    unsafe {
        crate::runs::copy(spare, from.add(whole * lanes), len % lanes);
        for (at, keys) in keys.iter_mut().enumerate() {
            if at <= whole {
                *keys = unit.load(if at < whole { from.add(at * lanes) } else { spare });
            }
        }
        network(unit, &mut keys);
        let keys = transposed(
            keys,
            #[inline(always)]
            |a, b| unit.interleaved(a, b),
        );
        for (at, &keys) in keys.iter().enumerate() {
            if at <= whole {
                unit.store(keys, if at < whole { to.add(at * lanes) } else { spare });
            }
        }
        crate::runs::copy(to.add(whole * lanes), spare, len % lanes);
    }
}

/// Orders each register with the one whose index differs by `XOR`.
#[inline(always)]
fn exchange<U: KeyUnit, const R: usize, const XOR: usize>(unit: U, keys: &mut [U::Vector; R]) {
    for low in 0..R {
        let high = low ^ XOR;
        if low < high && high < R {
            (keys[low], keys[high]) = (unit.min(keys[low], keys[high]), unit.max(keys[low], keys[high]));
        }
    }
}

/// The lanes in whose index a bit is clear.
const fn lanes_without(bit: usize) -> u64 {
    [0x5555, 0x3333, 0x0f0f, 0x00ff][bit.ilog2() as usize]
}

#[inline(always)]
fn network<U: KeyUnit, const R: usize>(unit: U, keys: &mut [U::Vector; R]) {
    macro_rules! exchanges {
        ($($least:literal: $($xor:literal)*;)*) => {$(
            if R >= $least {
                $(exchange::<U, R, $xor>(unit, keys);)*
            }
        )*};
    }
    macro_rules! merges {
        ($($size:literal: $($distance:literal)*;)*) => {$(
            if U::LANES >= $size {
                let is_low = lanes_without($size / 2);
                for at in 0..R / 2 {
                    let (own, other) = (keys[at], unit.swapped::<{ $size - 1 }>(keys[R - 1 - at]));
                    let (least, most) = (unit.min(own, other), unit.max(own, other));
                    keys[at] = unit.blended(is_low, least, most);
                    keys[R - 1 - at] = unit.swapped::<{ $size - 1 }>(unit.blended(is_low, most, least));
                }
                $(for own in keys.iter_mut() {
                    let other = unit.swapped::<$distance>(*own);
                    *own = unit.blended(lanes_without($distance), unit.min(*own, other), unit.max(*own, other));
                })*
                exchanges!(16: 8; 8: 4; 4: 2; 2: 1;);
            }
        )*};
    }
    exchanges!(2: 1; 4: 3 1; 8: 7 2 1; 16: 15 4 2 1;);
    merges!(2: ; 4: 1; 8: 2 1; 16: 4 2 1;);
}
