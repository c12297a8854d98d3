//! The distributions of `rand_distr`.

use xt::Result;
use xt::prelude::*;
use xt::rand_distr::{Binomial, Cauchy, Exp};

use crate::statistics::*;

#[test]
fn samples_follow_their_laws() -> Result<()> {
    let make = || xt::make().seed(1);
    let waits = make().sample([100, 500], Exp::new(2f32).unwrap())?;
    assert_eq!((waits.dtype(), waits.shape()), (Float32, &[100, 500][..]));
    assert_follows(&waits, |x| 1.0 - (-2.0 * x).exp());
    assert_follows(&make().sample([50_000], Cauchy::new(0.0, 1.0).unwrap())?, |x| {
        0.5 + x.atan() / std::f64::consts::PI
    });
    assert_frequencies(&make().sample([50_000], Binomial::new(3, 0.5).unwrap())?, &[1.0, 3.0, 3.0, 1.0]);
    Ok(())
}

#[test]
fn the_makers_options_apply() -> Result<()> {
    let draw = |maker: xt::Maker| maker.sample([8], Exp::new(1f64).unwrap());
    assert_eq!(draw(xt::make().seed(1).dtype(Float16))?, draw(xt::make().seed(1))?.cast(Float16));
    assert_ne!(draw(xt::make())?, draw(xt::make())?);
    let each = vmap(xt::zeros([2]), |_| Ok(draw(xt::make().batch_dims([3]))?.reveal_batch_dims()))?;
    assert_eq!(each.shape(), [2, 3, 8]);
    assert_ne!(each.index(ix![0, 0])?, each.index(ix![1, 0])?);
    assert_ne!(each.index(ix![0, 0])?, each.index(ix![0, 1])?);
    assert_refused(jit(|(): &()| draw(xt::make())).call(()), "sample: `jit` cannot trace");
    assert_refused(xt::make().sample([1usize << 55], Exp::new(1f64).unwrap()), "sample: cannot allocate");
    Ok(())
}
