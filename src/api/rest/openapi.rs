//! The parts of the OpenAPI document that belong to no single route: the title and tags, security, errors, and shared
//! parameters.

use axum::http::Method;
use utoipa::openapi::path::Operation;
use utoipa::openapi::security::{HttpAuthScheme, HttpBuilder, SecurityRequirement, SecurityScheme};
use utoipa::openapi::{Content, PathItem, Ref, ResponseBuilder};
use utoipa::{IntoParams, OpenApi};

use crate::api::http::problem::{self, Problem};
use crate::model::{Id, Owner};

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
        (name = "Publishers", description = "Who is behind data sources. Role `publisher`."),
        (name = "Data sources", description = "Where events come in. Role `publisher`."),
        (name = "Subscribers", description = "Who is behind subscriptions. Role `subscriber`."),
        (name = "Consumers", description = "Where notifications go. Role `consumer`."),
        (name = "Subscriptions", description = "Which events go to which consumers. Role `subscriber`."),
        (name = "Compositions", description = "Events that are made from others. Role `subscriber`."),
        (name = "History", description = "Past events, and current records. Role `subscriber`."),
        (name = "Registry", description = "Routes, and queries over the entries. A standing query needs the role `consumer`."),
        (name = "Peers", description = "Links to other gateways. Written by `admin`, and called with the role `peer`."),
        (name = "Access", description = "Labels, principals and the audit log."),
        (name = "Operations", description = "Health is open without a token."),
    ),
)]
struct BaseDocument;

/// The document before any route is added to it.
pub fn base_document() -> utoipa::openapi::OpenApi {
    BaseDocument::openapi()
}

/// Whether a route needs no token.
pub fn is_public(route: &str) -> bool {
    matches!(route, "/healthz" | "/readyz")
}

/// The operations of one route, each with its method.
pub fn operations(item: &mut PathItem) -> impl Iterator<Item = (Method, &mut Operation)> {
    let all = [
        (Method::GET, &mut item.get),
        (Method::PUT, &mut item.put),
        (Method::POST, &mut item.post),
        (Method::DELETE, &mut item.delete),
    ];
    all.into_iter().filter_map(|(method, operation)| Some((method, operation.as_mut()?)))
}

/// Adds to every operation its need for a token, and the problem response that stands for all its errors.
pub fn with_security_and_errors(mut document: utoipa::openapi::OpenApi) -> utoipa::openapi::OpenApi {
    let bearer = HttpBuilder::new().scheme(HttpAuthScheme::Bearer).bearer_format("JWT").build();
    document.components.get_or_insert_default().add_security_scheme("token", SecurityScheme::Http(bearer));
    document.info.contact = None;
    for (route, item) in &mut document.paths.paths {
        for (_, operation) in operations(item) {
            operation.security = (!is_public(route)).then(|| vec![SecurityRequirement::new("token", [""; 0])]);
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
        /// The `sub` of their tokens, after `ISSUER:` if those are an identity provider's.
        #[param(inline)]
        sub: Owner,
    }
    Paging in Query {
        /// The most items on a page; by default 100.
        #[param(minimum = 1, maximum = 1000)]
        limit: Option<u16>,
        /// The `next` of the page before.
        cursor: Option<String>,
    }
    OwnerFilter in Query {
        /// Only this principal's.
        #[param(inline)]
        owner: Option<Owner>,
    }
    Search in Query {
        /// Only those with this in their id or name, in any letter case.
        search: Option<String>,
        /// Also give the `total` of all pages.
        count: Option<bool>,
    }
    Cascade in Query {
        /// Take the entry out of those that name it, and delete those that cannot do without it.
        cascade: Option<bool>,
    }
    KnowledgeCascade in Query {
        /// Write it even if a keyed source would then refuse records, as their terms would raise its label.
        cascade: Option<bool>,
    }
    VocabularyCascade in Query {
        /// Replace it even if that breaks entries, and pause the subscriptions among them.
        cascade: Option<bool>,
    }
    PropertiesPath in Path {
        id: Id,
        /// A property vocabulary.
        vocabulary: Id,
    }
    PublishParameters in Query {
        /// This and the next four are joined with the source's and the vocabulary's labels.
        classification: Option<String>,
        /// Affiliations, of which a reader needs one, with commas between.
        releasable_to: Option<String>,
        /// Of which a reader needs all, with commas between.
        compartments: Option<String>,
        /// Of which a reader needs one, with commas between.
        roles: Option<String>,
        /// A whole label, in JSON or in the XML of STANAG 4774.
        label: Option<String>,
        /// A path such as `weather/wind`, with any namespace in braces before it.
        topic: Option<String>,
        /// When it happened; by default, now.
        #[param(format = DateTime)]
        time: Option<String>,
        /// 9 is delivered first; by default 4.
        #[param(minimum = 0, maximum = 9)]
        priority: Option<u8>,
        /// It is never delivered later than this after `time`.
        #[param(format = Duration)]
        lifetime: Option<String>,
        /// Where it happened: WKT, GeoJSON, `BOX(west south, east north)`, or `lat,lon` pairs as in CAP.
        area: Option<String>,
        /// Own or shared consumers, with commas between, in place of subscriptions.
        to: Option<String>,
        /// With the role `announcer`: to every cleared consumer whose `location` is in `area`, in place of subscriptions.
        announce: Option<bool>,
        /// Narrows an announcement, as a source's `constraint` would.
        constraint: Option<String>,
        /// This and the next three say how good it is, on scales that its community agrees on.
        precision: Option<f64>,
        accuracy: Option<f64>,
        importance: Option<f64>,
        trust: Option<f64>,
        /// The kinds of link that it may cross: `mixed`, which is all, `cloud`, `mobile` or `local`, which is none.
        mode: Option<String>,
        /// For a keyed source: remove each record that the batch lacks.
        snapshot: Option<bool>,
    }
    Preconditions in Header {
        /// Only if this is still its `ETag`.
        #[param(rename = "If-Match")]
        if_match: Option<String>,
        /// With `*`, only if it does not exist.
        #[param(rename = "If-None-Match")]
        if_none_match: Option<String>,
    }
}
