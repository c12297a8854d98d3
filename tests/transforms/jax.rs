//! Compositions against JAX's results, which `xt-testdata/fixtures/transforms.py` writes.

use xt::prelude::*;
use xt::{Result, Tolerance};
use xt_testdata::cases::{self, Json};

use crate::support::assert_near;

struct Fixture {
    name: String,
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
}

fn fixtures() -> impl Iterator<Item = Fixture> {
    let tensors = |list: &Json| list.as_array().unwrap().iter().map(|json| cases::tensor(json, xt::cpu())).collect();
    include_str!("../../xt-testdata/fixtures/transforms.jsonl").lines().map(move |line| {
        let json: Json = serde_json::from_str(line).unwrap();
        let name = json["id"].as_str().unwrap().into();
        Fixture { name, inputs: tensors(&json["inputs"]), outputs: tensors(&json["outputs"]) }
    })
}

impl Fixture {
    fn named(name: &str) -> Self {
        fixtures().find(|fixture| fixture.name == name).unwrap()
    }

    #[track_caller]
    fn check(&self, results: Vec<Tensor>) {
        assert_eq!(results.len(), self.outputs.len());
        results.iter().zip(&self.outputs).for_each(|(got, want)| assert_near(got, want));
    }
}

type Function = Box<dyn Fn(&Tensor) -> Result<Tensor>>;

fn transformed(f: Function, name: &str) -> Option<Function> {
    Some(match name {
        "grad" => Box::new(move |x| grad(x, |x| f(x)?.sin().sum(..))),
        "vmap" => Box::new(move |x| vmap(x, &f)),
        "jit" => {
            let jitted = jit(f);
            Box::new(move |x| jitted.call(x))
        }
        _ => return None,
    })
}

#[test]
fn all_orders_two_and_three_deep_agree() -> Result<()> {
    let mut checked = 0;
    for Fixture { name, inputs, outputs } in fixtures() {
        let (weights, x) = (inputs[0].clone(), &inputs[1]);
        let base: Function =
            Box::new(
                move |x| Ok(x.matmul(&weights)?.tanh() * x.softmax(0)? + x.cumsum(0)?.flip(0)? * x.index(ix![0])?),
            );
        let Some(f) = name.rsplit(' ').try_fold(base, transformed) else { continue };
        // Whatever is traced is traced at another point.
        f(&(x + 1))?;
        let got = f(x)?;
        assert_eq!(got.shape(), outputs[0].shape(), "{name}");
        assert!(got.allclose(&outputs[0], Tolerance::new(1e-10, 1e-10))?, "{name}: {got} for {}", outputs[0]);
        checked += 1;
    }
    assert_eq!(checked, 9 + 27);
    Ok(())
}

fn loss(params: &[Tensor], x: &Tensor, label: &Tensor) -> Result<Tensor> {
    let scores = (x.matmul(&params[0])? + &params[1]).tanh().matmul(&params[2])? + &params[3];
    Ok(-scores.log_softmax(0)?.take(label, 0)?)
}

#[test]
fn per_example_gradients_agree() -> Result<()> {
    let fixture = Fixture::named("per-example");
    let each = |inputs: &Vec<Tensor>| {
        vmap((&inputs[0], &inputs[1]), |(x, label)| grad(&inputs[2..], |params| loss(params, x, label)))
    };
    fixture.check(each(&fixture.inputs)?);
    fixture.check(jit(each).call(&fixture.inputs)?);
    Ok(())
}

#[test]
fn a_hessian_vector_product_agrees() -> Result<()> {
    let fixture = Fixture::named("hessian-vector");
    let (data, params, direction) = (&fixture.inputs[..2], &fixture.inputs[2..6], &fixture.inputs[6..]);
    let mean_loss = |params: &Vec<Tensor>| vmap(data, |example| loss(params, &example[0], &example[1]))?.mean(..);
    let forward = |params: &Vec<Tensor>| Ok(xt::jvp(params, direction, |params| grad(params, mean_loss))?.1);
    let reverse = |params: &Vec<Tensor>| {
        grad(params, |params| {
            let products = grad(params, mean_loss)?.zip_tensors(&direction, |g, d| (g * d).sum(..))?;
            xt::stack(products, 0)?.sum(..)
        })
    };
    for product in [&forward as &dyn Fn(&Vec<Tensor>) -> Result<Vec<Tensor>>, &reverse] {
        fixture.check(product(&params.to_vec())?);
        fixture.check(jit(product).call(params)?);
    }
    Ok(())
}
