//! GPT-2, with a cache of keys and values.

use serde::Deserialize;
use xt::Result;
use xt::io::TensorFile;
use xt::nn::{Attention, Norm, attention, embedding, gelu_tanh, layer_norm};
use xt::prelude::*;

/// The part of `config.json` that the model needs.
#[derive(Deserialize)]
pub struct Config {
    n_layer: usize,
    n_head: usize,
    n_embd: usize,
    pub n_positions: usize,
    layer_norm_epsilon: f64,
    pub eos_token_id: Option<u32>,
}

struct Affine {
    weight: Tensor,
    bias: Tensor,
}

impl Affine {
    /// The product is in the weight's dtype, and everything between products in `float32`.
    fn linear(&self, x: &Tensor) -> Result<Tensor> {
        Ok(x.cast(self.weight.dtype()).matmul(&self.weight)?.cast(Float32) + &self.bias)
    }

    fn norm(&self, x: &Tensor, epsilon: f64) -> Result<Tensor> {
        layer_norm(x, Norm { epsilon, ..Norm::affine(&self.weight, &self.bias) })
    }
}

struct Block {
    attention_norm: Affine,
    attention_in: Affine,
    attention_out: Affine,
    mlp_norm: Affine,
    mlp_in: Affine,
    mlp_out: Affine,
    /// The keys and the values so far, as `[2, heads, positions, size]`.
    cache: Tensor,
}

impl Block {
    /// Takes `[tokens, width]`, whose first token is at `start`, and returns the states of those after `skipped`.
    fn forward(&mut self, x: &Tensor, start: usize, skipped: usize, config: &Config) -> Result<Tensor> {
        let (count, end) = (x.shape()[0], start + x.shape()[0]);
        let projected = self.attention_in.linear(&self.attention_norm.norm(x, config.layer_norm_epsilon)?)?;
        let heads = projected.reshape((count, 3, config.n_head, -1))?.permute([1, 2, 0, 3])?;
        self.cache.assign(ix![.., .., start..end], heads.index(ix![1..])?)?;

        let (keys, values) = (self.cache.index(ix![0, .., ..end])?, self.cache.index(ix![1, .., ..end])?);
        let attended = attention(&heads.index(ix![0, .., skipped..])?, &keys, &values, Attention::CAUSAL)?;
        let x = x.index(ix![skipped..])?;
        let x = &x + self.attention_out.linear(&attended.swapaxes(0, 1)?.reshape(x.shape())?)?;

        let hidden = gelu_tanh(&self.mlp_in.linear(&self.mlp_norm.norm(&x, config.layer_norm_epsilon)?)?);
        Ok(x + self.mlp_out.linear(&hidden)?)
    }
}

pub struct Gpt2 {
    pub config: Config,
    tokens: Tensor,
    positions: Tensor,
    blocks: Vec<Block>,
    norm: Affine,
    /// The tokens seen so far.
    seen: usize,
}

impl Gpt2 {
    /// Loads the weights, with the matrices and the cache in `dtype`, and makes room for `capacity` tokens.
    pub fn load(config: Config, file: &TensorFile, dtype: DType, capacity: usize) -> Result<Self> {
        let prefix = if file.names().any(|name| name.starts_with("transformer.")) { "transformer." } else { "" };
        let read = |name: &str| {
            let name = format!("{prefix}{name}");
            file.read_as(&name, if file.info(&name)?.shape.len() == 2 { dtype } else { Float32 })
        };
        let affine =
            |name: &str| Ok(Affine { weight: read(&format!("{name}.weight"))?, bias: read(&format!("{name}.bias"))? });
        let block = |layer: usize| {
            let part = |name: &str| affine(&format!("h.{layer}.{name}"));
            Ok(Block {
                attention_norm: part("ln_1")?,
                attention_in: part("attn.c_attn")?,
                attention_out: part("attn.c_proj")?,
                mlp_norm: part("ln_2")?,
                mlp_in: part("mlp.c_fc")?,
                mlp_out: part("mlp.c_proj")?,
                cache: xt::make().dtype(dtype).zeros([
                    2,
                    config.n_head,
                    capacity,
                    config.n_embd / config.n_head.max(1),
                ])?,
            })
        };
        let (tokens, positions) = (read("wte.weight")?, read("wpe.weight")?);
        let blocks = (0..config.n_layer).map(block).collect::<Result<_>>()?;
        Ok(Self { tokens, positions, blocks, norm: affine("ln_f")?, config, seen: 0 })
    }

    /// Reads more tokens, and returns the logits of the one to follow.
    pub fn forward(&mut self, tokens: &[u32]) -> Result<Tensor> {
        // Going through the blocks in pieces keeps the memory between them small beside the weights.
        let most = if self.tokens.dtype() == Float32 { 256 } else { 64 };
        let (first, rest) = tokens.split_at(tokens.len().min(most));
        let state = rest.chunks(most).try_fold(self.last_state(first)?, |_, piece| {
            // Each piece attends to more keys than the last, whose buffers are too small for it.
            xt::empty_pool();
            self.last_state(piece)
        })?;
        let last = self.norm.norm(&state, self.config.layer_norm_epsilon)?;
        Ok(self.tokens.matmul(&last.cast(self.tokens.dtype()))?.cast(Float32))
    }

    fn last_state(&mut self, tokens: &[u32]) -> Result<Tensor> {
        let positions = self.positions.index(ix![self.seen..self.seen + tokens.len()])?;
        let mut x = xt::add(embedding(&self.tokens, &xt::tensor(tokens))?.cast(Float32), positions)?;
        for (layer, block) in self.blocks.iter_mut().enumerate() {
            // Of the last block, earlier tokens need only their keys and values.
            let skipped = if layer + 1 == self.config.n_layer { tokens.len().saturating_sub(1) } else { 0 };
            x = block.forward(&x, self.seen, skipped, &self.config)?;
        }
        self.seen += tokens.len();
        x.index(ix![-1])?.computed()
    }
}
