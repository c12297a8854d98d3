//! Saving and loading parameters by name.

use std::collections::BTreeMap;

use xt::io;
use xt::prelude::*;

use crate::support::*;

#[derive(Debug, PartialEq)]
struct Layer {
    weight: Tensor,
    bias: Option<Tensor>,
    rate: f32,
}
xt::tree!(Layer { weight, bias, rate });

fn model(value: f32) -> Vec<Layer> {
    let layer = |bias| Layer { weight: xt::full([2, 3], value), bias, rate: 0.5 };
    vec![layer(Some(xt::full([3], -value))), layer(None)]
}

#[test]
fn a_tree_comes_back_by_name() {
    let folder = Folder::new();
    for path in ARCHIVES.map(|name| folder.path(name)) {
        save(&path, &model(2.0)).unwrap();
        assert_eq!(io::open(&path).unwrap().names().collect::<Vec<_>>(), ["0.bias", "0.weight", "1.weight"]);
        let mut template = model(0.0);
        template[1].weight = xt::zeros([2, 3]).requiring_grad().unwrap();
        let loaded = io::load_like(&path, &template).unwrap();
        assert_eq!(loaded, model(2.0));
        assert!(loaded[1].weight.requires_grad() && !loaded[0].weight.requires_grad());
        save(&path, &loaded).unwrap();
    }
}

#[test]
fn a_template_that_differs_is_refused() {
    let (folder, mut template) = (Folder::new(), model(0.0));
    let path = folder.path("x.safetensors");
    io::save(&path, &model(2.0)).unwrap();
    template[1].bias = template[0].bias.take();
    assert_refused(io::load_like(&path, &template), r#"only in the tree: "1.bias"; only in the file: "0.bias""#);
    let file = io::open(&path).unwrap();
    assert_refused(file.read_subset_like(&template), r#"no tensor "1.bias""#);
    template.pop();
    assert_eq!(file.read_subset_like(&template).unwrap()[0].weight, model(2.0)[0].weight);
    template[0].weight = xt::zeros([3, 2]);
    assert_refused(file.read_subset_like(&template), r#""0.weight": its shape is [2, 3], and the tree's [3, 2]"#);
    template[0].weight = xt::zeros([2, 3]).cast(Float16);
    assert_refused(file.read_subset_like(&template), "it is float32, and the tree's is float16");
    assert_refused(io::load(&path), "it holds 3 tensors");
}

#[test]
fn a_lone_tensor_has_numpys_name() {
    let (folder, x) = (Folder::new(), xt::ndarange([3]));
    for path in FILES.map(|name| folder.path(name)) {
        save(&path, &x).unwrap();
        assert_eq!(io::load_all(&path).unwrap(), BTreeMap::from([("arr_0".into(), x.clone())]));
        assert_eq!(io::load_like(&path, &xt::zeros([3])).unwrap(), x);
    }
}

#[test]
fn trees_that_cannot_be_saved_are_refused() {
    let (folder, x) = (Folder::new(), xt::ones([2, 3]));
    assert_refused(io::save(folder.path("x.npy"), &model(1.0)), "use .npz or .safetensors");
    let clashing = BTreeMap::from([("a".to_owned(), by_names(&["b.c"])), ("a.b".to_owned(), by_names(&["c"]))]);
    assert_refused(io::save(folder.path("x.npz"), &clashing), r#"two tensors of the tree are named "a.b.c""#);
    for path in FILES.map(|name| folder.path(name)) {
        assert_refused(save(&path, &x.hide_batch_dims(1).unwrap()), "reveal_batch_dims");
        assert_refused(vmap(&x, |row| save(&path, &row).map(|()| row.clone())), "vmap");
        assert_refused(jit(|x: &Tensor| save(&path, x).map(|()| x.clone())).call(&x), "jit");
    }
    assert_eq!(folder.file_count(), 0);
}

#[test]
fn threads_read_one_file_at_once() {
    let (folder, tensors) = (Folder::new(), layouts(Float32));
    for path in ARCHIVES.map(|name| folder.path(name)) {
        save(&path, &tensors).unwrap();
        let file = &io::open(&path).unwrap();
        std::thread::scope(|scope| {
            for (name, tensor) in &tensors {
                scope.spawn(move || assert_eq!(&file.read(name).unwrap(), tensor));
            }
        });
    }
}
