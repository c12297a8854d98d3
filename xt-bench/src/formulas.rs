//! Formulas written out of simple operations, step for step like their twins in `workloads.py` and `formulas.py`.

use std::f64::consts::FRAC_1_SQRT_2;

use xt::prelude::*;
use xt::{Result, select};

use crate::Job;

pub fn run(name: &str, job: &Job) -> Option<Vec<Tensor>> {
    Some(match name {
        "gelu_tanh" => job.time(|x| Ok(gelu_tanh(&x[0]))),
        "adam" => job.time(|x| Ok(adam(&x[0], &x[1], &x[2], &x[3]))),
        "haversine_f64" => job.time(|x| haversine(&x[0], &x[1], &x[2], &x[3])),
        "layer_norm" => job.time(|x| layer_norm(&x[0])),
        "distances" => job.time(|x| Ok(differences(&x[0], &x[1])?.pow(2)?.sum(-1)?.sqrt())),
        "stencil" => job.time(|x| stencil(&x[0])),
        "leaky_relu" => job.time(|x| select(&x[0].greater(0)?, &x[0], 0.01 * &x[0])),
        "squared_error" => job.time(|x| (&x[0] - &x[1]).pow(2)?.mean(..)),

        "black_scholes" => job.time(|x| Ok(black_scholes(&x[0], &x[1], &x[2]))),
        "mandelbrot" => job.time(|x| mandelbrot(&x[0], &x[1])),
        "batch_norm" => job.time(|x| batch_norm(&x[0], &x[1], &x[2])),
        "lstm_cell" => job.time(|x| lstm_cell(&x[0], &x[1])),
        "n_body" => job.time(|x| n_body(&x[0], &x[1])),
        "rms_norm" => job.time(|x| Ok(&x[0] / ((&x[0] * &x[0]).mean(Keep(-1))? + 1e-6).sqrt() * &x[1])),
        "huber" => job.time(|x| huber(&x[0], &x[1])),
        "cosine" => job.time(|x| cosine(&x[0], &x[1])),
        "rotary" => job.time(|x| rotary(&x[0], &x[1])),
        "gaussian_density" => job.time(|x| gaussian_density(&x[0], &x[1], &x[2])),
        _ => return None,
    })
}

pub fn gelu_tanh(x: &Tensor) -> Tensor {
    0.5 * x * (1.0 + (0.7978845608 * (x + 0.044715 * x * x * x)).tanh())
}

pub fn layer_norm(x: &Tensor) -> Result<Tensor> {
    let centred = x - x.mean(Keep(-1))?;
    Ok(&centred / ((&centred * &centred).mean(Keep(-1))? + 1e-5).sqrt())
}

fn adam(p: &Tensor, g: &Tensor, m: &Tensor, v: &Tensor) -> (Tensor, Tensor, Tensor) {
    let m = 0.9 * m + 0.1 * g;
    let v = 0.999 * v + 0.001 * g * g;
    (p - 0.001 * &m / (v.sqrt() + 1e-8), m, v)
}

fn haversine(lat1: &Tensor, lon1: &Tensor, lat2: &Tensor, lon2: &Tensor) -> Result<Tensor> {
    let a = ((lat2 - lat1) / 2).sin().pow(2)? + lat1.cos() * lat2.cos() * ((lon2 - lon1) / 2).sin().pow(2)?;
    Ok(12742.0 * a.sqrt().asin())
}

fn differences(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    Ok(a.index(ix![.., NewAxis, ..])? - b.index(ix![NewAxis, .., ..])?)
}

fn stencil(u: &Tensor) -> Result<Tensor> {
    Ok(0.25
        * (u.index(ix![..-2, 1..-1])?
            + u.index(ix![2.., 1..-1])?
            + u.index(ix![1..-1, ..-2])?
            + u.index(ix![1..-1, 2..])?))
}

fn black_scholes(spot: &Tensor, strike: &Tensor, years: &Tensor) -> Tensor {
    let cdf = |x: &Tensor| 0.5 * (1.0 + (x * FRAC_1_SQRT_2).erf());
    let spread = 0.3 * years.sqrt();
    let d1 = ((spot / strike).log() + 0.065 * years) / &spread;
    spot * cdf(&d1) - strike * (-0.02 * years).exp() * cdf(&(&d1 - &spread))
}

fn mandelbrot(re: &Tensor, im: &Tensor) -> Result<(Tensor, Tensor)> {
    let (mut x, mut y) = (re.clone(), im.clone());
    for _ in 0..4 {
        let inside = (&x * &x + &y * &y).less(4.0)?;
        (x, y) = (select(&inside, &x * &x - &y * &y + re, &x)?, select(&inside, 2.0 * &x * &y + im, &y)?);
    }
    Ok((x, y))
}

fn batch_norm(x: &Tensor, scale: &Tensor, shift: &Tensor) -> Result<Tensor> {
    let centred = x - x.mean(0)?;
    Ok(&centred / ((&centred * &centred).mean(0)? + 1e-5).sqrt() * scale + shift)
}

fn lstm_cell(gates: &Tensor, cell: &Tensor) -> Result<(Tensor, Tensor)> {
    let sigmoid = |x: Tensor| 1.0 / (1.0 + (-x).exp());
    let gate = |at: usize| gates.index(ix![.., at]);
    let cell = sigmoid(gate(1)?) * cell + sigmoid(gate(0)?) * gate(2)?.tanh();
    Ok((sigmoid(gate(3)?) * cell.tanh(), cell))
}

fn n_body(positions: &Tensor, masses: &Tensor) -> Result<Tensor> {
    let apart = differences(positions, positions)?;
    let squares = (&apart * &apart).sum(-1)? + 0.01;
    (&apart * (masses / (&squares * squares.sqrt())).index(ix![.., .., NewAxis])?).sum(1)
}

fn huber(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let gap = (a - b).abs();
    select(&gap.less(1.0)?, 0.5 * &gap * &gap, &gap - 0.5)?.mean(..)
}

fn cosine(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    Ok((a * b).sum(-1)? / ((a * a).sum(-1)? * (b * b).sum(-1)?).sqrt())
}

fn rotary(x: &Tensor, angles: &Tensor) -> Result<(Tensor, Tensor)> {
    let (first, second, cos, sin) = (x.index(ix![0])?, x.index(ix![1])?, angles.cos(), angles.sin());
    Ok((&first * &cos - &second * &sin, &first * &sin + &second * &cos))
}

fn gaussian_density(x: &Tensor, mean: &Tensor, deviation: &Tensor) -> Result<Tensor> {
    (-0.5 * ((x - mean) / deviation).pow(2)? - deviation.log() - 0.9189385332).sum(-1)
}
