//! What back-to-back runs of a test showed.
