//! The files that NumPy, PyTorch and safetensors wrote.

use std::collections::BTreeMap;
use std::path::PathBuf;

use xt::io;
use xt_testdata::cases::{self, Json};

use crate::support::{all_exactly, exactly};

/// Each file that has one of these keys in its expectation, with the expectation.
pub fn expecting(keys: &[&str]) -> Vec<(PathBuf, Json)> {
    let folder = cases::folder().join("files");
    let all: BTreeMap<String, Json> =
        serde_json::from_slice(&std::fs::read(folder.join("expected.json")).unwrap()).unwrap();
    let chosen = all.into_iter().filter(|(_, json)| keys.iter().any(|key| json.get(key).is_some()));
    chosen.map(|(name, json)| (folder.join(name), json)).collect()
}

#[test]
fn readable_files_load_as_expected() {
    let files = expecting(&["tensor", "tensors"]);
    assert_eq!(files.len(), 71);
    let described = |json| exactly(&cases::tensor(json, xt::cpu()));
    for (path, json) in &files {
        if let Some(tensor) = json.get("tensor") {
            assert_eq!(exactly(&io::load(path).unwrap()), described(tensor), "{path:?}");
            continue;
        }
        let expected = json["tensors"].as_object().unwrap().iter().map(|(name, json)| (name.clone(), described(json)));
        assert_eq!(all_exactly(&io::load_all(path).unwrap()), expected.collect(), "{path:?}");
        let metadata: Option<_> = serde_json::from_value(json["metadata"].clone()).unwrap();
        assert_eq!(io::open(path).unwrap().metadata(), &metadata.unwrap_or_default(), "{path:?}");
    }
}

#[test]
fn other_files_are_refused_with_their_path_and_cause() {
    let files = expecting(&["refuse"]);
    assert_eq!(files.len(), 35);
    for (path, json) in files {
        let (message, path) = (io::load_all(&path).unwrap_err().to_string(), path.to_str().unwrap());
        assert!(message.contains(path), "{message}");
        let cause = message.replace(path, "").to_lowercase();
        let words = json["message_has_any"].as_array().unwrap();
        assert!(words.iter().any(|word| cause.contains(word.as_str().unwrap())), "{message} lacks {words:?}");
    }
}

#[test]
fn tensors_are_read_beside_one_of_a_dtype_that_xt_lacks() {
    let file = io::open(cases::folder().join("files/refuse_06.npz")).unwrap();
    assert_eq!(file.read("x").unwrap().shape(), [4, 8]);
    assert_eq!(file.read("classes").unwrap_err().kind(), xt::ErrorKind::DType);
}

#[test]
fn every_byte_of_a_mask_becomes_zero_or_one() {
    let mask = io::load(cases::folder().join("files/bool_from_byte_mask.npy")).unwrap();
    let mut bytes = Vec::new();
    xt_core::bytes::drain("test", &mask, &mut |piece| {
        bytes.extend_from_slice(piece);
        Ok(())
    })
    .unwrap();
    assert_eq!(bytes, [0, 1, 1, 1, 0]);
}
