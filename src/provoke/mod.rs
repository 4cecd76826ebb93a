//! Making tests fail on demand.
//!
//! Each part imports only from those below it in this list.
//!
//! | Part | Job |
//! |---|---|
//! | `bisect` | Finds the commit that brought a failure. |
//! | `stress`, `diagnose`, `verify` | Search for several tests; name a cause; put a fix to the test. |
//! | `search`, `repeat` | Look for a case that decides the outcome; run one case many times. |
//! | `levers` | Propose cases. |
//! | `subject`, `binary`, `command` | The test under study; the executors for Rust test binaries and for a runner's command. |
//! | `outside` | What those two do to a process. |
//! | `executor` | The one interface that runs a test under a case. |
//! | `case` | All that we change about one run, and its seed. |
//!
//! Two more folders hold the source of what applies a case from within the test: `preload` is a
//! library that is loaded into it, and `runtime` is linked into an instrumented build of it.

mod binary;
mod bisect;
mod budget;
mod case;
mod command;
mod diagnose;
mod executor;
#[path = "runtime/layout.rs"]
#[allow(dead_code, reason = "the runtime uses the rest")]
mod layout;
mod levers;
mod log;
mod outside;
mod repeat;
mod search;
#[path = "preload/shared_file.rs"]
#[allow(dead_code, reason = "the library uses the rest")]
mod shared_file;
mod stress;
mod subject;
mod verify;

pub use binary::{TestBinaries, wrap_compiler};
pub use bisect::bisect;
pub use budget::{Budget, parse_time};
pub use case::Case;
pub use command::ByCommand;
pub use diagnose::diagnose;
pub use executor::{Checkout, Executor};
pub use repeat::{Until, repeat, repeat_command, replay};
pub use search::Options;
pub use stress::stress;
pub use verify::{Past, verify};
