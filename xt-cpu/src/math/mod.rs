//! Math functions as straight-line code on one float, which the compiler vectorises.
//!
//! Each covers ordinary arguments only, and says which. `edges` has the unusual ones that data is often full of. A loop
//! gives the rest, and everything on a processor with no fused multiply-add, to the C library's function in `f64`.
//! `docs/semantics.md` lists the measured errors.

mod coefficients;
pub mod division;
pub mod edges;
pub mod exponential;
pub mod logarithm;
pub mod trigonometry;

use std::ops::Neg;

use self::coefficients::Coefficients;
use crate::lane::Lane;
use crate::simd::inlined;

/// `f32` or `f64`.
pub trait Real: Lane + Coefficients + Neg<Output = Self> {
    const IS_DOUBLE: bool;
    /// Adding this rounds a small number to an integer, which the sum's lowest bits then hold.
    const ROUNDER: Self;
    /// The same, but those bits then hold the integer as a float's exponent does, with its bias.
    const EXPONENT_ROUNDER: Self;
    /// `ln 2` and `pi`, each as the nearest float and then the nearest to what is left.
    const LN_2: [Self; 2];
    const PI: [Self; 3];

    fn of(value: f64) -> Self;
    fn to_f64(self) -> f64;
    fn fma(self, factor: Self, term: Self) -> Self;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
    fn floor(self) -> Self;
    fn ceil(self) -> Self;
    fn trunc(self) -> Self;
    fn round_ties_even(self) -> Self;
    fn copysign(self, sign: Self) -> Self;

    fn is_positive_normal(self) -> bool;

    /// True for all but one NaN. A function that covers every argument can return this, since the compiler works on
    /// several vectors at once, and so waits less, only in a loop that counts something.
    fn is_almost_any(self) -> bool;

    /// `2^k`, for `self = k + EXPONENT_ROUNDER` and a normal result.
    fn power_of_two(self) -> Self;

    /// Two normal factors of `2^k`, for `self = k + 2 EXPONENT_ROUNDER - ROUNDER` and a `k` up to twice as large.
    fn halved_power_of_two(self) -> (Self, Self);

    /// Negates `self` if `k` is odd, for `rounded = k + ROUNDER`.
    fn negated_if_odd(self, rounded: Self) -> Self;

    /// The `k` and `m` of a positive normal `2^k m`, with `m` from `sqrt(1/2)` to `sqrt(2)`.
    fn exponent_and_mantissa(self) -> (Self, Self);

    /// One number for `f32` and another for `f64`.
    #[inline(always)]
    fn either(single: f64, double: f64) -> Self {
        Self::of(if Self::IS_DOUBLE { double } else { single })
    }

    /// Limits the value, and lets NaN through.
    #[inline(always)]
    fn limited(self, least: Self, most: Self) -> Self {
        let raised = if self < least { least } else { self };
        if raised > most { most } else { raised }
    }

    #[inline(always)]
    fn polynomial(self, coefficients: &[Self]) -> Self {
        let (mut value, mut rest) = (coefficients[0], &coefficients[1..]);
        if Self::IS_DOUBLE && coefficients.len() >= 12 {
            // Each step waits for the last, so a long one goes two terms at a time. The largest terms, whose rounding
            // counts, come singly.
            let square = self * self;
            while let [first, second, later @ ..] = rest
                && later.len() >= 2
            {
                (value, rest) = (value.fma(square, first.fma(self, *second)), later);
            }
        }
        for &coefficient in rest {
            value = value.fma(self, coefficient);
        }
        value
    }
}

macro_rules! reals {
    ($($type:ident $bits:ident $signed:ident, $ln_2:expr, $pi:expr;)*) => {$(
        impl Real for $type {
            const IS_DOUBLE: bool = size_of::<Self>() == 8;
            const ROUNDER: Self = (3u64 << (Self::MANTISSA_DIGITS - 2)) as Self;
            const EXPONENT_ROUNDER: Self = Self::ROUNDER + (Self::MAX_EXP - 1) as Self;
            const LN_2: [Self; 2] = [std::$type::consts::LN_2, $ln_2];
            const PI: [Self; 3] = [std::$type::consts::PI, $pi[0], $pi[1]];

            inlined!(
                fn of(value: f64) -> Self { value as Self }
                fn to_f64(self) -> f64 { self.into() }
                fn fma(self, factor: Self, term: Self) -> Self { self.mul_add(factor, term) }
                fn abs(self) -> Self { self.abs() }
                fn sqrt(self) -> Self { self.sqrt() }
                fn floor(self) -> Self { self.floor() }
                fn ceil(self) -> Self { self.ceil() }
                fn trunc(self) -> Self { self.trunc() }
                fn round_ties_even(self) -> Self { self.round_ties_even() }
                fn copysign(self, sign: Self) -> Self { self.copysign(sign) }

                fn is_almost_any(self) -> bool { self.to_bits() != $bits::MAX }
                fn power_of_two(self) -> Self { Self::from_bits(self.to_bits() << (Self::MANTISSA_DIGITS - 1)) }

                fn is_positive_normal(self) -> bool {
                    (Self::MIN_POSITIVE.to_bits()..Self::INFINITY.to_bits()).contains(&self.to_bits())
                }

                fn halved_power_of_two(self) -> (Self, Self) {
                    // The rounder's own bits are shifted out of both halves.
                    let half = self.to_bits() >> 1;
                    (Self::from_bits(half).power_of_two(), Self::from_bits(self.to_bits() - half).power_of_two())
                }

                fn negated_if_odd(self, rounded: Self) -> Self {
                    Self::from_bits(self.to_bits() ^ rounded.to_bits() << ($bits::BITS - 1))
                }

                fn exponent_and_mantissa(self) -> (Self, Self) {
                    let (fraction, least) = (Self::MANTISSA_DIGITS - 1, std::$type::consts::FRAC_1_SQRT_2.to_bits());
                    let above = self.to_bits().wrapping_sub(least);
                    let exponent = above as $signed >> fraction;
                    // Not every processor converts vectors of 64-bit integers.
                    let exponent = if Self::IS_DOUBLE {
                        Self::from_bits(Self::ROUNDER.to_bits().wrapping_add_signed(exponent)) - Self::ROUNDER
                    } else {
                        exponent as Self
                    };
                    (exponent, Self::from_bits((above & ((1 << fraction) - 1)) + least))
                }
            );
        }
    )*};
}

reals! {
    f32 u32 i32, -1.904_654_2e-9, [-8.742_278e-8, -3.430_249e-15];
    f64 u64 i64, 2.319_046_813_846_299_6e-17, [1.224_646_799_147_353_2e-16, -2.994_769_809_718_339_7e-33];
}
