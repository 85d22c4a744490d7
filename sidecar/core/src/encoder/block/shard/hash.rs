//! ClickHouse's hash functions, including how each treats numbers and combines several arguments.

use chsink_crds::spec::ShardHash;
use siphasher::sip::SipHasher24;
use twox_hash::{XxHash32, XxHash64};

/// How the hash functions treat a value.
#[derive(Clone, Copy)]
pub enum KeyForm {
    /// An integer of at most eight bytes.
    Number {
        signed: bool,
    },
    Bytes,
}

/// One argument of a shard key, in the bytes that ClickHouse holds in memory.
pub struct KeyArgument<'a> {
    pub form: KeyForm,
    pub bytes: &'a [u8],
}

impl KeyArgument<'_> {
    /// The number, extended with zeros.
    fn bits(&self) -> u64 {
        self.bytes.iter().rev().fold(0, |bits, byte| bits << 8 | u64::from(*byte))
    }

    /// The number as a cast to UInt64 gives it, which extends the sign.
    fn widened(&self) -> u64 {
        let unused_bits = 64 - 8 * self.bytes.len();
        match self.form {
            KeyForm::Number { signed: true } => {
                ((self.bits() << unused_bits) as i64 >> unused_bits) as u64
            }
            _ => self.bits(),
        }
    }
}

/// The number whose remainder by the sum of the weights chooses the shard.
pub fn key<'a>(hash: Option<ShardHash>, values: impl Iterator<Item = KeyArgument<'a>>) -> u64 {
    let hashes = values.map(|value| match hash {
        Some(hash) => hash_value(hash, &value),
        // A Distributed table casts a narrower key to UInt32.
        None if value.bytes.len() <= 4 => value.widened() & u64::from(u32::MAX),
        None => value.bits(),
    });
    hashes
        .reduce(|earlier, next| hash.map_or(next, |hash| combine(hash, earlier, next)))
        .unwrap_or(0)
}

fn hash_value(hash: ShardHash, value @ KeyArgument { form, bytes }: &KeyArgument) -> u64 {
    match (hash, form) {
        (ShardHash::Int32, _) => int_hash_32(value.widened()),
        (ShardHash::Int64, _) => int_hash_64(value.widened()),
        (ShardHash::City64, KeyForm::Number { .. }) => int_hash_64(value.bits()),
        (ShardHash::City64, KeyForm::Bytes) => ch_cityhash102::cityhash64(bytes),
        (ShardHash::Sip64, _) => SipHasher24::new().hash(bytes),
        (ShardHash::Xx32, _) => XxHash32::oneshot(0, bytes).into(),
        (ShardHash::Xx64, _) => XxHash64::oneshot(0, bytes),
        (ShardHash::Murmur2Of32, _) => murmur2::murmur2(bytes, 0).into(),
        (ShardHash::Murmur2Of64, _) => murmur2::murmur64a(bytes, 0),
        (ShardHash::Murmur3Of32, _) => murmur3::murmur3_32_of_slice(bytes, 0).into(),
        (ShardHash::Murmur3Of64, _) => {
            let wide = murmur3::murmur3_x64_128_of_slice(bytes, 0);
            (wide >> 64) as u64 ^ wide as u64
        }
    }
}

/// Mixes the hash of the next argument into the hash of the earlier ones.
fn combine(hash: ShardHash, earlier: u64, next: u64) -> u64 {
    match hash {
        ShardHash::City64 | ShardHash::Xx64 => {
            let mix = |word: u64| {
                let product = word.wrapping_mul(CITY_FACTOR);
                product ^ product >> 47
            };
            mix(next ^ mix(earlier ^ next)).wrapping_mul(CITY_FACTOR)
        }
        ShardHash::Sip64 => {
            SipHasher24::new().hash([earlier, next].map(u64::to_le_bytes).as_flattened())
        }
        ShardHash::Int32 | ShardHash::Xx32 | ShardHash::Murmur2Of32 | ShardHash::Murmur3Of32 => {
            int_hash_32(earlier) ^ next
        }
        ShardHash::Int64 | ShardHash::Murmur2Of64 | ShardHash::Murmur3Of64 => {
            int_hash_64(earlier) ^ next
        }
    }
}

const CITY_FACTOR: u64 = 0x9ddf_ea08_eb38_2d69;

fn int_hash_32(number: u64) -> u64 {
    let mut key = number ^ 0x75d9_543d_e018_bf45;
    key = (!key).wrapping_add(key << 18);
    key = (key ^ key.rotate_right(31)).wrapping_mul(21);
    key ^= key.rotate_right(11);
    key = key.wrapping_add(key << 6);
    (key ^ key.rotate_right(22)) & u64::from(u32::MAX)
}

fn int_hash_64(number: u64) -> u64 {
    let fold = |key: u64| key ^ key >> 33;
    let key = fold(number ^ 0x4cf2_d2ba_ae6d_a887).wrapping_mul(0xff51_afd7_ed55_8ccd);
    fold(fold(key).wrapping_mul(0xc4ce_b9fe_1a85_ec53))
}
