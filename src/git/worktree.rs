//! Walking history in a work tree of our own.
