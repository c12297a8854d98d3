//! The loop of each elementwise primitive, over one tile. Fused or not, an operation runs the same one.

mod cast;
mod float;
pub mod halves;
mod integer;
mod random;

use xt_core::DType;
use xt_core::op::{Binary, Comparison, Elementwise};

pub use self::halves::{narrowing, widening};
use crate::lane::{Lane, with_lane, with_ring, with_word};
use crate::simd::{Bound, Target, vectorized, with_simd, with_target};
use crate::threads::Shared;

/// What a loop works on. Whoever makes one vouches for `len` elements at each address that the loop uses, and that
/// the result overlaps no operand.
pub struct Tile {
    pub out: Shared,
    pub operands: [Shared; 3],
    pub len: usize,
    /// The row-major index of the first element.
    pub start: usize,
}

impl Tile {
    #[inline(always)]
    fn operand<T>(&self, index: usize) -> &[T] {
        // SAFETY: the tile's maker vouches for it.
        unsafe { self.operands[index].slice(self.len) }
    }

    #[inline(always)]
    #[allow(clippy::mut_from_ref, reason = "a tile is addresses, and a loop takes its result once")]
    fn out<T>(&self) -> &mut [T] {
        // SAFETY: as above.
        unsafe { self.out.slice_mut(self.len) }
    }
}

pub type Loop = fn(&Tile);

/// Compiles a loop for an instruction set. A function, unlike a boxed closure, has its body compiled only once.
fn compiled<S: Target, F: Fn(&Tile) + Copy>(_target: S, _body: F) -> Loop {
    fn run<S: Target, F: Fn(&Tile) + Copy>(tile: &Tile) {
        const { assert!(size_of::<(S, F)>() == 0) };
        // SAFETY: these are copies of the two values that `compiled` was given, which have no bits.
        let (target, body): (S, F) = unsafe { std::mem::zeroed() };
        vectorized!(target, body(tile))
    }
    run::<S, F>
}

/// The loop that computes an expression of the operands' elements.
macro_rules! each {
    ($target:expr, |$($name:ident: $type:ty),*| $body:expr) => {
        $crate::loops::compiled(
            $target,
            #[inline(always)]
            move |tile| {
                let (out, mut index) = (tile.out(), 0..);
                $(let $name = tile.operand::<$type>(index.next().unwrap_or(0));)*
                // Indexed so, the loop has no check that would end it with a vector's worth of scalar work.
                #[allow(clippy::needless_range_loop)]
                for at in 0..out.len() {
                    $(let $name = $name[at];)*
                    out[at] = $body;
                }
            },
        )
    };
}
use each;

/// The loop of a primitive whose last operand has this dtype. Only a copy or a selection takes 16-bit floats.
#[inline]
pub fn find(op: Elementwise, dtype: DType, bound: Bound) -> Loop {
    with_target!(bound, target => table(target, op, dtype))
}

/// The loop that computes, as `f32`, what a primitive then rounds to a 16-bit float.
pub fn before_narrowing(op: Elementwise, dtype: DType) -> Loop {
    if let Elementwise::Cast(_) = op { cast::to_odd(dtype) } else { find(op, dtype, Bound::Arithmetic) }
}

fn table<S: Target>(target: S, op: Elementwise, dtype: DType) -> Loop {
    match op {
        Elementwise::Iota => compiled(
            target,
            #[inline(always)]
            |tile| {
                for (at, out) in tile.out().iter_mut().enumerate() {
                    *out = (tile.start + at) as i64;
                }
            },
        ),
        Elementwise::Random { stream, dtype } => with_simd!(simd => random::bits(simd, stream, dtype)),
        Elementwise::Cast(to) => cast::between(target, dtype, to),
        Elementwise::Select => {
            with_word!(dtype.size(), T => each!(target, |mask: u8, a: T, b: T| b ^ (a ^ b) & T::from(mask).wrapping_neg()))
        }
        Elementwise::Compare(Comparison::Equal) => with_ring!(dtype, T => each!(target, |a: T, b: T| u8::from(a == b))),
        Elementwise::Compare(Comparison::NotEqual) => {
            with_ring!(dtype, T => each!(target, |a: T, b: T| u8::from(a != b)))
        }
        Elementwise::Compare(Comparison::Less) => with_lane!(dtype, T => each!(target, |a: T, b: T| u8::from(a < b))),
        Elementwise::Compare(Comparison::LessEqual) => {
            with_lane!(dtype, T => each!(target, |a: T, b: T| u8::from(a <= b)))
        }
        Elementwise::Binary(Binary::Add) => with_ring!(dtype, T => each!(target, |a: T, b: T| a.plus(b))),
        Elementwise::Binary(Binary::Sub) => with_ring!(dtype, T => each!(target, |a: T, b: T| a.minus(b))),
        Elementwise::Binary(Binary::Mul) => with_ring!(dtype, T => each!(target, |a: T, b: T| a.times(b))),
        Elementwise::Binary(Binary::Maximum) => with_lane!(dtype, T => each!(target, |a: T, b: T| a.greater(b))),
        Elementwise::Binary(Binary::Minimum) => with_lane!(dtype, T => each!(target, |a: T, b: T| a.lesser(b))),
        Elementwise::Binary(function) => match dtype {
            DType::Float32 => float::binary::<S, f32>(target, function),
            DType::Float64 => float::binary::<S, f64>(target, function),
            _ => integer::binary(target, function, dtype),
        },
        Elementwise::Unary(function) => match dtype {
            DType::Float32 => float::unary::<S, f32>(target, function),
            DType::Float64 => float::unary::<S, f64>(target, function),
            _ => integer::unary(target, function, dtype),
        },
    }
}
