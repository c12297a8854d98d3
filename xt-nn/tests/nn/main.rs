//! xt-nn against PyTorch's results, which `xt-testdata/fixtures/nn.py` writes.

mod functions;
mod optimizers;

use std::sync::LazyLock;

use xt::{Tensor, Tolerance};
use xt_testdata::cases::{self, Json};

fn fixture(name: &str, part: &str) -> Vec<Tensor> {
    static ALL: LazyLock<Json> =
        LazyLock::new(|| include_str!("../../../xt-testdata/fixtures/nn.json").parse().unwrap());
    ALL[name][part].as_array().unwrap().iter().map(|json| cases::tensor(json, xt::cpu())).collect()
}

#[track_caller]
fn assert_all_close(got: &[Tensor], want: &[Tensor]) {
    assert_eq!(got.len(), want.len());
    got.iter().zip(want).for_each(|(got, want)| xt::assert_close(got, want, Tolerance::new(1e-9, 1e-11)));
}
