//! The `infod` command as a client.

mod accountability;
mod batches;
mod connecting;
mod explaining;
mod manifests;
mod publishing;
mod reading;

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::harness::*;

/// Someone at a terminal, in a folder of their own, with a gateway's address and a token.
pub struct Shell {
    folder: TempDir,
    variables: Vec<(&'static str, String)>,
}

#[must_use = "a run says whether the command worked"]
pub struct Run {
    code: i32,
    pub out: String,
    pub err: String,
}

/// A command that is still running, and is killed if the test fails.
struct Running(Child);

impl Shell {
    fn bare() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), variables: Vec::new() }
    }

    pub fn of(gateway: &Gateway, caller: &Client) -> Self {
        let variables = vec![("INFOD_URL", gateway.url.clone()), ("INFOD_TOKEN", caller.token.clone().unwrap())];
        Self { variables, ..Self::bare() }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Single quotes hold an argument together.
    fn command(&self, line: &str) -> Command {
        let words = line.split('\'').enumerate().flat_map(|(index, part)| match index % 2 {
            0 => part.split_whitespace().collect(),
            _ => vec![part],
        });
        let mut command = command();
        command.current_dir(self.folder.path()).envs(self.variables.clone()).args(words);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn start(&self, line: &str) -> Running {
        Running(self.command(line).spawn().unwrap())
    }

    pub fn run(&self, line: &str) -> Run {
        self.start(line).finish()
    }

    pub fn pipe(&self, input: &str, line: &str) -> Run {
        let mut running = self.start(line);
        running.feed(input);
        running.finish()
    }
}

/// Reads no further than the line, so that the rest is still there.
fn line_with(words: &str, stream: impl Read) -> String {
    let mut lines = BufReader::with_capacity(1, stream).lines().map(Result::unwrap);
    lines.find(|line| line.contains(words)).unwrap_or_else(|| panic!("it ended without `{words}`"))
}

impl Running {
    fn feed(&mut self, input: &str) {
        // It may have refused its arguments, and gone.
        let _ = self.0.stdin.as_mut().unwrap().write_all(input.as_bytes());
    }

    fn prints(&mut self, words: &str) -> String {
        line_with(words, self.0.stdout.as_mut().unwrap())
    }

    fn notes(&mut self, words: &str) -> String {
        line_with(words, self.0.stderr.as_mut().unwrap())
    }

    #[cfg(unix)]
    fn interrupt(self) -> Run {
        assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", self.0.id())]).status().unwrap().success());
        self.finish()
    }

    fn finish(mut self) -> Run {
        drop(self.0.stdin.take());
        let stderr = self.0.stderr.take().unwrap();
        let err = std::thread::spawn(|| std::io::read_to_string(stderr).unwrap());
        let out = self.0.stdout.take().map(|stdout| std::io::read_to_string(stdout).unwrap()).unwrap_or_default();
        Run { code: self.0.wait().unwrap().code().unwrap(), out, err: err.join().unwrap() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

impl Run {
    #[track_caller]
    fn ends(&self, code: i32) -> &str {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        &self.out
    }

    #[track_caller]
    pub fn ok(&self) -> &str {
        self.ends(0)
    }

    #[track_caller]
    fn json(&self, code: i32) -> Value {
        self.ends(code).parse().unwrap()
    }

    #[track_caller]
    pub fn fails(&self, code: i32, words: &str) {
        self.ends(code);
        assert!(self.err.contains(words), "`{words}` is not in {}", self.err);
    }
}
