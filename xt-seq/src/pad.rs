//! Into the padded form.

use xt_core::layout::Span;
use xt_core::op::{Assembly, Op};
use xt_core::{DType, IntoAxis, Result, Scalar, Tensor, concatenate, ensure, ix, primitive};

use crate::PackedSequence;
use crate::rows::{lengths_of, pick};

/// The order of a padded batch's first two axes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SequenceLayout {
    /// `[steps, batch, ..]`.
    #[default]
    TimeFirst,
    /// `[batch, steps, ..]`.
    #[doc(alias = "batch_first")]
    BatchFirst,
}

impl SequenceLayout {
    /// Puts a time and a batch coordinate in this order, or takes them out of it.
    pub(crate) fn arranged<T>(self, time: T, batch: T) -> [T; 2] {
        if self == Self::TimeFirst { [time, batch] } else { [batch, time] }
    }
}

/// How sequences are padded. The default is time first, with zeros, to the longest length.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Padding {
    /// The order of the result's first two axes.
    pub layout: SequenceLayout,
    /// What follows the end of a sequence. It is cast to the dtype.
    #[doc(alias = "padding_value")]
    pub value: Scalar,
    /// The size of the time axis, if not the longest length.
    pub total_length: Option<usize>,
}

impl Padding {
    /// `[longest, batch, ..]`, with zeros.
    pub const TIME_FIRST: Self = Self { layout: SequenceLayout::TimeFirst, value: Scalar::Int(0), total_length: None };
    /// `[batch, longest, ..]`, with zeros.
    pub const BATCH_FIRST: Self = Self { layout: SequenceLayout::BatchFirst, ..Self::TIME_FIRST };

    /// Sets the value.
    #[must_use]
    pub fn value(self, value: impl Into<Scalar>) -> Self {
        Self { value: value.into(), ..self }
    }

    /// Sets the size of the time axis.
    #[must_use]
    pub fn total_length(self, steps: usize) -> Self {
        Self { total_length: Some(steps), ..self }
    }

    /// One step of padding, in the dtype to which some tensors promote, and the padded shape.
    fn filler(self, name: &'static str, parts: &[&Tensor], lengths: &[usize]) -> Result<(Tensor, Vec<usize>)> {
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let steps = self.total_length.unwrap_or(longest);
        ensure!(steps >= longest, Argument, name, "the total length {steps} is less than the longest, {longest}");
        let dtype = parts.iter().fold(parts[0].dtype(), |dtype, part| dtype.promote(part.dtype()));
        let step_shape = &parts[0].shape()[1..];
        let shape = [&self.layout.arranged(steps, lengths.len()), step_shape].concat();
        let filler = parts[0].device().make().dtype(dtype).full([&[1], step_shape].concat(), self.value);
        // The broadcast refuses a shape that is too large.
        let checked = filler.and_then(|filler| filler.broadcast_to(&shape).map(|_| filler));
        Ok((checked.map_err(|error| error.within(name))?, shape))
    }

    fn unpack(self, packed: &PackedSequence) -> Result<Tensor> {
        let (name, data, lengths) = ("pad_packed_sequence", packed.data(), packed.lengths());
        let (filler, shape) = self.filler(name, &[data], lengths)?;
        let (outer, inner) = (shape[0], shape[1]);
        let padded = || {
            let rows = concatenate([data, &filler], 0)?;
            let position = |a, b| {
                let [step, sequence] = self.layout.arranged(a, b);
                if step < lengths[sequence] { packed.schedule.row(sequence, step) as i64 } else { -1 }
            };
            // Steps of no elements need no positions, however many they are.
            if rows.numel() == 0 {
                return rows.reshape(&shape);
            }
            let list_all =
                |list: &mut Vec<i64>| (0..outer).for_each(|a| list.extend((0..inner).map(|b| position(a, b))));
            pick(name, &rows, outer * inner, list_all)?.reshape(&shape)
        };
        padded().map_err(|error| error.within(name))
    }
}

impl Default for Padding {
    fn default() -> Self {
        Self::TIME_FIRST
    }
}

/// Pads sequences of the shapes `[length, ..]` to one length, and stacks them. Their dtypes promote.
///
/// ```
/// use xt::{Padding, pad_sequence};
/// let padded = pad_sequence([xt::tensor![1], xt::tensor![2, 3]], Padding::BATCH_FIRST.value(-1))?;
/// assert_eq!(padded, xt::tensor![[1, -1], [2, 3]]);
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If there is none, one has rank 0, their other axes differ, the total length is less than the longest, or an
/// integer value does not fit an integer dtype.
pub fn pad_sequence(sequences: impl IntoIterator<Item: AsRef<Tensor>>, padding: Padding) -> Result<Tensor> {
    let sequences = Vec::from_iter(sequences);
    pad_list(&Vec::from_iter(sequences.iter().map(AsRef::as_ref)), padding)
}

fn pad_list(sequences: &[&Tensor], padding: Padding) -> Result<Tensor> {
    let lengths = lengths_of("pad_sequence", sequences)?;
    let (name, layout) = ("pad_sequence", padding.layout);
    let (filler, shape) = padding.filler(name, sequences, &lengths)?;
    let (mut parts, mut spans) =
        (Vec::with_capacity(2 * lengths.len()), Vec::with_capacity(2 * lengths.len() * shape.len()));
    let ([time, _], [steps, _]) = (layout.arranged(0, 1), layout.arranged(shape[0], shape[1]));
    let blank = filler.broadcast_to([&layout.arranged(steps, 1), &shape[2..]].concat())?;
    for (at, (sequence, &len)) in sequences.iter().zip(&lengths).enumerate() {
        let padding = if time == 0 { blank.index(ix![len..])? } else { blank.index(ix![.., len..])? };
        for (part, start) in [(sequence.cast(filler.dtype()).unsqueeze(1 - time)?, 0), (padding, len)] {
            spans.extend(layout.arranged(Span::new(start, part.shape()[time]), Span::new(at, 1)));
            spans.extend(shape[2..].iter().map(|&size| Span::new(0, size)));
            parts.push(part);
        }
    }
    let assembly = Assembly { name, shape: shape.into(), spans };
    // SAFETY: `lengths_of` has checked that all steps have one shape, and the spans cover the result once.
    unsafe { primitive::apply(Op::Assemble(assembly.into()), &Vec::from_iter(&parts)) }
}

/// The padded form of a packed batch, and its lengths, both in the original order.
///
/// ```
/// let packed = xt::pack_sequence_unsorted([xt::tensor![1], xt::tensor![2, 3]])?;
/// let (padded, lengths) = xt::pad_packed_sequence(&packed, xt::Padding::BATCH_FIRST.total_length(3))?;
/// assert_eq!((padded, lengths), (xt::tensor![[1, 0, 0], [2, 3, 0]], vec![1, 2]));
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If the total length is less than the longest, or an integer value does not fit an integer dtype.
pub fn pad_packed_sequence(packed: &PackedSequence, padding: Padding) -> Result<(Tensor, Vec<usize>)> {
    Ok((padding.unpack(packed)?, packed.lengths().to_vec()))
}

/// Which of `steps` steps come before each length. The time axis is inserted at `axis`: for a vector of lengths, 0
/// gives `[steps, batch]` and 1 gives `[batch, steps]`.
///
/// The lengths are a tensor that is not read, so one `jit` plan serves all lengths. Those past `steps` mask nothing.
///
/// ```
/// let mask = xt::sequence_mask(&xt::tensor![1, 2], 3, 1)?;
/// assert_eq!(mask, xt::tensor![[true, false, false], [true, true, false]]);
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If the lengths are not integers, or the axis is out of range.
pub fn sequence_mask(lengths: &Tensor, steps: usize, axis: impl IntoAxis) -> Result<Tensor> {
    let (name, dtype, axis) = ("sequence_mask", lengths.dtype(), axis.into_axis());
    ensure!(dtype.is_integer(), DType, name, "the lengths must be integers, but are {dtype}");
    let mask = || {
        let (lengths, wide) =
            (lengths.unsqueeze(axis)?, if dtype.is_unsigned() { DType::UInt64 } else { DType::Int64 });
        let mut shape = vec![1; lengths.ndim()];
        shape[xt_core::shape::check_axis(name, axis, lengths.shape())?] = steps;
        lengths.device().make().dtype(wide).ndarange(shape)?.less(lengths)
    };
    mask().map_err(|error| error.within(name))
}
