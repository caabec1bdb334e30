pub mod access;
pub mod budget;
pub mod formats;
pub mod graph;
pub mod matching;
pub mod model;
pub mod reasoning;
pub mod sparql;
#[cfg(test)]
mod testing;
