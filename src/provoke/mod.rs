//! Making a flaky test fail on demand, and finding out why it does.
