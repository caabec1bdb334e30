//! GetMetadata, which is a query of the registry.

use super::call::{Answer, Call, Outcome};
use super::in_proportion_to;
use crate::engine::formats::markup::element;
use crate::engine::formats::soap::SPARQL_DIALECT;
use crate::engine::schema::xml_form;
use crate::model::{Error, Id, excerpt};

pub async fn get(call: &Call<'_>) -> Outcome {
    let mut fields = call.body.fields();
    let query = fields.required("INFODQueryExpression")?;
    fields.finish()?;
    if let Some(other) = query.dialect().filter(|it| *it != SPARQL_DIALECT && !it.eq_ignore_ascii_case("sparql")) {
        let why = format!(
            "the dialect `{}` is not supported; the registry is queried in {SPARQL_DIALECT}",
            excerpt(other, 200)
        );
        return Err(Error::invalid(why).in_field(query.name()).into());
    }
    let accept = "application/sparql-results+json, application/n-triples".to_owned();
    let (result, label) = call.app.queries.query_registry_with_label(&call.caller, query.text()?, accept).await?;
    let result = in_proportion_to(result.bytes.len(), || xml_form(&result, &Id::generate(), None));
    Ok(Answer { content: element("infod:MetadataQueryResult", &result), label })
}
