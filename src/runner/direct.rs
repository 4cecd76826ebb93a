//! Executing test binaries ourselves, as their runner would.
