//! Seeds, the global generator, and what values must not depend on.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::process::Command;

use xt::Result;
use xt::prelude::*;

use crate::statistics::*;

/// Runs one ignored test in a process of its own, and returns what it printed after `result `.
fn alone(test: &str, threads: &str) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    let output =
        command.args(["--exact", test, "--ignored", "--nocapture"]).env("XT_THREADS", threads).output().unwrap();
    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{text}{}", String::from_utf8_lossy(&output.stderr));
    text.split_once("result ").and_then(|(_, rest)| rest.lines().next()).expect("the test ran").to_owned()
}

/// No two rows are correlated, in step or shifted by a few places. The bound is 5.5 deviations, for 10^4 pairs.
fn assert_uncorrelated(draws: Vec<Tensor>) -> Result<()> {
    let rows = (xt::stack(&draws, 0)? - 0.5) * 12f64.sqrt();
    let len = rows.shape()[1] - 4;
    for shift in 0..=4 {
        let products = rows.index(ix![.., ..len])?.matmul(&rows.index(ix![.., shift..shift + len])?.transpose())?;
        let others = if shift == 0 { products.triu(1)? } else { products };
        assert!(others.abs().max(..)?.item::<f64>()? < 5.5 * (len as f64).sqrt());
    }
    Ok(())
}

#[test]
fn neighbouring_seeds_are_uncorrelated() -> Result<()> {
    assert_uncorrelated((0..48).map(|seed| xt::make().seed(seed).rand([20_000])).collect::<Result<_>>()?)?;
    let firsts = (0..3000).map(|seed| xt::make().seed(seed).rand(())).collect::<Result<Vec<_>>>()?;
    assert_follows(&xt::stack(firsts, 0)?, |x| x);
    Ok(())
}

#[test]
#[ignore = "needs the global generator to itself, so `unseeded_draws_follow_their_laws` runs it"]
fn unseeded_draws() -> Result<()> {
    xt::seed(1);
    let first = xt::rand([20_000]);
    assert_uncorrelated([first.clone()].into_iter().chain((0..47).map(|_| xt::rand([20_000]))).collect())?;
    let mut x = xt::zeros([50_000]);
    assert_follows(&x.rand_like()?, |x| x);
    assert_follows(&x.randn_like()?, normal_cdf);
    x.fill_rand_uniform(42.0)?;
    assert_follows(&x, |x| x / 42.0);
    x.fill_rand_signed_uniform(3.0)?;
    assert_follows(&x, |x| (x + 3.0) / 6.0);
    x.fill_rand_normal(2.0, 10.0)?;
    assert_follows(&x, |x| normal_cdf((x - 2.0) / 10.0));
    x.fill_rand_binary(0.8)?;
    assert_frequencies(&x.cast(Int64), &[0.8, 0.2]);
    xt::seed(1);
    println!("result {}", xt::rand([20_000]) == first);
    Ok(())
}

#[test]
fn unseeded_draws_follow_their_laws() {
    assert_eq!(alone("streams::unseeded_draws", "2"), "true");
}

#[test]
#[ignore = "prints a digest, which `values_do_not_depend_on_the_thread_count` compares"]
fn seeded_digest() -> Result<()> {
    let (make, n, mut digest) = (|| xt::make().seed(3), 300_001, DefaultHasher::new());
    let weights = make().rand([n])?;
    let draws = [
        make().dtype(Float64).randn([n])?,
        make().truncated_normal([n], 0.0, 1.0, -1.0..2.0)?,
        make().randint([n], 0..1000)?,
        make().permutation(n)?,
        make().multinomial(&weights, 100)?,
        make().multinomial_with_replacement(&weights, 50_000)?,
        weights,
    ];
    draws.iter().flat_map(values).for_each(|value| value.to_bits().hash(&mut digest));
    println!("result {}", digest.finish());
    Ok(())
}

#[test]
fn values_do_not_depend_on_the_thread_count() {
    let digests = ["1", "2", "5"].map(|threads| alone("streams::seeded_digest", threads));
    assert!(digests.iter().all(|digest| *digest == digests[0]), "{digests:?}");
}

#[test]
fn values_do_not_depend_on_the_layout() -> Result<()> {
    let make = || xt::make().seed(4);
    let stored = make().randn([301 * 203])?.computed()?.reshape([301, 203])?;
    let transposed = xt::ones([203, 301]).computed()?.transpose();
    assert_eq!(transposed.make_like().seed(4).randn(transposed.shape())?, stored);
    assert_eq!(make().randn([301, 203])? * &transposed, stored);
    assert_eq!(make().randn([301, 203])?.transpose() * 1, stored.transpose());
    assert_eq!(make().randn([301, 203])?.index(ix![..;-2, 5..])? * 1, stored.index(ix![..;-2, 5..])?);
    assert_eq!(make().batch_dims([301]).randn([203])?.reveal_batch_dims(), stored);
    let weights = stored.abs().transpose();
    assert_eq!(make().multinomial(&weights, 9)?, make().multinomial(&weights.contiguous()?, 9)?);
    Ok(())
}

#[test]
fn fills_are_fresh_under_jit_and_vmap() -> Result<()> {
    let filled = |x: &Tensor| {
        let mut x = x.clone();
        x.fill_rand_uniform(1.0).map(|()| x)
    };
    let (jitted, zeros) = (jit(filled), xt::zeros([2, 8]));
    assert_ne!(jitted.call(&zeros)?, jitted.call(&zeros)?);
    let each = vmap(&zeros, filled)?;
    assert_ne!(each.index(ix![0])?, each.index(ix![1])?);
    Ok(())
}
