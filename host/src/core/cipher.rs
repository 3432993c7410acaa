//! Authenticated encryption of what the gateway stores.

use aws_lc_rs::aead::{AES_256_GCM, Aad, NONCE_LEN, Nonce, RandomizedNonceKey};
use bytes::Bytes;

fn key(secret: &[u8; 32]) -> RandomizedNonceKey {
    RandomizedNonceKey::new(&AES_256_GCM, secret).expect("the secret has a key's length")
}

pub fn seal(secret: &[u8; 32], value: &[u8]) -> Vec<u8> {
    let mut sealed = value.to_vec();
    let nonce = key(secret).seal_in_place_append_tag(Aad::empty(), &mut sealed);
    let nonce: [u8; NONCE_LEN] = *nonce.expect("the value is not too long").as_ref();
    sealed.extend(nonce);
    sealed
}

/// None if the value was sealed under another secret, or has been changed.
pub fn open(secret: &[u8; 32], mut sealed: Vec<u8>) -> Option<Bytes> {
    let nonce = sealed.split_off(sealed.len().checked_sub(NONCE_LEN)?);
    let nonce = Nonce::try_assume_unique_for_key(&nonce).ok()?;
    let length = key(secret).open_in_place(nonce, Aad::empty(), &mut sealed).ok()?.len();
    Some(Bytes::from(sealed).slice(..length))
}
