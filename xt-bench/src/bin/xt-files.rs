//! Times one load and one save for `files.py`: `xt-files FROM TO` prints the seconds of each.

use std::time::Instant;

fn main() -> xt::Result<()> {
    let [from, to] = [1, 2].map(|at| std::env::args().nth(at).expect("usage: xt-files FROM TO"));
    let start = Instant::now();
    let tensors = xt::io::load_all(from)?;
    let loaded = Instant::now();
    xt::io::save(to, &tensors)?;
    println!("{} {}", (loaded - start).as_secs_f64(), loaded.elapsed().as_secs_f64());
    Ok(())
}
