//! Making tests fail on demand.
//!
//! A [`Lab`] holds the built tests. [`repeat`] runs one plainly, [`stress`] searches for a
//! [`Case`] that makes it fail, [`replay`] runs such a case again, and [`diagnose`] shrinks it to
//! a cause. `levers` proposes the cases, `execute` runs one, and `preload` is the library that
//! applies them from within the test.

mod bisect;
mod budget;
mod case;
mod command;
mod confirm;
mod describe;
mod diagnose;
mod execute;
mod lab;
mod leads;
mod levers;
mod library;
mod locate;
mod meter;
mod order;
mod probe;
mod repeat;
mod search;
mod seed;
mod sharing;
#[path = "preload/sheet.rs"]
#[allow(dead_code, reason = "the library uses the rest")]
mod sheet;
mod shrink;
mod stress;
mod subject;
mod verify;

pub use bisect::{Checkout, bisect};
pub use budget::{Budget, parse_time};
pub use case::Case;
pub use command::{Repeated, repeat_command};
pub use diagnose::diagnose;
pub use lab::Lab;
pub use repeat::{Until, repeat, replay};
pub use search::{Options, Search};
pub use stress::stress;
pub use verify::{Past, verify};
