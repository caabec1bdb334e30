//! The parts of the OpenAPI document that belong to no single route: the title and tags, security, errors, and shared
//! parameters.

use axum::http::Method;
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, PathItem, Ref, ResponseBuilder};
use utoipa::{IntoParams, OpenApi};

use crate::api::http::problem::{self, Problem};
use crate::model::{Id, Owner};

pub const PUBLISH_ROUTE: &str = "/v1/data-sources/{id}/events";

#[derive(OpenApi)]
#[openapi(
    info(
        title = "infod",
        description = "A semantic publish/subscribe gateway. `infod token --sub NAME --role ROLE` prints a token. \
            An unknown field or query parameter is refused, never ignored. \
            The SOAP operations are described at `/soap?wsdl`.",
    ),
    components(schemas(Problem)),
    tags(
        (name = "Knowledge", description = "Ontologies, background facts and rules. Written by `admin`."),
        (name = "Vocabularies", description = "Schemas of records and of properties. Written by `admin`."),
        (name = "Publishers", description = "The organisations behind data sources. Role `publisher`."),
        (name = "Data sources", description = "The entries through which events are published. Role `publisher`."),
        (name = "Subscribers", description = "The organisations behind subscriptions. Role `subscriber`."),
        (name = "Consumers", description = "The queues and endpoints that notifications go to. Role `consumer`."),
        (name = "Subscriptions", description = "Which events go to which consumers. Role `subscriber`."),
        (name = "Compositions", description = "Rules that make new events from recent ones. Role `subscriber`."),
        (name = "History", description = "Past events, and current records. Role `subscriber`."),
        (name = "Registry", description = "Routes, and queries over the entries. A standing query needs the role `consumer`."),
        (name = "Peers", description = "Links to other gateways. Written by `admin`, and called with the role `peer`."),
        (name = "Connections", description = "The message brokers that sources read from and consumers write to. Role `admin`."),
        (name = "Access", description = "Labels, principals and the audit log."),
        (name = "Operations", description = "Health checks and metrics. The health checks need no token."),
    ),
)]
struct BaseDocument;

/// The document before any route is added to it.
pub fn base_document() -> utoipa::openapi::OpenApi {
    BaseDocument::openapi()
}

/// Whether an operation needs no token.
pub fn is_public(method: &Method, route: &str) -> bool {
    matches!(route, "/healthz" | "/readyz") || (method == Method::OPTIONS && route == PUBLISH_ROUTE)
}

/// The operations of one route, each with its method.
pub fn operations(item: &mut PathItem) -> impl Iterator<Item = (Method, &mut Operation)> {
    let all = [
        (Method::GET, &mut item.get),
        (Method::PUT, &mut item.put),
        (Method::POST, &mut item.post),
        (Method::PATCH, &mut item.patch),
        (Method::DELETE, &mut item.delete),
        (Method::OPTIONS, &mut item.options),
    ];
    all.into_iter().filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

/// Adds to every operation its need for a token, and one default response that covers all its errors.
pub fn with_security_and_errors(mut document: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    let bearer = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).bearer_format("JWT").build();
    document.components.get_or_insert_default().add_security_scheme("token", SecurityScheme::Http(bearer));
    document.info.contact = None;
    for (route, item) in &mut document.paths.paths {
        for (method, operation) in operations(item) {
            operation.security = (!is_public(&method, route)).then(|| vec![SecurityRequirement::new("token", [""; 0])]);
            let content = Content::new(Some(Ref::from_schema_name("Problem")));
            let refusal = ResponseBuilder::new()
                .description("An error; `detail` names the cause")
                .content(problem::MEDIA_TYPE, content);
            operation.responses.responses.insert("default".to_owned(), refusal.build().into());
        }
    }
    document
}

/// The names of the parameters in one of the groups below.
pub fn parameter_names<P: IntoParams>() -> Vec<String> {
    P::into_params(|| None).into_iter().map(|parameter| parameter.name).collect()
}

/// Declares groups of parameters that many operations share. The types only describe the parameters for the document,
/// and the doc comments on their fields are published in it.
macro_rules! shared_parameters {
    ($($name:ident in $place:ident { $($field:tt)* })*) => {$(
        #[derive(IntoParams)]
        #[into_params(parameter_in = $place)]
        #[expect(dead_code, reason = "read through `QueryParameters` and `Target`")]
        pub struct $name { $($field)* }
    )*};
}

shared_parameters! {
    EntryId in Path {
        id: Id,
    }
    PrincipalName in Path {
        /// The `sub` of the principal's tokens. If an identity provider issues them, put `ISSUER:` before it.
        #[param(inline)]
        sub: Owner,
    }
    Paging in Query {
        /// The maximum number of items on a page; by default 100.
        #[param(minimum = 1, maximum = 1000)]
        limit: Option<u16>,
        /// Where to continue: the `next` of the previous page.
        cursor: Option<String>,
    }
    OwnerFilter in Query {
        /// Only items that this principal owns.
        #[param(inline)]
        owner: Option<Owner>,
    }
    Search in Query {
        /// Only entries whose id or name contains this text, in any letter case.
        search: Option<String>,
        /// Also return `total`, the number of items on all pages.
        count: Option<bool>,
    }
    Cascade in Query {
        /// Also remove references to this entry from other entries, and delete the entries that cannot exist without
        /// it.
        cascade: Option<bool>,
    }
    KnowledgeCascade in Query {
        /// Write the document even if a keyed source would then refuse records, because their terms would raise its
        /// label.
        cascade: Option<bool>,
    }
    VocabularyCascade in Query {
        /// Replace the vocabulary even if that breaks other entries. Subscriptions that it breaks are paused.
        cascade: Option<bool>,
    }
    PropertiesPath in Path {
        id: Id,
        /// The id of a property vocabulary.
        vocabulary: Id,
    }
    LabelParameters in Query {
        /// The classification. It is joined with `releasable_to`, `compartments`, `roles` and `label`. An event also gets
        /// the labels of its source and its vocabulary.
        classification: Option<String>,
        /// Comma-separated affiliations. A reader needs one of them.
        releasable_to: Option<String>,
        /// Comma-separated compartments. A reader needs all of them.
        compartments: Option<String>,
        /// Comma-separated roles. A reader needs one of them.
        roles: Option<String>,
        /// A whole label, in JSON or in the XML of STANAG 4774.
        label: Option<String>,
    }
    PublishParameters in Query {
        /// The event's topic: a path such as `weather/wind`, with any namespace in braces before it.
        topic: Option<String>,
        /// When the event happened; by default, now.
        #[param(format = DateTime)]
        time: Option<String>,
        /// The event's priority. 9 is delivered first, and the default is 4.
        #[param(minimum = 0, maximum = 9)]
        priority: Option<u8>,
        /// How long after its `time` the event may still be delivered.
        #[param(format = Duration)]
        lifetime: Option<String>,
        /// Where the event happened: WKT, GeoJSON, `BOX(west south, east north)`, or `lat,lon` pairs as in CAP.
        area: Option<String>,
        /// Send the event to these consumers instead of matching it to subscriptions. Give comma-separated ids of your
        /// own or shared consumers.
        to: Option<String>,
        /// Send the event to every cleared consumer whose `location` is in `area`, instead of matching it to
        /// subscriptions. This needs the role `announcer`.
        announce: Option<bool>,
        /// A condition that limits who gets an announcement, as a source's `constraint` would.
        constraint: Option<String>,
        /// `precision`, `accuracy`, `importance` and `trust` state the event's quality, on scales that its community
        /// agrees on.
        precision: Option<f64>,
        accuracy: Option<f64>,
        importance: Option<f64>,
        trust: Option<f64>,
        /// The kinds of link that the event may cross: `mixed` (all), `cloud`, `mobile` or `local` (none).
        mode: Option<String>,
        /// For a keyed source: treat the batch as the complete state, and remove each record that is not in it.
        snapshot: Option<bool>,
    }
    SparqlFormat in Query {
        /// The format of the result, before any that `Accept` names: `json`, `xml`, `csv`, `tsv`, `turtle`, `ntriples`,
        /// `rdf`, `json-ld` or a media type.
        format: Option<String>,
        /// The same as `format`.
        output: Option<String>,
        /// The same as `format`.
        results: Option<String>,
    }
    Preconditions in Header {
        /// Make the change only if the entry still has this `ETag`.
        #[param(rename = "If-Match")]
        if_match: Option<String>,
        /// With `*`, make the change only if the entry does not exist.
        #[param(rename = "If-None-Match")]
        if_none_match: Option<String>,
    }
}
