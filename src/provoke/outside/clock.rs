//! The moment at which a run under the clock lever starts, and its time zone.

use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{SignedDuration, Timestamp};

use crate::provoke::case::{Boundary, Crossing, Zone};

/// The time of the boundary and how long before it the clock starts, both in nanoseconds.
pub fn setting(crossing: Crossing) -> (u64, u64) {
    // No two runs start at the same nanosecond, which tests take for a unique name.
    let jitter = Duration::from_nanos(fastrand::u64(1_000..200_000));
    let earliest = Timestamp::now() + crossing.lead + SignedDuration::from_secs(2);
    let boundary =
        next(crossing.boundary, earliest).unwrap_or(earliest).as_duration().unsigned_abs();
    let midway = Duration::from_millis(match crossing.boundary {
        _ if !crossing.clear => 0,
        Boundary::Second => 500,
        Boundary::Minute => 30_500,
        Boundary::Hour => 1_830_500,
        _ => 45_030_500,
    });
    let boundary = boundary + midway;
    let (boundary, lead) = match crossing.last_read {
        Some(_) => (boundary, crossing.lead + jitter),
        None => (boundary + jitter, Duration::ZERO),
    };
    (boundary.as_nanos() as u64, lead.as_nanos() as u64)
}

/// A boundary after `earliest`, which is not also one of a larger kind unless the date has it so.
/// Always forwards: the past would make the test's own files look newer than now.
fn next(boundary: Boundary, earliest: Timestamp) -> Result<Timestamp, jiff::Error> {
    let every = |unit: i64, larger: i64| {
        let next = (earliest.as_second() / unit + 1) * unit;
        Timestamp::from_second(if next % larger == 0 { next + unit } else { next })
    };
    let zone = if boundary == Boundary::LocalMidnight { TimeZone::system() } else { TimeZone::UTC };
    let today = zone.to_datetime(earliest).date();
    let day = match boundary {
        Boundary::Second => return every(1, 60),
        Boundary::Minute => return every(60, 3_600),
        Boundary::Hour => return every(3_600, 86_400),
        Boundary::Midnight | Boundary::LocalMidnight => today.tomorrow()?,
        Boundary::Month => today.last_of_month().tomorrow()?,
        Boundary::Year => today.last_of_year().tomorrow()?,
    };
    zone.to_timestamp(day.into())
}

/// The value of `TZ`. It is a rule and no name, so it needs no database and can put a change on today.
pub fn rule(zone: Zone, now: Timestamp) -> String {
    let now = TimeZone::UTC.to_datetime(now);
    // Around noon, the local date is sure to be that of UTC. These days count from 0.
    let (west, today) = (now.hour() - 12, now.day_of_year() - 1);
    let other_day = (today + 180) % 365;
    match zone {
        Zone::East => "EAST-13:45".into(),
        Zone::West => "WEST11".into(),
        Zone::Spring => format!("STD{west}DST,{today}/2,{other_day}/2"),
        Zone::Autumn => format!("STD{west}DST,{other_day}/2,{today}/2"),
    }
}

#[cfg(test)]
#[test]
fn today_loses_or_gains_an_hour() {
    for now in ["2028-02-29T23:59:00Z", "2027-07-01T00:01:00Z"] {
        for (zone, hours) in [(Zone::Spring, 23), (Zone::Autumn, 25)] {
            let now: Timestamp = now.parse().unwrap();
            let start = now
                .to_zoned_datetime(TimeZone::posix(&rule(zone, now)).unwrap())
                .start_of_day()
                .unwrap();
            assert_eq!(start.duration_until(&start.tomorrow().unwrap()).as_hours(), hours, "{now}");
        }
    }
}
