//! [Avro](https://avro.apache.org/docs/1.12.0/specification/): compiles a schema, and decodes messages and files.
//!
//! A union becomes the plain value of its branch, bytes become base64, and logical types become decimal numbers and
//! ISO 8601 times.

use std::io::Write;

use apache_avro::reader::datum::GenericDatumReader;
use apache_avro::schema::{Names, NamesRef, RecordSchema, ResolvedSchema, Schema as Type};
use apache_avro::types::Value as Datum;
use apache_avro::{Reader, util};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bigdecimal::BigDecimal;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use super::{after_confluent_prefix, float_schema, only_wrapper, reference};
use crate::engine::formats::parse_media_type;
use crate::engine::json;
use crate::model::{Content, Error, Limits, Result, Timestamp, VocabularySpec, excerpt, listing, suggestion};

/// What decoding one message may allocate. A message states the lengths of its own parts.
const MAX_ALLOCATION_BYTES: usize = 64 << 20;
const MAX_DEPTH: usize = 128;
/// A decimal with more digits than this is refused, as printing it would take long.
const MAX_DECIMAL_DIGITS: u64 = 400;
const FILE_MAGIC: &[u8] = b"Obj\x01";
const NANOS_PER_DAY: i128 = 86_400 * 1_000_000_000;

pub struct Schema {
    /// The schema of each file. One that refers to another comes after it.
    files: Vec<Type>,
    names: Names,
    record: Type,
}

fn invalid(error: apache_avro::Error) -> Error {
    Error::invalid(excerpt(&error.to_string(), 400))
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::unreadable(format!("it is not Avro of this schema: {}", excerpt(&error.to_string(), 300)))
}

fn full_name(schema: &Type) -> String {
    schema.name().map(|name| name.fullname(None)).unwrap_or_default()
}

fn names_in(files: &[Type]) -> apache_avro::AvroResult<Names> {
    let resolved = ResolvedSchema::new_with_schemata(files.iter().collect())?;
    Ok(resolved.get_names().iter().map(|(name, schema)| (name.clone(), (*schema).clone())).collect())
}

/// The names that a schema refers to.
fn references(schema: &Type) -> Vec<String> {
    match schema {
        Type::Ref { .. } => vec![full_name(schema)],
        Type::Array(array) => references(&array.items),
        Type::Map(map) => references(&map.types),
        Type::Union(union) => union.variants().iter().flat_map(references).collect(),
        Type::Record(record) => record.fields.iter().flat_map(|field| references(&field.schema)).collect(),
        _ => Vec::new(),
    }
}

/// Puts each schema after those that it refers to, as the library resolves names in one pass.
fn in_order_of_use(files: &[Type]) -> Result<Vec<Type>> {
    let mut pending: Vec<_> = files.iter().collect();
    let mut ordered = Vec::new();
    let mut known = NamesRef::new();
    while !pending.is_empty() {
        let resolve = |(index, schema): (usize, _)| {
            Some((index, ResolvedSchema::new_with_known_schemata(vec![schema], None, &known).ok()?))
        };
        let (index, resolved) = pending
            .iter()
            .copied()
            .enumerate()
            .find_map(resolve)
            .ok_or_else(|| Error::invalid("its files refer to each other in a circle, or define a name twice"))?;
        known.extend(resolved.get_names().clone());
        ordered.push(pending.remove(index).clone());
    }
    Ok(ordered)
}

/// The texts of all files, with `schema` first if it is given.
fn texts_of(spec: &VocabularySpec) -> Result<Vec<String>> {
    let parse = |text: &str| json::parse(text.trim_start_matches('\u{feff}'), Limits::DEFAULT.nesting);
    let main = match &*spec.schema {
        Value::Null => None,
        Value::String(text) => Some(parse(spec.files.get(text).map_or(text, |file| file))?),
        other => Some(other.clone()),
    };
    let mut all = Vec::from_iter(main);
    for (name, text) in &spec.files {
        let schema = parse(text).map_err(|error| error.within(name))?;
        all.extend(Some(schema).filter(|schema| all.first() != Some(schema)));
    }
    Ok(all.iter().map(Value::to_string).collect())
}

fn json_schema_of(schema: &Type) -> Value {
    match schema {
        Type::Null => json!({"type": "null"}),
        Type::Boolean => json!({"type": "boolean"}),
        Type::Int | Type::Long => json!({"type": "integer"}),
        Type::Float | Type::Double => float_schema(),
        Type::Decimal(_) | Type::BigDecimal => json!({"type": "number"}),
        Type::Date => json!({"type": "string", "format": "date"}),
        Type::TimestampMillis | Type::TimestampMicros | Type::TimestampNanos => {
            json!({"type": "string", "format": "date-time"})
        }
        Type::Enum(values) => json!({"type": "string", "enum": values.symbols}),
        Type::Array(array) => json!({"type": "array", "items": json_schema_of(&array.items)}),
        Type::Map(map) => json!({"type": "object", "additionalProperties": json_schema_of(&map.types)}),
        Type::Union(union) => json!({"anyOf": Vec::from_iter(union.variants().iter().map(json_schema_of))}),
        Type::Record(_) | Type::Ref { .. } => reference(&full_name(schema)),
        _ => json!({"type": "string"}),
    }
}

fn record_schema(record: &RecordSchema) -> Value {
    let properties: Map<_, _> = record.fields.iter().map(|it| (it.name.clone(), json_schema_of(&it.schema))).collect();
    let required = record.fields.iter().filter(|field| field.default.is_none() && !field.is_nullable());
    let required: Vec<_> = required.map(|field| &field.name).collect();
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}

fn float(text: String) -> Value {
    text.parse().unwrap_or_else(|_| text.replace("inf", "Infinity").into())
}

fn decimal(number: BigDecimal) -> Result<Value> {
    if number.digits().max(number.fractional_digit_count().unsigned_abs()) > MAX_DECIMAL_DIGITS {
        return Err(Error::invalid(format!("a decimal has more than {MAX_DECIMAL_DIGITS} digits")));
    }
    number.to_plain_string().parse().map_err(Error::internal)
}

/// The time that is `count` units of `unit_nanos` after the start of 1970, in UTC.
fn time(count: impl Into<i128>, unit_nanos: i128) -> Result<DateTime> {
    let time = Timestamp::from_nanosecond(count.into() * unit_nanos);
    Ok(time
        .map_err(|_| Error::invalid("a time lies beyond the year 9999"))?
        .to_zoned_datetime(TimeZone::UTC)
        .datetime())
}

fn to_json(datum: Datum, schema: &Type, names: &Names) -> Result<Value> {
    let schema = if let Type::Ref { name } = schema { names.get(name).unwrap_or(schema) } else { schema };
    let inner = |datum, schema| to_json(datum, schema, names);
    Ok(match (datum, schema) {
        (Datum::Union(index, datum), Type::Union(union)) => {
            inner(*datum, union.get_variant(index as usize).map_err(invalid)?)?
        }
        (Datum::Array(items), Type::Array(array)) => {
            items.into_iter().map(|it| inner(it, &array.items)).collect::<Result<_>>()?
        }
        (Datum::Map(entries), Type::Map(map)) => {
            let entries = entries.into_iter().map(|(name, it)| Ok((name, inner(it, &map.types)?)));
            let mut fields = entries.collect::<Result<Map<_, _>>>()?;
            fields.sort_keys();
            fields.into()
        }
        (Datum::Record(values), Type::Record(record)) => {
            let fields =
                values.into_iter().zip(&record.fields).map(|((name, it), field)| Ok((name, inner(it, &field.schema)?)));
            fields.collect::<Result<Map<_, _>>>()?.into()
        }
        (Datum::Decimal(unscaled), Type::Decimal(schema)) => {
            decimal(BigDecimal::new(unscaled.into(), schema.scale.try_into().unwrap_or(i64::MAX)))?
        }
        (Datum::BigDecimal(number), _) => decimal(number)?,
        (Datum::Float(number), _) => float(format!("{number:?}")),
        (Datum::Double(number), _) => float(format!("{number:?}")),
        (Datum::Bytes(bytes) | Datum::Fixed(_, bytes), _) => STANDARD.encode(bytes).into(),
        (Datum::Date(days), _) => time(days, NANOS_PER_DAY)?.date().to_string().into(),
        (Datum::TimeMillis(count), _) => time(count, 1_000_000)?.time().to_string().into(),
        (Datum::TimeMicros(count), _) => time(count, 1000)?.time().to_string().into(),
        (Datum::TimestampMillis(count), _) => format!("{}Z", time(count, 1_000_000)?).into(),
        (Datum::TimestampMicros(count), _) => format!("{}Z", time(count, 1000)?).into(),
        (Datum::TimestampNanos(count), _) => format!("{}Z", time(count, 1)?).into(),
        (Datum::LocalTimestampMillis(count), _) => time(count, 1_000_000)?.to_string().into(),
        (Datum::LocalTimestampMicros(count), _) => time(count, 1000)?.to_string().into(),
        (Datum::LocalTimestampNanos(count), _) => time(count, 1)?.to_string().into(),
        (Datum::Duration(length), _) => {
            let [months, days, millis]: [u32; 3] =
                [length.months().into(), length.days().into(), length.millis().into()];
            format!("P{months}M{days}DT{}.{:03}S", millis / 1000, millis % 1000).into()
        }
        (plain, _) => plain.try_into().map_err(invalid)?,
    })
}

/// Decodes an object container file, which has its own schema, as a list.
fn decode_file(bytes: &[u8], json: &mut impl Write) -> Result<()> {
    let reader = Reader::new(bytes).map_err(unreadable)?;
    let schema = reader.writer_schema().clone();
    let names = names_in(std::slice::from_ref(&schema)).map_err(unreadable)?;
    json.write_all(b"[").map_err(unreadable)?;
    for (index, datum) in reader.enumerate() {
        let separator = if index == 0 { "" } else { "," };
        write!(json, "{separator}{}", to_json(datum.map_err(unreadable)?, &schema, &names)?).map_err(unreadable)?;
    }
    json.write_all(b"]").map_err(unreadable)
}

impl Schema {
    pub fn compile(spec: &VocabularySpec) -> Result<Self> {
        // The first call of each sets the library's limit for good.
        util::max_allocation_bytes(MAX_ALLOCATION_BYTES);
        util::max_decode_recursion_depth(MAX_DEPTH);
        let files = Type::parse_list(texts_of(spec)?).map_err(invalid)?;
        let used: Vec<_> =
            files.iter().flat_map(|it| references(it).into_iter().filter(|name| *name != full_name(it))).collect();
        let mut mains: Vec<_> = files.iter().map(full_name).collect();
        match spec.schema.is_null() {
            true => mains.retain(|name| !used.contains(name)),
            false => mains.truncate(1),
        }
        let files = in_order_of_use(&files)?;
        let names = names_in(&files).map_err(invalid)?;
        let wanted = match (&spec.message, &mains[..]) {
            (Some(name), _) | (None, [name]) => name,
            _ => return Err(Error::invalid(format!("any of {} could be the record; give `message`", listing(&mains)))),
        };
        let records: Vec<_> =
            names.values().filter(|it| matches!(it, Type::Record(_))).map(|it| (full_name(it), it)).collect();
        let by_short_name: Vec<_> =
            records.iter().filter(|(name, _)| name.rsplit('.').next() == Some(wanted)).collect();
        let found = records.iter().find(|(name, _)| name == wanted);
        let (_, record) =
            found.or(by_short_name.first().copied().filter(|_| by_short_name.len() == 1)).ok_or_else(|| {
                let advice = suggestion(wanted, records.iter().map(|(name, _)| name.as_str()));
                Error::invalid(format!("it has no one record `{}`; {advice}", excerpt(wanted, 100)))
            })?;
        Ok(Self { record: (*record).clone(), files, names: names.clone() })
    }

    pub fn json_schema(&self) -> Value {
        let define = |schema: &Type| {
            if let Type::Record(record) = schema { record_schema(record) } else { json_schema_of(schema) }
        };
        let mut schema = reference(&full_name(&self.record));
        schema["$defs"] = self.names.values().map(|schema| (full_name(schema), define(schema))).collect();
        schema
    }

    /// Whether a value of `schema` can have records at `path`.
    fn leads_to_records(&self, schema: &Type, path: &[String]) -> bool {
        match (schema, path) {
            (Type::Array(array), _) => self.leads_to_records(&array.items, path),
            (Type::Union(union), _) => union.variants().iter().any(|it| self.leads_to_records(it, path)),
            (_, []) => schema.name() == self.record.name(),
            (Type::Ref { name }, _) => self.names.get(name).is_some_and(|it| self.leads_to_records(it, path)),
            (Type::Record(record), [name, rest @ ..]) => {
                record.fields.iter().any(|field| field.name == *name && self.leads_to_records(&field.schema, rest))
            }
            _ => false,
        }
    }

    pub fn decode(&self, content: &Content, records: Option<&[String]>, json: &mut impl Write) -> Result<()> {
        let bytes = &content.bytes[..];
        if bytes.starts_with(FILE_MAGIC) {
            return decode_file(bytes, json);
        }
        let schema = match records {
            None => &self.record,
            Some(path) => {
                let wrappers = self.names.iter().filter(|(_, schema)| self.leads_to_records(schema, path));
                only_wrapper(wrappers.map(|(name, it)| (name.name(), it)).collect(), &full_name(&self.record), path)?
            }
        };
        let reader = GenericDatumReader::builder(schema).writer_schemata(self.files.iter().collect());
        let reader = reader.and_then(|reader| reader.build()).map_err(Error::internal)?;
        let read = |mut bytes: &[u8]| match reader.read_value(&mut bytes).map_err(unreadable)? {
            datum if bytes.is_empty() => Ok(datum),
            _ => Err(unreadable(format_args!("{} bytes are left over", bytes.len()))),
        };
        // A message without Confluent's prefix may start with a zero too. It is read in the way that uses all its bytes.
        let media_type = parse_media_type(&content.media_type)?;
        let datum = match (media_type.get_param("framing").map(|it| it.as_str()), after_confluent_prefix(bytes)) {
            (Some("none"), _) | (None, None) => read(bytes)?,
            (Some("confluent"), framed) => read(framed.ok_or_else(|| unreadable("it lacks Confluent's prefix"))?)?,
            (Some(_), _) => return Err(Error::invalid("the media type's `framing` is `confluent` or `none`")),
            (None, Some(framed)) => match (read(bytes), read(framed)) {
                (Ok(_), Ok(_)) => {
                    return Err(Error::invalid(
                        "it can be read both with and without Confluent's prefix; add `; framing=confluent` or `; framing=none` to the media type",
                    ));
                }
                (plain, framed) => plain.or(framed)?,
            },
        };
        serde_json::to_writer(json, &to_json(datum, schema, &self.names)?).map_err(unreadable)
    }
}
