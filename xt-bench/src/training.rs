//! Training steps: forward, backward and an update, step for step like their twins in `workloads.py`.

use xt::Result;
use xt::nn::{Conv, Pool, conv2d, max_pool2d};
use xt::prelude::*;

use crate::Job;
use crate::formulas::{gelu_tanh, layer_norm};

const LEARNING_RATE: f64 = 0.01;

/// A loss of the data and the parameters.
type Loss = fn(&[Tensor], &[Tensor]) -> Result<Tensor>;

pub fn run(name: &str, job: &Job) -> Option<Vec<Tensor>> {
    let (loss, first): (Loss, usize) = match name {
        "mlp_small" | "mlp" => (mlp, 2),
        "convolution" => (convolution, 1),
        "rnn" => (rnn, 1),
        "transformer_block" => (transformer_block, 1),
        "logistic" => (|data, w| (-&data[1] * data[0].matmul(&w[0])?).exp().log1p().mean(..), 2),
        "per_example_gradients" if job.mode != "--tape" => return Some(job.time(per_example_gradients)),
        _ => return None,
    };
    let step = |parameter: &Tensor, gradient: &Tensor| Ok(parameter - LEARNING_RATE * gradient);
    if job.mode != "--tape" {
        return Some(job.time(|x| x[first..].zip_tensors(&grad(&x[first..], |parameters| loss(x, parameters))?, step)));
    }
    let leaves = job.inputs[first..].map_tensors(&mut |parameter| parameter.clone().requiring_grad()).ok()?;
    Some(job.time(|x| {
        tape(|| loss(x, &leaves)?.backward())?;
        leaves.map_tensors(&mut |leaf| step(leaf, &leaf.take_grad().expect("the loss depends on every parameter")))
    }))
}

fn mlp(data: &[Tensor], layers: &[Tensor]) -> Result<Tensor> {
    let (mut x, (hidden, last)) = (data[0].clone(), layers.split_at(layers.len() - 2));
    for layer in hidden.chunks(2) {
        x = (x.matmul(&layer[0])? + &layer[1]).relu();
    }
    let logits = x.matmul(&last[0])? + &last[1];
    Ok(-logits.log_softmax(-1)?.take_along_axis(&data[1].unsqueeze(-1)?, -1)?.mean(..)?)
}

fn per_example_gradients(x: &[Tensor]) -> Result<Vec<Tensor>> {
    let gradients = vmap(&x[..2], |example| grad(&x[2..], |layers| mlp(example, layers)))?;
    gradients.map_tensors(&mut Tensor::contiguous)
}

fn rnn(data: &[Tensor], parameters: &[Tensor]) -> Result<Tensor> {
    let (steps, w, b, u) = (&data[0], &parameters[0], &parameters[1], &parameters[2]);
    let mut h = (steps.index(ix![0])?.matmul(w)? + b).tanh();
    for t in 1..steps.shape()[0] {
        h = (steps.index(ix![t])?.matmul(w)? + h.matmul(u)? + b).tanh();
    }
    (&h * &h).mean(..)
}

fn transformer_block(data: &[Tensor], parameters: &[Tensor]) -> Result<Tensor> {
    let [wq, wk, wv, up, down] = parameters else { panic!("the block has five matrices") };
    let (x, h) = (&data[0], layer_norm(&data[0])?);
    let scores = h.matmul(wq)?.matmul(&h.matmul(wk)?.swapaxes(-1, -2)?)? * (x.shape()[2] as f64).powf(-0.5);
    let x = x + scores.softmax(-1)?.matmul(&h.matmul(wv)?)?;
    let x = &x + gelu_tanh(&layer_norm(&x)?.matmul(up)?).matmul(down)?;
    (&x * &x).mean(..)
}

fn convolution(data: &[Tensor], filters: &[Tensor]) -> Result<Tensor> {
    let same = Conv { padding: [1, 1], ..Conv::default() };
    let x = max_pool2d(&conv2d(&data[0], &filters[0], same)?.relu(), Pool::new([2, 2]))?;
    let x = conv2d(&x, &filters[1], same)?.relu();
    (&x * &x).mean(..)
}
