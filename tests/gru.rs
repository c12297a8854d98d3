//! A GRU over a packed batch, against PyTorch's `nn.GRU`. `xt-testdata/fixtures/gru.py` writes the fixture.
#![cfg(all(feature = "autograd", feature = "seq"))]

use serde_json::Value;
use xt::prelude::*;
use xt::{Padding, Result, SequenceLayout, Tolerance};

fn tensors(list: &Value) -> Vec<Tensor> {
    let tensor = |json: &Value| {
        let shape: Vec<usize> = serde_json::from_value(json["shape"].clone()).unwrap();
        xt::tensor(serde_json::from_value::<Vec<f64>>(json["values"].clone()).unwrap()).reshape(shape).unwrap()
    };
    list.as_array().unwrap().iter().map(tensor).collect()
}

/// The padded outputs and the last states.
fn gru(variables: &[Tensor], lengths: &[usize]) -> Result<Vec<Tensor>> {
    let [padded, initial, input_weight, state_weight, input_bias, state_bias] = variables else { unreachable!() };
    let gates = |x: &Tensor, weight: &Tensor, bias: &Tensor| {
        (x.matmul(&weight.transpose())? + bias).split(&[initial.shape()[1]; 3], 1)
    };
    let packed = xt::pack_padded_sequence_unsorted(padded, lengths, SequenceLayout::TimeFirst)?;
    let (outputs, last) = packed.scan(initial, |x, state| {
        let (x, h) = (gates(x, input_weight, input_bias)?, gates(state, state_weight, state_bias)?);
        let (reset, update) = ((&x[0] + &h[0]).sigmoid(), (&x[1] + &h[1]).sigmoid());
        let next = (1 - &update) * (&x[2] + reset * &h[2]).tanh() + update * state;
        Ok((next.clone(), next))
    })?;
    Ok(vec![xt::pad_packed_sequence(&outputs, Padding::default())?.0, last])
}

#[test]
fn outputs_and_gradients_match_pytorch() -> Result<()> {
    let fixture: Value = serde_json::from_str(include_str!("../xt-testdata/fixtures/gru.json")).unwrap();
    let lengths: Vec<usize> = serde_json::from_value(fixture["lengths"].clone()).unwrap();
    for (dtype, tolerance) in [(Float64, 1e-12), (Float32, 1e-5), (Float16, 2e-2)] {
        let read = |name: &str| tensors(&fixture[name]).map_tensors(&mut |tensor| Ok(tensor.cast(dtype)));
        let (results, pullback) = xt::vjp(&read("variables")?, |variables| gru(variables, &lengths))?;
        for (got, want) in [(results, read("results")?), (pullback.call(&read("seeds")?)?, read("gradients")?)] {
            assert_eq!(got.len(), want.len());
            got.iter()
                .zip(&want)
                .for_each(|(got, want)| xt::assert_close(got, want, Tolerance::new(tolerance, tolerance)));
        }
    }
    Ok(())
}
