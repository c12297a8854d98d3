//! Optimizers over any tree of parameters.
//!
//! An optimizer is a tree itself, whose rate and step count are tensors. So it passes through `jit` with no new trace
//! for each step, and saves and resumes like the parameters. Its state is in `float32` for 16-bit parameters.

use xt_core::history::Tape;
use xt_core::transform::tree::check_same_structure;
use xt_core::{DType, Result, Tensor, Tree, ensure, error};

/// The options of [`Sgd`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct SgdOptions {
    /// The share of the last step that carries over.
    pub momentum: f64,
    /// Whether to look ahead along the momentum.
    pub nesterov: bool,
    /// The share of each parameter that is added to its gradient.
    pub weight_decay: f64,
}
xt_core::tree!(SgdOptions { momentum, nesterov, weight_decay });

/// The options of [`Adam`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AdamOptions {
    /// How much of the running mean of gradients, and of that of their squares, carries over.
    pub betas: (f64, f64),
    /// Added to the root of the second.
    pub epsilon: f64,
    /// The share of each parameter, times the rate, that each step takes off it. This is AdamW's decay.
    pub weight_decay: f64,
}
xt_core::tree!(AdamOptions { betas, epsilon, weight_decay });

impl Default for AdamOptions {
    fn default() -> Self {
        Self { betas: (0.9, 0.999), epsilon: 1e-8, weight_decay: 0.0 }
    }
}

/// Stochastic gradient descent, with momentum.
#[doc(alias = "SGD")]
#[derive(Clone, Debug)]
pub struct Sgd {
    /// The learning rate, a `float64` of rank 0. A schedule may replace it.
    pub rate: Tensor,
    velocities: Vec<Tensor>,
    options: SgdOptions,
}
xt_core::tree!(Sgd { rate, velocities, options });

/// Adam, and with a weight decay AdamW.
///
/// ```
/// use xt::prelude::*;
/// let mut w = tensor![5.0];
/// let mut adam = xt::nn::Adam::new(&w, 0.1)?;
/// for _ in 0..300 {
///     let slope = grad(&w, |w| (w - 2).square().sum(..))?;
///     adam.step(&mut w, &slope)?;
/// }
/// assert!((w.item::<f32>()? - 2.0).abs() < 0.01);
/// # Ok::<(), xt::Error>(())
/// ```
#[doc(alias = "AdamW")]
#[derive(Clone, Debug)]
pub struct Adam {
    /// The learning rate, a `float64` of rank 0. A schedule may replace it.
    pub rate: Tensor,
    steps: Tensor,
    means: Vec<Tensor>,
    squares: Vec<Tensor>,
    options: AdamOptions,
}
xt_core::tree!(Adam { rate, steps, means, squares, options });

/// The rate as a tensor, and zeros for each parameter.
fn start(name: &'static str, parameters: &impl Tree, rate: f64) -> Result<(Tensor, Vec<Tensor>)> {
    ensure!(rate >= 0.0 && rate.is_finite(), Argument, name, "the learning rate {rate} is negative or not finite");
    let zeros = |(path, parameter): (String, &Tensor)| {
        let dtype = parameter.dtype();
        ensure!(dtype.is_float(), DType, name, "the parameter {path:?} is {dtype}, but only floats have gradients");
        parameter.make_like().dtype(dtype.widened()).zeros(parameter.shape())
    };
    let zeros = parameters.named_tensors().into_iter().map(zeros).collect::<Result<Vec<_>>>()?;
    let device = zeros.first().ok_or_else(|| error!(Argument, name, "there are no parameters"))?.device();
    Ok((device.make().tensor(rate)?, zeros))
}

/// Takes off each parameter what `change` makes of its index, its value and its gradient, the last two widened.
/// Leaves stay leaves.
fn descend<P: Tree<Owned = P>>(
    name: &'static str,
    parameters: &P,
    gradients: &P,
    state: &[Tensor],
    mut change: impl FnMut(usize, Tensor, Tensor) -> Result<Tensor>,
) -> Result<P> {
    let is_taped =
        Tape::current() == Tape::On && parameters.tensors().iter().any(|parameter| parameter.requires_grad());
    ensure!(!is_taped, Transform, name, "inside `tape` the parameters would stop being leaves; step after it");
    check_same_structure(name, parameters, gradients)?;
    let (own, given) = (parameters.tensors(), gradients.tensors());
    ensure!(own.len() == state.len(), Argument, name, "got {} parameters, but was made for {}", own.len(), state.len());
    if let Some(at) =
        (0..own.len()).find(|&at| own[at].shape() != given[at].shape() || own[at].shape() != state[at].shape())
    {
        let (path, [own, given, made]) =
            (&parameters.named_tensors()[at].0, [own[at], given[at], &state[at]].map(Tensor::shape));
        return Err(error!(
            Shape,
            name, "{path:?} is {own:?} and its gradient {given:?}, but the optimizer was made for {made:?}"
        ));
    }
    // A leaf's own history is no part of the step, but an outer differentiation's is.
    let plain = |tensor: &Tensor| {
        if tensor.requires_grad() || xt_core::history::is_incomplete(tensor) { tensor.detach() } else { tensor.clone() }
    };
    let changed = own.iter().zip(given).enumerate().map(|(at, (&parameter, gradient))| {
        let (mut changed, wide) = (parameter.clone(), state[at].dtype());
        changed -= change(at, plain(parameter).cast(wide), plain(gradient).cast(wide))?;
        Ok(changed)
    });
    parameters.with_tensors(changed.collect::<Result<Vec<_>>>()?)
}

impl Sgd {
    /// Plain gradient descent.
    ///
    /// # Errors
    /// If the rate is negative, there are no parameters, or one is not a float.
    pub fn new(parameters: &impl Tree, rate: f64) -> Result<Self> {
        Self::with(parameters, rate, SgdOptions::default())
    }

    /// With momentum or weight decay.
    ///
    /// # Errors
    /// As for [`new`](Self::new), or if an option is negative.
    pub fn with(parameters: &impl Tree, rate: f64, options: SgdOptions) -> Result<Self> {
        ensure!(
            options.momentum >= 0.0 && options.weight_decay >= 0.0,
            Argument,
            "Sgd",
            "{options:?} has a negative value"
        );
        let (rate, velocities) = start("Sgd", parameters, rate)?;
        Ok(Self { rate, velocities, options })
    }

    /// Moves the parameters against their gradients.
    ///
    /// # Errors
    /// If they or the gradients are not shaped like those that it was made for. Nothing then changes.
    pub fn step<P: Tree<Owned = P>>(&mut self, parameters: &mut P, gradients: &P) -> Result<()> {
        let (SgdOptions { momentum, nesterov, weight_decay }, mut velocities) = (self.options, self.velocities.clone());
        *parameters = descend("Sgd", parameters, gradients, &self.velocities, |at, parameter, mut gradient| {
            if weight_decay != 0.0 {
                gradient = weight_decay * parameter + gradient;
            }
            if momentum != 0.0 {
                velocities[at] = momentum * &velocities[at] + &gradient;
                gradient = if nesterov { momentum * &velocities[at] + gradient } else { velocities[at].clone() };
            }
            xt_core::mul(self.rate.cast(gradient.dtype()), gradient)
        })?;
        self.velocities = velocities;
        Ok(())
    }
}

impl Adam {
    /// Adam, with the usual options.
    ///
    /// # Errors
    /// If the rate is negative, there are no parameters, or one is not a float.
    pub fn new(parameters: &impl Tree, rate: f64) -> Result<Self> {
        Self::with(parameters, rate, AdamOptions::default())
    }

    /// With other options. A weight decay makes it AdamW.
    ///
    /// # Errors
    /// As for [`new`](Self::new), or if a beta is not in [0, 1) or another option is negative.
    pub fn with(parameters: &impl Tree, rate: f64, options: AdamOptions) -> Result<Self> {
        let AdamOptions { betas, epsilon, weight_decay } = options;
        let is_valid =
            [betas.0, betas.1].iter().all(|beta| (0.0..1.0).contains(beta)) && epsilon >= 0.0 && weight_decay >= 0.0;
        ensure!(is_valid, Argument, "Adam", "{options:?} has a beta outside [0, 1), or a negative value");
        let (rate, zeros) = start("Adam", parameters, rate)?;
        Ok(Self { steps: rate.zeros_like(), rate, means: zeros.clone(), squares: zeros, options })
    }

    /// Moves the parameters against their gradients.
    ///
    /// # Errors
    /// If they or the gradients are not shaped like those that it was made for. Nothing then changes.
    pub fn step<P: Tree<Owned = P>>(&mut self, parameters: &mut P, gradients: &P) -> Result<()> {
        let AdamOptions { betas, epsilon, weight_decay } = self.options;
        let (steps, mut means, mut squares) = (&self.steps + 1, Vec::new(), Vec::new());
        let size = &self.rate / (1 - xt_core::pow(betas.0, &steps)?);
        let correction = (1 - xt_core::pow(betas.1, &steps)?).rsqrt();
        *parameters = descend("Adam", parameters, gradients, &self.means, |at, parameter, gradient| {
            let like = |scalar: &Tensor| scalar.cast(gradient.dtype());
            means.push(betas.0 * &self.means[at] + (1.0 - betas.0) * &gradient);
            squares.push(betas.1 * &self.squares[at] + (1.0 - betas.1) * gradient.square());
            let change = &means[at] * like(&size) / (squares[at].sqrt() * like(&correction) + epsilon);
            Ok(if weight_decay == 0.0 { change } else { parameter * like(&(weight_decay * &self.rate)) + change })
        })?;
        (self.steps, self.means, self.squares) = (steps, means, squares);
        Ok(())
    }
}

/// Scales gradients down so that the norm of all of them together is at most `limit`. Returns also the norm before.
///
/// # Errors
/// If the limit is negative, or there are no gradients.
#[doc(alias = "clip_grad_norm_")]
pub fn clip_grad_norm<G: Tree>(gradients: G, limit: f64) -> Result<(G::Owned, Tensor)> {
    ensure!(limit >= 0.0, Argument, "clip_grad_norm", "the limit {limit} is negative");
    // In `float64`, since the squares of exploding gradients are what would overflow.
    let squares = gradients.tensors().into_iter().map(|gradient| gradient.cast(DType::Float64).square().sum(..));
    let total = squares.reduce(|total, square| xt_core::add(total?, square?));
    let norm = total.unwrap_or_else(|| Err(error!(Argument, "clip_grad_norm", "there are no gradients")))?.sqrt();
    let factor = (limit / (&norm + 1e-6)).clip_max(1)?;
    let scaled = |gradient: &Tensor| gradient.computing_in_float(|wide| xt_core::mul(wide, factor.cast(wide.dtype())));
    Ok((gradients.map_tensors(&mut { scaled })?, norm))
}
