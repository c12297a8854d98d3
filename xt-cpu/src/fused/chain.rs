//! Runs of simple float operations, on a block of vectors that stays in registers from one to the next.
//!
//! Each operation is the same IEEE one as its own loop's, so the bits are too. What this saves is a store and a load
//! for each value, and the tile of each constant.

use std::ops::Range;

use xt_core::DType;
use xt_core::op::{Binary, Comparison, Elementwise, Unary};

use crate::lane::{Lane, with_type};
use crate::loops::halves;
use crate::simd::{AHEAD, Bound, prefetch_run, vectorized};
use crate::threads::Shared;
use crate::unit::{FloatUnit, with_unit};

/// The most bytes of one value's block.
pub const BLOCK_BYTES: usize = 16 * 64;

/// What one link does to the accumulator `a`, with its operand `x`.
#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Load,
    Add,
    Sub,
    /// `x - a`.
    SubFrom,
    Mul,
    Div,
    /// `x / a`.
    DivInto,
    Maximum,
    Minimum,
    /// The tests leave `a`, and write the link's mask.
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    /// `a` where the mask is set, and `x` elsewhere.
    Keep,
    /// `x` where the mask is set, and `a` elsewhere.
    Replace,
    /// Leaves `a` as it is, for a link that only loads or stores.
    Pass,
    /// These load and store 16-bit floats.
    LoadHalf,
    LoadBrain,
    StoreHalf,
    StoreBrain,
    /// Asks for the part of the operand that a later block needs.
    Prefetch,
    Square,
    Neg,
    Abs,
    Sqrt,
    Relu,
}

impl Action {
    pub fn has_operand(self) -> bool {
        !matches!(self, Self::Square | Self::Neg | Self::Abs | Self::Sqrt | Self::Relu)
    }

    fn is_slow(self) -> bool {
        matches!(self, Self::Div | Self::DivInto | Self::Sqrt)
    }

    /// The actions that do a primitive when `a` is its first operand, and when it is its second.
    pub fn of(op: Elementwise) -> Option<[Self; 2]> {
        use Action::*;
        Some(match op {
            Elementwise::Binary(Binary::Add) => [Add; 2],
            Elementwise::Binary(Binary::Sub) => [Sub, SubFrom],
            Elementwise::Binary(Binary::Mul) => [Mul; 2],
            Elementwise::Binary(Binary::Div) => [Div, DivInto],
            // Which of two zeros these give depends on the order, so `a` must be the first operand.
            Elementwise::Binary(Binary::Maximum) => [Maximum, Load],
            Elementwise::Binary(Binary::Minimum) => [Minimum, Load],
            Elementwise::Compare(Comparison::Equal) => [Equal; 2],
            Elementwise::Compare(Comparison::NotEqual) => [NotEqual; 2],
            Elementwise::Compare(Comparison::Less) => [Less, Greater],
            Elementwise::Compare(Comparison::LessEqual) => [LessEqual, GreaterEqual],
            Elementwise::Select => [Keep, Replace],
            Elementwise::Unary(Unary::Neg) => [Neg; 2],
            Elementwise::Unary(Unary::Abs) => [Abs; 2],
            Elementwise::Unary(Unary::Sqrt) => [Sqrt; 2],
            Elementwise::Unary(Unary::Relu) => [Relu; 2],
            _ => return None,
        })
    }
}

/// Where a link finds a value.
#[derive(Clone, Copy, Default)]
pub struct Operand {
    pub value: u16,
    /// The bytes from one element of the tile to the next, or 0 if only the current block, or one element, is there.
    pub step: u8,
    /// Whether one element stands for all.
    pub is_scalar: bool,
}

/// One action, with the load before it and the store after it, since choosing an action costs more than doing it.
#[derive(Clone, Copy)]
pub struct Link {
    pub load: Option<Operand>,
    pub action: Action,
    pub operand: Operand,
    /// The value that is the mask: one for each vector of the block.
    pub mask: u16,
    pub store: Option<Operand>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Aliasing {
    /// What is stored overlaps nothing that is loaded, so an element may be computed twice.
    Apart,
    /// The last link may store over an operand.
    InPlace,
}

/// Runs links over `len` elements of `float32` or `float64`, given the address of each value.
///
/// # Safety
/// Each value must have the room that its form needs.
pub unsafe fn run(dtype: DType, links: &[Link], values: &[Shared], len: usize, aliasing: Aliasing, bound: Bound) {
    unsafe fn of<U: FloatUnit>(unit: U, links: &[Link], values: &[Shared], len: usize, aliasing: Aliasing) {
        // SAFETY: as required.
        unsafe {
            let lanes = U::LANES;
            macro_rules! run {
                ($vectors:literal, $partial:literal, $range:expr, $skew:expr) => {
                    vectorized!(unit.target(), blocks::<U, $vectors, $partial>(unit, links, values, $range, $skew))
                };
            }
            let (mut done, mut skew, may_overlap) = (0, 0, aliasing == Aliasing::Apart);
            if let Some(last) = links[links.len() - 1].store.filter(|_| may_overlap && len > 32 * lanes) {
                // A store across two cache lines costs as much as two.
                skew = values[usize::from(last.value)].0.addr() % size_of::<U::Vector>() / size_of::<U::Element>();
            }
            let is_quick = links.len() <= 8 && !links.iter().any(|link| link.action.is_slow());
            // The last block may overlap the one before by this many elements. For a few quick links that is better
            // than to go on with smaller blocks, however much it is.
            macro_rules! in_blocks {
                ($vectors:literal, $overlap:expr) => {
                    let block = $vectors * lanes;
                    let overlap = if !may_overlap {
                        0
                    } else if is_quick {
                        block - 1
                    } else {
                        $overlap
                    };
                    if done < len && len >= block {
                        let end = len.min(done + (len + skew - done + overlap) / block * block - skew);
                        if end > done {
                            run!($vectors, false, done..end, std::mem::take(&mut skew));
                            done = end;
                        }
                    }
                };
            }
            // With debug assertions, the checks in larger blocks would keep the compiler busy for many minutes.
            if const { !cfg!(debug_assertions) && U::REGISTERS == 32 } {
                in_blocks!(16, 4 * lanes);
            }
            if const { !cfg!(debug_assertions) && U::REGISTERS == 32 } {
                in_blocks!(8, 4 * lanes - 1);
            }
            if const { !cfg!(debug_assertions) && U::REGISTERS == 16 } {
                in_blocks!(12, 4 * lanes - 1);
            }
            in_blocks!(4, 3 * lanes - 1);
            in_blocks!(1, lanes - 1);
            if done < len {
                run!(1, true, done..len, 0);
            }
        }
    }
    // The unit for the shortest rows never slows the clock.
    let row = if bound == Bound::Memory { 1 } else { len };
    // SAFETY: as required.
    with_type!(dtype, T => with_unit!(T, row, unit => unsafe { of(unit, links, values, len, aliasing) }),
        DType::Float32 => f32, DType::Float64 => f64)
}

/// The second block overlaps the first by `skew` elements, and the last the one before.
/// With `PARTIAL`, there is less than one vector.
#[inline(always)]
unsafe fn blocks<U: FloatUnit, const N: usize, const PARTIAL: bool>(
    unit: U,
    links: &[Link],
    values: &[Shared],
    range: Range<usize>,
    mut skew: usize,
) {
    let zero = unit.splat(Lane::ZERO);
    let last = if PARTIAL { range.start } else { range.end - N * U::LANES };
    let (mut start, mut a) = (range.start.min(last), [zero; N]);
    let lanes = if PARTIAL { range.len() } else { U::LANES };
    loop {
        for link in links {
            // SAFETY: links name values of the program, each of which has room for its form.
            unsafe {
                let at = |operand: Operand| {
                    values.get_unchecked(usize::from(operand.value)).add(start * usize::from(operand.step))
                };
                let (narrow, address) = (at(link.operand), at(link.operand).cast::<U::Element>());
                let mask = || values.get_unchecked(usize::from(link.mask)).cast::<U::Mask>();
                // Evaluates an expression for each vector `$a` of the accumulator, and `$x` of the operand.
                macro_rules! each {
                    (|$at:ident, $a:ident| $body:expr) => {
                        each!(@unrolled $at, $a, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
                    };
                    // One loop that the compiler left rolled would put the accumulator in memory for all.
                    (@unrolled $at:ident, $a:ident, $body:expr, $($index:literal)*) => {{$(
                        if const { $index < N } {
                            let ($at, $a) = ($index, &mut a[$index]);
                            $body;
                        }
                    )*}};
                    (|$at:ident, $a:ident, $x:ident| $body:expr) => {
                        if link.operand.is_scalar {
                            let $x = unit.splat(*address);
                            each!(|$at, $a| $body);
                        } else {
                            each!(|$at, $a| {
                                let $x = read!(address, $at);
                                $body
                            });
                        }
                    };
                }
                macro_rules! read {
                    ($address:ident, $at:ident) => {
                        if PARTIAL { unit.load_part($address, lanes) } else { unit.load($address.add($at * U::LANES)) }
                    };
                }
                macro_rules! test {
                    (|$a:ident, $x:ident| $test:expr) => {{
                        let mask = mask();
                        each!(|at, $a, $x| mask.add(at).write($test))
                    }};
                }
                macro_rules! choose {
                    (|$a:ident, $x:ident| $set:expr, $clear:expr) => {{
                        let mask = mask();
                        each!(|at, $a, $x| *$a = unit.select(mask.add(at).read(), $set, $clear))
                    }};
                }
                // Only a chain of `f32` has conversions.
                macro_rules! widen {
                    ($is_brain:literal) => {
                        each!(|at, a| if size_of::<U::Element>() == 4 {
                            *a = halves::widened::<U, $is_brain>(unit, narrow.add(at * 2 * lanes).cast(), lanes);
                        })
                    };
                }
                macro_rules! narrow {
                    ($convert:ident) => {
                        each!(|at, a| if size_of::<U::Element>() == 4 {
                            let wide = *a;
                            let from = std::slice::from_raw_parts((&raw const wide).cast(), lanes);
                            halves::$convert(unit.target(), from, narrow.add(at * 2 * lanes).slice_mut(lanes));
                        })
                    };
                }
                if let Some(first) = link.load {
                    let address = at(first).cast::<U::Element>();
                    each!(|at, a| *a = read!(address, at));
                }
                match link.action {
                    Action::Load => each!(|_at, a, x| *a = x),
                    Action::Add => each!(|_at, a, x| *a = unit.add(*a, x)),
                    Action::Sub => each!(|_at, a, x| *a = unit.sub(*a, x)),
                    Action::SubFrom => each!(|_at, a, x| *a = unit.sub(x, *a)),
                    Action::Mul => each!(|_at, a, x| *a = unit.mul(*a, x)),
                    Action::Div => each!(|_at, a, x| *a = unit.div(*a, x)),
                    Action::DivInto => each!(|_at, a, x| *a = unit.div(x, *a)),
                    Action::Maximum => {
                        each!(|_at, a, x| *a = unit.select(unit.less(*a, x) | unit.not_equal(x, x), x, *a))
                    }
                    Action::Minimum => {
                        each!(|_at, a, x| *a = unit.select(unit.less(x, *a) | unit.not_equal(x, x), x, *a))
                    }
                    Action::Equal => test!(|a, x| unit.equal(*a, x)),
                    Action::NotEqual => test!(|a, x| unit.not_equal(*a, x)),
                    Action::Less => test!(|a, x| unit.less(*a, x)),
                    Action::LessEqual => test!(|a, x| unit.less_equal(*a, x)),
                    Action::Greater => test!(|a, x| unit.less(x, *a)),
                    Action::GreaterEqual => test!(|a, x| unit.less_equal(x, *a)),
                    Action::Keep => choose!(|a, x| *a, x),
                    Action::Replace => choose!(|a, x| x, *a),
                    Action::Pass => {}
                    Action::LoadHalf => widen!(false),
                    Action::LoadBrain => widen!(true),
                    Action::StoreHalf => narrow!(narrow_half),
                    Action::StoreBrain => narrow!(narrow_brain),
                    Action::Prefetch => prefetch_run(address.wrapping_byte_add(AHEAD), N * size_of::<U::Vector>()),
                    Action::Square => each!(|_at, a| *a = unit.mul(*a, *a)),
                    Action::Neg => each!(|_at, a| *a = unit.neg(*a)),
                    Action::Abs => each!(|_at, a| *a = unit.abs(*a)),
                    Action::Sqrt => each!(|_at, a| *a = unit.sqrt(*a)),
                    Action::Relu => each!(|_at, a| *a = unit.select(unit.less_equal(*a, zero), zero, *a)),
                }
                match link.store.map(|last| at(last).cast::<U::Element>()) {
                    Some(address) if PARTIAL => unit.store_part(a[0], address, lanes),
                    Some(address) => each!(|at, a| unit.store(*a, address.add(at * U::LANES))),
                    None => {}
                }
            }
        }
        if start == last {
            return;
        }
        start = last.min(start + N * U::LANES - std::mem::take(&mut skew));
    }
}
