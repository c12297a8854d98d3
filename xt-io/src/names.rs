//! The names under which a tree's tensors are saved.

use std::collections::BTreeSet;

use xt_core::transform::tree::Event;
use xt_core::{Result, Tensor, Tree, ensure};

use crate::failure::quoted;

/// The name of a tensor that is in no container. It is the one that NumPy gives.
pub const UNNAMED: &str = "arr_0";

/// A tensor and its name.
pub type Named<'a> = (String, &'a Tensor);

/// A tree's tensors, under names that differ.
pub fn named<'a>(operation: &'static str, tree: &'a (impl Tree + ?Sized)) -> Result<Vec<Named<'a>>> {
    let (mut named, mut has_parts) = (tree.named_tensors(), false);
    tree.walk(&mut |event| has_parts |= matches!(event, Event::Enter(_)));
    if let ([(name, _)], false) = (&mut named[..], has_parts) {
        *name = UNNAMED.into();
    }
    let mut seen = BTreeSet::new();
    for (name, tensor) in &named {
        ensure!(seen.insert(name), Argument, operation, "two tensors of the tree are named {}", quoted(name));
        let hidden = tensor.batch_dims();
        ensure!(
            hidden.is_empty(),
            Transform,
            operation,
            "tensor {} has batch_dims {hidden:?}; call `reveal_batch_dims` first",
            quoted(name)
        );
    }
    Ok(named)
}

/// The first few of some names, for a message.
pub fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    let mut names = names.into_iter();
    let first = names.by_ref().take(8).map(quoted).collect::<Vec<_>>().join(", ");
    match names.count() {
        0 if first.is_empty() => "none".into(),
        0 => first,
        more => format!("{first} and {more} more"),
    }
}
