//! Connections: the message brokers that sources read from and consumers write to.

use crate::broker::connections::ConnectionTest;
use crate::broker::registry::Registry;
use crate::broker::registry::checks::validate_granted_claims;
use crate::broker::registry::entries::{BuildContext, Form, ViewContext};
use crate::engine::access::Principal;
use crate::engine::routing::{EntryContent, EntryTable, Snapshot};
use crate::model::forms::ConnectionForm;
use crate::model::{Claims, Connection, ConnectionUser, Credentials, Entry, Error, Id, Kind, Marking, Result};

impl ConnectionForm {
    fn into_connection(self, claims: Claims) -> Connection {
        let Self { name, description, url, credentials, users, .. } = self;
        let credentials = credentials.filter(|credentials| *credentials != Credentials::default());
        Connection { name, description, url, has_credentials: credentials.is_some(), credentials, users, claims }
    }
}

impl Form for ConnectionForm {
    const KIND: Kind = Kind::Connection;
    type Spec = Connection;

    fn table(snapshot: &Snapshot) -> &EntryTable<Connection> {
        &snapshot.connections
    }

    fn name(connection: &Connection) -> Option<&str> {
        connection.name.as_deref()
    }

    fn label(&self) -> Option<&Marking> {
        None
    }

    async fn precheck(&self, registry: &Registry) -> Result<()> {
        let connector = registry.connections.connector(self.url.protocol).map_err(|error| error.in_field("url"))?;
        let checked = self.credentials.iter().try_for_each(|credentials| credentials.check(&self.url));
        checked
            .and_then(|()| connector.validate(&self.clone().into_connection(Claims::default())))
            .map_err(|error| error.in_field("credentials"))?;
        let has_no_prefix = |user: &ConnectionUser| matches!(user, ConnectionUser::Limited { topics, .. } if topics.is_empty() || topics.iter().any(|it| it.contains(['*', '>', '+', '#', '^'])));
        if self.users.iter().any(has_no_prefix) {
            return Err(Error::invalid("`topics` lists the texts that a topic may start with, without wildcards")
                .in_field("users"));
        }
        for server in &self.url.servers {
            let guard = &registry.delivery.settings.outgoing.guard;
            guard.check_host(&server.host).await.map_err(|error| error.in_field("url"))?;
        }
        Ok(())
    }

    fn build(
        mut self,
        BuildContext { caller, previous, visible, .. }: &BuildContext<'_, Connection>,
    ) -> Result<EntryContent> {
        let policy = &visible.snapshot.access.policy;
        let stated = Claims {
            clearance: self.clearance.take(),
            affiliations: std::mem::take(&mut self.affiliations),
            compartments: std::mem::take(&mut self.compartments),
            roles: Vec::new(),
        };
        let claims = validate_granted_claims(&stated, Kind::Connection, caller, policy)?;
        if let Some(Entry { spec: before, .. }) =
            previous.filter(|it| it.spec.has_credentials && self.credentials.is_none())
        {
            // Credentials were given for some servers, and open what the connection's claims have let through to those.
            if !self.url.is_within(&before.url) || !policy.holds_all(caller.claims(), &before.claims) {
                let problem = "the stored ones are kept only for the same servers, and for a caller who has the connection's claims; give them again, or `{}` for none";
                return Err(Error::invalid(problem).in_field("credentials"));
            }
            self.credentials.clone_from(&before.credentials);
        }
        Ok(EntryContent::Connection(self.into_connection(claims).into()))
    }

    fn show(Entry { meta, spec }: &Entry<Connection>, _: &ViewContext<'_>) -> Self {
        let Connection { name, description, url, users, claims, .. } = spec.clone();
        let lost = spec.check_credentials_kept().err().map(|error| error.detail);
        let unused = users.is_empty().then(|| "it has no `users`, so nobody can name it".to_owned());
        Self {
            id: Some(meta.id.clone()),
            owner: Some(meta.owner.clone()),
            name,
            description,
            url,
            credentials: None,
            warnings: lost.into_iter().chain(unused).collect(),
            users,
            clearance: claims.clearance,
            affiliations: claims.affiliations,
            compartments: claims.compartments,
            state: "connecting".to_owned(),
            last_error: None,
        }
    }

    async fn add_runtime_state(
        forms: &mut [Self],
        registry: &Registry,
        _: &Principal,
        snapshot: &Snapshot,
    ) -> Result<()> {
        for form in forms {
            let entry = form.id.as_ref().and_then(|id| snapshot.connections.get(id));
            if let Some(outcome) = entry.and_then(|entry| registry.connections.link(entry).ok()?.state()) {
                form.state = if outcome.is_ok() { "up" } else { "down" }.to_owned();
                form.last_error = outcome.err().map(|error| error.detail);
            }
        }
        Ok(())
    }
}

impl Registry {
    /// Connects to a connection's broker once, and signs in.
    pub async fn test_connection(&self, caller: &Principal, id: &Id) -> Result<ConnectionTest> {
        caller.require_role_for(Kind::Connection)?;
        Ok(self.connections.test(&self.replica.fresh().await?.connections.require(id)?.spec).await)
    }
}
