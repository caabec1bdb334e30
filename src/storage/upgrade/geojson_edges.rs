//! Rewrites stored GeoJSON whose edges were meant to cross the antimeridian.
//!
//! Before migration 10, an edge of more than 180° went the short way, across the antimeridian. Since then an edge is
//! straight however long it is. To stay the same place, such a shape gets longitudes that run on past 180: an edge from
//! 170 to -170 becomes one from 170 to 190.

use serde_json::Value;

use crate::engine::scalar::Place;
use crate::model::{Kind, Result};
use crate::storage::LogWriter;
use crate::storage::backend::{query, values};

/// No geometry nests objects deeper than this.
const MAX_NESTING: usize = 16;

pub(super) async fn run(log: &mut LogWriter) -> Result<()> {
    let mut after = 0_i64;
    loop {
        let page = "SELECT position, kind, body FROM entries WHERE position > $1 AND body IS NOT NULL ORDER BY position LIMIT 256";
        let rows = query(page, values![after]).fetch_all(&mut log.transaction).await?;
        if rows.is_empty() {
            return Ok(());
        }
        for row in rows {
            after = row.integer("position")?;
            let kind = row.text("kind")?;
            let body = str::from_utf8(row.bytes("body")?).ok();
            let Some(body) = body.and_then(|body| rewrite_entry(kind, body)) else { continue };
            let update = query("UPDATE entries SET body = $1 WHERE position = $2", values![body.as_bytes(), after]);
            update.execute(&mut log.transaction).await?;
        }
    }
}

/// Returns an entry's new body, or `None` if it stays as it is.
fn rewrite_entry(kind: &str, body: &str) -> Option<String> {
    if !body.contains("coordinates") || kind == Kind::Vocabulary.tag() {
        return None;
    }
    if kind == Kind::Knowledge.tag() {
        return rewrite_text(body);
    }
    let mut entry = serde_json::from_str(body).ok()?;
    rewrite_json(&mut entry).then(|| entry.to_string())
}

/// Rewrites the geometries in a JSON value, and returns whether it changed any.
fn rewrite_json(value: &mut Value) -> bool {
    let rewritten = match value {
        Value::String(text) => rewrite_text(text).map(Value::from),
        Value::Object(_) => Place::unwrapped_geojson(value),
        _ => None,
    };
    match (rewritten, value) {
        (Some(rewritten), value) => {
            *value = rewritten;
            true
        }
        (None, Value::Object(fields)) => {
            fields.values_mut().fold(false, |changed, field| rewrite_json(field) | changed)
        }
        (None, Value::Array(items)) => items.iter_mut().fold(false, |changed, item| rewrite_json(item) | changed),
        (None, _) => false,
    }
}

/// Rewrites the geometries that are constants in a filter, a query or a document. Their quotes may be escaped.
fn rewrite_text(text: &str) -> Option<String> {
    let mut rewritten = String::new();
    let mut copied = 0;
    for (start, _) in text.match_indices('{') {
        let Some(object) = object_at(&text[start..]).filter(|_| start >= copied) else { continue };
        let unescaped = serde_json::from_str::<String>(&format!("\"{object}\"")).ok();
        let parsed = serde_json::from_str(unescaped.as_deref().unwrap_or(object)).ok();
        let Some(geometry) = parsed.as_ref().and_then(Place::unwrapped_geojson) else { continue };
        rewritten += &text[copied..start];
        match unescaped {
            Some(_) => rewritten += Value::from(geometry.to_string()).to_string().trim_matches('"'),
            None => rewritten += &geometry.to_string(),
        }
        copied = start + object.len();
    }
    (copied > 0).then(|| rewritten + &text[copied..])
}

/// The start of `text`, up to the brace that closes its opening brace.
fn object_at(text: &str) -> Option<&str> {
    let mut depth = 0;
    let end = text.bytes().position(|byte| {
        depth = depth + usize::from(byte == b'{') - usize::from(byte == b'}');
        depth == 0 || depth > MAX_NESTING
    })?;
    (depth == 0).then(|| &text[..=end])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_edge_is_unwrapped_wherever_a_place_can_stand() {
        let line = |east: i32| json!({"type": "LineString", "coordinates": [[170, 0], [east, 1]], "radius_km": 5});
        let entry = |line: Value| {
            let text = line.to_string();
            let quoted = Value::from(line.to_string());
            json!({
                "area": {"type": "Feature", "geometry": line},
                "location": text,
                "properties": {"zones": [line]},
                "filter": format!("within(at, '{text}') OR intersects(at, '{text}')"),
                "sparql": format!("ASK {{ ?s ?p ?at FILTER(geof:sfWithin(?at, {quoted})) }}"),
            })
        };
        let rewritten = |entry: Value| rewrite_entry(Kind::Subscription.tag(), &entry.to_string());
        assert_eq!(rewritten(entry(line(-170))), Some(entry(line(190)).to_string()));
        assert_eq!(rewritten(entry(line(0))), None);
        let world = [[-180, -90], [180, -90], [180, 90], [-180, 90], [-180, -90]];
        assert_eq!(rewritten(entry(json!({"type": "Polygon", "coordinates": [world]}))), None);
    }
}
