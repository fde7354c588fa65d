//! Adds up the squares of what each matrix of weights is multiplied with, as `llama-imatrix` does.

use std::{
    cell::RefCell,
    ffi::{CStr, c_void},
};

use llama_cpp_sys_2 as sys;

use crate::model::ColumnSums;

/// On the heap, since llama.cpp keeps its address.
pub struct Importance(pub Box<RefCell<ColumnSums>>);

impl Importance {
    pub fn watch(parameters: &mut sys::llama_context_params) -> Self {
        let sums = Box::<RefCell<ColumnSums>>::default();
        parameters.cb_eval = Some(observe);
        parameters.cb_eval_user_data = std::ptr::from_ref(&*sums).cast_mut().cast();
        // The last layer computes only the tokens that are outputs.
        parameters.n_outputs_max = parameters.n_batch;
        Self(sums)
    }
}

/// A copy of a tensor, wherever it lies, and its steps in items.
///
/// # Safety
///
/// It must be computed, and its items must be `T`s.
unsafe fn fetched<T: Clone + Default>(tensor: &sys::ggml_tensor) -> (Vec<T>, [usize; 4]) {
    unsafe {
        let mut items = vec![T::default(); sys::ggml_nbytes(tensor) / size_of::<T>()];
        sys::ggml_backend_tensor_get(tensor, items.as_mut_ptr().cast(), 0, size_of_val(&items[..]));
        (items, tensor.nb.map(|bytes| bytes / size_of::<T>()))
    }
}

/// llama.cpp first asks whether a tensor is wanted, then shows it and asks whether to go on.
unsafe extern "C" fn observe(
    tensor: *mut sys::ggml_tensor,
    is_asking: bool,
    sums: *mut c_void,
) -> bool {
    // SAFETY: `sums` is the address that `watch` gave. A product has the weights and the input as its
    // sources and, with experts, their numbers as a third.
    unsafe {
        let name = |tensor: &sys::ggml_tensor| {
            CStr::from_ptr(tensor.name.as_ptr()).to_string_lossy().into_owned()
        };
        let tensor = &*tensor;
        // Only the logits come after it, and those would take most of the time.
        if name(tensor) == "result_norm" {
            return is_asking;
        }
        let has_experts = tensor.op == sys::GGML_OP_MUL_MAT_ID;
        if !has_experts && tensor.op != sys::GGML_OP_MUL_MAT {
            return !is_asking;
        }
        let (weights, input) = (&*tensor.src[0], &*tensor.src[1]);
        // A copy on another device is named DEVICE#NAME#NUMBER.
        let whole = name(weights);
        let own =
            whole.split('#').find(|part| part.starts_with("blk.") && part.ends_with(".weight"));
        let Some(own) = own.filter(|_| input.type_ == sys::GGML_TYPE_F32 && input.nb[0] == 4)
        else {
            return !is_asking;
        };
        if is_asking {
            return true;
        }
        let ([columns, rows, planes, cubes], matrices) =
            (input.ne.map(|size| size as usize), weights.ne[2] as usize);
        let (values, steps) = fetched::<f32>(input);
        let mut sums = (*sums.cast::<RefCell<ColumnSums>>()).borrow_mut();
        let sums = sums.of(own, columns, matrices);
        let row = |row: usize, plane: usize, cube: usize| {
            &values[row * steps[1] + plane * steps[2] + cube * steps[3]..][..columns]
        };
        if has_experts {
            let (experts, steps) = fetched::<i32>(&*tensor.src[2]);
            for (token, used) in (0..planes).flat_map(|token| {
                (0..(*tensor.src[2]).ne[0] as usize).map(move |used| (token, used))
            }) {
                sums.add(
                    experts[token * steps[1] + used * steps[0]] as usize,
                    row(used % rows, token, 0),
                );
            }
        } else {
            for place in 0..rows * planes * cubes {
                let plane = place / rows % planes;
                sums.add(plane % matrices, row(place % rows, plane, place / rows / planes));
            }
        }
        true
    }
}
