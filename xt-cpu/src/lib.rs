//! xt's CPU backend.
//!
//! Each kernel is written once, and runs with the widest instructions that the processor has. Results do not depend
//! on the number of threads. Two environment variables are read at the first operation:
//!
//! - `XT_THREADS`: the number of threads, by default one for each core.
//! - `XT_SIMD`: the widest instructions to use, one of `avx512`, `avx2` and `portable`.

mod arg_reduce;
mod array;
mod copy;
#[cfg(feature = "distributions")]
mod distributions;
mod fold;
mod fused;
mod input;
mod kernels;
mod lane;
mod loops;
mod math;
mod matmul;
mod moving;
mod pool;
mod reader;
mod runs;
mod scan;
mod simd;
mod sort;
mod threads;
mod unit;

use xt_core::{Device, Result, Tensor};

pub use self::array::{ArrayExt, ArrayOperand};
#[cfg(feature = "distributions")]
pub use self::distributions::{Sample, rand_distr};
pub use self::pool::{POOL_BYTE_LIMIT, empty_pool, pooled_bytes};
pub use self::simd::simd_level;
pub use self::threads::thread_count;

/// The host's processor and memory.
pub fn cpu() -> Device {
    static CPU: kernels::Cpu = kernels::Cpu;
    Device::new(&CPU)
}

/// Copies tensors to the host.
pub trait ToCpu {
    /// A copy on the CPU, or the tensor itself if it is there. Gradients flow back through it.
    ///
    /// # Errors
    /// If the tensor's device fails.
    #[doc(alias = "CPU")]
    fn cpu(&self) -> Result<Tensor>;
}

impl ToCpu for Tensor {
    fn cpu(&self) -> Result<Tensor> {
        self.to_device(cpu())
    }
}
