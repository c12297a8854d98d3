//! Prints each tensor of an `.npy`, `.npz` or `.safetensors` file: `cargo run --release --example inspect -- FILE`.

use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::ExitCode;

/// The whole report, so that a file with a bad tensor prints nothing but the error. It holds one tensor at a time.
///
/// Names are printed with `{:?}`, which escapes the characters that a terminal would obey.
fn report(path: &Path) -> xt::Result<String> {
    let file = xt::io::open(path)?;
    let mut parts: Vec<_> = file.metadata().iter().map(|(key, text)| format!("metadata {key:?}: {text:?}\n")).collect();
    for name in file.names() {
        let tensor = file.read(name)?;
        parts.push(format!("{name:?}: {} {:?}\n{tensor}\n", tensor.dtype(), tensor.shape()));
    }
    if file.names().len() == 0 {
        parts.push("no tensors\n".into());
    }
    Ok(parts.join("\n"))
}

fn run() -> Result<(), Box<dyn std::error::Error>> {
    let [_, path] = &std::env::args_os().collect::<Vec<_>>()[..] else {
        return Err("usage: inspect FILE, where FILE is an .npy, .npz or .safetensors file".into());
    };
    match std::io::stdout().write_all(report(path.as_ref())?.as_bytes()) {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn main() -> ExitCode {
    run().inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
