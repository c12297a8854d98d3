//! One operation's turn on a GPU.

use std::sync::{MutexGuard, PoisonError};

use smallvec::SmallVec;
use xt_core::backend::{Buffer, Operand, Source, out_of_memory};
use xt_core::{DType, ErrorKind, Result};

use crate::arguments::{Arguments, Data, Input};
use crate::driver::{Address, Current, Grid};
use crate::faults::{Check, Suspects};
use crate::gpu::{Gpu, Memory, State};
use crate::kernel::{Code, MAX_PARAMETER_WORDS};

/// Puts one operation's kernels on the stream.
///
/// Whoever starts a task vouches for its operands, as the backend's traits require, and the code that launches
/// kernels through it keeps them within those operands and the task's own scratch memory.
pub struct Task {
    pub gpu: &'static Gpu,
    pub name: &'static str,
    pub state: MutexGuard<'static, State>,
    pub current: Current<'static>,
    outputs: SmallVec<Address, 2>,
    scratch: SmallVec<Address, 4>,
    suspects: Suspects,
}

impl Task {
    /// Runs an operation, and passes the checks of all that it reads on to all that it writes.
    ///
    /// # Safety
    /// Operands and outputs must suit the operation, as the backend's traits describe.
    pub unsafe fn run(
        gpu: &'static Gpu,
        name: &'static str,
        outputs: &mut [Buffer],
        work: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (state, current) = (gpu.state.lock().unwrap_or_else(PoisonError::into_inner), gpu.context.enter()?);
        let (scratch, suspects) = (SmallVec::new(), Suspects::default());
        let mut task = Self { gpu, name, state, current, outputs: SmallVec::new(), scratch, suspects };
        for output in outputs.iter().map(Memory::of) {
            task.outputs.push(output.address);
            task.suspects.include(&output.suspects)?;
        }
        work(&mut task)?;
        outputs.iter_mut().for_each(|output| Memory::of_mut(output).suspects = task.suspects.clone());
        Ok(())
    }

    pub fn outputs(&self) -> &[Address] {
        &self.outputs
    }

    /// Finds an operand's elements.
    pub fn input(&mut self, operand: &Operand<'_>) -> Result<Input> {
        let Operand { source, dtype, layout } = *operand;
        let skip = |address: Address, elements: usize| Data::At(address + (elements * dtype.size()) as Address);
        let data = match source {
            Source::Output(index) => skip(self.outputs[index], layout.offset),
            Source::Buffer(buffer @ Buffer::Device(_), base) => {
                let memory = Memory::of(buffer);
                self.suspects.include(&memory.suspects)?;
                skip(memory.address, base + layout.offset)
            }
            Source::Buffer(buffer, base) => {
                let (start, (lowest, len)) = (buffer.host().expect("it is the host's"), layout.extent());
                // SAFETY: the layout lies within the buffer.
                let bytes = unsafe {
                    std::slice::from_raw_parts(start.add((base + lowest) * dtype.size()), len * dtype.size())
                };
                if len == 1 {
                    Data::Constant(u64::from_le_bytes(std::array::from_fn(|at| bytes.get(at).copied().unwrap_or(0))))
                } else {
                    skip(self.uploaded(bytes)?, layout.offset - lowest)
                }
            }
        };
        Ok(Input { data, dtype, layout: layout.clone() })
    }

    /// The address of an input's first element. A constant is put in memory.
    pub fn address(&mut self, input: &Input) -> Result<Address> {
        match input.data {
            Data::At(first) => Ok(first),
            Data::Constant(bits) => self.uploaded(&[bits]),
        }
    }

    /// Room for elements, until the task's kernels are done.
    pub fn scratch(&mut self, dtype: DType, len: usize) -> Result<Address> {
        let address =
            self.current.allocate(len.saturating_mul(dtype.size())).map_err(|failure| match failure.kind() {
                ErrorKind::Size => out_of_memory(self.name, dtype, len),
                _ => failure,
            })?;
        self.scratch.push(address);
        Ok(address)
    }

    fn uploaded<T: Copy>(&mut self, items: &[T]) -> Result<Address> {
        let address = self.scratch(DType::UInt8, size_of_val(items))?;
        // SAFETY: it has room.
        unsafe { self.current.upload(items, address) }.map(|()| address)
    }

    /// A `Fault` for a kernel to raise, which spoils the task's results.
    pub fn check(&mut self, check: Check) -> Result<Address> {
        self.state.checks.start(&self.current, check, &mut self.suspects)
    }

    /// Waits for the checks so far, and returns the first fault.
    pub fn settle(&mut self) -> Result<()> {
        self.state.checks.settle(&self.current, &self.suspects)
    }

    /// Starts a kernel, which is compiled if it is new.
    pub fn launch(&mut self, code: &impl Code, arguments: &Arguments, grid: Grid) -> Result<()> {
        let key = code.key(arguments);
        let function = match self.state.functions.get(&key[..]) {
            Some(function) => *function,
            None => {
                let image = self.gpu.compiler.image(&code.source(arguments))?;
                // SAFETY: the image is NVRTC's.
                let function = unsafe { self.current.load(&image, c"kernel")? };
                *self.state.functions.entry(key[..].into()).or_insert(function)
            }
        };
        let words = &arguments.words[..];
        let spilled = if words.len() > MAX_PARAMETER_WORDS { Some([self.uploaded(words)?]) } else { None };
        // SAFETY: the source asserts the size of its parameter, and the rest is the task's contract.
        unsafe { self.current.launch(function, grid, spilled.as_ref().map_or(words, |address| address)) }
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        for &address in &self.scratch {
            // SAFETY: its kernels are on the stream. A failure is the whole context's, and shows again.
            let _ = unsafe { self.current.free(address) };
        }
    }
}
