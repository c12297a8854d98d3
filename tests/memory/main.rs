//! Bounds on the heap, which this binary counts.

mod heap;
#[path = "../support/mod.rs"]
mod support;

use xt::prelude::*;
use xt::{POOL_BYTE_LIMIT, QUEUE_BYTE_BUDGET, Result};

use self::heap::alone;
use self::support::{normal, scaled};

const MB: usize = 1_000_000;

/// The `float32` elements in a megabyte.
const PER_MB: usize = MB / 4;

#[test]
fn distances_never_store_their_rank_3_intermediate() -> Result<()> {
    alone(|heap| {
        let (a, b) = (normal(1, [500, 1, 64]), normal(2, [1, 500, 64]));
        let distances = |(a, b): &(Tensor, Tensor)| Ok((a - b).square().sum(-1)?.sqrt());
        let plain = heap.measure(|| distances(&(a.clone(), b.clone()))?.computed())?;
        let jitted = heap.measure(|| jit(distances).call((&a, &b)))?;
        assert!(plain.peak.max(jitted.peak) < 4 * MB, "{plain:?} and {jitted:?}, for an intermediate of 64 MB");
        Ok(())
    })
}

#[test]
#[cfg(feature = "nn")]
fn a_convolution_never_stores_all_its_windows() -> Result<()> {
    alone(|heap| {
        let (x, weight) = (normal(1, [32, 4, 84, 84]), normal(2, [2, 4, 5, 5]));
        let usage = heap.measure(|| xt::nn::conv2d(&x, &weight, xt::nn::Conv::default())?.computed())?;
        assert!(usage.peak < 20 * MB, "{usage:?}, for windows of 82 MB");
        Ok(())
    })
}

#[test]
fn unread_sums_of_fresh_tensors_stay_within_the_byte_budget() -> Result<()> {
    const LEN: usize = 8 * PER_MB;
    let sources: [fn() -> Result<Tensor>; 4] = [
        || Ok(xt::tensor(vec![0f32; LEN])),
        || Ok(xt::tensor(vec![0f32; LEN]).flip(0)? + 1),
        || Ok(xt::rand([LEN])),
        || xt::rand([1000, 1]).matmul(&xt::rand([1, LEN / 1000])),
    ];
    alone(move |heap| {
        for (at, fresh) in sources.into_iter().enumerate() {
            let count = if at == 0 { scaled(10_000) } else { 100 };
            let growth = heap.measure(|| {
                let sums = (0..count).map(|_| fresh()?.sum(..)).collect::<Result<Vec<_>>>()?;
                xt::sync().map(|()| sums)
            })?;
            // The budget is met by the operand that passes it, and the next one is in the caller's hands.
            assert!(growth.peak < QUEUE_BYTE_BUDGET + 2 * 8 * MB + count * 1000, "source {at}: {growth:?}");
        }
        Ok(())
    })
}

#[test]
fn deferral_needs_no_more_memory_than_eager_execution() -> Result<()> {
    alone(|heap| {
        let x = normal(1, [1000, 1000]);
        let chain = || (0..20).try_fold(x.clone(), |x, _| Ok::<_, xt::Error>(x.cumsum(0)? * 0.001 + 1))?.computed();
        let eager = heap.measure(|| xt::eagerly(chain))?;
        let deferred = heap.measure(chain)?;
        assert!(deferred.peak < eager.peak + MB, "{deferred:?} against {eager:?}");
        Ok(())
    })
}

#[test]
fn the_pool_is_bounded_and_can_be_emptied() -> Result<()> {
    alone(|heap| {
        xt::empty_pool();
        let (start, backend) = (heap.live(), xt::cpu().backend());
        // These pages are never touched, and so cost nothing.
        let buffers: Vec<_> = (0..40).map(|_| backend.allocate(UInt8, POOL_BYTE_LIMIT / 32).unwrap()).collect();
        for buffer in buffers {
            drop(buffer);
            assert!(xt::pooled_bytes() <= POOL_BYTE_LIMIT);
        }
        assert!(xt::pooled_bytes() > 0 && heap.live() < start + xt::pooled_bytes() + MB);
        xt::empty_pool();
        assert!(xt::pooled_bytes() == 0 && heap.live() < start + MB);

        let x = normal(1, [4 * PER_MB]);
        let growth = heap.measure(|| (0..20).try_for_each(|_| (&x + 1).compute()))?;
        assert!(growth.peak < 5 * MB && xt::pooled_bytes() >= 4 * MB, "{growth:?}");
        Ok(())
    })
}

#[test]
fn a_growing_sequence_leaves_little_in_the_pool() -> Result<()> {
    alone(|_| {
        xt::empty_pool();
        let x = normal(1, [4 * PER_MB]);
        (100..=400).try_for_each(|hundredths| (x.index(ix![..hundredths * PER_MB / 100])? + 1).compute())?;
        assert!(xt::pooled_bytes() < 6 * MB, "{}", xt::pooled_bytes());
        Ok(())
    })
}

#[test]
fn many_steps_do_not_grow_the_heap() -> Result<()> {
    type Step = fn(&mut Tensor, &mut Tensor) -> Result<()>;
    let steps: [(&str, Step); 5] = [
        ("no tape", |w, state| {
            *state = (&*state * &*w).tanh();
            Ok(())
        }),
        ("no backward", |w, _| tape(|| w.square().sum(..)).map(drop)),
        ("accumulation", |w, _| tape(|| w.square().backward())),
        ("descent", |w, _| tape(|| w.square().backward()).map(|()| *w -= 1e-6 * w.take_grad().unwrap())),
        ("grad", |_, state| grad(&*state, |x| x.square().sum(..)).map(|gradient| *state = &*state - 1e-6 * gradient)),
    ];
    alone(move |heap| {
        for (name, step) in steps {
            let (mut w, mut state) = (normal(1, [32]).requiring_grad()?, normal(2, [32]));
            let growth = heap.measure(|| (0..scaled(100_000)).try_for_each(|_| step(&mut w, &mut state)))?;
            assert!(growth.peak < scaled(MB), "{name}: {growth:?}");
        }
        Ok(())
    })
}

#[cfg(feature = "nn")]
#[test]
#[ignore = "takes minutes unless optimised"]
fn training_for_100_000_steps_keeps_the_heap_flat() -> Result<()> {
    use xt::nn::{Adam, cross_entropy, dropout};
    alone(|heap| {
        let (x, labels) = (normal(1, [4, 8]), tensor![0, 1, 2, 1]);
        let mut weights = (normal(2, [8, 8]), normal(3, [8, 3]));
        let mut optimizer = Adam::new(&weights, 0.01)?;
        let loss = |(a, b): &(Tensor, Tensor)| cross_entropy(&dropout(&x.matmul(a)?.tanh(), 0.1)?.matmul(b)?, &labels);
        let mut train = |steps: usize| {
            (0..steps).try_for_each(|_| {
                let gradients = grad(&weights, loss)?;
                optimizer.step(&mut weights, &gradients)
            })
        };
        // Once the pool and each thread's working memory are filled, nothing more is kept.
        let (first, start) = (heap.measure(|| train(1000))?, heap.live());
        let later = heap.measure(|| train(100_000))?;
        assert!(later.peak <= first.peak + 1000 && heap.live() <= start + 1000, "{first:?}, then {later:?}");
        Ok(())
    })
}

#[test]
fn a_stored_loss_does_not_hold_its_history() -> Result<()> {
    alone(|heap| {
        let x = normal(1, [PER_MB]);
        let loss = || value_and_grad(&x, |x| x.exp().cumsum(0)?.sin().sum(..))?.0.computed();
        let growth =
            heap.measure(|| (0..20).map(|_| loss()).collect::<Result<Vec<_>>>().inspect(|_| xt::empty_pool()))?;
        assert!(growth.left < MB, "{growth:?}");
        Ok(())
    })
}

#[test]
fn the_tape_keeps_only_what_derivatives_need() -> Result<()> {
    alone(|heap| {
        let w = normal(1, [PER_MB]).requiring_grad()?;
        let kept = |layer: fn(&Tensor) -> Result<Tensor>| {
            let record = || tape(|| (0..10).try_fold(w.clone(), |x, _| layer(&x)?.computed()));
            heap.measure(|| record().inspect(|_| xt::empty_pool())).map(|growth| growth.left / MB)
        };
        assert_eq!(kept(|x| Ok((x * 0.5 + 1).flip(0)?.cumsum(0)? - x))?, 1);
        assert_eq!(kept(|x| Ok((x * 0.5 + 1).tanh()))?, 10);
        assert_eq!(kept(|x| xt::checkpoint(x, |x| Ok(x.sin().exp().cos().tanh())))?, 10);
        Ok(())
    })
}

/// The peak of PyTorch 2.16's allocator over `torch.autograd.grad` of the benchmark's `transformer_block`, inputs
/// aside, summed from the memory events of `torch.profiler`.
const PYTORCH_PEAK: usize = 18_198_184;

fn transformer_loss(x: &Tensor, [query, key, value, up, down]: &[Tensor; 5]) -> Result<Tensor> {
    let layer_norm = |x: &Tensor| -> Result<Tensor> {
        let centred = x - x.mean(Keep(-1))?;
        Ok(&centred / ((&centred * &centred).mean(Keep(-1))? + 1e-5).sqrt())
    };
    let gelu = |x: Tensor| 0.5 * &x * (1.0 + (0.797_884_560_8 * (&x + 0.044_715 * &x * &x * &x)).tanh());
    let h = layer_norm(x)?;
    let scores = h.matmul(query)?.matmul(&h.matmul(key)?.swapaxes(-1, -2)?)? * 128f64.powf(-0.5);
    let x = x + scores.softmax(-1)?.matmul(&h.matmul(value)?)?;
    let x = &x + gelu(layer_norm(&x)?.matmul(up)?).matmul(down)?;
    (&x * &x).mean(..)
}

#[test]
fn a_transformer_block_needs_no_more_memory_than_in_pytorch() -> Result<()> {
    alone(|heap| {
        let x = normal(0, [8, 100, 128]);
        let weights = [[128, 128], [128, 128], [128, 128], [128, 512], [512, 128]].map(|shape| normal(1, shape));
        let gradient = |weights: &[Tensor; 5]| grad(weights, |weights| transformer_loss(&x, weights));
        let leaves = weights.map_tensors(&mut |weight| weight.clone().requiring_grad())?;
        let growths = [
            heap.measure(|| gradient(&weights).and_then(|_held| xt::sync()))?,
            heap.measure(|| jit(gradient).call(&weights))?,
            heap.measure(|| tape(|| transformer_loss(&x, &leaves)?.backward()).and_then(|()| xt::sync()))?,
        ];
        assert!(growths.iter().all(|growth| growth.peak <= PYTORCH_PEAK), "{growths:?}");
        Ok(())
    })
}

#[test]
fn kernels_side_by_side_hold_few_intermediates() -> Result<()> {
    alone(|heap| {
        let inputs = Vec::from_iter((0..100).map(|seed| normal(seed, [25_000])));
        let peaks = || inputs.iter().map(|x| x.cumsum(0)?.max(..)).collect::<Result<Vec<_>>>();
        let growth = heap.measure(|| peaks().and_then(|peaks| xt::sync().map(|()| peaks)))?;
        assert!(growth.peak < 2 * MB, "{growth:?}, for intermediates of 10 MB");
        Ok(())
    })
}

#[cfg(feature = "nn")]
#[test]
fn attention_never_stores_all_its_scores() -> Result<()> {
    alone(|heap| {
        let x = normal(1, [2, 3000, 8]);
        for causal in [false, true] {
            let options = xt::nn::Attention { causal, ..Default::default() };
            let growth = heap.measure(|| xt::nn::attention(&x, &x, &x, options)?.computed())?;
            assert!(growth.peak < 10 * MB, "{growth:?}, for scores of 72 MB");
        }
        Ok(())
    })
}
