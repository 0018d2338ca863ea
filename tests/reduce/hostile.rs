//! Sizes, offsets and states drawn from the edges of their types.

use fastrand::Rng;
use num_bigint::BigInt;
use proptest::prelude::*;
use warpsmith::reduce::{ExactSum, Matrix};

use crate::common::{gpu, hostile, seeded};
use crate::reference::nearest;

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_matrix_passes_exactly_if_it_lies_in_its_memory(seed: u64, len in 0..12_usize) {
        let (rng, ones) = (&mut Rng::with_seed(seed), gpu().upload(&vec![1_u64; len])?);
        let [rows, cols, stride] = [(); 3].map(|()| if rng.bool() { rng.usize(..4) } else { hostile(rng) });
        let [r, c, s] = [rows, cols, stride].map(|size| size as u128);
        prop_assert_eq!(Matrix::new(&ones, rows, cols).is_ok(), r * c == len as u128);
        let matrix = Matrix::strided(&ones, rows, cols, stride);
        prop_assert_eq!(matrix.is_ok(), s >= c && (r * c == 0 || (r - 1) * s + c <= len as u128));
        if let Ok(matrix) = matrix {
            if rows < 100 {
                prop_assert_eq!(gpu().download(&gpu().row_sum(matrix)?)?, vec![cols as u64; rows]);
            }
            if cols < 100 {
                prop_assert_eq!(gpu().download(&gpu().col_sum(matrix)?)?, vec![rows as u64; cols]);
            }
        }
    }

    #[test]
    fn offsets_pass_exactly_if_they_rise_within_the_input(seed: u64, len in 0..12_i64, count in 0..6) {
        let (rng, ones) = (&mut Rng::with_seed(seed), gpu().upload(&vec![1_u64; len as usize])?);
        let mut offsets: Vec<_> = (0..count).map(|_| rng.i64(0..=len)).collect();
        offsets.sort();
        if let Some(offset) = offsets.get_mut(rng.usize(..8)) {
            *offset = hostile(rng) as i64;
        }
        let segments = gpu().segments(&offsets, ones.len());
        let is_good = offsets.is_sorted() && count > 0 && offsets.iter().all(|it| (0..=len).contains(it));
        prop_assert_eq!(segments.is_ok(), is_good, "{:?}", offsets);
        if let Ok(segments) = segments {
            let lens: Vec<_> = offsets.array_windows().map(|[start, end]| (end - start) as u64).collect();
            prop_assert_eq!(gpu().download(&gpu().segment_sum(&ones, &segments)?)?, lens);
        }
    }

    #[test]
    fn any_words_are_a_state_that_rounds_right(seed: u64, first in 4..ExactSum::WORDS - 6) {
        let (rng, mut words) = (&mut Rng::with_seed(seed), [0; ExactSum::WORDS]);
        words[first..first + 4].fill_with(|| hostile(rng) as i64);
        // Word 4 weighs 2^-1056, which is 2^18 of the least `f64`.
        let value: BigInt = (4..words.len()).map(|i| BigInt::from(words[i]) << (32 * (i - 4) + 18)).sum();
        prop_assert_eq!(ExactSum::from_words(words).to_f64(), nearest::<f64>(&value));

        // Since a state is `Pod`, it can come unsettled and out of range. That must trap nothing.
        words[1..].fill_with(|| hostile(rng) as i64);
        let mut state = gpu().upload(&[bytemuck::cast::<_, ExactSum>(words)])?;
        gpu().exact_add_into(&gpu().upload(&[f64::MAX, -1.0, f64::NAN])?, &mut state)?;
        prop_assert!(gpu().download(&state)?[0].to_f64().is_nan());
    }
}
