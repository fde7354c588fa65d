//! The instruction sets of x86-64 processors: AVX2 and AVX-512, each with and without VNNI.
//!
//! Every `unsafe` block here runs instructions that the processor might lack. Each is sound for
//! the same reason: it needs a value of an instruction set, and only [`available`] makes those.

use std::arch::x86_64::*;

use super::{
    Kernels,
    isa::{Isa, Pair},
};

#[derive(Clone, Copy)]
struct Avx2<const VNNI: bool>;

#[derive(Clone, Copy)]
struct Avx512<const VNNI: bool>;

pub fn available() -> Vec<&'static dyn Kernels> {
    let avx2 = is_x86_feature_detected!("avx2")
        && is_x86_feature_detected!("fma")
        && is_x86_feature_detected!("f16c");
    let avx512 = avx2
        && is_x86_feature_detected!("avx512f")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512vl");
    let all: [(bool, &'static dyn Kernels); 4] = [
        (avx512 && is_x86_feature_detected!("avx512vnni"), &Avx512::<true>),
        (avx512, &Avx512::<false>),
        (avx2 && is_x86_feature_detected!("avxvnni"), &Avx2::<true>),
        (avx2, &Avx2::<false>),
    ];
    all.into_iter().filter(|(is_there, _)| *is_there).map(|(_, kernels)| kernels).collect()
}

/// Defines `prefetch_line`, and `run` from the features that the instruction set has without and with VNNI.
macro_rules! run_with {
    ($features:literal, $vnni_feature:literal) => {
        #[inline(always)]
        fn run<R>(self, work: impl FnOnce() -> R) -> R {
            #[target_feature(enable = $features)]
            fn plain<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
            #[target_feature(enable = $features, enable = $vnni_feature)]
            fn with_vnni<R>(work: impl FnOnce() -> R) -> R {
                work()
            }
            if VNNI { unsafe { with_vnni(work) } } else { unsafe { plain(work) } }
        }

        #[inline(always)]
        fn prefetch_line<T>(self, item: &T) {
            unsafe { _mm_prefetch::<_MM_HINT_T0>(std::ptr::from_ref(item).cast()) };
        }
    };
}

/// Defines operations that are one expression of intrinsics each.
macro_rules! operations {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $body:expr;)*) => {
        $(#[inline(always)]
        fn $name(self, $($argument: $type),*) -> $result {
            unsafe { $body }
        })*
    };
}

impl<const VNNI: bool> Isa for Avx2<VNNI> {
    const NAME: &'static str = if VNNI { "AVX2 with VNNI" } else { "AVX2" };
    const LANES: usize = 8;
    const HAS_VNNI: bool = VNNI;
    const INTEGER_TILE: usize = if VNNI { 6 } else { 4 };
    const FLOAT_TILE: usize = 6;
    type Ints = __m256i;
    type Floats = __m256;
    type Halves = [u16; 8];
    type Bytes = i64;

    run_with!("avx2,fma,f16c", "avxvnni");

    operations! {
        splat_int(value: i32) -> __m256i = _mm256_set1_epi32(value);
        and(a: __m256i, b: __m256i) -> __m256i = _mm256_and_si256(a, b);
        or(a: __m256i, b: __m256i) -> __m256i = _mm256_or_si256(a, b);
        xor(a: __m256i, b: __m256i) -> __m256i = _mm256_xor_si256(a, b);
        shift_left(a: __m256i, bits: usize) -> __m256i =
            _mm256_sllv_epi32(a, _mm256_set1_epi32(bits as i32));
        shift_right(a: __m256i, bits: usize) -> __m256i =
            _mm256_srav_epi32(a, _mm256_set1_epi32(bits as i32));
        add_ints(a: __m256i, b: __m256i) -> __m256i = _mm256_add_epi32(a, b);
        mul_ints(a: __m256i, b: __m256i) -> __m256i = _mm256_mullo_epi32(a, b);
        add_shorts(a: __m256i, b: __m256i) -> __m256i = _mm256_add_epi16(a, b);
        mul_byte_pairs(a: __m256i, b: __m256i) -> __m256i = _mm256_maddubs_epi16(a, b);
        mul_short_pairs(a: __m256i, b: __m256i) -> __m256i = _mm256_madd_epi16(a, b);
        dot_bytes(sum: __m256i, a: __m256i, b: __m256i) -> __m256i = {
            assert!(VNNI);
            _mm256_dpbusd_avx_epi32(sum, a, b)
        };
        dot_shorts(sum: __m256i, a: __m256i, b: __m256i) -> __m256i = {
            assert!(VNNI);
            _mm256_dpwssd_avx_epi32(sum, a, b)
        };
        to_floats(a: __m256i) -> __m256 = _mm256_cvtepi32_ps(a);
        to_ints(a: __m256) -> __m256i = _mm256_cvtps_epi32(a);
        to_bytes(a: __m256i) -> i64 = {
            let shorts = _mm_packs_epi32(_mm256_castsi256_si128(a), _mm256_extracti128_si256::<1>(a));
            _mm_cvtsi128_si64(_mm_packs_epi16(shorts, shorts))
        };
        splat(value: f32) -> __m256 = _mm256_set1_ps(value);
        add(a: __m256, b: __m256) -> __m256 = _mm256_add_ps(a, b);
        sub(a: __m256, b: __m256) -> __m256 = _mm256_sub_ps(a, b);
        mul(a: __m256, b: __m256) -> __m256 = _mm256_mul_ps(a, b);
        div(a: __m256, b: __m256) -> __m256 = _mm256_div_ps(a, b);
        max(a: __m256, b: __m256) -> __m256 = _mm256_max_ps(a, b);
        mul_add(a: __m256, b: __m256, sum: __m256) -> __m256 = _mm256_fmadd_ps(a, b, sum);
        select(bits: __m256i, set: __m256, clear: __m256) -> __m256 = {
            let is_clear = _mm256_cmpeq_epi32(bits, _mm256_setzero_si256());
            _mm256_blendv_ps(set, clear, _mm256_castsi256_ps(is_clear))
        };
        deinterleave(a: __m256, b: __m256) -> Pair<__m256> = {
            // A shuffle stays within each half of a vector, so the middle quarters then change places.
            let even = _mm256_castps_pd(_mm256_shuffle_ps::<0b10_00_10_00>(a, b));
            let odd = _mm256_castps_pd(_mm256_shuffle_ps::<0b11_01_11_01>(a, b));
            [
                _mm256_castpd_ps(_mm256_permute4x64_pd::<0b11_01_10_00>(even)),
                _mm256_castpd_ps(_mm256_permute4x64_pd::<0b11_01_10_00>(odd)),
            ]
        };
        widen(halves: [u16; 8]) -> __m256 = _mm256_cvtph_ps(bytemuck::cast(halves));
        round_to_halves(a: __m256) -> __m256 =
            _mm256_cvtph_ps(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a));
    }
}

impl<const VNNI: bool> Isa for Avx512<VNNI> {
    const NAME: &'static str = if VNNI { "AVX-512 with VNNI" } else { "AVX-512" };
    const LANES: usize = 16;
    const HAS_VNNI: bool = VNNI;
    const INTEGER_TILE: usize = if VNNI { 6 } else { 4 };
    const FLOAT_TILE: usize = 8;
    type Ints = __m512i;
    type Floats = __m512;
    type Halves = [u16; 16];
    type Bytes = __m128i;

    run_with!("avx2,fma,f16c,avx512f,avx512bw,avx512vl", "avx512vnni");

    operations! {
        splat_int(value: i32) -> __m512i = _mm512_set1_epi32(value);
        and(a: __m512i, b: __m512i) -> __m512i = _mm512_and_si512(a, b);
        or(a: __m512i, b: __m512i) -> __m512i = _mm512_or_si512(a, b);
        xor(a: __m512i, b: __m512i) -> __m512i = _mm512_xor_si512(a, b);
        shift_left(a: __m512i, bits: usize) -> __m512i =
            _mm512_sllv_epi32(a, _mm512_set1_epi32(bits as i32));
        shift_right(a: __m512i, bits: usize) -> __m512i =
            _mm512_srav_epi32(a, _mm512_set1_epi32(bits as i32));
        add_ints(a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi32(a, b);
        mul_ints(a: __m512i, b: __m512i) -> __m512i = _mm512_mullo_epi32(a, b);
        add_shorts(a: __m512i, b: __m512i) -> __m512i = _mm512_add_epi16(a, b);
        mul_byte_pairs(a: __m512i, b: __m512i) -> __m512i = _mm512_maddubs_epi16(a, b);
        mul_short_pairs(a: __m512i, b: __m512i) -> __m512i = _mm512_madd_epi16(a, b);
        dot_bytes(sum: __m512i, a: __m512i, b: __m512i) -> __m512i = {
            assert!(VNNI);
            _mm512_dpbusd_epi32(sum, a, b)
        };
        dot_shorts(sum: __m512i, a: __m512i, b: __m512i) -> __m512i = {
            assert!(VNNI);
            _mm512_dpwssd_epi32(sum, a, b)
        };
        to_floats(a: __m512i) -> __m512 = _mm512_cvtepi32_ps(a);
        to_ints(a: __m512) -> __m512i = _mm512_cvtps_epi32(a);
        to_bytes(a: __m512i) -> __m128i = _mm512_cvtsepi32_epi8(a);
        splat(value: f32) -> __m512 = _mm512_set1_ps(value);
        add(a: __m512, b: __m512) -> __m512 = _mm512_add_ps(a, b);
        sub(a: __m512, b: __m512) -> __m512 = _mm512_sub_ps(a, b);
        mul(a: __m512, b: __m512) -> __m512 = _mm512_mul_ps(a, b);
        div(a: __m512, b: __m512) -> __m512 = _mm512_div_ps(a, b);
        max(a: __m512, b: __m512) -> __m512 = _mm512_max_ps(a, b);
        mul_add(a: __m512, b: __m512, sum: __m512) -> __m512 = _mm512_fmadd_ps(a, b, sum);
        select(bits: __m512i, set: __m512, clear: __m512) -> __m512 =
            _mm512_mask_blend_ps(_mm512_test_epi32_mask(bits, bits), clear, set);
        deinterleave(a: __m512, b: __m512) -> Pair<__m512> = {
            let even = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            let odd = _mm512_add_epi32(even, _mm512_set1_epi32(1));
            [_mm512_permutex2var_ps(a, even, b), _mm512_permutex2var_ps(a, odd, b)]
        };
        widen(halves: [u16; 16]) -> __m512 = _mm512_cvtph_ps(bytemuck::cast(halves));
        round_to_halves(a: __m512) -> __m512 =
            _mm512_cvtph_ps(_mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(a));
    }
}
