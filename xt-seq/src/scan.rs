//! Running a recurrent cell over a packed batch.

use xt_core::transform::tree::check_same_structure;
use xt_core::{Result, Tensor, Tree, concatenate, ensure, ix};

use crate::PackedSequence;
use crate::rows::reorder;

const NAME: &str = "scan";

fn check_rows(what: &str, tensor: &Tensor, rows: usize) -> Result<()> {
    let shape = tensor.shape();
    ensure!(
        shape.first() == Some(&rows),
        Shape,
        NAME,
        "{what} is {shape:?}, but needs a row for each of {rows} sequences"
    );
    Ok(())
}

impl PackedSequence {
    /// Runs a recurrent cell over the steps, and returns its outputs, packed, and each sequence's last state.
    ///
    /// A state is any [`Tree`] whose tensors have a row for each sequence. `initial` and the last state are in the
    /// original order. At each step, `cell` gets the inputs and the state of only the sequences that reach it, and
    /// returns their outputs and their next state.
    ///
    /// ```
    /// let packed = xt::pack_sequence_unsorted([xt::tensor![1, 2], xt::tensor![3, 4, 5]])?;
    /// let (sums, totals) = packed.scan(xt::tensor![0, 100], |x, sum| Ok((x + sum, x + sum)))?;
    /// assert_eq!(xt::unpack_sequence(&sums)?[0], xt::tensor![1, 3]);
    /// assert_eq!(totals, xt::tensor![3, 112]);
    /// # Ok::<(), xt::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `cell` fails, an output or a state lacks one row for each sequence, or the state changes its structure or
    /// its shapes.
    #[doc(alias("rnn", "dynamic_rnn"))]
    pub fn scan<S: Tree<Owned = S>>(
        &self,
        initial: impl Tree<Owned = S>,
        mut cell: impl FnMut(&Tensor, &S) -> Result<(Tensor, S)>,
    ) -> Result<(Self, S)> {
        let sizes = self.batch_sizes();
        let mut state = initial.map_tensors(&mut |tensor| {
            check_rows("an initial state", tensor, sizes[0])?;
            reorder(NAME, tensor, self.sorted_indices())
        })?;
        // For each tensor of the state, the rows of the sequences that have ended, the shortest first.
        let mut ended = vec![Vec::new(); state.tensors().len()];
        let mut outputs = Vec::with_capacity(sizes.len());
        for (step, inputs) in self.data().split(sizes, 0)?.iter().enumerate() {
            let (output, next) = cell(inputs, &state)?;
            check_rows("the cell's output", &output, sizes[step])?;
            check_same_structure(NAME, &state, &next)?;
            for (old, new) in state.tensors().iter().zip(next.tensors()).map(|(old, new)| (old.shape(), new.shape())) {
                ensure!(old == new, Shape, NAME, "at step {step}, the cell turns a state of {old:?} into {new:?}");
            }
            outputs.push(output);
            state = next;
            let staying = sizes.get(step + 1).copied().unwrap_or(0);
            if staying < sizes[step] {
                for (rows, tensor) in ended.iter_mut().zip(state.tensors()) {
                    rows.push(tensor.index(ix![staying..])?);
                }
                state = state.map_tensors(&mut |tensor| tensor.index(ix![..staying]))?;
            }
        }
        let joined =
            |parts: &mut dyn Iterator<Item = &Tensor>| concatenate(parts, 0).map_err(|error| error.within(NAME));
        let last = ended.iter().map(|rows| reorder(NAME, &joined(&mut rows.iter().rev())?, self.unsorted_indices()));
        Ok((self.with_data(joined(&mut outputs.iter())?)?, state.with_tensors(last.collect::<Result<Vec<_>>>()?)?))
    }
}
