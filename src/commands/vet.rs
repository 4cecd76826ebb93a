//! Repeating the tests that a change may have made flaky.
