//! Into and out of the packed form.

use xt_core::{Result, Tensor, concatenate, ensure, error, ix};

use crate::rows::{indices, lengths_of, pick, starts};
use crate::schedule::{Lengths, Schedule};
use crate::{PackedSequence, SequenceLayout};

/// Packs sequences of the shapes `[length, ..]`, which come longest first. Their dtypes promote.
///
/// ```
/// assert_eq!(xt::pack_sequence([xt::tensor![1, 2], xt::tensor![3]])?.data(), &xt::tensor![1, 3, 2]);
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If there is none, one is empty or of rank 0, their other axes differ, or a length exceeds the one before.
pub fn pack_sequence(sequences: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<PackedSequence> {
    let sequences = Vec::from_iter(sequences);
    pack_list(&Vec::from_iter(sequences.iter().map(AsRef::as_ref)), Lengths::Descending)
}

/// As [`pack_sequence`], for lengths in any order. Equal lengths keep theirs.
///
/// ```
/// let packed = xt::pack_sequence_unsorted([xt::tensor![1], xt::tensor![2, 3]])?;
/// assert_eq!((packed.data(), packed.sorted_indices()), (&xt::tensor![2, 1, 3], &[1, 0][..]));
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If there is no sequence, one is empty or of rank 0, or their other axes differ.
#[doc(alias = "enforce_sorted")]
pub fn pack_sequence_unsorted(sequences: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<PackedSequence> {
    let sequences = Vec::from_iter(sequences);
    pack_list(&Vec::from_iter(sequences.iter().map(AsRef::as_ref)), Lengths::Any)
}

fn pack_list(sequences: &[&Tensor], promise: Lengths) -> Result<PackedSequence> {
    let name = "pack_sequence";
    let schedule = Schedule::of_lengths(name, &lengths_of(name, sequences)?, promise)?;
    let rows = concatenate(sequences, 0).map_err(|error| error.within(name))?;
    let starts = Vec::from_iter(starts(&schedule.lengths));
    let data = pick(name, &rows, schedule.rows, |list| schedule.list_rows(list, |at, step| starts[at] + step))?;
    PackedSequence::checked(name, data, schedule.into())
}

/// Packs the first `lengths[i]` steps of each sequence in a padded batch. The longest come first.
///
/// ```
/// use xt::{SequenceLayout, pack_padded_sequence};
/// let padded = xt::tensor![[1, 2, 3], [4, 0, 0]];
/// let packed = pack_padded_sequence(&padded, &[3, 1], SequenceLayout::BatchFirst)?;
/// assert_eq!(packed.data().to_vec::<i64>()?, [1, 4, 2, 3]);
/// assert_eq!(packed.batch_sizes(), [2, 1, 1]);
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If the rank is less than 2, there is not one length for each sequence, or a length is 0, past the padded size or
/// greater than the one before.
#[doc(alias = "pack_pad_sequence")]
pub fn pack_padded_sequence(padded: &Tensor, lengths: &[usize], layout: SequenceLayout) -> Result<PackedSequence> {
    pack_padded(padded, lengths, layout, Lengths::Descending)
}

/// As [`pack_padded_sequence`], for lengths in any order. Equal lengths keep theirs.
///
/// ```
/// let padded = xt::tensor![[1, 0], [2, 3]];
/// let packed = xt::pack_padded_sequence_unsorted(&padded, &[1, 2], xt::SequenceLayout::BatchFirst)?;
/// assert_eq!(packed.data(), &xt::tensor![2, 1, 3]);
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If the rank is less than 2, there is not one length for each sequence, or a length is 0 or past the padded size.
#[doc(alias = "enforce_sorted")]
pub fn pack_padded_sequence_unsorted(
    padded: &Tensor,
    lengths: &[usize],
    layout: SequenceLayout,
) -> Result<PackedSequence> {
    pack_padded(padded, lengths, layout, Lengths::Any)
}

fn pack_padded(padded: &Tensor, lengths: &[usize], layout: SequenceLayout, promise: Lengths) -> Result<PackedSequence> {
    let (name, shape) = ("pack_padded_sequence", padded.shape());
    ensure!(shape.len() >= 2, Shape, name, "needs a time axis and a batch axis, but the shape is {shape:?}");
    let ([steps, batch], given) = (layout.arranged(shape[0], shape[1]), lengths.len());
    ensure!(given == batch, Shape, name, "got {given} lengths, but {shape:?} as {layout:?} has {batch} sequences");
    if let Some((at, length)) = lengths.iter().enumerate().find(|(_, length)| **length > steps) {
        return Err(error!(Argument, name, "sequence {at} has the length {length}, past the padded size {steps}"));
    }
    let schedule = Schedule::of_lengths(name, lengths, promise)?;
    // An index for each axis reads any layout in place, where merging the axes could copy the padding too.
    let along = |axis: usize| {
        let position = |sequence, step| layout.arranged(step, sequence)[axis];
        indices(name, padded, schedule.rows, |list| schedule.list_rows(list, position))
    };
    let data = padded.index(ix![along(0)?, along(1)?]).map_err(|error| error.within(name))?;
    PackedSequence::checked(name, data, schedule.into())
}

/// The sequences of a packed batch, in their original order.
///
/// ```
/// let packed = xt::pack_sequence_unsorted([xt::tensor![1], xt::tensor![2, 3]])?;
/// assert_eq!(xt::unpack_sequence(&packed)?, [xt::tensor![1], xt::tensor![2, 3]]);
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If there is no room.
pub fn unpack_sequence(packed: &PackedSequence) -> Result<Vec<Tensor>> {
    let schedule = &packed.schedule;
    let rows = pick("unpack_sequence", packed.data(), schedule.rows, |list| {
        for (sequence, &length) in schedule.lengths.iter().enumerate() {
            list.extend((0..length).map(|step| schedule.row(sequence, step) as i64));
        }
    })?;
    rows.split(&schedule.lengths, 0)
}
