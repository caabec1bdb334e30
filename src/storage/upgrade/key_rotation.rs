//! Brings a database under the gateway's encryption key as it is opened: from plaintext, from a previous key, or from a
//! lost one.
//!
//! That is one transaction under the log's lock, so a database is never under two keys, however many gateways start or
//! die.

use serde::Deserialize;
use serde_json::Value;

use crate::model::{AuditRecord, Endpoint, Error, Key, Kind, Position, Result};
use crate::storage::Store;
use crate::storage::backend::{Connection, Dialect, PAGE_ROWS, query, values};
use crate::storage::encryption::{DEMAND_CONTEXT, EncryptionKey, credential_pointers, entry_context, stored_key_id};
use crate::storage::recalls::rewrite_file;

/// Erases the old versions of rows that held credentials. An updated row stays in Postgres's files, and even `VACUUM
/// FULL` copies it while any older transaction runs. Changing a column's type rewrites the table with only its live
/// rows, and drops the planner's samples of that column.
const REWRITE_POSTGRES_TABLES: &str = "ALTER TABLE entries ALTER COLUMN body TYPE BYTEA USING body || ''::BYTEA;
    ALTER TABLE demands ALTER COLUMN state TYPE TEXT USING state || '';
    ALTER TABLE attempts ALTER COLUMN response TYPE TEXT USING response || ''";

fn wrong_key(stored: &str, own: &str) -> Error {
    Error::invalid(format!(
        "its credentials are encrypted under the key {stored}, and this gateway's key is {own}. The key comes from \
         --encryption-key, else from --jwt-secret, else from signing.key in --data-dir. Start with the one that the \
         database was last used with. To change it, give that one as --previous-key beside the new one. If it is lost, \
         `--lost-key {stored}` discards endpoints, signing secrets, passwords and peers' tokens, and keeps all else"
    ))
}

impl Store {
    /// Makes the gateway's key the database's. It fails if the database is under a key that is not one of `previous`,
    /// nor the one whose id is `lost`.
    pub(in crate::storage) async fn adopt_key(&self, previous: &[EncryptionKey], lost: Option<&str>) -> Result<()> {
        let key = &*self.key;
        if stored_key_id(&mut self.readers.acquire().await?).await?.as_ref() == Some(&key.id) {
            return Ok(());
        }
        let mut log = self.without_deadlines().lock_log().await?;
        let is_new = log.position == Position::default();
        let connection = &mut log.transaction;
        let change = match stored_key_id(connection).await? {
            Some(stored) if stored == key.id => return Ok(()),
            None => {
                encrypt_entries(connection, None, key).await?;
                encrypt_demands(connection, None, key).await?;
                None
            }
            Some(stored) if let Some(old) = previous.iter().find(|old| old.id == stored) => {
                encrypt_entries(connection, Some(old), key).await?;
                encrypt_demands(connection, Some(old), key).await?;
                Some(format!("stored credentials are moved from the key {stored} to the key {}", key.id))
            }
            Some(stored) if lost == Some(&stored) => {
                discard_credentials(connection).await?;
                Some(format!("the credentials under the lost key {stored} are discarded; the key is now {}", key.id))
            }
            Some(stored) => return Err(wrong_key(&stored, &key.id)),
        };
        if connection.dialect() == Dialect::Postgres && !is_new {
            connection.execute_script(REWRITE_POSTGRES_TABLES).await?;
        }
        let adopt = query("UPDATE encryption SET key_id = $1, needs_vacuum = $2", values![key.id.as_str(), !is_new]);
        adopt.execute(connection).await?;
        if let Some(change) = &change {
            let record = AuditRecord::new(None, AuditRecord::CONFIGURED, "encryption-key".to_owned(), change.clone());
            log.append_audit(&[record]).await?;
        }
        log.commit().await?;
        change.inspect(|change| tracing::warn!("{change}"));
        Ok(())
    }

    /// Erases the credentials that the files still hold from before [`Self::adopt_key`]. A vacuum cannot run in that
    /// transaction, so it is tried at each start until it has succeeded.
    pub(in crate::storage) async fn vacuum_if_needed(&self) -> Result<()> {
        if !query("SELECT needs_vacuum FROM encryption", []).fetch_one(&self.readers).await?.flag("needs_vacuum")? {
            return Ok(());
        }
        tracing::info!("erasing earlier copies of credentials from the database's files");
        let failed = |error: sqlx::Error| {
            Error::invalid(format!(
                "cannot erase earlier copies of credentials, which needs free disk space of twice the file's size: {error}"
            ))
        };
        let connection = &mut self.writers.without_deadlines().acquire().await?;
        match connection.dialect() {
            Dialect::Sqlite => {
                if !rewrite_file(connection).await.map_err(failed)? {
                    return Err(Error::invalid(
                        "cannot erase earlier copies of credentials while another program reads the file; close that, and start again",
                    ));
                }
            }
            // That table's file still holds the dropped samples. Postgres skips it for a user who does not own the
            // database.
            Dialect::Postgres => {
                connection.execute_script("VACUUM FULL pg_catalog.pg_statistic").await.map_err(failed)?;
            }
        }
        query("UPDATE encryption SET needs_vacuum = 0", []).execute(&mut *connection).await?;
        Ok(())
    }
}

/// Encrypts the credentials of all entries under `new`. `old` is the key that they are under, or `None` for plaintext.
async fn encrypt_entries(connection: &mut Connection, old: Option<&EncryptionKey>, new: &EncryptionKey) -> Result<()> {
    const PAGE: &str = "SELECT id, entry_key, body, credentials FROM entries
        WHERE kind = $1 AND id > $2 AND body IS NOT NULL ORDER BY id LIMIT $3";
    for kind in Kind::ALL.into_iter().filter(|kind| !credential_pointers(*kind).is_empty()) {
        let mut after = String::new();
        loop {
            let rows = query(PAGE, values![kind.tag(), after.as_str(), PAGE_ROWS]).fetch_all(&mut *connection).await?;
            let Some(last) = rows.last() else { break };
            after = last.string("id")?;
            for row in &rows {
                let id = row.text("id")?;
                let mut body = row.bytes("body")?.to_vec();
                let credentials = match (old, row.optional_text("credentials")?) {
                    (Some(old), Some(credentials)) => {
                        let context = entry_context(kind, id);
                        new.encrypt(&context, old.decrypt(&context, credentials)?)?
                    }
                    _ => {
                        let Some(split) = new.split_entry(kind, id, &body)? else { continue };
                        redact_attempts(connection, row.key("entry_key")?, &body).await?;
                        body = split.body;
                        split.credentials
                    }
                };
                let sql = "UPDATE entries SET body = $3, credentials = $4 WHERE kind = $1 AND id = $2";
                query(sql, values![kind.tag(), id, &body[..], credentials.as_str()]).execute(&mut *connection).await?;
            }
        }
    }
    Ok(())
}

/// Removes an endpoint's credentials from its logged responses. A database with plaintext credentials may quote them
/// there.
async fn redact_attempts(connection: &mut Connection, consumer: Key, body: &[u8]) -> Result<()> {
    let body: Value = serde_json::from_slice(body).map_err(Error::internal)?;
    let endpoint = Option::<Endpoint>::deserialize(&body["details"]["endpoint"]).map_err(Error::internal)?;
    for credential in endpoint.iter().flat_map(Endpoint::credentials) {
        let sql = "UPDATE attempts SET response = REPLACE(response, $2, '…') WHERE consumer = $1 AND response <> ''";
        query(sql, values![consumer, credential]).execute(&mut *connection).await?;
    }
    Ok(())
}

async fn encrypt_demands(connection: &mut Connection, old: Option<&EncryptionKey>, new: &EncryptionKey) -> Result<()> {
    for row in query("SELECT source, state FROM demands WHERE state <> ''", []).fetch_all(&mut *connection).await? {
        let state = row.text("state")?;
        let state = new
            .encrypt(DEMAND_CONTEXT, old.map_or_else(|| Ok(state.into()), |old| old.decrypt(DEMAND_CONTEXT, state))?)?;
        let update =
            query("UPDATE demands SET state = $2 WHERE source = $1", values![row.key("source")?, state.as_str()]);
        update.execute(&mut *connection).await?;
    }
    Ok(())
}

/// Drops all that was encrypted. A password is nothing but its credential, so it is deleted. Every other entry stays,
/// and so does every queue.
async fn discard_credentials(connection: &mut Connection) -> Result<()> {
    let passwords = "UPDATE entries SET media_type = NULL, body = NULL WHERE kind = $1";
    query(passwords, values![Kind::Password.tag()]).execute(&mut *connection).await?;
    let others = "UPDATE entries SET credentials = NULL WHERE credentials IS NOT NULL;
        UPDATE queues SET pushes = 0; DELETE FROM demands";
    connection.execute_script(others).await?;
    Ok(())
}
