use super::*;

const SOUND: Past = recorded(0, 50);
const FLAKY: Past = recorded(5, 95);

const fn recorded(failures: u64, passes: u64) -> Past {
    Past::Recorded { record: Tally { failures, passes }, usual: failures > 0 }
}

/// How a test fares at the base.
#[derive(Clone, Copy, Debug)]
enum AtBase {
    /// It fails once in this many runs; never, for 0.
    FailsEvery(u64),
    Absent,
    NoBase,
}

/// Vets a test of 10 ms that has failed, passed a retry, and now fails once in `every` runs. Gives
/// what was found, and whether the base was needed.
fn vet(past: Past, every: u64, at_base: AtBase) -> (Vetted, bool) {
    let cost = Duration::from_millis(10);
    let nth = |n: u64, every| if n.is_multiple_of(every) { Outcome::Fail } else { Outcome::Pass };
    let repeats = Repeats { intermittent: true, cost_alone: cost, ..Repeats::default() };
    let mut vetting = Vetting {
        past,
        has_passed: false,
        repeats,
        base: Base::Untried,
        worse_in: None,
        start: Start::Used,
    };
    let mut turns = Turns::at("a1b2c3".into());
    for n in 1..2_000 {
        match vetting.next(Lateness::default()) {
            Next::Done(vetted) => return (vetted, vetting.worse_in.is_some()),
            Next::Repeat(_) => {}
            Next::Turn(setting) => {
                vetting.worse_in = Some(setting);
                vetting.base = match at_base {
                    AtBase::Absent => Base::Lacks,
                    AtBase::NoBase => Base::Missing("there is none".into()),
                    AtBase::FailsEvery(theirs) => {
                        turns.add(nth(n, every), nth(n + 1, theirs), true);
                        Base::Tried(turns.clone())
                    }
                };
            }
        }
        vetting.repeats.add(Setting::Alone, nth(n, every), true);
        vetting.repeats.spent += cost;
    }
    panic!("vetting does not end");
}

#[test]
fn the_change_is_blamed_only_where_it_made_the_test_worse() {
    use AtBase::{Absent, FailsEvery, NoBase};
    // The test's past, how often it fails now, the base; whether it is blamed, and the base needed.
    for (past, every, at_base, blamed, needs_base) in [
        (SOUND, 0, FailsEvery(0), false, false),
        (SOUND, 5, FailsEvery(0), true, true),
        (SOUND, 3, FailsEvery(3), false, true),
        (SOUND, 3, NoBase, true, true),
        (FLAKY, 20, FailsEvery(20), false, false),
        (FLAKY, 2, FailsEvery(20), true, true),
        (FLAKY, 2, FailsEvery(2), false, true),
        (FLAKY, 2, NoBase, true, true),
        (Past::Unrecorded, 0, NoBase, false, false),
        (Past::Unrecorded, 2, FailsEvery(0), true, true),
        (Past::Unrecorded, 2, NoBase, false, true),
        (Past::Unrecorded, 1, NoBase, true, true),
        (Past::Unrecorded, 2, Absent, true, true),
        (Past::New, 0, NoBase, true, false),
        (Past::Unlisted, 0, Absent, true, true),
        (Past::Unlisted, 0, FailsEvery(0), false, true),
    ] {
        let (vetted, asked) = vet(past, every, at_base);
        let case = format!("{past:?}, 1 in {every}, {at_base:?}: {}", vetted.why);
        assert_eq!((vetted.blamed, asked), (blamed, needs_base), "{case}");
    }
}
