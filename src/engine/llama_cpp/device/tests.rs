//! Holds every kernel to ggml's, on each instruction set that this machine has.

use std::path::PathBuf;

use half::f16;
use proptest::prelude::*;
use rand::{Rng, SeedableRng, seq::SliceRandom};
use rand_chacha::ChaCha8Rng;

use super::{
    check::{check, difference},
    trial::*,
    *,
};
use crate::{
    kernels::{Attention, Inputs, Layout, Product, Rows, Team, WeightType},
    testing::seeded,
};

fn devices() -> Vec<&'static Device> {
    super::super::initialise().unwrap();
    let with_all = |kernels| Device::new(kernels, Operation::all().collect());
    kernels::available().into_iter().map(with_all).collect()
}

/// Gives each instruction set's name and result to `judge`, with the result of ggml's kernel.
fn compare(problem: &Problem, threads: usize, judge: impl Fn(&str, &[f32], &[f32])) {
    let devices = devices();
    let expected = Trial::new(problem, None, 1).result();
    for device in devices {
        let got = Trial::new(problem, Some(device), threads).result();
        judge(device.kernels.instruction_set(), &got, &expected);
    }
}

/// Each row is judged by its own size, so that a large one hides no fault in a small one.
fn assert_products_agree(product: ProductProblem, threads: usize, tolerance: f32) {
    let (weight_type, rows) = (product.weight_type, product.rows);
    compare(&Problem::Product(product), threads, |name, got, expected| {
        // Among very few results, all may happen to be small beside the terms of their sums.
        let at_once = rows * 16usize.div_ceil(rows);
        for (got, expected) in got.chunks(at_once).zip(expected.chunks(at_once)) {
            let gap = difference(got, expected);
            assert!(gap <= tolerance, "{weight_type:?} with {name}: {gap}");
        }
    });
}

fn columns_of(weight_type: WeightType, random: &mut ChaCha8Rng) -> usize {
    let block = weight_type.block().columns;
    block * random.random_range(1..=800 / block)
}

proptest! {
    #![proptest_config(seeded(24))]

    #[test]
    fn products_of_ragged_shapes_agree(
        seed: u64,
        rows in prop_oneof![1..100usize, Just(64)],
        tokens in prop_oneof![1..20usize, 125..290usize],
        threads in 1..4usize,
    ) {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        for weight_type in WeightType::ALL {
            let shape = [columns_of(weight_type, random), rows, tokens];
            assert_products_agree(ProductProblem::random(weight_type, shape, random), threads, 1e-4);
        }
    }

    /// Every scale is one, so each result is an integer sum. Activations that end in .5 test that a
    /// tie rounds to the even number.
    #[test]
    fn integer_sums_are_exactly_those_of_ggml(seed: u64, tokens in 1..14usize) {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        for weight_type in WeightType::ALL.into_iter().filter(|candidate| *candidate != WeightType::F16) {
            let mut product = ProductProblem::random(weight_type, [256, 40, tokens], random);
            product.weights = random_weights(weight_type, 256 * 40, random, |_| 1.0);
            for (place, input) in product.inputs.iter_mut().enumerate() {
                *input = if place % 32 == 0 { -127.0 } else { random.random_range(-200..200) as f32 / 2.0 };
            }
            assert_products_agree(product, 2, 0.0);
        }
    }

    #[test]
    fn products_of_tiny_huge_and_empty_activations_agree(seed: u64) {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        for weight_type in WeightType::ALL {
            let factors = [0.0, 2f32.powi(-60), 2f32.powi(-14), 1.0, 4096.0];
            let mut product = ProductProblem::random(weight_type, [512, 40, factors.len()], random);
            for (row, factor) in product.inputs.chunks_mut(512).zip(factors) {
                row.iter_mut().for_each(|input| *input *= factor);
                row[..256].fill(0.0);
            }
            assert_products_agree(product, 2, 1e-5);
        }
    }

    #[test]
    fn products_of_experts_agree(
        seed: u64,
        rows in prop_oneof![16..70usize, Just(32)],
        tokens in prop_oneof![1..9usize, 150..200usize],
        used in 1..5usize,
        has_row_for_each: bool,
    ) {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        for weight_type in WeightType::ALL {
            let (columns, mut all) = (columns_of(weight_type, random), [0, 1, 2, 3, 4]);
            let mut product = ProductProblem::random(weight_type, [columns, rows * all.len(), 1], random);
            (product.rows, product.tokens) = (rows, tokens);
            let input_rows = if has_row_for_each { used * tokens } else { tokens };
            product.inputs = (0..input_rows).flat_map(|_| random_inputs(columns, random)).collect();
            for _ in 0..tokens {
                all.shuffle(random);
                product.experts.extend(&all[..used]);
            }
            assert_products_agree(product, 3, 1e-4);
        }
    }
}

/// These would overflow a short that took one product too many.
#[test]
fn the_largest_weights_and_activations_overflow_nothing() {
    let random = &mut ChaCha8Rng::seed_from_u64(1);
    for weight_type in WeightType::ALL.into_iter().filter(|candidate| *candidate != WeightType::F16)
    {
        for (byte, input) in
            [0x00, 0x7f, 0x80, 0xff].into_iter().flat_map(|b| [(b, 1.0), (b, -1.0)])
        {
            let mut product = ProductProblem::random(weight_type, [512, 16, 7], random);
            let block = weight_type.block();
            for bytes in product.weights.chunks_mut(block.bytes()) {
                bytes[block.words.clone()].fill(byte);
            }
            product.inputs.fill(input);
            assert_products_agree(product, 1, 1e-5);
        }
    }
}

#[test]
fn an_activation_that_is_no_number_spoils_its_own_row_only() {
    let random = &mut ChaCha8Rng::seed_from_u64(1);
    for (weight_type, bad) in
        WeightType::ALL.into_iter().flat_map(|t| [(t, f32::NAN), (t, f32::INFINITY)])
    {
        let mut product = ProductProblem::random(weight_type, [256, 16, 3], random);
        product.inputs[256 + 77] = bad;
        let problem = Problem::Product(product);
        for device in devices() {
            let result = Trial::new(&problem, Some(device), 1).result();
            for (place, value) in result.iter().enumerate() {
                assert_eq!(value.is_finite(), place / 16 != 1, "{weight_type:?}");
            }
        }
    }
}

/// Attention by its definition, in double precision.
fn exact_attention(problem: &AttentionProblem) -> Vec<f32> {
    let AttentionShape { key_width, value_width, heads, key_heads, tokens, cells, streams } =
        problem.shape;
    let wide = |bits: &u16| f16::from_bits(*bits).to_f64();
    let mut result = Vec::new();
    for (place, query) in problem.queries.chunks(key_width).enumerate() {
        let (head, row) = (place % heads, place / heads);
        let (mut total, mut sums) = (0.0, vec![0.0; value_width]);
        for cell in (0..cells).filter(|cell| problem.mask[row * cells + cell] == 0) {
            let in_cache =
                (row / tokens % streams * cells + cell) * key_heads + head / (heads / key_heads);
            let key = &problem.keys[in_cache * key_width..];
            let score: f64 = query.iter().zip(key).map(|(q, k)| f64::from(*q) * wide(k)).sum();
            let weight = (score / (key_width as f64).sqrt()).exp();
            total += weight;
            for (sum, value) in sums.iter_mut().zip(&problem.values[in_cache * value_width..]) {
                *sum += weight * wide(value);
            }
        }
        result.extend(sums.iter().map(|sum| if total == 0.0 { 0.0 } else { (sum / total) as f32 }));
    }
    result
}

/// A mask as a step has it: sequences that share a start, lie scattered in the cache, and may have a
/// window. A few tokens see nothing.
fn mask_of_sequences(tokens: usize, cells: usize, random: &mut ChaCha8Rng) -> Vec<Vec<usize>> {
    let mut free: Vec<usize> = (0..cells).collect();
    free.shuffle(random);
    let shared = free.split_off(cells - random.random_range(0..=cells - tokens));
    let window = if random.random() { cells } else { random.random_range(1..cells) };
    let mut rows = Vec::new();
    while rows.len() < tokens {
        let mut history = shared.clone();
        let earlier = random.random_range(0..=(free.len() - (tokens - rows.len())) / 2);
        history.extend(free.drain(..earlier));
        let longest = if random.random() { 3 } else { 70 };
        for _ in 0..random.random_range(1..=longest).min(tokens - rows.len()) {
            history.extend(free.pop());
            let seen = if random.random_ratio(1, 40) { 0 } else { window.min(history.len()) };
            rows.push(history[history.len() - seen..].to_vec());
        }
    }
    rows
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn attention_agrees_with_ggml_and_more_closely_with_its_definition(
        seed: u64,
        (key_width, value_width) in proptest::sample::select(
            &[(16, 16), (64, 64), (80, 80), (128, 128), (192, 128), (256, 256), (512, 512)]
        ),
        (key_heads, group) in (1..3usize, proptest::sample::select(&[1usize, 2, 3, 4, 7, 8])),
        tokens in prop_oneof![1..5usize, 5..80usize],
        spare_cells in 1..400usize,
        streams in 1..3usize,
        sharpness in proptest::sample::select(&[1.0f32, 16.0]),
    ) {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let (heads, cells) = (key_heads * group, tokens + spare_cells);
        let shape = AttentionShape { key_width, value_width, heads, key_heads, tokens, cells, streams };
        let seen = Vec::from_iter((0..streams).map(|_| mask_of_sequences(tokens, cells, random)));
        let sees = |stream: usize, token: usize, cell| seen[stream][token].contains(&cell);
        let mut attention = AttentionProblem::random(shape, random, sees);
        attention.queries.iter_mut().for_each(|query| *query *= sharpness);
        let exact = exact_attention(&attention);
        compare(&Problem::Attention(attention), 3, |name, got, of_ggml| {
            let gaps = [difference(got, of_ggml), difference(got, &exact)];
            assert!(gaps[0] < 3e-2 && gaps[1] < 1e-4, "{name}: {gaps:?}");
        });
    }
}

fn small_attention(sees: impl Fn(usize, usize, usize) -> bool) -> AttentionProblem {
    let (key_width, value_width, heads, key_heads) = (64, 64, 4, 1);
    let shape = AttentionShape {
        key_width,
        value_width,
        heads,
        key_heads,
        tokens: 41,
        cells: 300,
        streams: 1,
    };
    AttentionProblem::random(shape, &mut ChaCha8Rng::seed_from_u64(1), sees)
}

#[test]
fn findings_in_one_step_never_read_each_others_cells() {
    // Twenty tokens of one prompt, twenty of another, and one of an answer.
    let visible_cells = |token: usize| token / 20 * 100..=token / 20 * 100 + 50 + token % 20;
    let mut attention = small_attention(|_, token, cell| visible_cells(token).contains(&cell));
    for cache in [&mut attention.keys, &mut attention.values] {
        cache[100 * 64..200 * 64].fill(f16::NAN.to_bits());
    }
    let problem = Problem::Attention(attention);
    for device in devices() {
        for (place, value) in Trial::new(&problem, Some(device), 2).result().iter().enumerate() {
            assert_eq!(value.is_nan(), place / (4 * 64) / 20 == 1);
        }
    }
}

#[test]
fn a_mask_with_biases_is_left_to_ggml() {
    let mut attention = small_attention(|_, token, cell| cell <= token);
    attention.mask[300] = f16::from_f32(-1.5).to_bits();
    compare(&Problem::Attention(attention), 1, |_, got, expected| assert_eq!(got, expected));
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let random = &mut ChaCha8Rng::seed_from_u64(1);
    let problems = [
        Problem::Product(ProductProblem::random(WeightType::Q4_K, [512, 300, 140], random)),
        Problem::Attention(small_attention(|_, token, cell| token == 40 || cell <= token)),
    ];
    for (problem, device) in
        problems.iter().flat_map(|p| devices().into_iter().map(move |d| (p, d)))
    {
        let [one, many] = [1, 7].map(|threads| Trial::new(problem, Some(device), threads).result());
        assert_eq!(one, many);
    }
}

/// The product with 30 rows from the middle of some weights, as ggml's scheduler has it computed.
fn product_with_a_view(
    device: &Device,
    weight_type: WeightType,
    buffer_type: sys::ggml_backend_buffer_type_t,
) -> Vec<f32> {
    let bytes = random_weights(weight_type, 256 * 37, &mut ChaCha8Rng::seed_from_u64(1), |_| 0.5);
    let [for_weights, context] = [(); 2].map(|()| context_for_a_few_tensors());
    // SAFETY: every pointer is of the two contexts, which outlive their use.
    unsafe {
        let weights = tensor(for_weights, weights::ggml_type(weight_type), &[256, 37]);
        let buffer = allocate(for_weights, buffer_type);
        sys::ggml_backend_buffer_set_usage(buffer, sys::GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
        sys::ggml_backend_tensor_set(weights, bytes.as_ptr().cast(), 0, bytes.len());
        let stride = (*weights).nb[1];
        let view = sys::ggml_view_2d(context, weights, 256, 30, stride, 5 * stride);
        let result = sys::ggml_mul_mat(context, view, sys::ggml_arange(context, 0.0, 256.0, 1.0));
        let graph = sys::ggml_new_graph(context);
        sys::ggml_build_forward_expand(graph, result);

        let start = |handle| sys::ggml_backend_dev_init(handle, ptr::null());
        let mut backends = [device.handle(), cpu()].map(start);
        let (backends, defaults) = (backends.as_mut_ptr(), ptr::null_mut());
        let scheduler = sys::ggml_backend_sched_new(backends, defaults, 2, 64, false, false);
        let status = sys::ggml_backend_sched_graph_compute(scheduler, graph);
        assert_eq!(status, sys::GGML_STATUS_SUCCESS);
        tensor::Tensor::new(result).rows().items.to_vec()
    }
}

/// A graph may use weights in a way that we have no kernel for, and ggml then asks for a copy.
#[test]
fn ggml_computes_on_any_view_of_our_weights_as_on_the_files_bytes() {
    // SAFETY: the call returns a static value.
    let ordinary = unsafe { sys::ggml_backend_cpu_buffer_type() };
    for device in devices() {
        for weight_type in WeightType::ALL {
            let [ours, theirs] = [device.buffer_types[0], ordinary]
                .map(|buffer_type| product_with_a_view(device, weight_type, buffer_type));
            assert!(ours == theirs && ours.iter().any(|value| *value != 0.0), "{weight_type:?}");
        }
    }
}

/// Asks as llama.cpp's loader does, for each use of a weight and each buffer type that we offer.
#[test]
fn the_loader_gives_us_only_matrices_that_we_multiply() {
    let Some(device) = devices().first().copied() else { return };
    // SAFETY: every pointer is of the context, which outlives its use.
    let takes = |ggml_type, matrices, is_product, buffer_type| unsafe {
        let context = context_for_a_few_tensors();
        let weights = tensor(context, ggml_type, &[64, 8, matrices]);
        let node = if is_product {
            sys::ggml_mul_mat(
                context,
                weights,
                tensor(context, sys::GGML_TYPE_F32, &[64, 5, matrices]),
            )
        } else {
            sys::ggml_get_rows(context, weights, tensor(context, sys::GGML_TYPE_I32, &[5]))
        };
        (*weights).buffer = sys::ggml_backend_buft_alloc_buffer(buffer_type, 0);
        sys::ggml_backend_dev_supports_op(device.handle(), node)
    };
    // SAFETY: the call returns a static value.
    let (ours, ordinary) = (device.buffer_types[0], unsafe { sys::ggml_backend_cpu_buffer_type() });
    for ggml_type in [sys::GGML_TYPE_Q4_0, sys::GGML_TYPE_F32, sys::GGML_TYPE_IQ4_NL] {
        assert_eq!(takes(ggml_type, 1, true, ours), ggml_type == sys::GGML_TYPE_Q4_0);
        assert!(!takes(ggml_type, 2, true, ours) && !takes(ggml_type, 1, false, ours));
        assert!(!takes(ggml_type, 1, true, ordinary));
    }
}

/// The best kernels, with a fault in their products.
struct Faulty {
    factor: f32,
    repeats: usize,
}

impl Kernels for Faulty {
    fn instruction_set(&self) -> &'static str {
        "faulty"
    }

    fn layout(&self, weight_type: WeightType, rows: usize, columns: usize) -> Layout {
        kernels::available()[0].layout(weight_type, rows, columns)
    }

    fn quantize(&self, weight_type: WeightType, rows: &Rows<f32>, into: &mut Inputs, team: &Team) {
        kernels::available()[0].quantize(weight_type, rows, into, team);
    }

    fn multiply(&self, product: &Product, output: &mut [f32], team: &Team) {
        (0..self.repeats).for_each(|_| kernels::available()[0].multiply(product, output, team));
        output.iter_mut().for_each(|value| *value *= self.factor);
    }

    fn attend(&self, attention: &Attention, output: &mut [f32], team: &Team) {
        kernels::available()[0].attend(attention, output, team);
    }
}

#[test]
fn the_check_gives_up_a_kernel_that_is_wrong_or_slower() {
    let Some(best) = devices().first().copied() else { return };
    assert!(Operation::all().all(|operation| check(best, operation).is_right));
    let checked = |faulty: &'static Faulty| {
        let device = Device::new(faulty, Operation::all().collect());
        let outcome = check(device, Operation::Product(WeightType::Q4_0));
        (outcome.is_right, outcome.is_used)
    };
    assert_eq!(checked(&Faulty { factor: 1.001, repeats: 1 }), (false, false));
    assert_eq!(checked(&Faulty { factor: f32::NAN, repeats: 1 }), (false, false));
    assert_eq!(checked(&Faulty { factor: 1.0, repeats: 200 }), (true, false));
}

/// A header among the sources that Cargo unpacked for the pinned bindings, without its comments.
fn pinned_header(name: &str) -> String {
    let arguments = ["metadata", "--format-version=1", "--offline", "--filter-platform=host-tuple"];
    let output = std::process::Command::new(env!("CARGO")).args(arguments).output().unwrap();
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let mut packages = metadata["packages"].as_array().unwrap().iter();
    let bindings = packages.find(|package| package["name"] == "llama-cpp-sys-2").unwrap();
    let manifest = PathBuf::from(bindings["manifest_path"].as_str().unwrap());
    let text = std::fs::read_to_string(manifest.with_file_name("llama.cpp/ggml/src").join(name));
    regex::Regex::new("//.*").unwrap().replace_all(&text.unwrap(), "").into_owned()
}

#[test]
fn our_structures_have_the_fields_of_the_pinned_headers() {
    let headers = pinned_header("ggml-backend-impl.h") + &pinned_header("ggml-impl.h");
    let field = regex::Regex::new(r"\(\*(\w+)\)|(\w+)\s*$").unwrap();
    let fields_of = |name: &str| {
        let body = headers.split(&format!("struct {name} {{")).nth(1).unwrap().split('}').next();
        let fields = body.unwrap().split(';').filter_map(|declaration| field.captures(declaration));
        Vec::from_iter(fields.map(|found| found.get(1).or(found.get(2)).unwrap().as_str()))
    };
    let plain: [(&str, &[&str]); 6] = [
        ("ggml_backend_buffer_type", &["iface", "device", "context"]),
        ("ggml_backend_buffer", &["iface", "buft", "context", "size", "usage"]),
        ("ggml_backend", &["guid", "iface", "device", "context"]),
        ("ggml_backend_device", &["iface", "reg", "context"]),
        ("ggml_backend_reg", &["api_version", "iface", "context"]),
        ("ggml_custom_op_params", &["fun", "n_tasks", "userdata"]),
    ];
    for (name, fields) in FIELDS.iter().chain(&plain) {
        assert_eq!(fields_of(name), *fields, "{name}");
    }
    assert!(headers.contains(&format!("#define GGML_BACKEND_API_VERSION {API_VERSION}\n")));
}
