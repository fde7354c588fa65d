//! Adds up the squares of what each matrix of weights is multiplied with, as `llama-imatrix` does.

use std::{
    cell::RefCell,
    ffi::{CStr, c_void},
};

use llama_cpp_sys_2 as sys;

use crate::model::ColumnSums;

/// The sums so far. They are on the heap, since llama.cpp keeps their address.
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

/// Copies a tensor from whichever device has it. Returns its items, and its strides in items.
///
/// # Safety
///
/// The tensor must be computed, and its items must be `T`s.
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
        // Only the logits come after this tensor, and those would take most of the time.
        if name(tensor) == "result_norm" {
            return is_asking;
        }
        let has_experts = tensor.op == sys::GGML_OP_MUL_MAT_ID;
        if !has_experts && tensor.op != sys::GGML_OP_MUL_MAT {
            return !is_asking;
        }
        let (weights, input) = (&*tensor.src[0], &*tensor.src[1]);
        // A copy on another device is named DEVICE#NAME#NUMBER.
        let full_name = name(weights);
        let weights_name =
            full_name.split('#').find(|part| part.starts_with("blk.") && part.ends_with(".weight"));
        let Some(weights_name) = weights_name else { return !is_asking };
        let has_rows_of_floats = input.type_ == sys::GGML_TYPE_F32 && input.nb[0] == 4;
        if !has_rows_of_floats {
            return !is_asking;
        }
        if is_asking {
            return true;
        }
        let [columns, rows, planes, cubes] = input.ne.map(|size| size as usize);
        let matrices = weights.ne[2] as usize;
        let (values, strides) = fetched::<f32>(input);
        let mut sums = (*sums.cast::<RefCell<ColumnSums>>()).borrow_mut();
        let sums = sums.of(weights_name, columns, matrices);
        let row = |row: usize, plane: usize, cube: usize| {
            &values[row * strides[1] + plane * strides[2] + cube * strides[3]..][..columns]
        };
        if has_experts {
            let chosen = &*tensor.src[2];
            let (experts, expert_strides) = fetched::<i32>(chosen);
            for token in 0..planes {
                for slot in 0..chosen.ne[0] as usize {
                    let expert = experts[token * expert_strides[1] + slot * expert_strides[0]];
                    sums.add(expert as usize, row(slot % rows, token, 0));
                }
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
