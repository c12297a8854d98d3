//! Tensors in users' structs, through serde.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};
use xt::prelude::*;

use crate::support::*;

#[derive(Debug, Deserialize, Serialize)]
struct Checkpoint {
    #[serde(with = "xt::io::serde")]
    tensors: BTreeMap<String, Tensor>,
    #[serde(with = "xt::io::serde")]
    nested: HashMap<String, Vec<Option<Tensor>>>,
}

#[derive(Debug, Deserialize, Serialize)]
struct One(#[serde(with = "xt::io::serde")] Tensor);

#[test]
fn text_and_binary_formats_keep_every_value() {
    for dtype in DType::ALL {
        let mut tensors = layouts(dtype);
        tensors.insert("special".into(), tensor![f32::NAN, f32::INFINITY, -0.0].cast(dtype));
        let old = Checkpoint { tensors, nested: HashMap::from([("a".into(), vec![None, Some(tensor![1])])]) };
        let text: Checkpoint = serde_json::from_str(&serde_json::to_string(&old).unwrap()).unwrap();
        let binary: Checkpoint = postcard::from_bytes(&postcard::to_vec(&old).unwrap()).unwrap();
        for new in [text, binary] {
            assert_eq!((all_exactly(&new.tensors), &new.nested), (all_exactly(&old.tensors), &old.nested));
        }
    }
}

#[test]
fn bad_records_are_refused() {
    let read = |dtype: &str, shape: &str, data: &str| {
        serde_json::from_str::<One>(&format!(r#"{{"dtype":"{dtype}","shape":[{shape}],"data":"{data}"}}"#))
    };
    assert_eq!(read("bool", "3", "AP8C").unwrap().0.cast(Int64), tensor![0, 1, 1]);
    for (result, cause) in [
        (read("float32", "1000000000000", "AAAA"), "needs 4000000000000 bytes, and the data has 3"),
        (read("uint8", "2", "AAAA"), "needs 2 bytes"),
        (read("uint8", "0,4294967296,4294967296", ""), "too large"),
        (read("complex64", "", ""), "complex64"),
        (read("uint8", "3", "!!!!"), "not Base64"),
    ] {
        let message = result.unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
    let batched = One(xt::ones([2]).hide_batch_dims(1).unwrap());
    assert!(serde_json::to_string(&batched).unwrap_err().to_string().contains("reveal_batch_dims"));
}
