//! The open GPUs, and their memory.

use std::any::Any;
use std::sync::{LazyLock, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use xt_core::backend::Buffer;
use xt_core::{Result, error};

use crate::compiler::Compiler;
use crate::cublas::Cublas;
use crate::driver::{self, Address, Context, Function};
use crate::faults::{Checks, Suspects};

/// One GPU. It stays open until the process ends.
pub struct Gpu {
    pub backend: Cuda,
    pub context: Context,
    pub compiler: Compiler,
    /// Held while an operation puts its kernels on the stream, but not while they run.
    pub state: Mutex<State>,
}

pub struct State {
    /// The loaded kernels, by what tells them apart.
    pub functions: FxHashMap<Box<[u8]>, Function>,
    pub checks: Checks,
    /// Made at the first product.
    pub cublas: Option<Cublas>,
}

static GPUS: LazyLock<Vec<OnceLock<Gpu>>> =
    LazyLock::new(|| (0..crate::gpu_count()).map(|_| OnceLock::new()).collect());

/// Opens a GPU, unless it is open.
pub fn open(index: u32) -> Result<&'static Gpu> {
    static OPENING: Mutex<()> = Mutex::new(());
    let count = driver::device_count()?;
    let advice = "check `nvidia-smi` and CUDA_VISIBLE_DEVICES";
    let missing = || error!(Device, "cuda", "there is no gpu:{index}, since the driver shows {count} GPUs; {advice}");
    let place = GPUS.get(index as usize).ok_or_else(missing)?;
    let _alone = OPENING.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(gpu) = place.get() {
        return Ok(gpu);
    }
    let compiler = Compiler::new(Context::architecture(index)?)?;
    let context = Context::new(index)?;
    let state = State { functions: FxHashMap::default(), checks: Checks::new(&context.enter()?)?, cublas: None };
    Ok(place.get_or_init(|| Gpu { backend: Cuda(index), context, compiler, state: Mutex::new(state) }))
}

/// The backend of the open GPU with this index.
pub struct Cuda(pub u32);

impl Cuda {
    pub fn gpu(&self) -> &'static Gpu {
        GPUS[self.0 as usize].get().expect("only an open GPU has a backend")
    }
}

/// The memory under a tensor.
pub struct Memory {
    pub gpu: &'static Gpu,
    /// A multiple of 16.
    pub address: Address,
    /// The checks that must pass for the contents to mean anything.
    pub suspects: Suspects,
    /// What frees it, if it is not from the pool.
    pub owner: Option<Box<dyn Any + Send + Sync>>,
}

impl Memory {
    pub fn new(gpu: &'static Gpu, bytes: usize) -> Result<Self> {
        let address = gpu.context.enter()?.allocate(bytes)?;
        Ok(Self { gpu, address, suspects: Suspects::default(), owner: None })
    }

    pub fn of(buffer: &Buffer) -> &Self {
        let Buffer::Device(memory) = buffer else { unreachable!("the buffer is on a GPU") };
        memory.downcast_ref().expect("the buffer is this backend's")
    }

    pub fn of_mut(buffer: &mut Buffer) -> &mut Self {
        let Buffer::Device(memory) = buffer else { unreachable!("the buffer is on a GPU") };
        memory.downcast_mut().expect("the buffer is this backend's")
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        // A failure here is the whole context's, which the next operation reports.
        let _ = self.gpu.context.enter().and_then(|current| match self.owner.take() {
            Some(owner) => current.wait().map(|()| drop(owner)),
            // SAFETY: it is from the pool, and every kernel that uses it is on the stream already.
            None => unsafe { current.free(self.address) },
        });
    }
}
