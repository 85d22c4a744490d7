//! Writes Debezium's decimals as text. Each is a big-endian two's-complement integer, and a scale.

use num_bigint::BigInt;

/// The longest integer, about 2,400 digits. The time to convert one grows with its length squared.
const MAX_BYTES: usize = 1024;
/// A decimal with more zeros after the point is written with an exponent, so that a huge scale
/// cannot make a huge text.
const MAX_ZEROS: usize = 38;

/// Replaces the integer in `bytes` with the decimal's text. `None` if the integer is empty or too
/// long.
pub fn to_text(bytes: &mut Vec<u8>, scale: i32) -> Option<()> {
    let negative = *bytes.first().filter(|_| bytes.len() <= MAX_BYTES)? >= 0x80;
    let digits = BigInt::from_signed_bytes_be(bytes).magnitude().to_string();
    let digits = digits.trim_start_matches('0');
    let sign = if negative { "-" } else { "" };
    *bytes = match usize::try_from(scale) {
        Ok(0) => format!("{sign}{digits:0>1}"),
        Ok(places) if places <= digits.len() + MAX_ZEROS => {
            let padded = format!("{digits:0>width$}", width = places + 1);
            let (whole, fraction) = padded.split_at(padded.len() - places);
            format!("{sign}{whole}.{fraction}")
        }
        _ => format!("{sign}{digits:0>1}e{}", -i64::from(scale)),
    }
    .into();
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(bytes: &[u8], scale: i32) -> Option<String> {
        let mut bytes = bytes.to_vec();
        to_text(&mut bytes, scale).map(|()| String::from_utf8(bytes).unwrap())
    }

    #[test]
    fn the_scale_places_the_point() {
        assert_eq!(text(&[0xfb, 0x2e], 2).unwrap(), "-12.34");
        assert_eq!(text(&[5], 3).unwrap(), "0.005");
        assert_eq!(text(&[5], 1000).unwrap(), "5e-1000");
        assert_eq!(text(&[0], 0).unwrap(), "0");
        assert_eq!(text(&[0xff], -2).unwrap(), "-1e2");
        assert_eq!(text(&[], 0), None);
        assert_eq!(text(&[1; 2000], 0), None);
    }

    #[test]
    fn any_integer_reads_as_rust_prints_it() {
        let mut random = fastrand::Rng::with_seed(6);
        for number in (0..2000).map(|n| random.i128(..) >> (n % 128)).chain([i128::MIN]) {
            assert_eq!(text(&number.to_be_bytes(), 0).unwrap(), number.to_string());
        }
    }
}
