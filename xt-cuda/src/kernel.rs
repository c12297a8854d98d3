//! A kernel's source, and the key by which it is found without writing that out.

use std::hash::{Hash, Hasher};

use smallvec::SmallVec;

use crate::arguments::{Arguments, Type};
use crate::driver::Grid;

/// `BLOCK` in `memory.cuh`.
pub const BLOCK: usize = 256;

/// The words in the 4 KiB that a kernel's parameters may take. More go by way of memory.
pub const MAX_PARAMETER_WORDS: usize = 512;

impl Grid {
    /// At least this many threads, in whole warps.
    pub fn of_threads(count: usize) -> Self {
        Self { blocks: count.div_ceil(BLOCK), layers: 1, threads: count.next_multiple_of(32).min(BLOCK) }
    }

    /// Full blocks.
    pub fn of_blocks(blocks: usize) -> Self {
        Self { blocks, layers: 1, threads: BLOCK }
    }
}

/// CUDA C that declares `Kernel`: a struct of arguments, with a method `run`.
pub trait Code: Hash {
    fn declare(&self, types: &[Type]) -> String;

    /// The whole program, whose entry is called `kernel`.
    fn source(&self, arguments: &Arguments) -> String {
        let words = arguments.words.len();
        let (parameter, call) = if words > MAX_PARAMETER_WORDS {
            ("const Kernel* __restrict__ fields", "fields->run()")
        } else {
            ("const __grid_constant__ Kernel fields", "fields.run()")
        };
        format!(
            "{}\nstatic_assert(sizeof(Kernel) == 8 * {words}, \"the host fills every field\");\n\
             extern \"C\" __global__ void __launch_bounds__(BLOCK) kernel({parameter}) {{ {call}; }}\n",
            self.declare(&arguments.types)
        )
    }

    /// Bytes that differ whenever the source does.
    fn key(&self, arguments: &Arguments) -> SmallVec<u8, 512> {
        let mut key = Key(SmallVec::new());
        (std::any::type_name::<Self>(), self, &arguments.types[..]).hash(&mut key);
        key.0
    }
}

/// A hasher that keeps all that it is given, so that keys never collide.
struct Key(SmallVec<u8, 512>);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

/// A struct in `kernels/`: its header, and its name.
#[derive(Hash)]
pub struct Template(pub &'static str, pub &'static str);

impl Code for Template {
    fn declare(&self, types: &[Type]) -> String {
        let (Self(header, name), types) = (self, Vec::from_iter(types.iter().map(Type::to_string)).join(", "));
        let arguments = if types.is_empty() { types } else { format!("<{types}>") };
        format!("#include \"{header}.cuh\"\nusing Kernel = {name}{arguments};")
    }
}
