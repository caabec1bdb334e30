//! Rewrites the GeoJSON in entries that were stored when an edge of more than 180° went across the antimeridian.
//!
//! An edge is now straight however long, so such a shape gets longitudes that run on past 180, and stays the same place.

use serde_json::Value;
use sqlx::Row;

use crate::engine::scalar::Place;
use crate::model::{Kind, Result};
use crate::storage::LogWriter;
use crate::storage::sql::{query, values};

/// No geometry has more objects within each other.
const MAX_NESTING: usize = 16;

pub(super) async fn run(log: &mut LogWriter) -> Result<()> {
    let mut after = 0_i64;
    loop {
        let page = "SELECT position, kind, body FROM entries WHERE position > $1 AND body IS NOT NULL ORDER BY position LIMIT 256";
        let rows = query(page, values![after]).fetch_all(&mut *log.transaction).await?;
        if rows.is_empty() {
            return Ok(());
        }
        for row in rows {
            after = row.try_get("position")?;
            let (kind, body): (&str, Vec<u8>) = (row.try_get("kind")?, row.try_get("body")?);
            let Some(body) = str::from_utf8(&body).ok().and_then(|body| in_entry(kind, body)) else { continue };
            let update = query("UPDATE entries SET body = $1 WHERE position = $2", values![body.as_bytes(), after]);
            update.execute(&mut *log.transaction).await?;
        }
    }
}

/// `None` if it stays as it is.
fn in_entry(kind: &str, body: &str) -> Option<String> {
    if !body.contains("coordinates") || kind == Kind::Vocabulary.tag() {
        return None;
    }
    if kind == Kind::Knowledge.tag() {
        return in_text(body);
    }
    let mut entry = serde_json::from_str(body).ok()?;
    in_json(&mut entry).then(|| entry.to_string())
}

/// Says whether it changed anything.
fn in_json(value: &mut Value) -> bool {
    let rewritten = match value {
        Value::String(text) => in_text(text).map(Value::from),
        Value::Object(_) => Place::unwrapped_geojson(value),
        _ => None,
    };
    match (rewritten, value) {
        (Some(rewritten), value) => {
            *value = rewritten;
            true
        }
        (None, Value::Object(fields)) => fields.values_mut().fold(false, |so_far, field| in_json(field) | so_far),
        (None, Value::Array(items)) => items.iter_mut().fold(false, |so_far, item| in_json(item) | so_far),
        (None, _) => false,
    }
}

/// For the constants in a filter, a query or a document. Their quotes may be escaped.
fn in_text(text: &str) -> Option<String> {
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

/// Up to the brace that closes the one at its start.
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
        let rewritten = |entry: Value| in_entry(Kind::Subscription.tag(), &entry.to_string());
        assert_eq!(rewritten(entry(line(-170))), Some(entry(line(190)).to_string()));
        assert_eq!(rewritten(entry(line(0))), None);
        let world = [[-180, -90], [180, -90], [180, 90], [-180, 90], [-180, -90]];
        assert_eq!(rewritten(entry(json!({"type": "Polygon", "coordinates": [world]}))), None);
    }
}
