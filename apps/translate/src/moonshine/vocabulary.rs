//! Turns the decoder's tokens into text.

use std::collections::HashMap;

use anyhow::Result;
use serde::Deserialize;

/// Tokens below this mark the start, the end and the unknown.
const FIRST_PIECE: usize = 3;

/// The bytes that each token spells.
pub(super) struct Vocabulary(HashMap<usize, Vec<u8>>);

#[derive(Deserialize)]
struct Tokenizer {
    model: Pieces,
}

#[derive(Deserialize)]
struct Pieces {
    vocab: HashMap<String, usize>,
}

impl Vocabulary {
    pub fn parse(tokenizer: &[u8]) -> Result<Self> {
        let pieces = serde_json::from_slice::<Tokenizer>(tokenizer)?.model.vocab;
        let pieces = pieces.into_iter().filter(|&(_, token)| token >= FIRST_PIECE);
        Ok(Self(pieces.map(|(piece, token)| (token, spelling(&piece))).collect()))
    }

    pub fn text(&self, tokens: &[usize]) -> String {
        let bytes: Vec<u8> = tokens.iter().filter_map(|token| self.0.get(token)).flatten().copied().collect();
        String::from_utf8_lossy(&bytes).split_whitespace().collect::<Vec<_>>().join(" ")
    }
}

/// A piece is text with `▁` for a space, or one byte written as `<0xC3>`.
fn spelling(piece: &str) -> Vec<u8> {
    let byte = piece.strip_prefix("<0x").and_then(|hex| u8::from_str_radix(hex.strip_suffix('>')?, 16).ok());
    byte.map_or_else(|| piece.replace('▁', " ").into_bytes(), |byte| vec![byte])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_and_bytes_join_into_words() {
        let tokenizer = r#"{"model":{"vocab":{"<s>":1,"▁a":3,"▁caf":4,"<0xC3>":5,"<0xA9>":6}}}"#;
        assert_eq!(Vocabulary::parse(tokenizer.as_bytes()).unwrap().text(&[1, 3, 4, 5, 6, 32_001]), "a café");
    }
}
