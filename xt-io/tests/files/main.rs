//! Reading and writing files, through `xt::io`.

mod fixtures;
