//! Choosing the instruction set at run time, and hints to the compiler and the processor.

mod level;
mod target;

pub use self::level::*;
pub use self::target::*;

/// Keeps the compiler from rewriting the loop that calls this. It costs no instruction.
#[inline(always)]
pub fn keep_loop() {
    std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
}

/// The same number, of which the compiler then knows nothing. Unlike `black_box`, it costs no instruction.
#[inline(always)]
pub fn opaque(value: isize) -> isize {
    #[cfg(target_arch = "x86_64")]
    let value = {
        let hidden;
        // SAFETY: there is no instruction.
        unsafe {
            std::arch::asm!("/* {} */", inlateout(reg) value => hidden, options(pure, nomem, nostack, preserves_flags))
        };
        hidden
    };
    value
}

/// How many bytes ahead a stream is prefetched.
pub const AHEAD: usize = 3072;

/// Asks for the cache line at an address, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Asks for the cache lines of some bytes, which need not be valid.
#[inline(always)]
pub fn prefetch_run<T>(start: *const T, bytes: usize) {
    let mut at = 0;
    while at < bytes {
        prefetch(start.wrapping_byte_add(at));
        at += 64;
        keep_loop();
    }
}
