//! The rows of `deliveries`. The order and the types of the packed fields are a stored format.

use serde::{Deserialize, Serialize};

use crate::model::{DeliveryFact, DeliveryRecord, DeliveryStep, Fingerprint, Id, Owner, Recipient, Result, Via};
use crate::storage::backend::{Row, Value, values};
use crate::storage::packing::{PackedId, TextId, TextWriter, pack, timestamp, unpack};

/// The locators of one row are at most this far apart, which bounds how far back a search must look. It is part of the
/// stored format.
pub const MAX_LOCATOR_SPAN: i64 = 2000;
/// This many records of one route fill about a page of the database.
const MAX_ROW_RECORDS: usize = 200;

#[derive(Serialize, Deserialize)]
struct PackedRecord<'a> {
    #[serde(borrow)]
    event: PackedId<'a>,
    kind: TextId,
    source: TextId,
    label: TextId,
    /// How many milliseconds it lies before the row's time.
    age: i64,
    #[serde(borrow)]
    fact: PackedFact<'a>,
}

#[derive(Serialize, Deserialize)]
enum PackedFact<'a> {
    Delivery { owner: TextId, consumer: Option<TextId>, subscription: Option<TextId>, via: Via, step: DeliveryStep },
    Derivation(#[serde(borrow)] PackedId<'a>),
}

/// The time in an event's id. An id without one, which only a peer or a stream can give, has a negative hash instead.
pub fn locator(id: &Id) -> i64 {
    PackedId::of(id).time().unwrap_or_else(|| -(Fingerprint::of(id.as_str()).0 >> 2).cast_signed())
}

/// The bit that stands for an owner in a row's `owners`.
pub fn owner_bit(owner: &Owner) -> i64 {
    1 << (Fingerprint::of(owner.as_str()).0 % 63)
}

pub fn pack_rows(records: &[DeliveryRecord]) -> Result<Vec<[Value; 5]>> {
    let mut sorted: Vec<_> = records.iter().map(|record| (locator(&record.event), record)).collect();
    sorted.sort_by_key(|(locator, _)| *locator);
    let mut rest = &sorted[..];
    let mut rows = Vec::new();
    while let Some((first, _)) = rest.first() {
        let count = rest.partition_point(|(locator, _)| locator - first <= MAX_LOCATOR_SPAN).min(MAX_ROW_RECORDS);
        rows.push(pack_row(&rest[..count])?);
        rest = &rest[count..];
    }
    Ok(rows)
}

fn pack_row(records: &[(i64, &DeliveryRecord)]) -> Result<[Value; 5]> {
    let time = records.iter().map(|(_, record)| record.time.as_millisecond()).max().unwrap_or_default();
    let mut texts = TextWriter::default();
    let mut owners = 0;
    let mut last_owner = None;
    let mut packed = Vec::with_capacity(records.len());
    for (_, record) in records {
        let fact = match &record.fact {
            DeliveryFact::Delivery { recipient: Recipient { owner, consumer, via }, subscription, step } => {
                if last_owner.replace(owner) != Some(owner) {
                    owners |= owner_bit(owner);
                }
                let [consumer, subscription] =
                    [consumer, subscription].map(|id| Some(texts.add(id.as_ref()?.as_str())));
                PackedFact::Delivery {
                    owner: texts.add(owner.as_str()),
                    consumer,
                    subscription,
                    via: *via,
                    step: *step,
                }
            }
            DeliveryFact::Derivation(made) => PackedFact::Derivation(PackedId::of(made)),
        };
        packed.push(PackedRecord {
            event: PackedId::of(&record.event),
            kind: texts.add(record.kind.name()),
            source: texts.add(record.source.as_str()),
            label: texts.add(record.label.json()),
            age: time - record.time.as_millisecond(),
            fact,
        });
    }
    let [first, last] = [records.first(), records.last()].map(|record| record.map(|(locator, _)| *locator));
    Ok(values![time, first, last, owners, pack(&texts, &packed)?])
}

/// Unpacks the records of the wanted events from a row that has `time` and `records`.
pub fn unpack_row(row: &Row, is_wanted: impl Fn(&PackedId<'_>) -> bool) -> Result<Vec<DeliveryRecord>> {
    let time = row.integer("time")?;
    let (mut texts, packed) = unpack::<Vec<PackedRecord<'_>>>(row.bytes("records")?)?;
    let mut records = Vec::new();
    for PackedRecord { event, kind, source, label, age, fact } in packed.into_iter().filter(|it| is_wanted(&it.event)) {
        let fact = match fact {
            PackedFact::Delivery { owner, consumer, subscription, via, step } => {
                let consumer = consumer.map(|id| texts.id(id)).transpose()?;
                let recipient = Recipient { owner: texts.owner(owner)?, consumer, via };
                DeliveryFact::Delivery {
                    recipient,
                    subscription: subscription.map(|id| texts.id(id)).transpose()?,
                    step,
                }
            }
            PackedFact::Derivation(made) => DeliveryFact::Derivation(made.to_id()?),
        };
        records.push(DeliveryRecord {
            event: event.to_id()?,
            kind: texts.parsed(kind)?,
            source: texts.id(source)?,
            label: texts.label(label)?,
            time: timestamp(time - age)?,
            fact,
        });
    }
    Ok(records)
}
