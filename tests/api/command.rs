use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use crate::harness::*;

/// A gateway that has only the settings that a test gives it.
pub struct Serving {
    process: Child,
    banner: Vec<String>,
}

impl Serving {
    pub fn start(command: &mut Command) -> Self {
        let mut process = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let banner = BufReader::new(process.stdout.take().unwrap()).lines().take(4).map(Result::unwrap).collect();
        Self { process, banner }
    }

    pub fn caller(&self, token: String) -> Client {
        Client::new(self.banner[0].rsplit(' ').next().unwrap(), Some(token))
    }
}

impl Drop for Serving {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

pub fn infod(folder: &Path, arguments: &str) -> Command {
    let mut command = command();
    command.current_dir(folder).args(arguments.split(' '));
    command
}

/// What it prints, as a success or as a failure.
pub fn outcome(mut command: Command) -> Result<String, String> {
    let output = command.output().unwrap();
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if output.status.success() { Ok(text(&output.stdout)) } else { Err(text(&output.stderr)) }
}

#[test]
fn serve_needs_no_configuration_and_says_how_to_get_a_token() {
    let folder = tempfile::tempdir().unwrap();
    let gateway = Serving::start(&mut infod(folder.path(), "serve --listen 127.0.0.1:0"));
    let advice = gateway.banner[3].rsplit_once(" token ").unwrap().1;
    let token = outcome(infod(folder.path(), &format!("token {advice}"))).unwrap();
    gateway.caller(token).know("k", ":a :b :c .").is(201);

    #[cfg(unix)]
    for file in ["signing.key", "infod.sqlite"] {
        let permissions = folder.path().join("infod-data").join(file).metadata().unwrap().permissions();
        assert_eq!(std::os::unix::fs::PermissionsExt::mode(&permissions) & 0o777, 0o600);
    }
}

#[test]
fn a_flag_comes_before_a_variable_and_that_before_the_file() {
    let folder = tempfile::tempdir().unwrap();
    let file = format!(
        "listen = '127.0.0.1:0'\njwt-secret = '{SECRET}'\nmax_request_bytes = 1\nmax-query-bytes = 1\nmax-nesting = 1"
    );
    std::fs::write(folder.path().join("infod.toml"), file).unwrap();
    let mut serve = infod(folder.path(), "serve --config infod.toml --max-request-bytes 300");
    let gateway = Serving::start(serve.env("INFOD_MAX_REQUEST_BYTES", "2").env("INFOD_MAX_QUERY_BYTES", "250"));
    let reader = gateway.caller(outcome(infod(folder.path(), "token --config infod.toml --sub a")).unwrap());
    reader.query(&" ".repeat(300)).refused(413, "limit of 300 bytes");
    reader.query(&" ".repeat(80)).refused(413, "limit is 250");
    reader.query("ASK {{}}").refused(413, "limit of 1 (--max-nesting)");
}

#[test]
fn a_bad_setting_stops_the_start_with_its_cure() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("typo.toml"), "lisen = 'x'").unwrap();
    for (arguments, words) in [
        ("token --sub a", "start `infod serve` first"),
        ("serve --listen nowhere", "--listen"),
        ("serve --listen 127.0.0.1:0 --jwt-secret short", "at least 32"),
        ("serve --listen 127.0.0.1:0 --database-url mysql://x", "postgres://"),
        ("serve --retry-schedule soon", "200ms"),
        ("serve --config typo.toml", "`lisen`"),
        ("demo nothing", "`convoy`"),
    ] {
        let message = outcome(infod(folder.path(), arguments)).unwrap_err();
        assert!(message.contains(words), "{arguments}: {message}");
    }
}

/// A scenario says who must be notified of what, and the demo fails if it turns out otherwise.
#[test]
fn every_example_plays_as_its_scenario_says() {
    let examples = Path::new(env!("CARGO_MANIFEST_DIR")).join("examples");
    let empty = tempfile::tempdir().unwrap();
    for example in examples.read_dir().unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir()) {
        let name = example.file_name().into_string().unwrap();
        let story = outcome(infod(empty.path(), &format!("demo {name}"))).unwrap();
        assert!(story.contains(" receives ") && story.contains("Who received what"), "{story}");
    }
    assert_eq!(empty.path().read_dir().unwrap().count(), 0);
    assert!(outcome(infod(&examples, "demo ./convoy")).unwrap().contains("outpost receives"));
}

#[test]
fn a_vocabulary_is_proposed_from_files_or_from_a_table() {
    let folder = tempfile::tempdir().unwrap();
    let postgres = Database::create();
    let sqlite = folder.path().join("stock.db").display().to_string();
    let (url, database) = postgres
        .as_ref()
        .map_or((format!("sqlite://{sqlite}?mode=rwc"), sqlite), |database| (database.url(), database.url()));
    let table = "CREATE TABLE parts (id INTEGER PRIMARY KEY, name VARCHAR(20) NOT NULL, price NUMERIC(8, 2), made DATE, sold BOOLEAN)";
    Database::run(&url, table).unwrap();
    std::fs::write(folder.path().join("parts.csv"), "id,name,price,made,sold\n1,bolt,2,2030-01-01,true\n2,007,0.5,,\n")
        .unwrap();

    let fields = record(
        json!({"id": "integer", "name": "string", "price": "number", "made": {"type": "string", "format": "date"}, "sold": "boolean"}),
    );
    for from in [format!("--database {database} --table parts"), "parts.csv".to_owned()] {
        let proposal: Value = outcome(infod(folder.path(), &format!("propose {from}"))).unwrap().parse().unwrap();
        assert_eq!(proposal["schema"]["properties"], fields["properties"], "{from}");
        assert_eq!(proposal["schema"]["required"].as_array().unwrap()[..2], ["id", "name"]);
    }
    let refusal = outcome(infod(folder.path(), &format!("propose --database {database} --table part"))).unwrap_err();
    assert!(refusal.contains("did you mean `parts`"), "{refusal}");
}
