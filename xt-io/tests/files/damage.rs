//! Damaged and unusual files give a tensor or an error, and files past the limits an error.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use xt::io::{self, Limits, TensorFile};
use xt::{DType, tensor};

use crate::fixtures::expecting;
use crate::memory::largest_allocation;
use crate::support::*;

/// Whatever the bytes, loading neither panics nor takes much memory, and an error is one line that names the file.
fn survives(name: &str, bytes: &[u8]) {
    let folder = Folder::new();
    let path = folder.holding(name, bytes);
    let (result, largest) = largest_allocation(|| io::load_all(&path));
    assert!(largest < (1 << 20) + 1200 * bytes.len(), "{largest} bytes for a file of {}", bytes.len());
    match result {
        Ok(tensors) => assert_eq!(all_exactly(&tensors).len(), io::open(&path).unwrap().names().len()),
        refused => assert_refused(refused, name),
    }
}

/// Replaces some bytes at each place by a token.
fn edited(mut bytes: Vec<u8>, edits: Vec<(Index, usize, Vec<u8>)>) -> Vec<u8> {
    for (at, removed, token) in edits {
        let start = at.index(bytes.len() + 1);
        bytes.splice(start..bytes.len().min(start + removed), token);
    }
    bytes
}

fn edits() -> impl Strategy<Value = Vec<(Index, usize, Vec<u8>)>> {
    let words = "{ } ( ) [ ] , : ' \" \\ - 0 1 L True 4294967296 18446744073709551615 'shape': '>f8' \u{1b}";
    let word = select(words.split(' ').map(|word| word.as_bytes().to_vec()).collect::<Vec<_>>());
    let token = prop_oneof![3 => word, 1 => prop::collection::vec(0..128_u8, 0..3)];
    prop::collection::vec((any::<Index>(), 0..3_usize, token), 1..4)
}

fn any_byte() -> impl Strategy<Value = u8> {
    prop_oneof![Just(0), Just(255), any::<u8>()]
}

fn readable_files() -> impl Strategy<Value = (String, Vec<u8>)> {
    let read = |(path, _): (std::path::PathBuf, _)| {
        (path.file_name().unwrap().to_str().unwrap().to_owned(), std::fs::read(&path).unwrap())
    };
    select(expecting(&["tensor", "tensors"]).into_iter().map(read).collect::<Vec<_>>())
}

proptest! {
    #![proptest_config(Config {
        cases: 800,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn damaged_npy_headers(edits in edits()) {
        let header = edited(b"{'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }".into(), edits);
        survives("x.npy", &npy(&String::from_utf8_lossy(&header), &[1; 64]));
    }

    #[test]
    fn damaged_safetensors_headers(edits in edits()) {
        let header = br#"{"a":{"dtype":"BOOL","shape":[2,3],"data_offsets":[0,6]},"__metadata__":{"k":"v"}}"#;
        survives("x.safetensors", &safetensors(&String::from_utf8_lossy(&edited(header.into(), edits)), &[7; 6]));
    }

    #[test]
    fn overwritten_files(
        (name, mut bytes) in readable_files(),
        writes in prop::collection::vec((any::<Index>(), any_byte(), 1..9_usize), 1..4),
    ) {
        for (at, byte, count) in writes {
            let start = at.index(bytes.len());
            bytes.iter_mut().skip(start).take(count).for_each(|old| *old = byte);
        }
        survives(&name, &bytes);
    }

    #[test]
    fn truncated_files_are_refused((name, bytes) in readable_files(), end in any::<Index>()) {
        assert_refused(io::load_all(Folder::new().holding(&name, &bytes[..end.index(bytes.len())])), &name);
    }
}

#[test]
fn other_writers_npy_headers_are_read() {
    let folder = Folder::new();
    for header in [
        r#"{"shape":(2L,),"fortran_order":False,"descr":"<i2"}"#,
        " { 'descr' : '<i2' , 'fortran_order' : True , 'shape' : ( 2 , ) , } \n",
    ] {
        let path = folder.holding("x.npy", &npy(header, &[1, 0, 2, 0]));
        assert_eq!(io::load(path).unwrap(), tensor![1, 2].cast(DType::Int16));
    }
}

#[test]
fn inconsistent_headers_are_refused() {
    let folder = Folder::new();
    let shaped = |shape: &str| npy(&format!("{{'descr':'<f4','fortran_order':False,'shape':({shape})}}"), &[0; 4]);
    let pair = |name: &str, offsets: &str, len: usize| {
        let entry = |name, offsets| format!(r#""{name}":{{"dtype":"U8","shape":[2],"data_offsets":[{offsets}]}}"#);
        safetensors(&format!("{{{},{}}}", entry("a", "0,2"), entry(name, offsets)), &vec![0; len])
    };
    let cases = [
        (shaped("-1,"), "expected a size"),
        (shaped("0, 4294967296, 4294967296"), "too large"),
        (shaped(&"1,".repeat(65)), "past the limit of 64"),
        (shaped("), 'shape': ("), "repeated key"),
        (npy("{'descr':'<f4'}", &[]), "lacks"),
        (pair("b", "0,2", 2), "starts at byte 0"),
        (pair("b", "3,5", 5), "starts at byte 3"),
        (pair("b", "2,1", 4), "needs 2 bytes"),
        (pair("b", "2,4", 5), "too long"),
        (pair("a", "2,4", 4), r#"two tensors are named "a""#),
        (safetensors(r#"{"a":{"dtype":"\u001b[2J"}}"#, &[]), r"\u{1b}[2J"),
        (zipped(&[("x.npy", &shaped("")), ("x", &shaped(""))]), r#"two tensors are named "x""#),
        (zipped(&[("x.npy", &shaped("0,"))]), "more bytes follow"),
        (zipped(&[("notes.txt", b"some other file")]), "not an .npy array"),
        (b"version https://git-lfs.github.com/spec/v1".into(), "Git LFS"),
    ];
    for (bytes, cause) in cases {
        assert_refused(io::load_all(folder.holding("x", &bytes)), cause);
    }
}

#[test]
fn files_past_a_limit_are_refused_when_opened() {
    let folder = Folder::new();
    let open = |name, limits| TensorFile::open_with(folder.path(name), xt::cpu(), limits);
    for name in ARCHIVES {
        save(&folder.path(name), &vec![xt::zeros([100]); 3]).unwrap();
        open(name, Limits { tensors: 3, ..Limits::default() }).unwrap();
        assert_refused(open(name, Limits { tensors: 2, ..Limits::default() }), "`Limits::tensors` of 2");
    }
    let little = Limits { inflated_bytes: 1000, ..Limits::default() };
    open("stored.npz", little).unwrap();
    assert_refused(open("deflated.npz", little), "inflates to 1584 bytes");

    let long_names: Vec<_> = (0..10).map(|at| at.to_string().repeat(60_000)).collect();
    io::save(folder.path("long.npz"), &by_names(&long_names.iter().map(String::as_str).collect::<Vec<_>>())).unwrap();
    io::save(folder.path("x.npy"), &xt::zeros([1])).unwrap();
    for name in ["x.npy", "x.safetensors", "long.npz"] {
        open(name, Limits::default()).unwrap();
        assert_refused(open(name, Limits { header_bytes: 100, ..Limits::default() }), "`Limits::header_bytes` of 100");
    }
}
