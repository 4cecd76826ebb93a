//! The way into the decoder for the fuzzer, and for the tests that keep its findings.

use super::index::Index;
use super::{codec, file, pack, window};
use crate::model::History;
use crate::model::finding::Note;

/// Drives the decoder of each format with `bytes`, past any checksum, and checks that what it accepts can
/// be written and read again. `bytes` is a history file, or else plain sections: two little-endian
/// 16-bit lengths, the index, the names, and the runs.
pub fn fuzz_decode(bytes: &[u8]) {
    let split = || {
        let (&[a, b, c, d], rest) = bytes.split_first_chunk()?;
        let (index, rest) = rest.split_at_checked(u16::from_le_bytes([a, b]).into())?;
        let (names, runs) = rest.split_at_checked(u16::from_le_bytes([c, d]).into())?;
        Some([index, names, runs].map(<[u8]>::to_vec))
    };
    let Some([index, names, runs]) = file::sections_unchecked(bytes).or_else(split) else { return };
    let Some(index) = Index::decode(&index) else { return };
    index.notes.iter().for_each(|note| drop(serde_json::from_str::<Note>(note)));
    for read_run in file::RUN_READERS {
        decode_and_pack(&index, &names, &runs, read_run);
    }
}

fn decode_and_pack(index: &Index, names: &[u8], runs: &[u8], read_run: codec::ReadRun) {
    let decode = || codec::decode(&index.runs, names, runs, read_run);
    let (Some(to_load), Some(to_pack)) = (decode(), decode()) else { return };
    window::add(&mut History::default(), to_load, &mut Default::default(), |_| true);
    for packed in pack::pack(index.clone(), vec![to_pack], |_| true, &[]).into_iter().flatten() {
        let bytes = packed.bytes().expect("what was read can be written");
        let [index, names, runs] =
            file::sections_unchecked(&bytes).expect("our sections are sound");
        let index = Index::decode(&index).expect("our index is sound");
        codec::decode(&index.runs, &names, &runs, codec::read_run).expect("our runs are sound");
    }
}
