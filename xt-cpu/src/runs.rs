//! Copying and filling short runs of neighbouring elements.

use crate::simd::{keep_loop, prefetch};

/// Covers `$bytes` bytes by moves of a fixed size, of which the last overlaps. For short runs that beats a library call.
macro_rules! in_moves {
    ($to:ident, $bytes:ident, |$at:ident, $size:ident| $move:expr) => {
        in_moves!($to, $bytes, $at, $size, $move, 64 32 16 8 4 2 1)
    };
    ($to:ident, $bytes:ident, $at:ident, $size:ident, $move:expr, $($sizes:literal)*) => {
        $(if $bytes >= $sizes {
            const $size: usize = $sizes;
            let mut $at = 0;
            // After the first, moves start on a cache line of the destination.
            if $size == 64 && $bytes > 192 {
                $move;
                $at = 64 - $to.addr() % 64;
            }
            while $at + $size < $bytes {
                // Some processors foresee stores far worse than loads.
                if $size == 64 {
                    prefetch($to.wrapping_add($at + 1024));
                }
                $move;
                $at += $size;
                // Keeps the compiler from turning the loop back into that call.
                keep_loop();
            }
            $at = $bytes - $size;
            $move;
        } else)* {}
    };
}

/// Copies neighbouring elements.
///
/// # Safety
/// Both runs must be valid, and apart.
#[inline(always)]
pub unsafe fn copy<T>(to: *mut T, from: *const T, len: usize) {
    let (to, from, bytes) = (to.cast::<u8>(), from.cast::<u8>(), len * size_of::<T>());
    // SAFETY: as required.
    unsafe { in_moves!(to, bytes, |at, SIZE| to.add(at).copy_from_nonoverlapping(from.add(at), SIZE)) }
}

#[inline(always)]
pub unsafe fn fill<T: bytemuck::Pod>(to: *mut T, value: T, len: usize) {
    let (to, bytes) = (to.cast::<u8>(), len * size_of::<T>());
    let word = bytemuck::pod_read_unaligned::<u64>(&bytemuck::cast_slice(&[value; 8])[..8]);
    let line = [word; 8];
    // SAFETY: the caller's run is valid. Moves smaller than an element never happen, since a run holds whole ones.
    unsafe { in_moves!(to, bytes, |at, SIZE| to.add(at).copy_from_nonoverlapping(line.as_ptr().cast(), SIZE)) }
}
