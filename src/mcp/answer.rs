//! Keeping an answer small enough for an agent's context. The protocol sends each one twice, as
//! text and as structured content.

use serde_json::Value;

use crate::model::text;

const TESTS_BYTES: usize = 16_000;
const STRING_BYTES: usize = 2_000;
const ITEMS: usize = 100;

/// Keeps the first tests, which are the worst, and says in `tests_left_out` how many more there are.
pub fn shorten(document: &mut Value) {
    let Some(tests) = document.get_mut("tests").and_then(Value::as_array_mut) else {
        return clip(document);
    };
    let (all, mut bytes) = (tests.len(), 0);
    tests.retain_mut(|test| {
        let has_room = bytes < TESTS_BYTES;
        if has_room {
            clip(test);
            bytes += test.to_string().len();
        }
        has_room
    });
    tests.truncate(ITEMS);
    if let left_out @ 1.. = all - tests.len() {
        document["tests_left_out"] = left_out.into();
    }
    clip(document);
}

fn clip(value: &mut Value) {
    match value {
        Value::String(string) => *string = text::clip(string, STRING_BYTES).into_owned(),
        Value::Array(items) => {
            items.truncate(ITEMS);
            items.iter_mut().for_each(clip);
        }
        Value::Object(fields) => fields.values_mut().for_each(clip),
        _ => {}
    }
}

#[cfg(test)]
#[test]
fn many_long_failures_give_a_short_answer_that_counts_the_rest() {
    let failure = |n| serde_json::json!({ "name": n, "message": "x".repeat(50_000) });
    let mut document =
        serde_json::json!({ "ok": false, "tests": Value::from_iter((0..300).map(failure)) });
    shorten(&mut document);
    let kept = document["tests"].as_array().unwrap();
    assert!(document.to_string().len() < 20_000);
    assert_eq!(kept[0]["name"], 0);
    assert_eq!(document["tests_left_out"], 300 - kept.len());
}
