//! NumPy and the safetensors package read what xt writes.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::json;
use xt::io::{self, SaveOptions};
use xt::prelude::*;

use crate::support::*;

fn described(tensors: &BTreeMap<String, Tensor>) -> serde_json::Value {
    let describe = |tensor: &Tensor| {
        let values = tensor.cast(Float64).to_vec::<f64>().unwrap();
        json!({ "dtype": tensor.dtype().name(), "shape": tensor.shape(), "data": values })
    };
    tensors.iter().map(|(name, tensor)| (name.clone(), describe(tensor))).collect()
}

#[test]
#[ignore = "needs a Python with numpy, safetensors and ml_dtypes, which the variable PYTHON may name"]
fn python_reads_what_xt_writes() {
    let (folder, mut all, mut expected) = (Folder::new(), by_names(&ODD_NAMES), BTreeMap::new());
    for dtype in DType::ALL.into_iter().filter(|&dtype| dtype != BFloat16) {
        for (layout, tensor) in layouts(dtype) {
            let name = format!("{dtype}_{layout}");
            io::save(folder.path(&format!("{name}.npy")), &tensor).unwrap();
            let tensors = described(&BTreeMap::from([("arr_0".into(), tensor.clone())]));
            expected.insert(format!("{name}.npy"), json!({ "tensors": tensors }));
            all.insert(name, tensor);
        }
    }
    for name in ARCHIVES {
        save(&folder.path(name), &all).unwrap();
        expected.insert(name.into(), json!({ "tensors": described(&all) }));
    }
    for name in ["none.npz", "none.safetensors"] {
        io::save(folder.path(name), &()).unwrap();
        expected.insert(name.into(), json!({ "tensors": {} }));
    }
    let (halves, metadata) = (layouts(BFloat16), BTreeMap::from([("note".into(), "größe \"1\"\n".into())]));
    expected.insert("bfloat16.safetensors".into(), json!({ "tensors": described(&halves), "metadata": metadata }));
    io::save_with(folder.path("bfloat16.safetensors"), &halves, &SaveOptions { metadata, ..Default::default() })
        .unwrap();

    let status = Command::new(std::env::var_os("PYTHON").unwrap_or("python3".into()))
        .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tools/read_back.py"))
        .arg(folder.holding("expected.json", &serde_json::to_vec(&expected).unwrap()))
        .status();
    assert!(status.expect("Python starts").success());
}
