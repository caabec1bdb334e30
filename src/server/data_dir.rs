//! The gateway's own files. They hold secrets and payloads, so only their owner may read them.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use crate::model::{Error, Id, Result, hex};

const MAX_GATEWAYS: usize = 64;

pub struct DataDir<'a>(&'a Path);

/// The name under which a gateway leases queues.
pub struct LeaseHolder {
    pub name: String,
    /// While this is locked, no other process takes the name.
    _file: Option<File>,
}

impl<'a> DataDir<'a> {
    pub fn at(path: &'a Path) -> Self {
        Self(path)
    }

    fn failed(&self, error: io::Error) -> Error {
        Error::invalid(format!("cannot use {} (--data-dir): {error}", self.0.display()))
    }

    fn create(&self) -> io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(self.0)
    }

    fn open(&self, name: &str) -> io::Result<File> {
        self.create()?;
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.read(true).write(true).create(true).truncate(false).open(self.0.join(name))
    }

    pub fn database(&self) -> Result<PathBuf> {
        const NAME: &str = "infod.sqlite";
        self.open(NAME).map(|_| self.0.join(NAME)).map_err(|error| self.failed(error))
    }

    /// The key that signs tokens, and by default encrypts stored credentials. With `generate`, it is made if there is
    /// none.
    pub fn signing_key(&self, generate: bool) -> Result<String> {
        let path = self.0.join("signing.key");
        if generate && !path.exists() {
            let mut key = [0; 32];
            getrandom::fill(&mut key).map_err(Error::internal)?;
            self.write_once(&path, &hex(&key)).map_err(|error| self.failed(error))?;
        }
        fs::read_to_string(&path).map(|key| key.trim().to_owned()).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => Error::invalid(format!(
                "there is no {}; start `infod serve` first, or give its --data-dir or --jwt-secret",
                path.display()
            )),
            _ => self.failed(error),
        })
    }

    /// Writes a file unless it exists. The file appears whole or not at all, and if two processes race, both read the
    /// winner's.
    fn write_once(&self, path: &Path, text: &str) -> io::Result<()> {
        self.create()?;
        let mut file = tempfile::NamedTempFile::new_in(self.0)?;
        writeln!(file, "{text}")?;
        file.as_file().sync_all()?;
        match file.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
            _ => Ok(()),
        }
    }

    /// Takes the first name in the folder that no running gateway has locked.
    ///
    /// A gateway that restarts gets its old name, and so need not wait for its own leases to end.
    /// Where the folder cannot be written, it gets a new one, and waits.
    ///
    /// `url` is written beside the name, so that the command line can find the gateway.
    pub fn holder(&self, url: &str) -> LeaseHolder {
        let kept = (0..MAX_GATEWAYS).find_map(|slot| {
            let mut file = self.open(&format!("gateway-{slot}.id")).ok()?;
            file.try_lock().ok()?;
            let mut noted = self.open(&format!("gateway-{slot}.url")).ok()?;
            noted.set_len(0).and_then(|()| writeln!(noted, "{url}")).ok()?;
            let mut name = String::new();
            if file.read_to_string(&mut name).ok()? == 0 {
                name = Id::generate().to_string();
                file.write_all(name.as_bytes()).ok()?;
            }
            Some(LeaseHolder { name, _file: Some(file) })
        });
        kept.unwrap_or_else(|| LeaseHolder { name: Id::generate().to_string(), _file: None })
    }

    /// The URLs of the gateways that are running on this folder. One that has stopped is left out, because another
    /// program may have taken its port.
    pub fn addresses(&self) -> Vec<String> {
        let address = |slot| {
            let name = File::open(self.0.join(format!("gateway-{slot}.id"))).ok()?;
            let is_held = matches!(name.try_lock_shared(), Err(TryLockError::WouldBlock));
            let noted = is_held.then(|| fs::read_to_string(self.0.join(format!("gateway-{slot}.url"))))?.ok()?;
            noted.strip_suffix('\n').map(str::to_owned)
        };
        (0..MAX_GATEWAYS).filter_map(address).collect()
    }
}
