//! Streams a prompt and GPT-2's continuation of it to standard output, and the speed to standard error.

mod hub;
mod model;

use std::io::Write;
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use tokenizers::{DecodeOptions, EncodeOptions};
use xt::prelude::*;

use self::model::{Config, Gpt2};

/// Continues a prompt with GPT-2.
#[derive(Parser)]
struct Options {
    /// The text to continue
    prompt: String,
    /// A name on the Hugging Face hub, or a folder with config.json, tokenizer.json and model.safetensors
    #[arg(long, default_value = "openai-community/gpt2")]
    model: String,
    /// The most tokens to add
    #[arg(long, default_value_t = 32)]
    tokens: usize,
    /// 0 takes the likeliest token, and more samples more freely
    #[arg(long, default_value_t = 0.0)]
    temperature: f64,
    /// Samples among only this many of the likeliest tokens
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..))]
    top_k: Option<u32>,
    /// Makes sampling repeatable
    #[arg(long)]
    seed: Option<u64>,
    /// The dtype of the weight matrices and the cache
    #[arg(long, default_value = "float32", value_parser = ["float32", "float16", "bfloat16"])]
    dtype: String,
    /// Saves the logits of each added token to this .npy file
    #[arg(long)]
    logits: Option<PathBuf>,
}

impl Options {
    fn choose(&self, logits: &Tensor) -> xt::Result<u32> {
        if self.temperature == 0.0 {
            return logits.argmax(..)?.item();
        }
        let best = logits.argtopk(self.top_k.map_or(usize::MAX, |k| k as usize).min(logits.numel()), 0)?;
        let kept = logits.take(&best, 0)?.cast(Float64);
        let chances = ((&kept - kept.max(..)?) / self.temperature).softmax(0)?;
        best.take(&chances.multinomial(1)?, 0)?.item()
    }
}

fn main() -> Result<()> {
    let options = Options::parse();
    ensure!(options.temperature >= 0.0, "the temperature {} is negative", options.temperature);
    options.seed.inspect(|&seed| xt::seed(seed));
    let file = |name| hub::file(&options.model, name);
    let read_config = |path: PathBuf| anyhow::Ok(serde_json::from_slice::<Config>(&std::fs::read(path)?)?);
    let config =
        read_config(file("config.json")?).with_context(|| format!("cannot read {}'s config.json", options.model))?;
    let tokenizer = tokenizers::from_file(file("tokenizer.json")?)
        .map_err(|error| anyhow!("cannot read tokenizer.json: {error}"))?;

    let encoded =
        tokenizer.encode(options.prompt.as_str(), &EncodeOptions::default()).wait().map_err(|error| anyhow!(error))?;
    let mut next = encoded[0].ids().to_vec();
    // With no prompt, GPT-2 starts from the token that separates documents.
    next.extend(config.eos_token_id.filter(|_| options.prompt.is_empty()));
    let (given, most) = (next.len(), config.n_positions);
    let capacity = given.saturating_add(options.tokens);
    ensure!(
        capacity <= most,
        "the prompt's {given} tokens and {} more are past the model's {most} positions",
        options.tokens
    );
    let mut model = Gpt2::load(config, &xt::io::open(file("model.safetensors")?)?, options.dtype.parse()?, capacity)?;

    let mut out = std::io::stdout().lock();
    write!(out, "{}", options.prompt)?;
    let (mut times, mut all_logits, mut unshown) = (vec![Instant::now()], Vec::new(), Vec::new());
    let decode = |tokens: &[u32]| tokenizer.decode(tokens, &DecodeOptions::default()).map_err(|error| anyhow!(error));
    for _ in 0..options.tokens {
        out.flush()?;
        let logits = model.forward(&next)?;
        next = vec![options.choose(&logits)?];
        times.push(Instant::now());
        all_logits.extend(options.logits.is_some().then_some(logits));
        if Some(next[0]) == model.config.eos_token_id {
            break;
        }
        // A token may end in the middle of a character.
        unshown.push(next[0]);
        let text = decode(&unshown)?;
        if !text.ends_with(char::REPLACEMENT_CHARACTER) {
            write!(out, "{text}")?;
            unshown.clear();
        }
    }
    writeln!(out, "{}", decode(&unshown)?)?;

    if let [start, first, .., last] = times[..] {
        let speed = (times.len() - 2) as f64 / (last - first).as_secs_f64();
        eprintln!("{given} prompt tokens in {:.1} ms, then {speed:.1} tokens/s", (first - start).as_secs_f64() * 1e3);
    }
    options.logits.map_or(Ok(()), |path| Ok(xt::io::save(path, &xt::stack(all_logits, 0)?)?))
}
