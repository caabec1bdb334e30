//! The web console: a page and its modules, built into the binary and served to anyone.
//!
//! The files hold no data. The page calls the public API with its user's token, so it can show nothing that they could
//! not ask for themselves. All its addresses are relative, which lets a proxy put the gateway under a path.
//!
//! The table of files is built on first use, and is read-only afterwards.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, ETAG, HeaderName, IF_NONE_MATCH, REFERRER_POLICY,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::{IntoResponse, Redirect, Response};
use axum::routing::get;
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use hashbrown::HashMap;
use include_dir::{Dir, include_dir};
use sha2::{Digest, Sha256};

static ASSET_FOLDER: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/src/api/console/assets");
static ASSETS: LazyLock<HashMap<PathBuf, Asset>> = LazyLock::new(|| assets_in(&ASSET_FOLDER).into_iter().collect());

/// With no Trusted Types policy allowed, the browser refuses every way of turning text into markup or script.
const CONTENT_POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(HeaderName, &str); 5] = [
    (CONTENT_SECURITY_POLICY, CONTENT_POLICY),
    (X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (REFERRER_POLICY, "no-referrer"),
    (HeaderName::from_static("cross-origin-opener-policy"), "same-origin"),
    // The browser must revalidate each time, so that after an upgrade it never mixes modules of two versions.
    (CACHE_CONTROL, "no-cache"),
];

struct Asset {
    bytes: &'static [u8],
    media_type: &'static str,
    etag: String,
}

/// The routes under `/console`. They need neither state nor a token.
pub fn routes<S: Clone + Send + Sync + 'static>() -> Router<S> {
    Router::new()
        .route("/console", get(serve))
        .route("/console/", get(async || Redirect::permanent("../console")))
        .route("/console/{*asset}", get(serve))
}

async fn serve(uri: Uri, request: HeaderMap) -> Response {
    let name = match uri.path().strip_prefix("/console/") {
        // The page's relative addresses resolve correctly only from `/console`.
        Some("index.html") => return Redirect::permanent("../console").into_response(),
        name => name.unwrap_or("index.html"),
    };
    let Some(asset) = ASSETS.get(Path::new(name)) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let etag = [(ETAG, asset.etag.as_str())];
    // A proxy that compresses a response marks its ETag as weak. The weak tag still contains ours.
    if request
        .get_all(IF_NONE_MATCH)
        .iter()
        .any(|cached| cached.to_str().is_ok_and(|cached| cached.contains(&asset.etag)))
    {
        return (StatusCode::NOT_MODIFIED, HEADERS, etag).into_response();
    }
    (HEADERS, etag, [(CONTENT_TYPE, asset.media_type)], asset.bytes).into_response()
}

/// Collects the files in and below a folder. A file of an unknown type, such as an editor's backup, is left out.
fn assets_in(folder: &'static Dir<'_>) -> Vec<(PathBuf, Asset)> {
    let here = folder.files().filter_map(|file| {
        let media_type = match file.path().extension()?.to_str()? {
            "html" => "text/html; charset=utf-8",
            "js" => "text/javascript; charset=utf-8",
            "css" => "text/css; charset=utf-8",
            "svg" => "image/svg+xml",
            _ => return None,
        };
        let etag = format!("\"{}\"", BASE64_URL_SAFE_NO_PAD.encode(&Sha256::digest(file.contents())[..12]));
        Some((file.path().to_owned(), Asset { bytes: file.contents(), media_type, etag }))
    });
    here.chain(folder.dirs().flat_map(assets_in)).collect()
}
