//! The HTTP plumbing that REST and SOAP share.
//!
//! A request passes through these in order:
//!
//! 1. [`frame`] is around all the rest. With [`logging`], it gives the request an id, and logs one line when it is
//!    answered.
//! 2. Its handler takes an [`UnreadBody`], checks the caller, and only then reads the body. [`load`] counts the body's
//!    bytes, and may make the request wait or refuse it.
//! 3. [`problem`] turns an error into a response, and [`audit_refusal`] records it if it is a refusal.
//!
//! All of it may be called from any task. The [`LoadLimiter`] is the only state here that requests share and change.

mod audit;
mod body;
mod content;
mod frame;
pub mod json;
pub mod load;
pub mod logging;
pub mod problem;
mod services;

pub use audit::audit_refusal;
pub use body::UnreadBody;
pub use content::{cloud_event_attributes, trace_context};
pub use frame::frame_request;
pub use load::LoadLimiter;
pub use services::Services;
