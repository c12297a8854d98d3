//! Loops on `f32` and `f64`.

use std::f64::consts::FRAC_1_SQRT_2;

use xt_core::op::{Binary, Unary};

use super::{Loop, compiled, each};
use crate::math::division::{any_floor_div_rem, floor_div_rem};
use crate::math::{Real, edges, exponential, logarithm, trigonometry};
use crate::simd::Target;

/// The loop of a math function: its vectorised form, then `$edge` for the zeros, NaNs and the like that this left out,
/// and then `$any`, in `f64`, for the few elements that are still left.
macro_rules! math {
    ($target:expr, $F:ty, |$x:ident| $fast:expr, $any:expr) => {
        math!($target, $F, |$x| $fast, ($x, false), $any)
    };
    ($target:expr, $F:ty, |$($name:ident),*| $fast:expr, $edge:expr, $any:expr) => {
        compiled(
            $target,
            #[inline(always)]
            |tile| {
                let (out, mut index) = (tile.out::<$F>(), 0..);
                $(let $name = tile.operand::<$F>(index.next().unwrap_or(0));)*
                if S::HAS_FMA {
                    // The compiler vectorises a count, but not always a flag.
                    let mut missed = 0u32;
                    // A last part of a vector is done as a whole one that overlaps, since scalar work is so much slower.
                    let whole = if out.len() < 16 { out.len() } else { out.len() / 16 * 16 };
                    let mut part = 0..whole;
                    loop {
                        $(let $name = &$name[part.clone()];)*
                        let own = &mut out[part.clone()];
                        #[allow(clippy::needless_range_loop, reason = "as in `each`")]
                        for at in 0..own.len() {
                            $(let $name = $name[at];)*
                            let (value, covers) = $fast;
                            own[at] = value;
                            missed += u32::from(!covers);
                        }
                        if part.end == out.len() {
                            break;
                        }
                        part = out.len() - 16..out.len();
                    }
                    if missed == 0 {
                        return;
                    }
                    missed = 0;
                    #[allow(clippy::needless_range_loop, reason = "as in `each`")]
                    for at in 0..out.len() {
                        $(let $name = $name[at];)*
                        let (covers, (value, is_edge)) = ($fast.1, $edge);
                        out[at] = if is_edge & !covers { value } else { out[at] };
                        missed += u32::from(!(covers | is_edge));
                    }
                    if missed == 0 {
                        return;
                    }
                }
                for (at, out) in out.iter_mut().enumerate() {
                    $(let $name = $name[at];)*
                    if !(S::HAS_FMA && ($fast.1 | $edge.1)) {
                        $(let $name = $name.to_f64();)*
                        *out = <$F>::of($any);
                    }
                }
            },
        )
    };
}

pub fn unary<S: Target, F: Real>(target: S, function: Unary) -> Loop {
    match function {
        Unary::Neg => each!(target, |x: F| -x),
        Unary::Abs => each!(target, |x: F| x.abs()),
        Unary::Sign => each!(target, |x: F| if x.abs() > F::ZERO { F::ONE.copysign(x) } else { x.abs() }),
        Unary::Relu => each!(target, |x: F| if x <= F::ZERO { F::ZERO } else { x }),
        Unary::Floor => each!(target, |x: F| x.floor()),
        Unary::Ceil => each!(target, |x: F| x.ceil()),
        Unary::Round => each!(target, |x: F| x.round_ties_even()),
        Unary::Trunc => each!(target, |x: F| x.trunc()),
        Unary::Sqrt => each!(target, |x: F| x.sqrt()),
        Unary::Rsqrt => each!(target, |x: F| F::ONE / x.sqrt()),
        Unary::Exp => math!(target, F, |x| exponential::exp(x), x.exp()),
        Unary::Expm1 => math!(target, F, |x| exponential::expm1(x), edges::growth(x), x.exp_m1()),
        Unary::Sinh => math!(target, F, |x| exponential::sinh(x), edges::growth(x), x.sinh()),
        Unary::Cosh => math!(target, F, |x| exponential::cosh(x), x.cosh()),
        Unary::Tanh => math!(target, F, |x| exponential::tanh(x), x.tanh()),
        Unary::Sigmoid => math!(target, F, |x| exponential::sigmoid(x), x.min(0.0).exp() / (1.0 + (-x.abs()).exp())),
        Unary::Erf => math!(target, F, |x| exponential::erf(x), libm::erf(x)),
        Unary::Gelu => {
            math!(target, F, |x| exponential::gelu(x), edges::missing(x), 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2))
        }
        Unary::Log => math!(target, F, |x| logarithm::log(x), edges::log(x), x.ln()),
        Unary::Log1p => math!(target, F, |x| logarithm::log1p(x), edges::log(F::ONE + x), x.ln_1p()),
        Unary::Log2 => math!(target, F, |x| logarithm::log2(x), edges::log(x), x.log2()),
        Unary::Log10 => math!(target, F, |x| logarithm::log10(x), edges::log(x), x.log10()),
        Unary::Sin => math!(target, F, |x| trigonometry::sin(x), edges::circular(x), x.sin()),
        Unary::Cos => math!(target, F, |x| trigonometry::cos(x), edges::circular(x), x.cos()),
        Unary::Tan => math!(target, F, |x| trigonometry::tan(x), edges::circular(x), x.tan()),
        Unary::Asin => math!(target, F, |x| trigonometry::asin(x), x.asin()),
        Unary::Acos => math!(target, F, |x| trigonometry::acos(x), x.acos()),
        Unary::Atan => math!(target, F, |x| trigonometry::atan(x), x.atan()),
    }
}

pub fn binary<S: Target, F: Real>(target: S, function: Binary) -> Loop {
    #[inline(always)]
    fn part<F: Real, const REMAINDER: bool>(a: F, b: F) -> (F, bool) {
        let ((quotient, remainder), covers) = floor_div_rem(a, b);
        (if REMAINDER { remainder } else { quotient }, covers)
    }
    match function {
        Binary::Div => each!(target, |a: F, b: F| a / b),
        Binary::FloorDiv => {
            math!(target, F, |a, b| part::<F, false>(a, b), edges::division(a, b, a / b), any_floor_div_rem(a, b).0)
        }
        Binary::Rem => math!(
            target,
            F,
            |a, b| part::<F, true>(a, b),
            edges::division(a, b, F::of(f64::NAN)),
            any_floor_div_rem(a, b).1
        ),
        Binary::Pow => math!(target, F, |a, b| logarithm::pow(a, b), edges::pow(a, b), a.powf(b)),
        Binary::Atan2 => math!(target, F, |a, b| trigonometry::atan2(a, b), edges::atan2(a, b), a.atan2(b)),
        _ => unreachable!("{function:?} has no loop of its own for floats"),
    }
}
