//! The real binary, on SQLite in a folder of its own, and its callers.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use infod::bench::Entry;
use serde_json::Value;
use tempfile::TempDir;

use crate::Outcome;

pub struct Gateway {
    process: Child,
    pub url: String,
    folder: TempDir,
}

#[derive(Clone)]
pub struct Caller {
    url: String,
    token: String,
    client: reqwest::blocking::Client,
    concurrent: reqwest::Client,
}

fn infod(folder: &TempDir, arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_infod"));
    command.env_clear().current_dir(folder).args(arguments.split_whitespace()).stdout(Stdio::piped());
    command
}

impl Gateway {
    fn folder() -> Outcome<TempDir> {
        Ok(tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?)
    }

    /// One whose database has the entries.
    pub fn folder_with(entries: impl Iterator<Item = Entry>) -> Outcome<TempDir> {
        let folder = Self::folder()?;
        crate::load::runtime()?.block_on(infod::bench::store(&folder.path().join("infod-data"), entries))?;
        Ok(folder)
    }

    pub fn start(flags: &str) -> Outcome<Self> {
        Self::on(Self::folder()?, flags)
    }

    pub fn on(folder: TempDir, flags: &str) -> Outcome<Self> {
        Self::run(&mut infod(&folder, &format!("serve --listen 127.0.0.1:0 --log-level error {flags}")), folder)
    }

    /// The [bare handler](crate::bare) in its place.
    pub fn bare() -> Outcome<Self> {
        let folder = Self::folder()?;
        Self::run(
            Command::new(std::env::current_exe()?).arg(crate::bare::NAME).current_dir(&folder).stdout(Stdio::piped()),
            folder,
        )
    }

    fn run(command: &mut Command, folder: TempDir) -> Outcome<Self> {
        let mut process = command.spawn()?;
        let mut banner = String::new();
        BufReader::new(process.stdout.as_mut().ok_or("no output")?).read_line(&mut banner)?;
        Ok(Self { process, url: banner.trim().rsplit(' ').next().unwrap_or_default().to_owned(), folder })
    }

    /// `claims` are flags of `infod token`.
    pub fn token(&self, claims: &str) -> Outcome<String> {
        Ok(String::from_utf8(infod(&self.folder, &format!("token {claims}")).output()?.stdout)?.trim().to_owned())
    }

    pub fn caller(&self, claims: &str) -> Outcome<Caller> {
        let token = self.token(claims)?;
        #[allow(deprecated, reason = "the provider that the gateway links")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let concurrent = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(Caller { url: self.url.clone(), token, client, concurrent })
    }

    pub fn mebibytes(&self, field: &str) -> Option<f64> {
        mebibytes(&self.process.id().to_string(), field)
    }
}

/// `VmRSS` is what a process has resident, and `VmHWM` the most that it has had. Only Linux says.
pub fn mebibytes(process: &str, field: &str) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    Some(status.split(field).nth(1)?.split_whitespace().nth(1)?.parse::<f64>().ok()? / 1024.0)
}

impl Drop for Gateway {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

impl Caller {
    /// `path` is below `/v1`.
    pub fn send(&self, method: &str, path: &str, media_type: &str, body: String) -> Outcome<Value> {
        let request = self.client.request(method.parse()?, format!("{}/v1/{path}", self.url)).bearer_auth(&self.token);
        let response = request.header("content-type", media_type).body(body).send()?;
        let status = response.status();
        let text = response.text()?;
        if status.is_success() { Ok(text.parse()?) } else { Err(text.into()) }
    }

    /// For many requests at once.
    pub fn start_post(
        &self,
        path: &str,
        body: &Value,
    ) -> impl Future<Output = reqwest::Result<reqwest::Response>> + use<> {
        let request = self.concurrent.post(format!("{}/v1/{path}", self.url)).bearer_auth(&self.token);
        let answer = request.header("content-type", "application/json").body(body.to_string()).send();
        // Its connection serves again only once its body is read.
        async move {
            let mut response = answer.await?;
            while response.chunk().await?.is_some() {}
            Ok(response)
        }
    }

    pub fn put(&self, path: &str, body: Value) -> Outcome {
        self.send("PUT", path, "application/json", body.to_string()).map(drop)
    }

    pub fn post(&self, path: &str, body: Value) -> Outcome<Value> {
        self.send("POST", path, "application/json", body.to_string())
    }
}
