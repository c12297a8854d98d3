//! Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).

use fearless_simd::prelude::*;
use xt_core::DType;

use super::{Loop, Tile, compiled};

const LOW: u64 = 0xffff_ffff;

/// The vectors of blocks that go through the rounds together. One alone would wait for each of its products.
const ABREAST: usize = 2;

/// Each word is held in 64 bits, so that each product is one instruction with no shuffle around it. The upper halves
/// hold nothing of use.
#[inline(always)]
fn philox<S: Simd>(blocks: &mut [[S::u64s; 4]; ABREAST], key: u64) {
    let mut key = [key as u32, (key >> 32) as u32];
    for _ in 0..10 {
        for [a, b, c, d] in blocks.iter_mut() {
            let (first, second) = ((*a & LOW) * 0xd251_1f53, (*c & LOW) * 0xcd9e_8d57);
            (*a, *b) = (second >> 32 ^ *b ^ u64::from(key[0]), second);
            (*c, *d) = (first >> 32 ^ *d ^ u64::from(key[1]), first);
        }
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
}

/// Writes a round of blocks, from the one with the counter `first` on.
#[inline(always)]
unsafe fn write_blocks<S: Simd>(simd: S, first: usize, stream: u32, key: u64, out: *mut u64) {
    let (lanes, zero) = (S::u64s::LEN, S::u64s::splat(simd, 0));
    let mut blocks = [[zero; 4]; ABREAST];
    for (at, block) in blocks.iter_mut().enumerate() {
        let counters = S::u64s::from_slice(simd, &[0, 1, 2, 3, 4, 5, 6, 7][..lanes]) + (first + at * lanes) as u64;
        *block = [counters, counters >> 32, zero + u64::from(stream), zero];
    }
    philox::<S>(&mut blocks, key);
    for (at, &[a, b, c, d]) in blocks.iter().enumerate() {
        let (earlier, later) = (a & LOW | b << 32).interleave(c & LOW | d << 32);
        // SAFETY: the caller has room, though perhaps not aligned for these.
        unsafe {
            out.add(2 * at * lanes).cast::<[S::u64s; 2]>().write_unaligned([earlier, later]);
        }
    }
}

/// Fills a tile of elements of `WORDS` words each.
#[inline(always)]
fn fill<S: Simd, const WORDS: usize>(simd: S, tile: &Tile, stream: u32) {
    let (key, mut start, round) = (tile.operand::<u64>(0)[0], tile.start * WORDS, 4 * ABREAST * S::u64s::LEN);
    let (mut out, end) = (tile.out.cast::<u32>(), start + tile.len * WORDS);
    let mut spare = [0u32; 4 * ABREAST * 8];
    while start < end {
        let count = (end - start).min(round - start % 4);
        // SAFETY: the tile's result has the words up to `end`, and the spare those of a round.
        unsafe {
            write_blocks(simd, start / 4, stream, key, if count == round { out } else { spare.as_mut_ptr() }.cast());
            if count < round {
                crate::runs::copy(out, spare[start % 4..].as_ptr(), count);
            }
            (out, start) = (out.add(count), start + count);
        }
    }
}

pub fn bits<S: Simd>(simd: S, stream: u8, dtype: DType) -> Loop {
    fn of<S: Simd, const WORDS: usize, const STREAM: u32>(simd: S) -> Loop {
        compiled(
            simd,
            #[inline(always)]
            move |tile| fill::<S, WORDS>(simd, tile, STREAM),
        )
    }
    match (dtype.size(), stream) {
        (4, 0) => of::<S, 1, 0>(simd),
        (4, 1) => of::<S, 1, 1>(simd),
        (8, 0) => of::<S, 2, 0>(simd),
        (8, 1) => of::<S, 2, 1>(simd),
        _ => unreachable!("there are two streams, of two widths"),
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::prelude::*;

    use crate::simd::with_simd;

    fn philox(counter: [u32; 4], key: u64) -> [u32; 4] {
        fn with<S: Simd>(simd: S, counter: [u32; 4], key: u64) -> [u32; 4] {
            let mut blocks = [counter.map(|word| S::u64s::splat(simd, word.into())); _];
            super::philox::<S>(&mut blocks, key);
            blocks[0].map(|words| words[0] as u32)
        }
        with_simd!(simd => with(simd, counter, key))
    }

    /// The known answers that the algorithm's authors publish.
    #[test]
    fn matches_the_published_answers() {
        assert_eq!(philox([0; 4], 0), [0x6627_e8d5, 0xe169_c58d, 0xbc57_ac4c, 0x9b00_dbd8]);
        assert_eq!(philox([u32::MAX; 4], u64::MAX), [0x408f_276d, 0x41c8_3b0e, 0xa20b_c7c6, 0x6d54_51fd]);
        assert_eq!(
            philox([0x243f_6a88, 0x85a3_08d3, 0x1319_8a2e, 0x0370_7344], 0x299f_31d0_a409_3822),
            [0xd16c_fe09, 0x94fd_cceb, 0x5001_e420, 0x2412_6ea1]
        );
    }
}
