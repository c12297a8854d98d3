//! What the tests share.

use std::collections::BTreeMap;
use std::io::{Cursor, Write};
use std::path::{Path, PathBuf};

use xt::io::{Compression, SaveOptions};
use xt::prelude::*;

/// A folder that is removed with this value.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn holding(&self, name: &str, bytes: &[u8]) -> PathBuf {
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn file_count(&self) -> usize {
        self.0.path().read_dir().unwrap().count()
    }
}

/// A file name for each way to hold named tensors.
pub const ARCHIVES: [&str; 3] = ["stored.npz", "deflated.npz", "x.safetensors"];

/// A file name for each way to hold one tensor.
pub const FILES: [&str; 4] = ["x.npy", ARCHIVES[0], ARCHIVES[1], ARCHIVES[2]];

/// Saves in the way that the file's name says.
pub fn save(path: &Path, tree: &impl Tree) -> xt::Result<()> {
    let compression = if path.ends_with("deflated.npz") { Compression::Deflated } else { Compression::Stored };
    xt::io::save_with(path, tree, &SaveOptions { compression, ..Default::default() })
}

/// Tensors of one dtype in every layout, by name.
pub fn layouts(dtype: DType) -> BTreeMap<String, Tensor> {
    let x = ((xt::ndarange([2, 3, 4]) - 5.0) * 2.5).cast(dtype);
    let tensors = [
        ("row_major", x.clone()),
        ("column_major", x.transpose()),
        ("permuted", x.permute([1, 0, 2]).unwrap()),
        ("reversed", x.index(ix![.., ..;-2]).unwrap()),
        ("offset", x.index(ix![1]).unwrap()),
        ("broadcast", x.index(ix![0, 1]).unwrap().broadcast_to([3, 4]).unwrap()),
        ("vector", x.flatten()),
        ("rank0", x.index(ix![1, 2, 3]).unwrap()),
        ("empty", x.index(ix![.., 0..0]).unwrap()),
    ];
    tensors.into_iter().map(|(name, tensor)| (name.into(), tensor)).collect()
}

/// Names that a careless writer would break.
pub const ODD_NAMES: [&str; 9] = ["", "a/b", "a/", "..", "权重", "say \"x\"", "\u{1b}[2J\n", "x.npy", "a/data.pkl"];

pub fn by_names(names: &[&str]) -> BTreeMap<String, Tensor> {
    names.iter().zip(0..).map(|(&name, at)| (name.into(), xt::full([2], at))).collect()
}

/// An `.npy` file with any header.
pub fn npy(header: &str, data: &[u8]) -> Vec<u8> {
    [b"\x93NUMPY\x02\x00", &(header.len() as u32).to_le_bytes()[..], header.as_bytes(), data].concat()
}

/// A `.safetensors` file with any header.
pub fn safetensors(header: &str, data: &[u8]) -> Vec<u8> {
    [&(header.len() as u64).to_le_bytes()[..], header.as_bytes(), data].concat()
}

/// A deflated archive of any members.
pub fn zipped(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(bytes).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(result: xt::Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(cause), "{message:?} lacks {cause:?}");
    assert!(!message.contains(char::is_control), "{message:?}");
}

/// Runs an ignored test of this binary in a process of its own, after some shell commands that set its limits.
#[cfg(target_os = "linux")]
pub fn run_limited(limits: &str, test: &str, path: &Path) -> std::process::Output {
    std::process::Command::new("sh")
        .args(["-c", &format!("{limits}; exec \"$0\" --ignored --exact --nocapture {test}")])
        .arg(std::env::current_exe().unwrap())
        .env("XT_TEST_PATH", path)
        .env("XT_THREADS", "2")
        .output()
        .unwrap()
}

/// The dtype, the shape and the elements as text, which tells the zeros apart and makes NaN equal itself.
pub fn exactly(tensor: &Tensor) -> String {
    let elements = xt::with_element!(tensor.dtype(), T => format!("{:?}", tensor.to_vec::<T>().unwrap()));
    format!("{} {:?} {elements}", tensor.dtype(), tensor.shape())
}

pub fn all_exactly(tensors: &BTreeMap<String, Tensor>) -> BTreeMap<String, String> {
    tensors.iter().map(|(name, tensor)| (name.clone(), exactly(tensor))).collect()
}
