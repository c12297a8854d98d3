//! xt's backend for NVIDIA GPUs.
//!
//! It builds with no toolkit, and finds the driver, NVRTC and cuBLAS when [`cuda`] is first called. Kernels are
//! compiled as they are needed, and run in order on one stream for each GPU. The host waits only to read a result.
//! These environment variables are read once:
//!
//! - `XT_CUDA_CACHE`: the folder for compiled kernels, or empty for none. By default it is `xt/cuda` in the user's cache.
//! - `XT_CUDA_CUBLAS=0`: multiply matrices with xt's own kernel, as when cuBLAS is absent.
//! - `XT_CUDA_INDEX=64`: index with 64 bits at every size, as for tensors of over 2^30 elements.

mod arguments;
mod axis;
mod backend;
mod compiler;
mod copy;
mod cublas;
#[cfg(feature = "cust")]
pub mod cust;
mod driver;
mod faults;
mod fused;
mod gpu;
mod indexed;
mod kernel;
mod matmul;
mod sort;
mod task;
mod tiling;

use xt_core::{Device, Result};

pub use self::cublas::{MatmulPrecision, set_matmul_precision};

/// The GPU with this index, as CUDA numbers them.
///
/// ```
/// match xt_cuda::cuda(0) {
///     Ok(gpu) => assert!(gpu.make().ones([2, 3])?.is_gpu()),
///     Err(error) => println!("staying on the CPU: {error}"),
/// }
/// # Ok::<(), xt_core::Error>(())
/// ```
///
/// # Errors
/// If there is no such GPU, or the driver or NVRTC is missing or too old. The error says what to install.
#[doc(alias("gpu", "GPU"))]
pub fn cuda(index: u32) -> Result<Device> {
    gpu::open(index).map(|gpu| Device::new(&gpu.backend))
}

/// How many GPUs the driver shows, which is 0 if there is no driver.
#[doc(alias("device_count", "is_available"))]
pub fn gpu_count() -> u32 {
    driver::device_count().unwrap_or(0)
}
