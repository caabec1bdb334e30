//! Makes some structs deserialize only from JSON objects.
//!
//! A derived `Deserialize` also fills a struct from a list, by position, so `"label": []` would pass for no label.

use serde::de::{Deserializer, Visitor};

use super::delivery::RateLimit;
use super::forms::InputForm;
use super::{
    BacklogBound, Bundle, Category, Credentials, CsvOptions, DeliveryOptions, Derive, Endpoint, Marking, OAuth2, Quota,
};

struct ObjectOnly<D>(D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for ObjectOnly<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_map(visitor)
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map struct enum identifier ignored_any
    }
}

/// Implements `Serialize` and `Deserialize` for structs that derive both with `#[serde(remote = "Self")]`, which turns
/// the derived code into inherent functions.
macro_rules! objects_only {
    ($($name:ty),*) => {$(
        impl serde::Serialize for $name {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                Self::serialize(self, serializer)
            }
        }

        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                Self::deserialize(ObjectOnly(deserializer))
            }
        }
    )*};
}

objects_only!(Marking, Category, Endpoint, Derive, CsvOptions, Quota, DeliveryOptions, Bundle, RateLimit, BacklogBound);
objects_only!(Credentials, InputForm, OAuth2);
