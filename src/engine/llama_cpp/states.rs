//! Reads the model's state after some layers, and ends each pass at the last of them.

use std::{cell::RefCell, ffi::c_void};

use anyhow::{Result, ensure};
use llama_cpp_sys_2 as sys;

use crate::engine::{Feed, Sequence, fit::Shape};

pub struct States {
    /// On the heap, since llama.cpp keeps its address.
    pass: Box<RefCell<Pass>>,
    width: usize,
    shared_tokens: usize,
    /// For each sequence, over its own tokens. One layer follows the other.
    sums: Vec<Vec<f64>>,
    /// Of the feeds of this step that want an answer.
    pub means: Vec<Vec<f32>>,
}

/// For each layer, the name of its output in the graph, and what that held for each token.
struct Pass(Vec<(String, Vec<f32>)>);

impl States {
    /// `None` where no state is wanted.
    pub fn watch(
        shape: &Shape,
        width: usize,
        parameters: &mut sys::llama_context_params,
    ) -> Option<Self> {
        let layers = Some(shape.state_layers.all()).filter(|layers| !layers.is_empty())?;
        let outputs = layers.iter().map(|layer| (format!("l_out-{}", layer - 1), Vec::new()));
        let pass = Box::new(RefCell::new(Pass(outputs.collect())));
        parameters.cb_eval = Some(observe);
        parameters.cb_eval_user_data = std::ptr::from_ref(&*pass).cast_mut().cast();
        let sums = vec![vec![0.0; layers.len() * width]; shape.limits.sequences];
        Some(Self { pass, width, shared_tokens: shape.shared_tokens, sums, means: Vec::new() })
    }

    /// After a pass that had the tokens of these feeds, in their order.
    pub fn add(&mut self, feeds: &[Feed]) -> Result<()> {
        let read = Vec::from_iter(
            self.pass.borrow_mut().0.iter_mut().map(|(_, states)| std::mem::take(states)),
        );
        let (tokens, width) =
            (feeds.iter().map(|feed| feed.tokens.len()).sum::<usize>(), self.width);
        ensure!(
            read.iter().all(|states| states.len() == tokens * width),
            "llama.cpp does not show this model's state after these layers"
        );
        let mut start = 0;
        for feed in feeds {
            let (end, shared) =
                (start + feed.tokens.len(), self.shared_tokens.saturating_sub(feed.position));
            for (states, sums) in read.iter().zip(self.sums[feed.sequence].chunks_mut(width)) {
                for state in states[start * width..end * width].chunks(width).skip(shared) {
                    sums.iter_mut().zip(state).for_each(|(sum, value)| *sum += f64::from(*value));
                }
            }
            feed.copies.iter().for_each(|copy| self.copy(feed.sequence, *copy));
            if feed.wants_logits {
                let count =
                    (feed.position + feed.tokens.len()).saturating_sub(self.shared_tokens).max(1);
                self.means.push(
                    self.sums[feed.sequence]
                        .iter()
                        .map(|sum| (sum / count as f64) as f32)
                        .collect(),
                );
            }
            start = end;
        }
        Ok(())
    }

    pub fn copy(&mut self, from: Sequence, to: Sequence) {
        self.sums[to] = self.sums[from].clone();
    }

    pub fn forget(&mut self, sequence: Sequence) {
        self.sums[sequence].fill(0.0);
    }
}

/// llama.cpp first asks whether a tensor is wanted, then shows it and asks whether to go on.
unsafe extern "C" fn observe(
    tensor: *mut sys::ggml_tensor,
    is_asking: bool,
    pass: *mut c_void,
) -> bool {
    // SAFETY: `pass` is the address that `watch` gave, and the tensor is of the graph that is being computed.
    unsafe {
        let outputs = &mut (*pass.cast::<RefCell<Pass>>()).borrow_mut().0;
        // A graph on several devices has several parts, and each must be stopped.
        let is_done =
            |outputs: &[(String, Vec<f32>)]| outputs.iter().all(|(_, states)| !states.is_empty());
        if is_done(outputs) {
            return is_asking;
        }
        let name = std::ffi::CStr::from_ptr((*tensor).name.as_ptr()).to_bytes();
        let Some((_, states)) = outputs.iter_mut().find(|(own, _)| own.as_bytes() == name) else {
            return !is_asking;
        };
        if !is_asking && (*tensor).type_ == sys::GGML_TYPE_F32 && sys::ggml_is_contiguous(tensor) {
            states.resize(sys::ggml_nelements(tensor) as usize, 0.0);
            sys::ggml_backend_tensor_get(
                tensor,
                states.as_mut_ptr().cast(),
                0,
                size_of_val(&states[..]),
            );
        }
        is_asking || !is_done(outputs)
    }
}
