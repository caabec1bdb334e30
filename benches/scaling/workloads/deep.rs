//! Deeply nested Boolean filters, of which many match each event.

use fastrand::Rng;
use infod::bench::Sent;
use serde_json::{Value, json};

use super::Workload;
use crate::Outcome;

/// The levels of AND and OR in a filter, which so has 16 comparisons.
const DEPTH: u32 = 4;
const COLOURS: [&str; 4] = ["red", "green", "blue", "grey"];

/// Each filter asks for one site, and for a random condition or its negation. So an event matches exactly half of the
/// filters for its site.
pub struct DeepFilters {
    pub matches: usize,
}

impl DeepFilters {
    pub fn filters_per_site(&self) -> usize {
        2 * self.matches
    }
}

fn condition(random: &mut Rng, depth: u32) -> String {
    let Some(inner) = depth.checked_sub(1) else {
        let field = random.char('a'..='d');
        let number = random.u8(..100);
        let colour = COLOURS[random.usize(..COLOURS.len())];
        return match random.u8(..5) {
            0 => format!("{field} < {number}"),
            1 => format!("{field} >= {number}"),
            2 => format!("{field} BETWEEN {} AND {}", number / 2, number / 2 + 50),
            3 => format!("colour <> '{colour}'"),
            _ => format!("colour IN ('{colour}', 'black')"),
        };
    };
    let not = if random.u8(..4) == 0 { "NOT " } else { "" };
    let operator = if depth.is_multiple_of(2) { "OR" } else { "AND" };
    format!("{not}({} {operator} {})", condition(random, inner), condition(random, inner))
}

impl Workload for DeepFilters {
    fn name(&self) -> &'static str {
        "deep filters"
    }

    fn subscription(&self, number: usize) -> Value {
        let site = number / self.filters_per_site();
        let not = if number.is_multiple_of(2) { "" } else { "NOT " };
        let condition = condition(&mut Rng::with_seed(number as u64 / 2), DEPTH);
        json!({"filter": format!("site = 's{site}' AND {not}({condition})")})
    }

    fn event(&self, aim: usize, serial: usize, random: &mut Rng) -> Outcome<Sent> {
        let [a, b, c, d] = [(); 4].map(|()| random.u8(..100));
        let site = format!("s{}", aim / self.filters_per_site());
        let colour = COLOURS[random.usize(..COLOURS.len())];
        let record = json!({"id": serial, "site": site, "a": a, "b": b, "c": c, "d": d, "colour": colour});
        Ok(Sent::new("application/json", None, record.to_string())?)
    }

    fn is_exact(&self) -> bool {
        false
    }
}
