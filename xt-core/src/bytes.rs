//! Tensors as bytes, in row-major order and the host's byte order, for the crates that read and write files.

use std::sync::{Mutex, PoisonError};

use crate::backend::{Buffer, out_of_memory};
use crate::layout::{Layout, Span};
use crate::scope::lock;
use crate::shape::{Dims, check_size, count};
use crate::{DType, Data, Device, Result, Tensor};

/// The most bytes that are copied at a time, and that one thread fills at a time.
const PIECE: usize = 8 << 20;

/// The bytes in a tensor's elements.
///
/// # Errors
/// If no tensor can have that shape.
pub fn byte_count(operation: &'static str, dtype: DType, shape: &[usize]) -> Result<usize> {
    check_size(operation, shape, dtype).map(|()| count(shape) * dtype.size())
}

/// A tensor whose bytes `fill` writes, all of them, straight into its memory if the device is the CPU.
///
/// For `bool`, any byte but 0 is true.
///
/// # Errors
/// If the shape is too large, there is no room, or `fill` fails.
pub fn fill(
    operation: &'static str,
    device: Device,
    dtype: DType,
    shape: &[usize],
    fill: impl FnOnce(&mut [u8]) -> Result<()>,
) -> Result<Tensor> {
    let (size, len) = (byte_count(operation, dtype, shape)?, count(shape));
    let buffer = device.backend().allocate_on_host(dtype, len).map(Buffer::Host);
    let mut buffer = buffer.ok_or_else(|| out_of_memory(operation, dtype, len))?;
    // SAFETY: the buffer is new, and holds that many initialised bytes.
    let bytes = unsafe { std::slice::from_raw_parts_mut(buffer.host_mut().expect("it is the host's own"), size) };
    fill(bytes)?;
    if dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
    }
    Data { buffer, dtype, len, layout: Layout::contiguous(Dims::from(shape)) }.into_tensor(device)
}

/// As [`fill`], in pieces of whole elements that the CPU's threads fill side by side, each given its position in bytes.
///
/// # Errors
/// As for `fill`.
pub fn fill_pieces(
    operation: &'static str,
    device: Device,
    dtype: DType,
    shape: &[usize],
    fill_piece: impl Fn(usize, &mut [u8]) -> Result<()> + Sync,
) -> Result<Tensor> {
    fill(operation, device, dtype, shape, |bytes| {
        if bytes.len() <= PIECE || !device.is_cpu() {
            return fill_piece(0, bytes);
        }
        let pieces: Vec<_> = bytes.chunks_mut(PIECE).map(|piece| Mutex::new((piece, Ok(())))).collect();
        device.backend().side_by_side(pieces.len(), &|at| {
            let (piece, outcome) = &mut *lock(&pieces[at]);
            *outcome = fill_piece(at * PIECE, piece);
        });
        pieces.into_iter().try_for_each(|piece| piece.into_inner().unwrap_or_else(PoisonError::into_inner).1)
    })
}

/// Hands a tensor's bytes to `take`: in place if it is contiguous on the CPU, else as copies of a few megabytes each.
///
/// # Errors
/// If the tensor has hidden axes or cannot be computed, or `take` fails.
pub fn drain(operation: &'static str, tensor: &Tensor, take: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
    tensor.check_unbatched(operation)?;
    tensor.value.cell.read(operation)?;
    let (tensor, size) = (tensor.detach(), tensor.numel() * tensor.dtype().size());
    if size <= PIECE || tensor.is_cpu() && tensor.is_contiguous() {
        return if tensor.is_cpu() {
            take(tensor.contiguous()?.host_bytes(operation)?)
        } else {
            take(&tensor.read_bytes(operation)?)
        };
    }
    let (axis, &rows) = tensor.shape().iter().enumerate().find(|(_, size)| **size > 1).expect("it has many elements");
    let step = (PIECE / (size / rows)).max(1);
    (0..rows)
        .step_by(step)
        .try_for_each(|row| drain(operation, &tensor.slice_axis(axis, Span::new(row, step.min(rows - row)))?, take))
}
