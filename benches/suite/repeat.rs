//! `repeat`.

use crate::measure::Figures;

pub fn measure(_figures: &mut Figures, _args: &[String]) {}
