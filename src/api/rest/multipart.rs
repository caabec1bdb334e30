//! Splitting a multipart body into an information object: metadata to match on, and a binary payload.

use futures_util::{FutureExt, stream};

use crate::engine::formats::{media_type_of_file, parse_media_type, text};
use crate::model::{Attachment, Content, Error, Result, excerpt};

/// The two parts of an information object.
pub struct InformationObjectParts {
    pub metadata: Content,
    pub payload: Attachment,
}

/// Returns `None` unless the body has a multipart type. The parts are named `metadata` and `payload`. A part without a
/// name is the metadata if it comes first, and otherwise the payload.
pub fn split_information_object(content: &Content) -> Result<Option<InformationObjectParts>> {
    if !content.media_type.get(..10).is_some_and(|start| start.eq_ignore_ascii_case("multipart/")) {
        return Ok(None);
    }
    let mime = parse_media_type(&content.media_type)?;
    let boundary = mime
        .get_param(mime::BOUNDARY)
        .ok_or_else(|| Error::unreadable("the Content-Type names no `boundary` between the parts"))?;
    let body = stream::iter([Ok::<_, std::convert::Infallible>(content.bytes.clone())]);
    // The whole body is in memory, so the parser never has to wait.
    let parts = read_parts(multer::Multipart::new(body, boundary.as_str())).now_or_never();
    parts.unwrap_or_else(|| Err(Error::unreadable("the body ends before its last boundary"))).map(Some)
}

async fn read_parts(mut parts: multer::Multipart<'_>) -> Result<InformationObjectParts> {
    const FORM: &str = "an information object has two parts, `metadata` and `payload`";
    let unreadable = |error: multer::Error| {
        Error::unreadable(format!("the parts of the body cannot be read: {}", excerpt(&error.to_string(), 200)))
    };
    let mut metadata = None;
    let mut payload = None;
    while let Some(part) = parts.next_field().await.map_err(unreadable)? {
        let header =
            |name| part.headers().get(name).map(|value| String::from_utf8_lossy(value.as_bytes()).trim().to_owned());
        if let Some(encoding) = header("content-transfer-encoding")
            .filter(|it| !["binary", "8bit", "7bit"].contains(&&*it.to_ascii_lowercase()))
        {
            return Err(Error::invalid(format!(
                "a part has the Content-Transfer-Encoding `{}`; send its bytes as they are",
                excerpt(&encoding, 40)
            )));
        }
        if let Some(name) =
            part.headers().keys().find(|name| ["ce-", "ce_"].iter().any(|it| name.as_str().starts_with(it)))
        {
            return Err(Error::invalid(format!(
                "a part has the header `{}`; give a CloudEvent's attributes as headers of the request",
                excerpt(name.as_str(), 60)
            )));
        }
        let media_type = header("content-type");
        let name = part.file_name().filter(|name| !name.is_empty()).map(|name| excerpt(name, 255));
        let role = part
            .name()
            .unwrap_or(if metadata.is_none() && payload.is_none() { "metadata" } else { "payload" })
            .to_owned();
        let bytes = part.bytes().await.map_err(unreadable)?;
        match role.as_str() {
            "metadata" if metadata.is_none() => {
                // Clients often give a form's field no type, and a file a generic one. The file's name then decides, or
                // else it is JSON.
                let charset = media_type.as_deref().and_then(text::charset).and_then(|it| String::from_utf8(it).ok());
                let stated = media_type
                    .filter(|it| !["text/plain", "application/octet-stream"].contains(&text::essence(it).as_str()));
                let by_name = name.as_deref().map(media_type_of_file).filter(|it| *it != "application/octet-stream");
                let media_type = stated.unwrap_or_else(|| by_name.unwrap_or("application/json").to_owned());
                metadata = Some(text::with_default_charset(Content::new(media_type, bytes), charset.as_deref()));
            }
            "payload" if payload.is_none() => {
                let media_type = media_type.unwrap_or_else(|| "application/octet-stream".to_owned());
                if media_type.len() > 255
                    || !media_type.bytes().all(|byte| matches!(byte, b' '..=b'~'))
                    || parse_media_type(&media_type).is_err()
                {
                    return Err(Error::invalid(format!(
                        "the payload's Content-Type `{}` is not a media type",
                        excerpt(&media_type, 80)
                    )));
                }
                payload = Some(Attachment { media_type, name, size: bytes.len(), bytes: Some(bytes) });
            }
            other => {
                return Err(Error::invalid(format!(
                    "the part `{}` is unknown, or stands twice; {FORM}",
                    excerpt(other, 60)
                )));
            }
        }
    }
    let missing = if metadata.is_none() { "metadata" } else { "payload" };
    let parts = metadata.zip(payload).map(|(metadata, payload)| InformationObjectParts { metadata, payload });
    parts.ok_or_else(|| Error::invalid(format!("the part `{missing}` is missing; {FORM}")))
}
