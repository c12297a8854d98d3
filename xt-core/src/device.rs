//! Where tensors live.

use std::fmt;
use std::hash::{Hash, Hasher};

use crate::backend::{Backend, Hardware};

/// A handle to the backend that holds a tensor and computes with it.
#[derive(Clone, Copy)]
pub struct Device(&'static dyn Backend);

impl Device {
    /// The device of a backend.
    pub const fn new(backend: &'static dyn Backend) -> Self {
        Self(backend)
    }

    /// Which piece of hardware this is.
    #[inline]
    pub fn hardware(self) -> Hardware {
        self.0.hardware()
    }

    /// Whether this is the host.
    #[inline]
    pub fn is_cpu(self) -> bool {
        self.hardware() == Hardware::Cpu
    }

    /// Whether this is a GPU.
    pub fn is_gpu(self) -> bool {
        !self.is_cpu()
    }

    /// XTensor's number for this device: 0 for the CPU, and from 1000 for GPUs.
    #[doc(alias("DEV_CPU", "DEV_GPU_0"))]
    pub fn code(self) -> u32 {
        match self.hardware() {
            Hardware::Cpu => 0,
            Hardware::Gpu(index) => 1000 + index,
        }
    }

    /// The kernels behind the handle, for a backend that builds on another.
    #[inline]
    pub fn backend(self) -> &'static dyn Backend {
        self.0
    }
}

impl PartialEq for Device {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0) || self.hardware() == other.hardware()
    }
}

impl Eq for Device {}

impl Hash for Device {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.hardware().hash(state);
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.hardware() {
            Hardware::Cpu => write!(f, "cpu"),
            Hardware::Gpu(index) => write!(f, "gpu:{index}"),
        }
    }
}

impl fmt::Debug for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
