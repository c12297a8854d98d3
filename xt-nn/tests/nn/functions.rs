use xt::Result;
use xt::nn::*;
use xt::prelude::*;

use crate::{assert_all_close, fixture};

/// Checks a function and its gradients: on the tape, under `jit`, and under `vmap`.
fn check(name: &str, function: fn(&[Tensor]) -> Result<Tensor>) {
    let (floats, others): (Vec<_>, Vec<_>) = fixture(name, "inputs").into_iter().partition(|x| x.dtype().is_float());
    let (seed, expected) = (&fixture(name, "seed")[0], [fixture(name, "result"), fixture(name, "gradients")].concat());
    let forward = |floats: &Vec<Tensor>| function(&[&floats[..], &others].concat());
    let both = |floats: &Vec<Tensor>| {
        let (result, pullback) = xt::vjp(floats, forward)?;
        Ok([vec![result], pullback.call(seed)?].concat())
    };
    assert_all_close(&jit(both).call(&floats).unwrap(), &expected);

    let leaves = floats.map_tensors(&mut |x| x.clone().requiring_grad()).unwrap();
    tape(|| forward(&leaves)?.backward_with(seed)).unwrap();
    assert_all_close(&xt::take_grads(&leaves).unwrap(), &expected[1..]);

    let twice = |tensors: &[Tensor]| tensors.map_tensors(&mut |x| xt::stack([x, x], 0)).unwrap();
    assert_all_close(&vmap(twice(&floats), both).unwrap(), &twice(&expected));
}

macro_rules! against_pytorch {
    ($x:ident: $($name:ident => $call:expr;)*) => {$(
        #[test]
        fn $name() {
            check(stringify!($name), |$x| $call);
        }
    )*};
}

/// Many channels take another way through the library than the fixtures' few.
#[test]
fn many_channels_give_what_each_gives_alone() -> Result<()> {
    let make = |seed| xt::make().dtype(Float64).seed(seed);
    let (conv, pool) = (
        Conv { stride: [2, 1], padding: [1, 2], dilation: [1, 2], ..Conv::default() },
        Pool { stride: [2, 1], padding: [1, 0], ..Pool::new([3, 2]) },
    );
    let image = |x: &Tensor, weight: &Tensor| {
        let maps = conv2d(x, weight, conv)?.relu();
        Ok(max_pool2d(&maps, pool)? + avg_pool2d(&maps, pool)?)
    };
    let line = |x: &Tensor, weight: &Tensor| {
        max_pool1d(&conv1d(x, weight, Conv { stride: [2], padding: [3], ..Conv::default() })?, Pool::new([2]))
    };
    type Layer<'a> = &'a dyn Fn(&Tensor, &Tensor) -> Result<Tensor>;
    let layers: [(Layer<'_>, &[usize], &[usize]); 3] = [
        (&image, &[2, 3, 9, 8], &[17, 3, 3, 2]),
        (&image, &[3, 9, 8], &[16, 3, 2, 3]),
        (&line, &[2, 4, 11], &[19, 4, 3]),
    ];
    for (layer, shape, filters) in layers {
        let (inputs, channel) = ((make(1).randn(shape)?, make(2).randn(filters)?), shape.len() + 1 - filters.len());
        let both = |f: Layer<'_>| {
            let (result, pullback) = xt::vjp(&inputs, |(x, weight)| f(x, weight))?;
            let (of_x, of_weight) = pullback.call(make(3).randn(result.shape())?)?;
            Result::Ok([result, of_x, of_weight])
        };
        let alone = |x: &Tensor, weight: &Tensor| {
            let each = weight.iter()?.map(|filter| layer(x, &filter.unsqueeze(0)?));
            xt::concatenate(each.collect::<Result<Vec<_>>>()?, channel)
        };
        assert_all_close(&both(layer)?, &both(&alone)?);
    }
    Ok(())
}

mod matches_pytorch {
    use xt::nn::{self, Attention, Conv, Norm, Pool};

    use super::check;

    against_pytorch! { x:
        silu => Ok(nn::silu(&x[0]));
        softplus => Ok(nn::softplus(&x[0]));
        leaky_relu => Ok(nn::leaky_relu(&x[0], 0.1));
        gelu_tanh => Ok(nn::gelu_tanh(&x[0]));
        cross_entropy => nn::cross_entropy(&x[0], &x[1]);
        soft_cross_entropy => nn::cross_entropy(&x[0], &x[1]);
        binary_cross_entropy => nn::binary_cross_entropy_with_logits(&x[0], &x[1]);
        squared_error => nn::squared_error(&x[0], &x[1]);
        layer_norm => nn::layer_norm(&x[0], Norm::affine(&x[1], &x[2]));
        rms_norm => nn::rms_norm(&x[0], Norm { weight: Some(&x[1]), ..Norm::default() });
        embedding => nn::embedding(&x[0], &x[1]);
        attention => nn::attention(&x[0], &x[1], &x[2], Attention::default());
        causal_attention => nn::attention(&x[0], &x[1], &x[2], Attention::CAUSAL);
        masked_attention => nn::attention(&x[0], &x[1], &x[2], Attention { mask: Some(&x[3]), ..Attention::default() });
        biased_attention => nn::attention(&x[0], &x[1], &x[2], Attention { mask: Some(&x[3]), scale: Some(0.3), causal: false });
        conv1d => nn::conv1d(&x[0], &x[1], Conv { bias: Some(&x[2]), stride: [2], padding: [3], dilation: [2], groups: 1 });
        conv2d => nn::conv2d(&x[0], &x[1], Conv::default());
        grouped_conv2d =>
            nn::conv2d(&x[0], &x[1], Conv { bias: Some(&x[2]), stride: [2, 1], padding: [1, 2], dilation: [1, 2], groups: 2 });
        max_pool1d => nn::max_pool1d(&x[0], Pool { size: [3], stride: [1], padding: [1], dilation: [2] });
        max_pool2d => nn::max_pool2d(&x[0], Pool { stride: [2, 2], padding: [1, 1], ..Pool::new([3, 3]) });
        avg_pool1d => nn::avg_pool1d(&x[0], Pool::new([2]));
        avg_pool2d => nn::avg_pool2d(&x[0], Pool { stride: [2, 2], padding: [1, 1], ..Pool::new([3, 3]) });
    }
}

#[test]
fn large_windows_pool_as_small_ones_do_in_turn() -> Result<()> {
    let x = xt::make().seed(1).randint([2, 3, 80], 0..9)?.cast(Float64);
    for pool in [max_pool1d, avg_pool1d] {
        let at_once = value_and_grad(&x, |x| pool(x, Pool::new([40]))?.square().sum(..))?;
        let in_turn = value_and_grad(&x, |x| pool(&pool(x, Pool::new([5]))?, Pool::new([8]))?.square().sum(..))?;
        assert_all_close(&[at_once.0, at_once.1], &[in_turn.0, in_turn.1]);
    }
    Ok(())
}

#[test]
fn causal_queries_are_the_last_positions() {
    let x = xt::make().seed(0).randn([5, 4]).unwrap();
    let all = attention(&x, &x, &x, Attention::CAUSAL).unwrap();
    for first in [3, 4] {
        let last = attention(&x.index(ix![first..]).unwrap(), &x, &x, Attention::CAUSAL).unwrap();
        xt::assert_close(&last, &all.index(ix![first..]).unwrap(), xt::Tolerance::new(1e-5, 1e-6));
    }
}

#[test]
fn dropout_keeps_the_mean_and_differs_by_call_and_example() {
    let x = xt::ones([2, 50_000]);
    let jitted = jit(|x: &Tensor| dropout(x, 0.25));
    let (first, second) = (jitted.call(&x).unwrap(), jitted.call(&x).unwrap());
    assert_ne!(first, second);
    assert!((first.mean(..).unwrap().item::<f32>().unwrap() - 1.0).abs() < 0.02);
    assert!((first.equal(0).unwrap().mean(..).unwrap().item::<f32>().unwrap() - 0.25).abs() < 0.02);
    let each = vmap(&x, |x| dropout(x, 0.5)).unwrap();
    assert_ne!(each.index(ix![0]).unwrap(), each.index(ix![1]).unwrap());
    assert_eq!((dropout(&x, 0.0).unwrap(), dropout(&x, 1.0).unwrap()), (x.clone(), x.zeros_like()));
}

#[test]
fn mistakes_that_would_give_a_wrong_loss_are_errors() {
    let text = |result: Result<Tensor>| result.unwrap_err().to_string();
    let logits = xt::zeros([2, 3]);
    assert_eq!(
        text(cross_entropy(&logits, &tensor![0, -1])),
        "cross_entropy: the indices go from -1 to 0, but must be in 0..3"
    );
    assert_eq!(text(embedding(&logits, &tensor![2])), "embedding: the indices go from 2 to 2, but must be in 0..2");
    assert!(jit(|labels: &Tensor| cross_entropy(&logits, labels)).call(tensor![0, -1]).is_err());
    assert_eq!(
        text(squared_error(&xt::zeros([3, 1]), &xt::zeros([3]))),
        "squared_error: the predictions have the shape [3, 1], but the targets [3]"
    );
    assert_eq!(
        text(conv2d(&xt::zeros([1, 3, 8, 8]), &xt::zeros([4, 2, 3, 3]), Conv::default())),
        "conv2d: a weight of shape [4, 2, 3, 3] in 1 groups does not suit [1, 3, 8, 8]"
    );
}

#[test]
fn a_write_to_overlapping_windows_changes_one_element() {
    let mut windows = tensor![1, 2, 3].windows(2, 1, 0).unwrap();
    windows.view_mut::<i64>().unwrap()[[0, 1]] = 9;
    assert_eq!(windows, tensor![[1, 9], [2, 3]]);
}

#[test]
fn attention_in_blocks_equals_that_of_each_query_alone() -> xt::Result<()> {
    use xt::nn::{Attention, attention};
    use xt::prelude::*;
    let normal = |seed, shape: &[usize]| xt::make().seed(seed).dtype(Float64).randn(shape);
    for (count, len, causal) in [(300, 500, true), (500, 300, true), (70, 1500, true), (300, 1000, false)] {
        let operands = [normal(1, &[2, 3, count, 4])?, normal(2, &[3, len, 4])?, normal(3, &[2, 1, len, 5])?];
        let mask = normal(4, &[count, len])?.greater(-1)?;
        let rows = [0, 63, 64, count / 2, count - 1];
        let whole = |[queries, keys, values]: &[Tensor; 3]| {
            let all = attention(queries, keys, values, Attention { mask: Some(&mask), causal, scale: None })?;
            all.take(&xt::tensor(rows.map(|row| row as i64)), 2)?.sin().sum(..)
        };
        let alone = |[queries, keys, values]: &[Tensor; 3]| {
            rows.iter().try_fold(xt::tensor(0.0), |total, &row| {
                let seen = if causal { (len + row + 1).saturating_sub(count) } else { len };
                let [keys, values] = [keys, values].map(|tensor| tensor.index(ix![..., ..seen, ..]));
                let options = Attention { mask: Some(&mask.index(ix![row, ..seen])?), ..Attention::default() };
                Ok(total
                    + attention(&queries.index(ix![..., row..=row, ..])?, &keys?, &values?, options)?.sin().sum(..)?)
            })
        };
        let (actual, expected) = (value_and_grad(&operands, whole)?, value_and_grad(&operands, alone)?);
        for (actual, expected) in actual.tensors().into_iter().zip(expected.tensors()) {
            xt::assert_close(actual, expected, xt::Tolerance::new(1e-10, 1e-10));
        }
    }
    Ok(())
}

/// One example is small enough to go by a product, which the fixtures check.
#[test]
fn a_large_depthwise_convolution_equals_those_of_its_examples() -> Result<()> {
    let draw = |seed, shape: [usize; 4]| xt::make().dtype(Float64).seed(seed).randn(shape);
    let inputs = (draw(1, [3, 10, 101, 90])?, draw(2, [10, 1, 3, 2])?);
    let options = Conv { stride: [2, 1], padding: [1, 2], dilation: [1, 3], groups: 10, bias: None };
    let whole = value_and_grad(&inputs, |(x, weight)| conv2d(x, weight, options)?.sin().sum(..))?;
    let apart = value_and_grad(&inputs, |(x, weight)| vmap(x, |x| conv2d(x, weight, options))?.sin().sum(..))?;
    for (got, expected) in whole.tensors().into_iter().zip(apart.tensors()) {
        xt::assert_close(got, expected, xt::Tolerance::new(1e-9, 1e-9));
    }
    Ok(())
}

#[test]
fn each_way_of_convolving_equals_the_sum_over_places() -> Result<()> {
    let draw = |seed, shape: [usize; 4]| xt::make().seed(seed).randint(shape, -3..4).map(|all| all.cast(Float64));
    // Depthwise along images, along channels with and without a stride, and by rows with channels first and last.
    let ways = [(5, 5, 5, 41, 1), (130, 130, 130, 10, 1), (50, 50, 50, 17, 2), (12, 2, 1, 33, 1), (130, 17, 1, 10, 1)];
    for (channels, outputs, groups, side, stride) in ways {
        let inputs = (draw(1, [3, channels, side + 1, side])?, draw(2, [outputs, channels / groups, 4, 3])?);
        let options = Conv { stride: [stride; 2], padding: [2, 1], dilation: [2, 3], groups, bias: None };
        let by_places = |(x, weight): &(Tensor, Tensor)| {
            let windows = x.pad(&[[0, 0], [0, 0], [2, 2], [1, 1]], 0)?.windows(7, stride, 2)?.windows(7, stride, 3)?;
            let seen = windows.index(ix![..., ..;2, ..;3])?;
            xt::einsum(if groups == 1 { "bcyxij,ocij->boyx" } else { "boyxij,ocij->boyx" }, [&seen, weight])
        };
        let convolved = |(x, weight): &(Tensor, Tensor)| conv2d(x, weight, options);
        assert_eq!(convolved(&inputs)?, by_places(&inputs)?, "{channels} channels");
        assert!(groups > 1 || outputs < 16 || convolved(&inputs)?.moveaxis(1, -1)?.is_contiguous());
        assert_eq!(convolved(&(inputs.0.index(ix![1])?, inputs.1.clone()))?, by_places(&inputs)?.index(ix![1])?);
        let expected = xt::grad(&inputs, |inputs| by_places(inputs)?.square().sum(..))?;
        assert_eq!(xt::grad(&inputs, |inputs| convolved(inputs)?.square().sum(..))?, expected, "{channels} channels");
    }
    Ok(())
}

#[test]
fn an_infinite_input_reaches_only_the_gradients_of_the_weights_that_see_it() -> Result<()> {
    let mut x = xt::ones([1, 8, 50, 50]);
    x.assign(ix![.., .., 0], f32::INFINITY)?;
    let gradient = xt::grad(&xt::ones([1, 8, 3, 3]), |weight| conv2d(&x, weight, Conv::default())?.sum(..))?;
    assert_eq!(gradient.index(ix![0, 0, .., 0])?, xt::tensor![f32::INFINITY, 2304.0, 2304.0]);
    Ok(())
}

#[test]
fn a_long_convolution_from_many_channels_equals_the_sum_over_places() -> Result<()> {
    let draw = |seed, shape: &[usize]| xt::make().seed(seed).randint(shape, -3..4).map(|all| all.cast(Float32));
    let (x, weight) = (draw(1, &[9, 2000])?, draw(2, &[2, 9, 5])?);
    let expected = xt::einsum("cxi,oci->ox", [&x.windows(5, 1, 1)?, &weight])?;
    assert_eq!(xt::nn::conv1d(&x, &weight, Conv::default())?, expected);
    Ok(())
}

#[test]
fn a_convolution_in_parts_equals_those_of_its_examples() -> Result<()> {
    let draw = |seed, shape: [usize; 4]| xt::make().seed(seed).randint(shape, -3..4).map(|all| all.cast(Float64));
    for (inputs, outputs, side) in [(3, 2, 71), (3, 9, 71), (3, 17, 71), (40, 2, 21)] {
        let (x, weight) = (draw(1, [7, inputs, side, side])?, draw(2, [outputs, inputs, 5, 5])?);
        let options = Conv { padding: [2, 2], ..Conv::default() };
        let each = (0..7).map(|at| conv2d(&x.index(ix![at])?, &weight, options)).collect::<Result<Vec<_>>>()?;
        assert_eq!(conv2d(&x, &weight, options)?, xt::stack(each, 0)?);
    }
    Ok(())
}

#[test]
fn a_convolution_from_many_channels_is_the_sum_of_one_from_each() -> Result<()> {
    let draw = |seed, shape: [usize; 4]| xt::make().seed(seed).randint(shape, -3..4).map(|all| all.cast(Float32));
    let (x, weight) = (draw(1, [2, 19, 9, 8])?, draw(2, [3, 19, 3, 2])?);
    let options = Conv { stride: [2, 1], padding: [1, 0], ..Conv::default() };
    let one = |at: usize| conv2d(&x.index(ix![.., at..at + 1])?, &weight.index(ix![.., at..at + 1])?, options);
    let each = (0..19).map(one).collect::<Result<Vec<_>>>()?;
    assert_eq!(conv2d(&x, &weight, options)?, xt::stack(each, 0)?.sum(0)?);
    Ok(())
}
