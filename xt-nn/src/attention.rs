//! Scaled dot-product attention.

use std::ops::Range;

use xt_core::shape::broadcast_shapes;
use xt_core::{DType, Index, Keep, Result, Tensor, add, concatenate, ensure, error, ix, select};

/// The scores that are computed at once: on a CPU as many as stay in cache, and on a GPU enough to keep it busy.
const CPU_BLOCK: usize = 256 << 10;
const GPU_BLOCK: usize = 64 << 20;

/// More would take hours to go through. Their scores are asked for whole, which fails at once.
const MAX_BLOCKS: usize = 1 << 22;

/// With fewer queries in a block, arranging the keys for them would take too large a share.
const MIN_QUERIES: usize = 64;

/// The options of [`attention`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Attention<'a> {
    /// Which keys each query sees: true where it does, or floats to add to the scores. It broadcasts to those.
    #[doc(alias = "attn_mask")]
    pub mask: Option<&'a Tensor>,
    /// Whether a query sees no later key. The queries are the last of the keys' positions, as with a key-value cache.
    /// PyTorch takes them to be the first, which differs only if the counts do.
    #[doc(alias = "is_causal")]
    pub causal: bool,
    /// The factor of the scores, by default one over the square root of the last axis's size.
    pub scale: Option<f64>,
}

impl Attention<'_> {
    /// Causal, with no other mask.
    pub const CAUSAL: Self = Self { mask: None, causal: true, scale: None };
}

/// Averages `[.., keys, value]` values for each of `[.., queries, size]` queries, by how well it matches each of
/// `[.., keys, size]` keys. A query that sees no key gives zeros.
///
/// ```
/// use xt::nn::{Attention, attention};
/// let (same, values) = (xt::ones([2, 4]), xt::tensor![[2.0], [4.0]]);
/// assert_eq!(attention(&same, &same, &values, Attention::CAUSAL)?, xt::tensor![[2.0], [3.0]]);
/// # Ok::<(), xt::Error>(())
/// ```
///
/// # Errors
/// If the shapes do not match so, or the mask is of integers.
#[doc(alias = "scaled_dot_product_attention")]
pub fn attention(queries: &Tensor, keys: &Tensor, values: &Tensor, options: Attention<'_>) -> Result<Tensor> {
    let shapes = [queries, keys, values].map(Tensor::shape);
    let ([.., _, size], [.., len, key_size], [.., value_count, _]) = (shapes[0], shapes[1], shapes[2]) else {
        return Err(error!(Shape, "attention", "needs rank 2 or more, but the shapes are {shapes:?}"));
    };
    ensure!(
        (size, len) == (key_size, value_count),
        Shape,
        "attention",
        "the queries, keys and values {shapes:?} do not match"
    );
    let (causal, scale) = (options.causal, options.scale.unwrap_or(1.0 / (*size as f64).sqrt()));
    // The scores of 16-bit floats could overflow those, and would lose what tells keys apart.
    let weighted = |queries: &Tensor| Block::new(queries * scale, keys, values, options.mask, causal)?.in_parts();
    queries.computing_in_float(weighted).map_err(|error| error.within("attention"))
}

/// Scaled queries, and what they attend to. The mask has the shape of the scores.
struct Block {
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    mask: Option<Tensor>,
    causal: bool,
}

/// A tensor's leading axes, and the sizes of its last two.
fn matrices(tensor: &Tensor) -> (&[usize], [usize; 2]) {
    let (batch, &sizes) = tensor.shape().split_last_chunk().expect("the rank has been checked");
    (batch, sizes)
}

impl Block {
    /// Gives all the operands the same leading axes.
    fn new(queries: Tensor, keys: &Tensor, values: &Tensor, mask: Option<&Tensor>, causal: bool) -> Result<Self> {
        let batch = broadcast_shapes("attention", matrices(&queries).0, matrices(keys).0)?;
        let batch = broadcast_shapes("attention", &batch, matrices(values).0)?;
        let spread = |tensor: &Tensor, sizes: [usize; 2]| {
            let shape = [&batch[..], &sizes].concat();
            if tensor.shape() == shape { Ok(tensor.clone()) } else { tensor.broadcast_to(shape) }
        };
        if let Some(dtype) = mask.map(Tensor::dtype) {
            ensure!(!dtype.is_integer(), DType, "attention", "the mask is {dtype}, but must be bool or a float");
        }
        let mask = mask.map(|mask| spread(mask, [matrices(&queries).1[0], matrices(keys).1[0]])).transpose()?;
        let [queries, keys, values] = [&queries, keys, values].map(|tensor| spread(tensor, matrices(tensor).1));
        Ok(Self { queries: queries?, keys: keys?, values: values?, mask, causal })
    }

    /// Attends a few scores at a time, so that memory does not grow with the square of the length.
    fn in_parts(&self) -> Result<Tensor> {
        let ((batch, [count, size]), [len, _]) = (matrices(&self.queries), matrices(&self.keys).1);
        // Keys that must be converted are stored too.
        let rows = if self.keys.dtype() == self.queries.dtype() { count } else { count + size };
        let stored = batch.iter().fold(rows.saturating_mul(len), |stored, &size| stored.saturating_mul(size));
        let blocks = stored.div_ceil(if self.queries.is_cpu() { CPU_BLOCK } else { GPU_BLOCK });
        let (axis, step) = match batch.iter().position(|&size| size > 1) {
            _ if !(2..=MAX_BLOCKS).contains(&blocks) || self.queries.numel() == 0 => return self.whole(),
            // Earlier queries see fewer keys, so causal ones are divided first.
            Some(axis) if !self.causal || count < 2 * MIN_QUERIES => (axis, batch[axis].div_ceil(blocks)),
            _ if count >= 2 * MIN_QUERIES => (batch.len(), count.div_ceil(blocks.min(count / MIN_QUERIES))),
            _ => return self.whole(),
        };
        let whole = self.queries.shape()[axis];
        let parts = (0..whole).step_by(step).map(|start| self.part(axis, start..whole.min(start + step))?.in_parts());
        concatenate(parts.collect::<Result<Vec<_>>>()?, axis)
    }

    /// The block of a range of a leading axis or of the queries.
    fn part(&self, axis: usize, range: Range<usize>) -> Result<Self> {
        let ((batch, [count, _]), [len, _]) = (matrices(&self.queries), matrices(&self.keys).1);
        let seen = if self.causal && axis == batch.len() { (len + range.end).saturating_sub(count) } else { len };
        let mut index = vec![Index::from(..); axis];
        index.push(range.into());
        let attended = |tensor: &Tensor| {
            tensor.index(if axis < batch.len() { &index[..] } else { &[] })?.index(ix![..., ..seen, ..])
        };
        Ok(Self {
            queries: self.queries.index(&index)?,
            keys: attended(&self.keys)?,
            values: attended(&self.values)?,
            mask: self.mask.as_ref().map(|mask| mask.index(&index)?.index(ix![..., ..seen])).transpose()?,
            causal: self.causal,
        })
    }

    fn whole(&self) -> Result<Tensor> {
        let Self { queries, keys, values, mask, causal } = self;
        let (count, len) = (matrices(queries).1[0], matrices(keys).1[0]);
        let mut scores = queries.matmul(&keys.swapaxes(-1, -2)?)?;
        if *causal && count > 1 {
            let all = queries.device().make().dtype(DType::Bool).ones([count, len])?;
            scores = select(&all.tril(len as isize - count as isize)?, scores, f64::NEG_INFINITY)?;
        }
        if let Some(mask) = mask {
            scores =
                if mask.dtype().is_float() { add(scores, mask)? } else { select(mask, scores, f64::NEG_INFINITY)? };
        }
        if len == 0 || mask.is_none() && !(*causal && count > len) {
            return scores.softmax(-1)?.matmul(values);
        }
        let is_blind = scores.detach().max(Keep(-1))?.isneginf();
        select(&is_blind, 0, select(&is_blind, 0, scores)?.softmax(-1)?.matmul(values)?)
    }
}
