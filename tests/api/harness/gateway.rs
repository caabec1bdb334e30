use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::Arc;

use jsonwebtoken::{EncodingKey, Header};
use tempfile::TempDir;

use super::database::Database;
use super::{Client, Value, json};

pub const SECRET: &str = "only-for-tests-0123456789abcdef-0123";
const SQLITE_FILE: &str = "data/infod.sqlite";

/// The binary, or the other build that `TEST_BINARY` names, with none of the developer's own settings.
pub fn command() -> Command {
    let mut command = Command::new(std::env::var_os("TEST_BINARY").unwrap_or(env!("CARGO_BIN_EXE_infod").into()));
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("INFOD_")) {
        command.env_remove(name);
    }
    command
}

#[cfg(unix)]
pub fn terminate(process: &mut Child) -> ExitStatus {
    let signal = format!("kill -TERM {}", process.id());
    assert!(Command::new("sh").args(["-c", &signal]).status().unwrap().success());
    process.wait().unwrap()
}

/// What gateways of one installation share.
struct Storage {
    folder: TempDir,
    database: Option<Database>,
}

impl Storage {
    fn database_url(&self) -> String {
        let of_file = || format!("sqlite://{}", self.folder.path().join(SQLITE_FILE).display());
        self.database.as_ref().map_or_else(of_file, Database::url)
    }

    fn serving(&self) -> Command {
        let mut command = command();
        command.args(["serve", "--listen", "127.0.0.1:0", "--jwt-secret", SECRET]);
        command.arg("--data-dir").arg(self.folder.path().join("data"));
        command.args(self.database.iter().flat_map(|database| ["--database-url".to_owned(), database.url()]));
        command
    }
}

pub struct Gateway {
    pub url: String,
    process: Child,
    flags: Vec<String>,
    log: PathBuf,
    storage: Arc<Storage>,
}

impl Gateway {
    pub fn start() -> Self {
        Self::with(&[])
    }

    pub fn with(flags: &[&str]) -> Self {
        let storage = Storage { folder: tempfile::tempdir().unwrap(), database: Database::create() };
        Self::on(Arc::new(storage), flags.iter().map(|flag| flag.to_string()).collect())
    }

    /// On what [`Self::dump`] gave, after the statements in `sql`.
    pub fn restored(dump: &[u8], sql: &str, flags: &[&str]) -> Self {
        let storage = Storage { folder: tempfile::tempdir().unwrap(), database: Database::create() };
        match &storage.database {
            Some(database) => Database::run(&database.url(), std::str::from_utf8(dump).unwrap()).unwrap(),
            None => {
                fs::create_dir(storage.folder.path().join("data")).unwrap();
                fs::write(storage.folder.path().join(SQLITE_FILE), dump).unwrap();
            }
        }
        Database::run(&storage.database_url(), sql).unwrap();
        Self::on(Arc::new(storage), flags.iter().map(|flag| flag.to_string()).collect())
    }

    /// Ends it, and gives SQLite's file or the statements of `pg_dump`.
    pub fn dump(&mut self) -> Vec<u8> {
        self.kill();
        let Some(database) = &self.storage.database else {
            Database::run(&self.database_url(), "VACUUM; PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
            return fs::read(self.storage.folder.path().join(SQLITE_FILE)).unwrap();
        };
        let dump = Command::new("pg_dump").args(["--inserts", "--no-owner", &database.url()]).output().unwrap();
        assert!(dump.status.success(), "{}", String::from_utf8_lossy(&dump.stderr));
        // These are for psql alone.
        let is_command = |line: &&str| line.starts_with("\\restrict") || line.starts_with("\\unrestrict");
        let text = String::from_utf8(dump.stdout).unwrap();
        text.split_inclusive('\n').filter(|line| !is_command(line)).collect::<String>().into()
    }

    /// Whether a text is in any of SQLite's files, or in any row of Postgres.
    pub fn has_stored(&self, text: &str) -> bool {
        let has = |bytes: &[u8], text: &str| bytes.windows(text.len()).any(|window| window == text.as_bytes());
        let Some(database) = &self.storage.database else {
            let file = |ending| fs::read(self.storage.folder.path().join(format!("{SQLITE_FILE}{ending}")));
            return [file("").unwrap(), file("-wal").unwrap_or_default()].iter().any(|bytes| has(bytes, text));
        };
        let dump = Command::new("pg_dump").arg(database.url()).output().unwrap();
        assert!(dump.status.success(), "{}", String::from_utf8_lossy(&dump.stderr));
        has(&dump.stdout, text) || has(&dump.stdout, &String::from_iter(text.bytes().map(|byte| format!("{byte:02x}"))))
    }

    pub fn database_url(&self) -> String {
        self.storage.database_url()
    }

    /// The command that starts another on the same database.
    pub fn serving(&self) -> Command {
        self.storage.serving()
    }

    /// May post to loopback, and retries soon.
    pub fn posting(schedule: &str) -> Self {
        Self::with(&["--allow-private", "127.0.0.0/8", "--retry-schedule", schedule])
    }

    /// Another gateway on the same database.
    pub fn twin(&self) -> Self {
        Self::on(Arc::clone(&self.storage), self.flags.clone())
    }

    fn on(storage: Arc<Storage>, flags: Vec<String>) -> Self {
        let log = storage.folder.path().join(format!("{}.log", uuid::Uuid::new_v4()));
        let mut process =
            storage.serving().args(&flags).stdout(Stdio::piped()).stderr(File::create(&log).unwrap()).spawn().unwrap();
        let mut banner = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut banner).unwrap();
        let url = banner.trim().rsplit(' ').next().unwrap().to_owned();
        let gateway = Self { url, process, flags, log, storage };
        assert!(gateway.url.starts_with("http"), "the gateway did not start: {}", gateway.log());
        gateway
    }

    /// Kills the process, with no chance to finish anything, and starts another.
    pub fn crash_and_restart(&mut self) {
        self.kill();
        *self = self.twin();
    }

    pub fn kill(&mut self) {
        let _ = self.process.kill();
        self.process.wait().unwrap();
    }

    #[cfg(unix)]
    pub fn terminate(&mut self) -> ExitStatus {
        terminate(&mut self.process)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    pub fn anonymous(&self) -> Client {
        Client::new(&self.url, None)
    }

    pub fn admin(&self) -> Client {
        self.caller("admin", &["admin"])
    }

    /// Someone who may publish, subscribe and consume.
    pub fn user(&self, name: &str) -> Client {
        self.caller(name, &["publisher", "subscriber", "consumer"])
    }

    /// As [`Self::user`], with further claims.
    pub fn holding(&self, name: &str, mut claims: Value) -> Client {
        let roles = ["publisher", "subscriber", "consumer"].map(Value::from).into_iter();
        claims["roles"] = roles.chain(claims["roles"].as_array().cloned().unwrap_or_default()).collect();
        claims["sub"] = name.into();
        self.bearing(claims, SECRET)
    }

    pub fn cleared(&self, name: &str, clearance: &str) -> Client {
        self.holding(name, json!({"clearance": clearance}))
    }

    /// An administrator with the highest clearance.
    pub fn officer(&self) -> Client {
        self.holding("officer", json!({"roles": ["admin"], "clearance": "TOP SECRET", "affiliations": ["NOR", "SWE"]}))
    }

    pub fn caller(&self, name: &str, roles: &[&str]) -> Client {
        self.bearing(json!({"sub": name, "roles": roles}), SECRET)
    }

    /// With a token of these claims over the usual ones; null takes one out.
    pub fn bearing(&self, claims: Value, secret: &str) -> Client {
        let mut all = json!({"iss": "infod", "aud": "infod", "exp": 4_000_000_000_u64}).as_object().unwrap().clone();
        all.extend(claims.as_object().unwrap().clone());
        all.retain(|_, value| !value.is_null());
        let key = EncodingKey::from_secret(secret.as_bytes()).unwrap();
        Client::new(&self.url, Some(jsonwebtoken::encode(&Header::default(), &all, &key).unwrap()))
    }
}

impl Drop for Gateway {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            self.log().lines().filter(|line| !line.contains("\"answered\"")).for_each(|line| eprintln!("{line}"));
        }
    }
}
