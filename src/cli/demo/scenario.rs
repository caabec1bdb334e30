//! An example: a `scenario.toml`, a `registry.yaml`, and the files that they name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use include_dir::{Dir, include_dir};
use serde::Deserialize;

use crate::cli::client::manifest::{self, Manifest};
use crate::cli::client::yaml::Inclusion;
use crate::engine::formats::{media_type_of_file, text};
use crate::model::{Claims, Content, Error, Id, Owner, Result, listing};

static EXAMPLES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/examples");
static ONTOLOGIES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/ontologies");
const SCENARIO: &str = "scenario.toml";
pub const MANIFESTS: &str = "registry.yaml";

/// The content of a `scenario.toml`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    pub title: String,
    /// The node ids of the gateways, if there are several.
    #[serde(default)]
    pub gateways: Vec<Id>,
    pub cast: BTreeMap<Owner, CastMember>,
    /// The consumers of the manifests that get a webhook endpoint, each with its path at the receiver.
    #[serde(default)]
    pub webhooks: BTreeMap<String, String>,
    #[serde(rename = "step")]
    pub steps: Vec<Step>,
}

/// A principal of the scenario, given by their roles or by all their claims.
#[derive(Clone, Deserialize)]
#[serde(untagged)]
pub enum CastMember {
    Roles(Vec<String>),
    Claims(Claims),
}

impl CastMember {
    pub fn claims(&self) -> Claims {
        match self.clone() {
            Self::Roles(roles) => Claims { roles, ..Claims::default() },
            Self::Claims(claims) => claims,
        }
    }
}

/// One step: some entries to apply, one request, one direct delivery, or a feed's new content.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// What to print before the step.
    pub say: Option<String>,
    pub by: Owner,
    /// The gateway to call; by default the first.
    pub at: Option<String>,
    /// The entries of the manifests to apply, each as `KIND/ID`.
    #[serde(default)]
    pub apply: Vec<String>,
    /// The fields to leave out of those entries, because a later step adds them.
    #[serde(default)]
    pub without: Vec<String>,
    /// A request, as a method and a path.
    pub request: Option<String>,
    /// A subscription. `file` bypasses the gateway, and goes to the address in the demand that a request last listed.
    pub direct: Option<String>,
    /// A source that polls a feed. The feed has `file` from now on.
    pub feed: Option<String>,
    /// The file that holds the request's body. Its name's ending gives the media type.
    pub file: Option<String>,
    /// The media type of `file`, if its name does not give it.
    pub media_type: Option<String>,
    /// The request's body, in place of `file`. `{receiver}`, `{url NODE}` and `{token NODE}` in it are filled in.
    pub json: Option<serde_json::Map<String, serde_json::Value>>,
    /// The status with which the step is expected to be refused.
    pub refused: Option<u16>,
    /// Whether to print the answer's items, solutions or messages.
    #[serde(default)]
    pub show: bool,
    /// The fields of the items to print; by default all.
    pub fields: Option<Vec<String>>,
    /// The consumer of each notification that the step must cause.
    pub notifies: Option<Vec<String>>,
}

impl Step {
    pub fn actor(&self) -> String {
        self.at.as_ref().map_or_else(|| self.by.to_string(), |node| format!("{} at {node}", self.by))
    }
}

/// Where an example's files are: compiled into the program, or in a folder.
pub enum Example {
    BuiltIn(&'static Path),
    Folder(PathBuf),
}

impl Example {
    pub fn find(name: &str) -> Result<Self> {
        if let Some(folder) = EXAMPLES.dirs().find(|folder| folder.path() == Path::new(name)) {
            return Ok(Self::BuiltIn(folder.path()));
        }
        if Path::new(name).join(SCENARIO).is_file() {
            return Ok(Self::Folder(name.into()));
        }
        let names = listing(EXAMPLES.dirs().map(|folder| folder.path().display()));
        Err(Error::invalid(format!(
            "`{name}` is neither a folder with a {SCENARIO} nor a built-in example; those are {names}"
        )))
    }

    pub fn scenario(&self) -> Result<Scenario> {
        toml::from_str(&self.text(SCENARIO)?).map_err(|error| Error::invalid(error).within(SCENARIO))
    }

    /// Parses the example's manifests. An example that applies nothing needs no such file.
    pub fn manifests(&self, scenario: &Scenario) -> Result<Vec<Manifest>> {
        if scenario.steps.iter().all(|step| step.apply.is_empty()) {
            return Ok(Vec::new());
        }
        manifest::parse(MANIFESTS, &self.file(MANIFESTS)?, &|inclusion| match inclusion {
            Inclusion::File(name) => manifest::file_value(&self.file(name)?).map_err(|error| error.within(name)),
            Inclusion::Variable(name) => manifest::variable_value(name),
        })
    }

    fn text(&self, name: &str) -> Result<String> {
        Ok(text::decode(&self.file(name)?).map_err(|error| error.within(name))?.into_owned())
    }

    pub fn file(&self, name: &str) -> Result<Content> {
        let bytes = match self {
            Self::Folder(folder) => {
                std::fs::read(folder.join(name)).map_err(|error| Error::invalid(error).within(name))?
            }
            Self::BuiltIn(folder) => {
                let shipped = name.strip_prefix("../../ontologies/").and_then(|name| ONTOLOGIES.get_file(name));
                let file = shipped.or_else(|| EXAMPLES.get_file(folder.join(name)));
                file.ok_or_else(|| Error::invalid(format!("the example has no file {name}")))?.contents().to_vec()
            }
        };
        Ok(Content::new(media_type_of_file(name), bytes))
    }
}
