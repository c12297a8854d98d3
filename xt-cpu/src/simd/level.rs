//! The level of `fearless_simd` in use, and what each level can do.

use std::sync::LazyLock;

use fearless_simd::{Level, Simd};

/// The widest level that the processor has and `XT_SIMD` allows.
pub static LEVEL: LazyLock<Level> = LazyLock::new(|| {
    let found = Level::new();
    match CAP.as_str() {
        "" | "avx512" => found,
        #[cfg(target_arch = "x86_64")]
        "avx2" => found.as_avx2().map_or(found, Level::Avx2),
        #[cfg(target_arch = "x86_64")]
        "portable" => found.as_sse2().map_or(found, Level::Sse2),
        #[cfg(not(target_arch = "x86_64"))]
        "avx2" | "portable" => found,
        other => panic!("XT_SIMD is {other:?}, but must be avx512, avx2 or portable"),
    }
});

/// What `XT_SIMD` allows.
pub static CAP: LazyLock<String> = LazyLock::new(|| std::env::var("XT_SIMD").unwrap_or_default());

/// The bytes in a vector of the level in use.
#[inline]
pub fn level_bytes() -> usize {
    with_simd!(simd => vector_bytes_of(simd))
}

/// Evaluates an expression with a name bound to the token of the level in use.
#[cfg(target_arch = "x86_64")]
macro_rules! with_simd {
    ($simd:ident => $body:expr) => {
        $crate::simd::with_simd!([Avx512 Avx2] $simd => $body)
    };
    (@below_avx512 $simd:ident => $body:expr) => {
        $crate::simd::with_simd!([Avx2] $simd => $body)
    };
    ([$($level:ident)*] $simd:ident => $body:expr) => {
        match *$crate::simd::LEVEL {
            $(fearless_simd::Level::$level($simd) => $body,)*
            level => {
                let $simd = level.as_sse2().expect("x86-64 has SSE2");
                $body
            }
        }
    };
}

#[cfg(not(target_arch = "x86_64"))]
macro_rules! with_simd {
    ($(@below_avx512)? $simd:ident => $body:expr) => {
        fearless_simd::dispatch!(*$crate::simd::LEVEL, $simd => $body)
    };
}
pub(crate) use with_simd;

/// The bytes in one vector.
pub const fn vector_bytes<S: Simd>() -> usize {
    <S::u8s as fearless_simd::SimdBase<S>>::LEN
}

#[inline(always)]
const fn vector_bytes_of<S: Simd>(_: S) -> usize {
    vector_bytes::<S>()
}

/// The number of vector registers.
pub const fn registers<S: Simd>() -> usize {
    if vector_bytes::<S>() == 64 || cfg!(target_arch = "aarch64") { 32 } else { 16 }
}

/// Whether `mul_add` is one instruction. Without that it is a slow library call.
pub const fn has_fma<S: Simd>() -> bool {
    cfg!(target_arch = "aarch64") || vector_bytes::<S>() > 16
}

/// Whether a shuffle that is chosen at run time takes few instructions, as it does on the same levels.
pub const fn has_shuffles<S: Simd>() -> bool {
    has_fma::<S>()
}

/// Whether one instruction loads or stores part of a vector of elements of this width.
pub const fn has_masks<S: Simd>(width: usize) -> bool {
    cfg!(target_arch = "x86_64") && (vector_bytes::<S>() == 64 || vector_bytes::<S>() == 32 && width >= 4)
}
