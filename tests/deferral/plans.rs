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
        let x = normal(1, [200, 300]).cast(dtype).computed()?;
        for (axes, left) in [(&[0][..], 300), (&[1], 200), (&[0, 1], 1)] {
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
