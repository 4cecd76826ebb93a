//! Whether the change is to blame for a failure.
