//! Saving a tensor or a tree of them.

use std::collections::BTreeMap;
use std::path::Path;

use xt_core::{Result, Tree, ensure, error};

use crate::atomic::Durability;
use crate::failure::{Context, SAVE};
use crate::formats::npz::Compression;
use crate::formats::{Format, npy, npz, safetensors};
use crate::names::{Named, UNNAMED, listed, named};

/// The options of [`save_with`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SaveOptions {
    /// The format, if the path's extension is not to decide it.
    pub format: Option<Format>,
    /// For `.npz` only.
    pub compression: Compression,
    /// Text to keep beside the tensors, for `.safetensors` only.
    pub metadata: BTreeMap<String, String>,
    /// What the save survives.
    pub durability: Durability,
}

/// Saves a tensor, or a [`Tree`] of them by name, as the `.npy`, `.npz` or `.safetensors` file that the extension says.
///
/// A tensor's name is its path in the tree, such as `layers.0.weight`, and that of a lone one is `arr_0`. Rust numbers
/// in the tree are not saved. A save that fails or is killed leaves the old file whole.
///
/// ```
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("x.npy");
/// xt::io::save(&path, &xt::tensor![1, 2, 3])?;
/// assert_eq!(xt::io::load(&path)?, xt::tensor![1, 2, 3]);
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If the format cannot hold a dtype, a name or so many tensors, two names are equal, a tensor has hidden axes, or the
/// file cannot be written.
#[doc(alias("savez", "save_file"))]
pub fn save(path: impl AsRef<Path>, tree: &(impl Tree + ?Sized)) -> Result<()> {
    save_with(path, tree, &SaveOptions::default())
}

/// As [`save`], with options.
///
/// ```
/// use xt::io::{Compression, SaveOptions};
/// # let folder = tempfile::tempdir().unwrap();
/// # let path = folder.path().join("x.npz");
/// let options = SaveOptions { compression: Compression::Deflated, ..Default::default() };
/// xt::io::save_with(&path, &xt::zeros([100, 100]), &options)?;
/// # assert!(path.metadata().unwrap().len() < 1000);
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// As for `save`, or if the format does not have an option.
pub fn save_with(path: impl AsRef<Path>, tree: &(impl Tree + ?Sized), options: &SaveOptions) -> Result<()> {
    let path = path.as_ref();
    named(SAVE, tree).and_then(|tensors| save_named(path, &tensors, options)).in_file(SAVE, path)
}

fn save_named(path: &Path, tensors: &[Named<'_>], options: &SaveOptions) -> Result<()> {
    let SaveOptions { format, compression, metadata, durability } = options;
    let unknown = || error!(Argument, SAVE, "the extension must be .npy, .npz or .safetensors, or the format be given");
    let format = format.or_else(|| Format::of_path(path)).ok_or_else(unknown)?;
    ensure!(*compression == Compression::Stored || format == Format::Npz, Argument, SAVE, "only .npz is compressed");
    ensure!(metadata.is_empty() || format == Format::Safetensors, Argument, SAVE, "only .safetensors has metadata");
    crate::atomic::replace(path, *durability, |sink| match (format, tensors) {
        (Format::Npy, [(name, tensor)]) if name == UNNAMED => npy::write(tensor, sink),
        (Format::Npy, _) => Err(error!(
            Argument,
            SAVE,
            ".npy holds one tensor with no name, and the tree has {}; use .npz or .safetensors",
            listed(tensors.iter().map(|(name, _)| name.as_str()))
        )),
        (Format::Npz, _) => npz::write(tensors, *compression, sink),
        (Format::Safetensors, _) => safetensors::write(tensors, metadata, sink),
    })
}
