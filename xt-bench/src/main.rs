//! xt's side of the benchmark: `xt-bench [--device NAME] [--jit | --eager | --tape | --ndarray | --profile] WORKLOAD DIR`.
//!
//! It loads `DIR/in0.npy` and on, times the workload, writes `DIR/out0.npy` and on, and prints the median nanoseconds
//! of one call. Exit status 3 means that it lacks the workload in that mode.

mod arrays;
mod formulas;
mod timing;
mod training;
mod workloads;

use std::path::Path;
use std::process::exit;

use xt::prelude::*;
use xt::{ErrorKind, Result};

use self::timing::time;

fn lacks() -> ! {
    exit(3)
}

/// Runs a workload, and computes its results in full.
fn complete<R: Tree<Owned = R>>(results: Result<R>) -> R {
    let results =
        results.unwrap_or_else(|error| if error.kind() == ErrorKind::Transform { lacks() } else { panic!("{error}") });
    results.walk(&mut |event| {
        if let xt::tree::Event::Tensor(result) = event {
            result.compute().expect("there is room");
        }
    });
    results
}

/// One request: the mode, and the inputs.
pub struct Job {
    mode: String,
    inputs: Vec<Tensor>,
}

impl Job {
    /// Times a workload, and returns its results.
    fn time<R: Tree<Owned = R>>(&self, workload: impl Fn(&[Tensor]) -> Result<R>) -> Vec<Tensor> {
        let plain = || complete(workload(&self.inputs));
        let results = match self.mode.as_str() {
            "" | "--tape" => time(plain),
            "--eager" => xt::eagerly(|| time(plain)),
            "--jit" => {
                let jitted = jit(|inputs: &Vec<Tensor>| workload(inputs));
                time(|| complete(jitted.call(&self.inputs)))
            }
            "--profile" => {
                let (results, report) = (time(plain), xt::observe(plain).1);
                eprintln!("{report}\n{}", report.profile());
                results
            }
            _ => lacks(),
        };
        assert!(
            results.tensors().iter().all(|result| result.is_contiguous()),
            "the workload must end with `contiguous`"
        );
        results.tensors().into_iter().cloned().collect()
    }
}

fn main() -> Result<()> {
    let mut arguments: Vec<String> = std::env::args().skip(1).collect();
    let mut device = xt::cpu();
    if let Some(at) = arguments.windows(2).position(|pair| pair[0] == "--device") {
        device = xt::device_named(&arguments[at + 1])?;
        arguments.drain(at..at + 2);
    }
    let mode = if arguments.first().is_some_and(|first| first.starts_with("--")) {
        arguments.remove(0)
    } else {
        String::new()
    };
    let [name, folder] = &arguments[..] else {
        eprintln!("usage: xt-bench [--device NAME] [--jit | --eager | --tape | --ndarray | --profile] WORKLOAD DIR");
        exit(2);
    };
    let file = |kind: &str, at: usize| Path::new(folder).join(format!("{kind}{at}.npy"));
    let files = (0..).map(|at| file("in", at)).take_while(|path| path.exists());
    let job = Job {
        mode,
        inputs: files.map(|path| xt::io::load(path)?.to_device(device)?.computed()).collect::<Result<_>>()?,
    };
    let results = match job.mode.as_str() {
        "--ndarray" if device.is_gpu() => None,
        "--ndarray" => arrays::run(name, &job.inputs),
        "--tape" => training::run(name, &job),
        _ => workloads::run(name, &job).or_else(|| formulas::run(name, &job)).or_else(|| training::run(name, &job)),
    };
    results
        .unwrap_or_else(|| lacks())
        .iter()
        .enumerate()
        .try_for_each(|(at, result)| xt::io::save(file("out", at), result))
}
