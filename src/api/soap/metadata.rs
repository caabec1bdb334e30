//! The INFOD operation GetMetadata, which runs a SPARQL query over the registry.

use super::blocking::block_if_large;
use super::call::{Call, OperationResult, ResponseBody};
use crate::engine::formats::markup::element;
use crate::engine::formats::soap::SPARQL_DIALECT;
use crate::engine::schema::xml_form;
use crate::model::{Error, Id, excerpt};

pub async fn get(call: &Call<'_>) -> OperationResult {
    let mut fields = call.body.fields();
    let query = fields.required("INFODQueryExpression")?;
    fields.finish()?;
    if let Some(other) = query.dialect().filter(|it| *it != SPARQL_DIALECT && !it.eq_ignore_ascii_case("sparql")) {
        let reason = format!(
            "the dialect `{}` is not supported; the registry is queried in {SPARQL_DIALECT}",
            excerpt(other, 200)
        );
        return Err(Error::invalid(reason).in_field(query.name()).into());
    }
    let accept = "application/sparql-results+json, application/n-triples".to_owned();
    let (result, label) = call.app.queries.query_registry_with_label(&call.caller, query.text()?, accept).await?;
    let result = block_if_large(result.bytes.len(), || xml_form(&result, &Id::generate(), None));
    Ok(ResponseBody { content: element("infod:MetadataQueryResult", &result), label })
}
