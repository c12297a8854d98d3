//! Reads and writes tensors as NumPy's `.npy` and `.npz` files and as `.safetensors` files.
//!
//! The crate `xt` has all this as `xt::io`, with short functions that load onto the CPU.
//!
//! ```
//! use xt_io::TensorFile;
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("layer.safetensors");
//!
//! let layer = (xt::ones([2, 3]), xt::zeros([3]));
//! xt_io::save(&path, &layer)?;
//! assert_eq!(TensorFile::open(&path, xt::cpu())?.read_like(&layer)?, layer);
//! # Ok::<(), xt::Error>(())
//! ```

mod atomic;
mod elements;
mod failure;
mod file;
mod formats;
mod limits;
mod names;
mod positioned;
mod save;
#[cfg(feature = "serde")]
pub mod serde;

pub use self::atomic::Durability;
pub use self::elements::TensorInfo;
pub use self::file::TensorFile;
pub use self::formats::Format;
pub use self::formats::npz::Compression;
pub use self::limits::Limits;
pub use self::save::{SaveOptions, save, save_with};
