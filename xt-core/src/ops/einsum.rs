//! Einstein summation, as a sequence of matrix products.

use std::collections::BTreeMap;

use crate::shape::{Dims, count, joined};
use crate::{DType, Result, Tensor, ensure, error};

/// An axis's name: a letter's code, or past those a place in the ellipsis, counted from its end.
type Label = usize;
const ELLIPSIS: Label = 128;

/// Sums products over the axes that a specification names, as NumPy does.
///
/// Each operand has a letter for each axis, or `...` for several that broadcast. The letters after `->` are the
/// result's; without it they are those that appear once, in alphabetical order. Operands are multiplied in pairs,
/// the pair with the smallest result first.
///
/// ```
/// let a = xt::tensor![[1, 2], [3, 4]];
/// assert_eq!(xt::einsum("ij,kj->ik", [&a, &a])?, xt::tensor![[5, 11], [11, 25]]);
/// assert_eq!(xt::einsum("ii", [&a])?, xt::scalar(5));
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If the specification is malformed, or does not match the operands' ranks and sizes.
pub fn einsum(spec: &str, operands: impl IntoIterator<Item: AsRef<Tensor>>) -> Result<Tensor> {
    contract(spec, &operands.into_iter().map(|operand| operand.as_ref().clone()).collect::<Vec<_>>())
}

struct Term {
    tensor: Tensor,
    labels: Dims,
}

fn contract(spec: &str, operands: &[Tensor]) -> Result<Tensor> {
    let (inputs, output) = parse(spec, operands)?;
    let sizes = sizes(spec, operands, &inputs)?;
    let dtype = operands.iter().fold(DType::Bool, |dtype, operand| dtype.promote(operand.dtype()));
    let wide = if dtype == DType::Bool { DType::Int64 } else { dtype.widened() };
    let term = |(operand, labels): (&Tensor, Dims)| {
        Term { tensor: operand.to_dtype(dtype)?.to_dtype(wide)?, labels }.simplified(&sizes)
    };
    let mut terms = operands.iter().zip(inputs).map(term).collect::<Result<Vec<_>>>()?;
    while terms.len() > 1 {
        let is_needed = |label: &Label, pair: [usize; 2]| {
            output.contains(label)
                || terms.iter().enumerate().any(|(at, term)| !pair.contains(&at) && term.labels.contains(label))
        };
        let kept = |pair: [usize; 2]| -> Dims {
            let is_used = |label: &Label| pair.iter().any(|&at| terms[at].labels.contains(label));
            sizes.keys().copied().filter(|label| is_used(label) && is_needed(label, pair)).collect()
        };
        let pairs = (0..terms.len()).flat_map(|second| (0..second).map(move |first| [first, second]));
        let size = |pair: &[usize; 2]| kept(*pair).iter().fold(1usize, |size, label| size.saturating_mul(sizes[label]));
        let pair = pairs.min_by_key(size).expect("there are two terms");
        let (kept, second) = (kept(pair), terms.remove(pair[1]));
        terms[pair[0]] = terms[pair[0]].times(&second, &kept, &sizes)?;
    }
    terms[0].summed(|label| output.contains(label))?.arranged(&output)?.to_dtype(dtype)
}

/// The labels of each operand and of the result.
fn parse(spec: &str, operands: &[Tensor]) -> Result<(Vec<Dims>, Dims)> {
    let compact: String = spec.chars().filter(|&letter| letter != ' ').collect();
    let (inputs, output) =
        compact.split_once("->").map_or((&compact[..], None), |(inputs, output)| (inputs, Some(output)));
    let (named, given) = (inputs.split(',').count(), operands.len());
    ensure!(named == given, Argument, "einsum", "{spec:?} names {named} operands, but there are {given}");
    ensure!(given <= 64, Size, "einsum", "{given} operands are past the limit of 64");
    let labels = |term: &str, spare: &dyn Fn(usize) -> usize| -> Result<Dims> {
        let (before, after) = term.split_once("...").unwrap_or((term, ""));
        if let Some(stray) = before.chars().chain(after.chars()).find(|letter| !letter.is_ascii_alphabetic()) {
            return Err(error!(Argument, "einsum", "{spec:?} has {stray:?} where a letter should be"));
        }
        let spread = if term.contains("...") { spare(before.len() + after.len()) } else { 0 };
        let ellipsis = (0..spread).rev().map(|place| ELLIPSIS + place);
        Ok(before.bytes().map(Label::from).chain(ellipsis).chain(after.bytes().map(Label::from)).collect())
    };
    let input = |(term, operand): (&str, &Tensor)| {
        let (own, shape) = (labels(term, &|letters| operand.ndim().saturating_sub(letters))?, operand.shape());
        ensure!(own.len() == shape.len(), Shape, "einsum", "{term:?} in {spec:?} does not match the shape {shape:?}");
        Ok(own)
    };
    let inputs = inputs.split(',').zip(operands).map(input).collect::<Result<Vec<Dims>>>()?;
    let uses = |label: Label| inputs.iter().flatten().filter(|&&used| used == label).count();
    let spread = (ELLIPSIS..).take_while(|&label| uses(label) > 0).count();
    let Some(output) = output else {
        let ellipsis = (0..spread).rev().map(|place| ELLIPSIS + place);
        let output = ellipsis.chain((0..ELLIPSIS).filter(|&label| uses(label) == 1)).collect();
        return Ok((inputs, output));
    };
    ensure!(
        spread == 0 || output.contains("..."),
        Argument,
        "einsum",
        "the result of {spec:?} lacks the operands' `...`"
    );
    let output = labels(output, &|_| spread)?;
    for (at, &label) in output.iter().enumerate() {
        let letter = char::from(label as u8);
        ensure!(uses(label) > 0, Argument, "einsum", "the result of {spec:?} has {letter:?}, which no operand has");
        ensure!(!output[..at].contains(&label), Argument, "einsum", "the result of {spec:?} repeats {letter:?}");
    }
    Ok((inputs, output))
}

/// The size of each label. Between operands a size of 1 broadcasts.
fn sizes(spec: &str, operands: &[Tensor], inputs: &[Dims]) -> Result<BTreeMap<Label, usize>> {
    let mut sizes = BTreeMap::new();
    for (operand, labels) in operands.iter().zip(inputs) {
        for (axis, (&label, &size)) in labels.iter().zip(operand.shape()).enumerate() {
            let known = *sizes.entry(label).or_insert(size);
            let earlier = labels[..axis].iter().position(|&other| other == label).map(|other| operand.shape()[other]);
            if earlier.map_or(known != size && known != 1 && size != 1, |earlier| earlier != size) {
                let name = if label < ELLIPSIS { char::from(label as u8).to_string() } else { "...".into() };
                let shapes: Vec<_> = operands.iter().map(Tensor::shape).collect();
                return Err(error!(
                    Shape,
                    "einsum", "the sizes of `{name}` differ in {spec:?} on the shapes {shapes:?}"
                ));
            }
            sizes.insert(label, if size == 1 { known } else { size });
        }
    }
    Ok(sizes)
}

impl Term {
    fn axis(&self, label: Label) -> Option<usize> {
        self.labels.iter().position(|&own| own == label)
    }

    /// Takes the diagonal of repeated labels, and drops the axes that only broadcast.
    fn simplified(mut self, sizes: &BTreeMap<Label, usize>) -> Result<Self> {
        while let Some(second) = (0..self.labels.len()).find(|&axis| self.axis(self.labels[axis]) != Some(axis)) {
            let label = self.labels.remove(second);
            let first = self.axis(label).expect("it is repeated");
            self.labels.remove(first);
            self.labels.push(label);
            self.tensor = self.tensor.moveaxis(second, -1)?.moveaxis(first, -1)?.diagonal(0)?;
        }
        let axes = self.labels.iter().copied().zip(self.tensor.shape().iter().copied());
        let (labels, shape): (Dims, Dims) = axes.filter(|(label, size)| sizes[label] == *size).unzip();
        Ok(Self { tensor: self.tensor.reshaped(&shape)?, labels })
    }

    /// Sums over the labels that are not wanted.
    fn summed(&self, is_wanted: impl Fn(&Label) -> bool) -> Result<Self> {
        let axes: Dims = (0..self.labels.len()).filter(|&axis| !is_wanted(&self.labels[axis])).collect();
        let tensor =
            if axes.is_empty() { self.tensor.clone() } else { self.tensor.sum(axes)?.to_dtype(self.tensor.dtype())? };
        Ok(Self { tensor, labels: self.labels.iter().copied().filter(is_wanted).collect() })
    }

    fn arranged(&self, labels: &[Label]) -> Result<Tensor> {
        self.tensor.permuted(labels.iter().filter_map(|&label| self.axis(label)).collect())
    }

    fn times(&self, other: &Self, kept: &[Label], sizes: &BTreeMap<Label, usize>) -> Result<Self> {
        let a = self.summed(|label| kept.contains(label) || other.labels.contains(label))?;
        let b = other.summed(|label| kept.contains(label) || self.labels.contains(label))?;
        let (shared, rows): (Dims, Dims) = a.labels.iter().copied().partition(|label| b.labels.contains(label));
        let (batch, inner): (Dims, Dims) = shared.iter().copied().partition(|label| kept.contains(label));
        let columns: Dims = b.labels.iter().copied().filter(|label| !shared.contains(label)).collect();
        let shape = |labels: &[Label]| labels.iter().map(|label| sizes[label]).collect::<Dims>();
        let matrices = |term: &Self, rows: &[Label], columns: &[Label]| {
            let matrix = [count(&shape(rows)), count(&shape(columns))];
            term.arranged(&joined(&[&batch, rows, columns]))?.into_shape(&joined(&[&shape(&batch), &matrix]))
        };
        let (left, right) = (matrices(&a, &rows, &inner)?, matrices(&b, &inner, &columns)?);
        let product = if inner.is_empty() { crate::mul(left, right) } else { left.matmul(&right) };
        let labels = joined(&[&batch, &rows, &columns]);
        Ok(Self { tensor: product.map_err(|error| error.within("einsum"))?.into_shape(&shape(&labels))?, labels })
    }
}
