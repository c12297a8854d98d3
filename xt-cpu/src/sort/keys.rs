//! Elements as unsigned keys in the same order.

use std::ops::{BitAnd, BitOr, BitXor};

use xt_core::DType;

use super::steps::Key;
use crate::lane::Lane;

/// The bits of an element, and the key that holds them.
pub trait Bits: Lane + Ord + BitAnd<Output = Self> + BitOr<Output = Self> + BitXor<Output = Self> + Into<u64> {
    type Key: Key + From<Self>;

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
pub struct Order<B> {
    /// The sign bit, or 0 for an unsigned dtype.
    sign: B,
    /// For a float, the bits of infinity.
    infinity: Option<B>,
    /// All ones for a descending order.
    reversal: B,
}

impl<B: Bits> Order<B> {
    pub fn new(dtype: DType, descending: bool) -> Self {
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
    pub fn key(self, bits: B) -> (B, bool) {
        let Some(infinity) = self.infinity else { return (bits ^ self.sign ^ self.reversal, false) };
        let size = bits & self.sign.minus(B::ONE);
        let key = if bits >= self.sign { self.sign.minus(size) } else { self.sign | size };
        (if size > infinity { B::HIGHEST } else { key } ^ self.reversal, (size > infinity) | (bits == self.sign))
    }

    #[inline(always)]
    pub fn bits(self, key: B) -> B {
        let key = key ^ self.reversal;
        if self.infinity.is_some() && key < self.sign { self.sign.minus(key) | self.sign } else { key ^ self.sign }
    }
}
