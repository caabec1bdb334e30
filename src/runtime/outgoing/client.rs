//! The client through which every outgoing request is made, directly or through the proxy.

use std::sync::Arc;
use std::time::{Duration, Instant};

use quick_cache::sync::Cache;
use reqwest::{Client, Method, RequestBuilder};
use url::{Host, Url};

use super::{AddressGuard, Proxy};
use crate::model::{Error, Result};

/// How long a name that has passed the guard is not looked up again. Behind a proxy, a look-up may hang.
const CHECKED_NAME_LIFETIME: Duration = Duration::from_secs(30);
const MAX_CHECKED_NAMES: usize = 4096;

/// Clones share their connections.
#[derive(Clone)]
pub struct HttpClient {
    /// With a guard, it resolves names through that.
    pub(super) direct: Client,
    pub(super) proxied: Option<Arc<ProxiedClient>>,
    pub(super) guard: Option<AddressGuard>,
}

pub(super) struct ProxiedClient {
    client: Client,
    proxy: Proxy,
    checked_names: Cache<String, Instant>,
}

impl ProxiedClient {
    pub fn new(client: Client, proxy: Proxy) -> Self {
        Self { client, proxy, checked_names: Cache::new(MAX_CHECKED_NAMES) }
    }
}

impl HttpClient {
    pub fn without_proxy(&self) -> Self {
        Self { proxied: None, ..self.clone() }
    }

    /// Starts a request, unless the guard refuses its address.
    pub async fn request(&self, method: Method, url: &str) -> Result<RequestBuilder> {
        let url = match &self.guard {
            Some(guard) => guard.parse(url)?,
            None => Url::parse(url).map_err(Error::invalid)?,
        };
        let proxied = self.proxied.as_ref().filter(|it| url.host().is_some_and(|host| it.proxy.is_used_for(&host)));
        let Some(ProxiedClient { client, checked_names, .. }) = proxied.map(Arc::as_ref) else {
            return Ok(self.direct.request(method, url));
        };
        if let (Some(guard), Some(Host::Domain(name))) = (&self.guard, url.host())
            && checked_names.get(name).is_none_or(|checked| checked.elapsed() > CHECKED_NAME_LIFETIME)
        {
            guard.check_for_proxy(name).await?;
            checked_names.insert(name.to_owned(), Instant::now());
        }
        Ok(client.request(method, url))
    }
}
