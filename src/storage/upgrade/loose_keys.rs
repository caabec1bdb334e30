//! Fills in the column `loose_key` of the current records that a database of format 4 holds.

use crate::engine::knowledge::loose_key;
use crate::model::{Position, Result};
use crate::storage::LogWriter;
use crate::storage::backend::{PAGE_ROWS, query, values};

pub(super) async fn run(log: &mut LogWriter) -> Result<()> {
    let mut after = Position(0);
    loop {
        let select = query(
            "SELECT event, record_key FROM records WHERE event > $1 ORDER BY event LIMIT $2",
            values![after, PAGE_ROWS],
        );
        let rows = select.fetch_all(&mut log.transaction).await?;
        if rows.is_empty() {
            return Ok(());
        }
        for row in rows {
            after = row.position("event")?;
            let key = row.text("record_key")?;
            let loose = loose_key(key);
            if loose != key {
                let update =
                    query("UPDATE records SET loose_key = $2 WHERE event = $1", values![after, loose.as_str()]);
                update.execute(&mut log.transaction).await?;
            }
        }
    }
}
