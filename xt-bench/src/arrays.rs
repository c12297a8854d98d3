//! The workloads that the extension trait covers, on plain ndarray arrays.

use xt::ndarray::{Array, Dimension};
use xt::prelude::*;
use xt::{Element, Result};

use crate::timing::time;

fn timed<T: Element, D: Dimension>(call: impl Fn() -> Result<Array<T, D>>) -> Vec<Tensor> {
    vec![xt::tensor(time(|| call().expect("the workload is valid")))]
}

pub fn run(name: &str, inputs: &[Tensor]) -> Option<Vec<Tensor>> {
    let (x, second) = (inputs[0].view::<f32>().ok()?, inputs.get(1));
    Some(match name {
        "exp" => timed(|| Ok(x.fast_exp())),
        "log" => timed(|| Ok(x.fast_log())),
        "tanh" => timed(|| Ok(x.fast_tanh())),
        "sin" => timed(|| Ok(x.fast_sin())),
        "max_axis1" => timed(|| x.max_axis(1)),
        "argmax_axis1" => timed(|| x.argmax_axis(1)),
        "cumsum_axis1" => timed(|| x.cumsum(1)),
        "log_softmax" => timed(|| x.log_softmax(-1)),
        "sort" | "sort_rows" => timed(|| x.sort(-1)),
        "argsort" => timed(|| x.argsort(-1)),
        "topk_50" => timed(|| x.topk(50, -1)),
        "median_axis1" => timed(|| x.median_axis(1)),
        "mask" => timed(|| x.masked(&x.greater(0.0)?)),
        "delete" => {
            let positions = second?.to_vec().ok()?;
            timed(|| x.delete(&positions, 0))
        }
        "matmul_64" | "matmul_256" | "matmul_1024" | "matmul_vector" | "matmul_batched" => {
            let other = second?.view::<f32>().ok()?;
            timed(|| x.matmul(&other))
        }
        _ => return None,
    })
}
