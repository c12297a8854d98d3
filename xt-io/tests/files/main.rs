//! Reading and writing files, through `xt::io`.

mod atomic;
mod damage;
mod fixtures;
mod memory;
mod python;
mod round_trip;
mod serialized;
mod support;
mod trees;
