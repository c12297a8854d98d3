//! The instructions for code that needs none of `fearless_simd`'s vectors. That library's AVX-512 is Ice Lake's, but
//! such code can use Skylake's too.

use fearless_simd::Simd;

use super::level::{has_fma, vector_bytes};

/// A proof that the processor has some instructions.
pub trait Target: Copy {
    const VECTOR_BYTES: usize;
    /// Whether `mul_add` is one instruction.
    const HAS_FMA: bool;
    /// Whether one instruction converts a vector of 64-bit integers to floats.
    const HAS_WIDE_CONVERSIONS: bool;

    /// Compiles a closure with the instructions. It, and whatever it calls, must be `#[inline(always)]`.
    fn enabled<R>(self, work: impl FnOnce() -> R) -> R;
}

impl<S: Simd> Target for S {
    const VECTOR_BYTES: usize = vector_bytes::<S>();
    const HAS_FMA: bool = has_fma::<S>();
    const HAS_WIDE_CONVERSIONS: bool = !cfg!(target_arch = "x86_64");

    #[inline(always)]
    fn enabled<R>(self, work: impl FnOnce() -> R) -> R {
        self.vectorize(work)
    }
}

/// What a kernel's time goes to.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Bound {
    #[default]
    Arithmetic,
    /// Skylake does such a kernel sooner without AVX-512, a single instruction of which slows its clock for a while.
    Memory,
}

/// AVX-512 as Skylake has it, and so every later processor that has any.
#[cfg(target_arch = "x86_64")]
#[derive(Clone, Copy)]
pub struct BasicAvx512(());

#[cfg(target_arch = "x86_64")]
impl BasicAvx512 {
    /// The proof, if the processor has the instructions and `XT_SIMD` allows them.
    #[inline(always)]
    pub fn get() -> Option<Self> {
        static IS_THERE: std::sync::LazyLock<bool> = std::sync::LazyLock::new(|| {
            matches!(super::level::CAP.as_str(), "" | "avx512")
                && is_x86_feature_detected!("avx512f")
                && is_x86_feature_detected!("avx512bw")
                && is_x86_feature_detected!("avx512dq")
                && is_x86_feature_detected!("avx512vl")
                && is_x86_feature_detected!("popcnt")
        });
        IS_THERE.then_some(Self(()))
    }

    /// The same, but on Skylake only if the work gains from them.
    #[inline(always)]
    pub fn if_worthwhile(gains: bool) -> Option<Self> {
        Self::get().filter(|_| gains || super::LEVEL.as_avx512().is_some())
    }
}

#[cfg(target_arch = "x86_64")]
impl Target for BasicAvx512 {
    const VECTOR_BYTES: usize = 64;
    const HAS_FMA: bool = true;
    const HAS_WIDE_CONVERSIONS: bool = true;

    #[inline(always)]
    fn enabled<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,popcnt")]
        fn run<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        // SAFETY: `get` found these instructions.
        unsafe { run(work) }
    }
}

/// Evaluates an expression with a name bound to the widest target, or to the best for a [`Bound`] if one is given.
macro_rules! with_target {
    ($target:ident => $body:expr) => {
        $crate::simd::with_target!($crate::simd::Bound::Arithmetic, $target => $body)
    };
    ($bound:expr, $target:ident => $body:expr) => {
        match $bound == $crate::simd::Bound::Arithmetic {
            #[cfg(target_arch = "x86_64")]
            gains if let Some($target) = $crate::simd::BasicAvx512::if_worthwhile(gains) => $body,
            _ => $crate::simd::with_simd!(@below_avx512 $target => $body),
        }
    };
}

/// Compiles an expression with a target's instructions. Whatever it calls must be `#[inline(always)]` to get them too.
macro_rules! vectorized {
    ($simd:expr, $body:expr) => {
        $crate::simd::Target::enabled(
            $simd,
            #[inline(always)]
            || $body,
        )
    };
}

/// Marks each of some functions `#[inline(always)]`.
macro_rules! inlined {
    ($($function:item)*) => {
        $(#[inline(always)] $function)*
    };
}
pub(crate) use {inlined, vectorized, with_target};

/// The widest instructions in use: `avx512`, `avx2`, or `portable`, which is NEON on ARM and SSE2 on x86-64.
pub fn simd_level() -> &'static str {
    fn name<T: Target>(_: T) -> &'static str {
        ["portable", "avx2", "avx512"][T::VECTOR_BYTES / 32]
    }
    with_target!(target => name(target))
}
