//! Masks secrets in all that is written, whoever made it: an older release masked less, and a
//! machine that pushes history may know secrets that the one which recorded it did not.

use std::borrow::Cow;

use serde_json::Value;

use super::fields::Tag;
use super::segment::Segment;
use crate::model::Secrets;

/// Names are left to [`encode_names`](super::codec::encode_names), which sees each only once.
pub fn mask_runs(segment: &mut Segment) {
    let secrets = Secrets::of_process();
    for run in &mut segment.runs {
        for value in run.fields.values_mut(&[Tag::URL, Tag::FLAG]) {
            if let Cow::Owned(masked) = secrets.mask_stored(&String::from_utf8_lossy(value)) {
                *value = masked.into_bytes().into();
            }
        }
        for past_failure in &mut run.past_failures {
            if mask(&mut past_failure.message) {
                // It was made from the secret too, so guesses could be checked against it.
                past_failure.fields.remove(Tag::DIGEST);
            }
            if let Some((file, _)) = &mut past_failure.location {
                mask(file);
            }
        }
    }
}

/// Returns whether `text` changed.
fn mask(text: &mut Cow<str>) -> bool {
    let Cow::Owned(masked) = Secrets::of_process().mask_stored(text) else { return false };
    *text = masked.into();
    true
}

/// A note without secrets keeps its very bytes, which are its identity.
pub fn masked_note(json: &str) -> String {
    let Ok(note) = serde_json::from_str::<Value>(json) else { return json.to_owned() };
    let mut masked = note.clone();
    mask_strings("", &mut masked);
    if masked == note { json.to_owned() } else { masked.to_string() }
}

/// `key` is the name that `value`, or the list that holds it, has in its object.
fn mask_strings(key: &str, value: &mut Value) {
    let secrets = Secrets::of_process();
    match (key, value) {
        ("time" | "commit" | "seed" | "suite", _) => {}
        ("name", Value::String(name)) => *name = secrets.mask_name(name).into_owned(),
        (_, Value::String(text)) => *text = secrets.mask_stored(text).into_owned(),
        (_, Value::Array(items)) => items.iter_mut().for_each(|item| mask_strings(key, item)),
        (_, Value::Object(fields)) => fields.iter_mut().for_each(|(key, it)| mask_strings(key, it)),
        _ => {}
    }
}
