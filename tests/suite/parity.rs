//! What we start is what the runner would start.
