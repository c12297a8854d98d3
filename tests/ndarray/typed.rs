use xt::prelude::*;
use xt::{TFloat32, TInt32, TInt64};

fn matrix() -> TFloat32 {
    tensor![[1.0, 2.0], [3.0, 4.0]].typed().unwrap()
}

#[test]
fn the_dtype_is_checked_once() {
    let error = tensor![1].typed::<f32>().unwrap_err();
    assert_eq!(error.to_string(), "typed: the tensor is int64, not float32; `cast` it first");
}

#[test]
fn arithmetic_keeps_the_type() {
    let mut x: TFloat32 = -(&matrix() * 2.0 - matrix()) / 2.0;
    x += &matrix();
    assert_eq!(*x, tensor![[0.5, 1.0], [1.5, 2.0]]);
    let whole: TInt32 = matrix().cast_to::<i32>() % 3 + 1;
    let total: TInt64 = whole.sum(..).unwrap();
    assert_eq!(total[[]], 8);
}

#[test]
fn elements_are_read_and_written_in_any_layout() {
    let original = matrix();
    let mut flipped = original.transpose().index(ix![..;-1]).unwrap();
    assert_eq!((flipped[[0, 1]], flipped.view()[[1, 0]]), (4.0, 1.0));
    flipped[[0, 1]] = 9.0;
    assert_eq!((flipped[[0, 1]], original[[1, 1]]), (9.0, 4.0));
    assert_eq!(flipped.get(&[2, 0]).unwrap_err().to_string(), "get: [2, 0] is not a position in the shape [2, 2]");
}

#[test]
fn it_passes_wherever_a_tensor_does() {
    let x = matrix();
    assert_eq!(xt::eye(2).matmul(&x).unwrap() + &x, 2 * &*x);
    assert_eq!(xt::stack([&x, &x], 0).unwrap().shape(), [2, 2, 2]);
    let slope: TFloat32 = grad(&x, |x| Ok((x * x).sum(..)?.into())).unwrap();
    assert_eq!(slope, &x * 2.0);
    assert_eq!(jit(|x: &TFloat32| Ok(x.exp())).call(&x).unwrap(), x.exp());
}
