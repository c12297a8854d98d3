//! Philox4x32-10 (Salmon, Moraes, Dror and Shaw, 2011).

use fearless_simd::Simd;
use xt_core::DType;

use super::{Loop, Tile, compiled};

/// The words are held in 64 bits, so that each product is one vector instruction with no shuffle around it.
#[inline(always)]
fn philox(counter: [u32; 4], key: u64) -> [u32; 4] {
    let low = |word: u64| word & 0xffff_ffff;
    let (mut words, mut key) = (counter.map(u64::from), [key as u32, (key >> 32) as u32]);
    for _ in 0..10 {
        let (first, second) = (0xd251_1f53 * low(words[0]), 0xcd9e_8d57 * low(words[2]));
        words =
            [second >> 32 ^ words[1] ^ u64::from(key[0]), second, first >> 32 ^ words[3] ^ u64::from(key[1]), first];
        key = [key[0].wrapping_add(0x9e37_79b9), key[1].wrapping_add(0xbb67_ae85)];
    }
    words.map(|word| word as u32)
}

#[inline(always)]
fn block(index: usize, stream: u32, key: u64) -> [u32; 4] {
    philox([index as u32, (index as u64 >> 32) as u32, stream, 0], key)
}

/// Fills a tile of elements of `WORDS` words each.
#[inline(always)]
fn fill<const WORDS: usize>(tile: &Tile, stream: u32) {
    let key = tile.operand::<u64>(0)[0];
    // SAFETY: the tile's result has that many words.
    let out = unsafe { tile.out.slice_mut::<u32>(tile.len * WORDS) };
    let start = tile.start * WORDS;
    let (head, rest) = out.split_at_mut((start.wrapping_neg() % 4).min(tile.len * WORDS));
    let (blocks, tail) = rest.as_chunks_mut::<4>();
    let first = start.div_ceil(4);
    for (at, out) in blocks.iter_mut().enumerate() {
        *out = block(first + at, stream, key);
    }
    for (part, start) in [(head, start), (tail, 4 * (first + blocks.len()))] {
        if !part.is_empty() {
            part.copy_from_slice(&block(start / 4, stream, key)[start % 4..][..part.len()]);
        }
    }
}

pub fn bits<S: Simd>(simd: S, stream: u8, dtype: DType) -> Loop {
    fn of<S: Simd, const WORDS: usize, const STREAM: u32>(simd: S) -> Loop {
        compiled(
            simd,
            #[inline(always)]
            |tile| fill::<WORDS>(tile, STREAM),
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
    use super::philox;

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
