//! The time-outs and other settings of the gateway's sessions.
//!
//! A gateway that freezes or vanishes must not keep its locks. The server ends a transaction that is idle for
//! [`IDLE_WRITER_TIMEOUT`]. The same gateway's other connections may be next in line for that lock, and each would hold
//! it for as long again. So a wait for a lock ends earlier than that, and only a gateway that is alive asks again.

use std::time::Duration;

use crate::storage::backend::modes::Role;

/// A connection is given up if an answer, or the next row of one, takes longer.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);
const IDLE_WRITER_TIMEOUT: &str = "'8s'";
const LOCK_TIMEOUT: &str = "'4s'";

/// Commits are synchronous because a 202 promises that the event is on disk. Every statement is written for an index,
/// but a plan that was cached while a table was nearly empty would go on scanning all of it. A scan of a
/// one-row table then looks so dear that Postgres would compile it, and start workers for it.
fn statements(role: Role, is_local: bool) -> String {
    let set = if is_local { "SET LOCAL" } else { "SET" };
    // A reader holds no lock that another gateway waits for.
    let idle = if role == Role::Writers { IDLE_WRITER_TIMEOUT } else { "'60s'" };
    format!(
        "{set} idle_in_transaction_session_timeout = {idle}; {set} lock_timeout = {LOCK_TIMEOUT}; {set} client_min_messages = warning;
        {set} enable_seqscan = off; {set} enable_bitmapscan = off; {set} jit = off; {set} max_parallel_workers_per_gather = 0;
        SELECT set_config('synchronous_commit', 'on', {is_local}) WHERE current_setting('synchronous_commit') = 'off';"
    )
}

/// The statements that set up a session which stays the gateway's own.
pub fn for_session(role: Role) -> String {
    // This also frees a server that is blocked in sending rows to a frozen gateway.
    let unacknowledged = if role == Role::Writers { IDLE_WRITER_TIMEOUT } else { "'60s'" };
    format!(
        "{} SET default_transaction_isolation = 'read committed'; SET tcp_user_timeout = {unacknowledged};
        SET tcp_keepalives_idle = 5; SET tcp_keepalives_interval = 3; SET tcp_keepalives_count = 4;",
        statements(role, false)
    )
}

/// The same for one transaction, where a pooler shares the session with others.
pub fn for_transaction(role: Role) -> String {
    statements(role, true)
}

/// Lifts the limits for one transaction of an upgrade, which may take hours.
pub const WITHOUT_TIMEOUTS: &str = "SET LOCAL idle_in_transaction_session_timeout = 0; SET LOCAL lock_timeout = 0;";
