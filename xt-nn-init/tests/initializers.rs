//! Initializers with nothing but `xt-core` and `xt-cpu`. The tests of `xt` hold each to its exact distribution.

use xt_core::{DType, Maker, Result, Tensor, Tolerance, assert_close, ix, jit};
use xt_nn_init::*;

fn make() -> Maker {
    xt_cpu::cpu().make()
}

#[test]
fn the_makers_options_apply() -> Result<()> {
    let maker = || make().dtype(DType::BFloat16).batch_dims([3]).seed(1).requiring_grad();
    let truncated = VarianceScaling::default().distribution(WeightDistribution::TruncatedNormal);
    for weight in
        [maker().he_uniform([4, 5])?, maker().variance_scaling([4, 5], truncated)?, maker().orthogonal([4, 5])?]
    {
        assert_eq!((weight.dtype(), weight.batch_dims(), weight.shape()), (DType::BFloat16, &[3][..], &[4, 5][..]));
        assert!(weight.requires_grad());
        let each = weight.detach().reveal_batch_dims();
        assert_ne!(each.index(ix![0])?, each.index(ix![1])?);
    }
    assert_eq!(make().seed(1).glorot_normal([4, 5])?, make().seed(1).glorot_normal([4, 5])?);
    assert_ne!(make().glorot_normal([4, 5])?, make().glorot_normal([4, 5])?);
    assert_eq!(make().variance_scaling([2, 2], VarianceScaling::HE_UNIFORM.gain(0.0))?, make().zeros([2, 2])?);
    for shape in [[0, 3], [3, 0], [0, 0]] {
        assert_eq!((make().lecun_uniform(shape)?.shape(), make().orthogonal(shape)?.shape()), (&shape[..], &shape[..]));
    }
    Ok(())
}

#[test]
fn orthogonal_weights_are_orthogonal() -> Result<()> {
    use WeightLayout::*;
    let cases: [(&[usize], _, _); 6] = [
        (&[1, 1], InOut, 1),
        (&[150, 150], InOut, 150),
        (&[7, 33], InOut, 7),
        (&[33, 7], OutIn, 33),
        (&[3, 3, 2, 5], InOut, 18),
        (&[5, 2, 3, 3], OutIn, 5),
    ];
    for (shape, layout, rows) in cases {
        let weight = make().dtype(DType::Float64).seed(2).orthogonal_with(shape, Orthogonal { gain: 2.0, layout })?;
        assert_eq!(weight.shape(), shape);
        let matrix = weight.reshape([rows, weight.numel() / rows])?;
        let wide = if rows > matrix.shape()[1] { matrix.transpose() } else { matrix };
        let expected = 4 * make().dtype(DType::Float64).eye(wide.shape()[0])?;
        assert_close(&wide.matmul(&wide.transpose())?, &expected, Tolerance::new(0.0, 1e-11));
    }
    Ok(())
}

#[test]
fn orthogonal_weights_are_fresh_under_jit() -> Result<()> {
    let draw = jit(|(): &()| make().orthogonal([3, 3]));
    assert_ne!(draw.call(())?, draw.call(())?);
    Ok(())
}

#[test]
fn gains_are_the_usual_ones() {
    use Nonlinearity::*;
    let squares =
        [(Linear, 1.0), (Sigmoid, 1.0), (Tanh, 25.0 / 9.0), (Relu, 2.0), (LeakyRelu(0.5), 1.6), (Selu, 0.5625)];
    for (nonlinearity, square) in squares {
        assert!((nonlinearity.gain().powi(2) - square).abs() < 1e-14, "{nonlinearity:?}");
    }
}

#[test]
fn bad_input_is_an_error_that_names_the_cause() {
    let failures: [(Result<Tensor>, _); 6] = [
        (make().he_normal([5]), "he_normal: needs rank 2 or more to find the fans, but the shape is [5]"),
        (make().orthogonal(()), "orthogonal: needs rank 2 or more"),
        (make().glorot_uniform([2, -3]), "glorot_uniform: "),
        (make().dtype(DType::Int32).orthogonal([2, 2]), "orthogonal: needs a float dtype, not int32"),
        (make().variance_scaling([2, 2], VarianceScaling::default().gain(-1.0)), "variance_scaling: the gain -1"),
        (make().orthogonal([1usize << 40, 1 << 40, 2]), "orthogonal: "),
    ];
    for (outcome, start) in failures {
        let text = outcome.unwrap_err().to_string();
        assert!(text.starts_with(start), "{text}");
    }
}
