//! What fuses, what is stored, what runs side by side, and how that is shown.

use xt::prelude::*;
use xt::{Report, Result};

use crate::support::{QUEUED, kernels, normal};

fn stored(report: &Report) -> Vec<usize> {
    report.kernels().iter().map(|kernel| kernel.bytes_stored).collect()
}

#[test]
fn a_formula_is_one_kernel_that_stores_what_is_held() {
    let x = normal(1, [QUEUED]);
    let (_, report) = xt::observe(|| (&x * &x + 1).sqrt());
    assert_eq!(report.kernels()[0].operations, ["mul", "add", "sqrt"]);
    assert_eq!(stored(&report), [4 * QUEUED]);
    let (_, report) = xt::observe(|| {
        let square = &x * &x;
        ((&square + 1).sqrt(), square)
    });
    assert_eq!(stored(&report), [8 * QUEUED]);
}

#[test]
fn several_outputs_fuse_over_strided_inputs_of_mixed_dtypes() -> Result<()> {
    let (x, row) = (normal(1, [300, 200]).transpose(), normal(2, [300]));
    let counts = normal(3, [200, 600]).cast(Int16).computed()?.index(ix![.., ..;-2])?;
    let (results, report) = xt::observe(|| {
        let shared = &x * &row + &counts;
        Ok::<_, xt::Error>((shared.tanh().cast(BFloat16), shared.greater(0)?))
    });
    results?;
    assert_eq!(stored(&report), [(2 + 1) * 60_000]);
    Ok(())
}

#[test]
fn elementwise_work_fuses_into_a_reduction_in_every_dtype() -> Result<()> {
    for dtype in [Bool, UInt8, UInt16, UInt32, UInt64, Int8, Int16, Int32, Int64, Float16, BFloat16, Float32, Float64] {
        let x = normal(1, [250, 300]).cast(dtype).computed()?;
        for (axes, left) in [(&[0][..], 300), (&[1], 250), (&[0, 1], 1)] {
            let (result, report) = xt::observe(|| (&x * &x + &x).max(axes));
            result?;
            // 16-bit floats reduce in `float32`, and a second kernel may round the results.
            let widths = if matches!(dtype, Float16 | BFloat16) { 4 + 2 } else { dtype.size() };
            assert!(stored(&report).iter().sum::<usize>() <= left * widths, "{dtype} over {axes:?}:\n{report}");
        }
    }
    Ok(())
}

#[test]
fn whole_rows_fuse() {
    let (x, scale) = (normal(1, [256, 384]), normal(2, [384]));
    let layer_norm = || -> Result<Tensor> {
        let centred = &x - x.mean(Keep(-1))?;
        Ok(&centred * (centred.square().mean(Keep(-1))? + 1e-5).rsqrt() * &scale)
    };
    let softmax = || -> Result<Tensor> {
        let weights = (&x - x.max(Keep(-1))?).exp();
        Ok(&weights / weights.sum(Keep(-1))?)
    };
    for (result, report) in [xt::observe(layer_norm), xt::observe(softmax)] {
        assert_eq!(stored(&report), [4 * result.unwrap().numel()], "{report}");
    }
}

#[test]
fn distances_store_no_intermediate() {
    let (a, b) = (normal(1, [100, 1, 32]), normal(2, [1, 120, 32]));
    let (result, report) = xt::observe(|| Ok::<_, xt::Error>((&a - &b).square().sum(-1)?.sqrt()));
    assert_eq!(stored(&report), [4 * result.unwrap().numel()], "{report}");
}

#[cfg(feature = "autograd")]
#[test]
fn the_backward_pass_fuses() {
    let x = normal(1, [QUEUED]);
    let (gradient, report) = xt::observe(|| grad(&x, |x| ((x * x).tanh() * x.sin()).sum(..)));
    assert_eq!(stored(&report), [4 * gradient.unwrap().numel()], "{report}");
}

#[test]
fn a_dropped_result_is_never_computed() {
    let x = normal(1, [QUEUED]);
    assert_eq!(kernels(|| Ok((x.exp().cumsum(0)?, x.sin()).1)), ["sin"]);
}

#[test]
fn independent_kernels_share_a_wave_and_dependent_ones_do_not() {
    let inputs: Vec<Tensor> = (0..20).map(|seed| normal(seed, [20_000])).collect();
    let (_, report) = xt::observe(|| inputs.iter().map(|x| x * 2 + 1).collect::<Vec<_>>());
    assert_eq!(report.kernels().iter().map(|kernel| kernel.wave).collect::<Vec<_>>(), [0; 20]);
    assert_eq!(report.to_string().matches("mul add  (side by side)").count(), 20);

    let (_, report) = xt::observe(|| inputs[0].cumsum(0)?.cumsum(0)?.cumsum(0));
    assert_eq!(report.kernels().iter().map(|kernel| kernel.wave).collect::<Vec<_>>(), [0, 1, 2]);
    assert!(!report.to_string().contains("side by side"));
}

#[test]
fn eagerly_runs_each_operation_at_its_call_and_ends_with_its_scope() {
    let x = normal(1, [QUEUED]);
    assert_eq!(kernels(|| Ok(xt::eagerly(|| (&x * &x + 1).sqrt()))), ["mul", "add", "sqrt"]);
    let pending = &x + 1;
    assert!(xt::eagerly(|| &pending * 2).is_computed());
    assert!(std::panic::catch_unwind(|| xt::eagerly(|| panic!("leaves the scope"))).is_err());
    assert!(!(&x + 1).is_computed());
}

#[test]
fn a_report_prints_as_a_graph_and_as_a_profile() {
    let x = normal(1, [200, 200]);
    let (_, report) = xt::observe(|| Ok::<_, xt::Error>((&x * 2 + 1).matmul(&x)?.matmul(&x)?.tanh()));
    let graph = report.graphviz();
    assert!(graph.starts_with("digraph plan {") && graph.ends_with("}\n"), "{graph}");
    assert!(graph.contains(r#"k0 [label="mul add\nwave 0, 160000 bytes"];"#), "{graph}");
    let edges: Vec<&str> = graph.lines().map(str::trim).filter(|line| line.contains("->")).collect();
    assert_eq!(edges, ["k0 -> k1;", "k1 -> k2;", "k2 -> k3;"]);
    let profile = report.profile();
    assert_eq!(profile.lines().count(), 4, "{profile}");
    assert!(profile.contains(" 2  matmul\n") && profile.contains(" 1  mul add\n"), "{profile}");
}

#[test]
fn a_report_leaves_out_what_was_queued_before() {
    let x = normal(1, [QUEUED]);
    let earlier = x.exp();
    assert_eq!(kernels(|| Ok(earlier.sin())), ["sin"]);
}

#[test]
fn a_cheap_value_is_computed_again_rather_than_stored() -> Result<()> {
    let x = normal(1, [500, 300]);
    let standardised = |x: &Tensor| {
        let centred = x - x.mean(0)?;
        Ok::<_, xt::Error>(&centred / centred.square().mean(0)?.sqrt())
    };
    let (result, report) = xt::observe(|| standardised(&x));
    assert_eq!(stored(&report).iter().filter(|&&bytes| bytes >= 4 * x.numel()).count(), 1, "{report}");
    assert_eq!(result?, xt::eagerly(|| standardised(&x))?);
    Ok(())
}

#[test]
fn independent_passes_over_one_operand_are_one() -> Result<()> {
    let (a, b) = (normal(1, [500, 300]), normal(2, [500, 300]));
    let sums = || Ok::<_, xt::Error>([(&a * &b).sum(0)?, (&a * &a).sum(0)?, (&b * &b).sum(0)?]);
    let (results, report) = xt::observe(sums);
    assert_eq!(stored(&report), [3 * 4 * 300]);
    assert_eq!(results?, xt::eagerly(sums)?);
    Ok(())
}

#[test]
fn a_transposed_operand_gives_a_transposed_result_and_fuses_on() -> Result<()> {
    let (x, y) = (normal(1, [300, 200]), normal(2, [200, 300]));
    assert!(x.transpose().exp().transpose().is_contiguous());
    assert_eq!(x.transpose().sum(0)?, x.sum(1)?);
    let (result, report) = xt::observe(|| (&x * 2).transpose() + &y);
    assert_eq!(stored(&report), [4 * y.numel()]);
    assert_eq!(result, (&x * 2).transpose().contiguous()?.computed()? + &y);
    Ok(())
}

#[test]
fn a_remembered_plan_takes_new_values() -> Result<()> {
    for round in 0..3 {
        let x = xt::full([QUEUED], round).contiguous()?.computed()?;
        assert_eq!((&x * (round + 1) + 1).max(..)?.item::<f32>()?, (round * (round + 1) + 1) as f32);
    }
    Ok(())
}

#[test]
fn results_that_outgrow_the_caches_are_whole() -> Result<()> {
    let (rows, columns) = (1700, 1501);
    let x = xt::make().dtype(Float64).ndarange([rows, columns + 1])?.computed()?;
    let doubled = (x.index(ix![.., 1..])? * 2).computed()?;
    let expected =
        (0..rows).flat_map(|row| (1..=columns).map(move |column| 2.0 * (row * (columns + 1) + column) as f64));
    assert!(doubled.view::<f64>()?.iter().copied().eq(expected.clone()));
    // Integers have no chain.
    let whole = x.cast(Int64).computed()?;
    let doubled = (whole.index(ix![.., 1..])? * 2).computed()?;
    assert!(doubled.view::<i64>()?.iter().map(|&x| x as f64).eq(expected));
    Ok(())
}

#[test]
fn an_activation_goes_on_in_its_product() -> Result<()> {
    let (inputs, bias) = (Vec::from_iter((0..8).map(|seed| normal(seed, [50, 50]))), normal(9, [50]));
    let layers = || inputs.iter().map(|x| Ok((x.matmul(x)? + &bias).tanh())).collect::<Result<Vec<_>>>();
    let (results, report) = xt::observe(layers);
    let ran: Vec<_> = report.kernels().iter().map(|kernel| (kernel.wave, kernel.operations.join(" "))).collect();
    assert_eq!(ran, [vec![(0, "matmul".to_owned()); 8], vec![(1, "add tanh".to_owned()); 8]].concat());
    assert_eq!(results?, xt::eagerly(layers)?);

    // A product that is held, or read twice, is not overwritten.
    let x = &inputs[0];
    let shared = || {
        x.matmul(x)
            .map(|product| (product.tanh(), product.cumsum(0).ok(), x.matmul(x).map(|own| (own.sin(), own)).ok()))
    };
    assert_eq!(shared()?, xt::eagerly(shared)?);
    Ok(())
}
