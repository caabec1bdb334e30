//! The ways in: REST, SOAP and the console.

pub mod auth;
pub mod console;
pub mod rest;
pub mod soap;
