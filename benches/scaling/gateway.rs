//! The real binary, on SQLite in a folder of its own, and its callers.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use futures_util::{StreamExt, TryStreamExt, stream};
use serde_json::Value;
use tempfile::TempDir;

use crate::Outcome;

pub struct Gateway {
    process: Child,
    url: String,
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
    pub fn start(flags: &str) -> Outcome<Self> {
        let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
        let mut process = infod(&folder, &format!("serve --listen 127.0.0.1:0 --log-level error {flags}")).spawn()?;
        let mut banner = String::new();
        BufReader::new(process.stdout.as_mut().ok_or("no output")?).read_line(&mut banner)?;
        Ok(Self { process, url: banner.trim().rsplit(' ').next().unwrap_or_default().to_owned(), folder })
    }

    /// `claims` are flags of `infod token`.
    pub fn caller(&self, claims: &str) -> Outcome<Caller> {
        let token =
            String::from_utf8(infod(&self.folder, &format!("token {claims}")).output()?.stdout)?.trim().to_owned();
        #[allow(deprecated, reason = "the provider that the gateway links")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let client = reqwest::blocking::Client::builder().no_proxy().tls_certs_only([]).build()?;
        let concurrent = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
        Ok(Caller { url: self.url.clone(), token, client, concurrent })
    }

    /// The most that it has had resident, where the system says.
    pub fn peak_mebibytes(&self) -> Option<u64> {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.id())).ok()?;
        Some(status.split("VmHWM:").nth(1)?.split_whitespace().next()?.parse::<u64>().ok()? / 1024)
    }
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
        let (status, text) = (response.status(), response.text()?);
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

    /// Posts each body to a whole path, on several connections at once.
    pub async fn flood(
        &self,
        path: &str,
        media_type: &str,
        connections: usize,
        bodies: impl Iterator<Item = String>,
    ) -> Outcome {
        let post = async |body: String| {
            let request = self.concurrent.post(format!("{}{path}", self.url)).bearer_auth(&self.token);
            let response = request.header("content-type", media_type).body(body).send().await?;
            let (status, text) = (response.status(), response.text().await?);
            if status.is_success() { Ok(()) } else { Err(text.into()) }
        };
        stream::iter(bodies).map(post).buffer_unordered(connections).try_collect().await
    }

    pub fn put(&self, path: &str, body: Value) -> Outcome {
        self.send("PUT", path, "application/json", body.to_string()).map(drop)
    }

    pub fn post(&self, path: &str, body: Value) -> Outcome<Value> {
        self.send("POST", path, "application/json", body.to_string())
    }
}
