//! Makes the evidence of a hit of Chainsaw 1 or 2, over EVTX or over events that Winlogbeat
//! shipped.

use serde_json::{Value, json};

use super::{
    code::Unseen,
    draft::{Context, Draft, Reading},
    evidence::{compact_windows_event, object, take_object, text},
    identity,
};
use crate::read::{Object, insert_numbered, scalar_text};

/// How many of an aggregate's events are shown. The evidence says how many there are.
const EVENTS_SHOWN: usize = 5;

pub fn import(mut record: Object, _: &Context) -> Result<Reading, String> {
    // `metadata` holds a data set's notes, and its label.
    let mut metadata = take_object(&mut record, "metadata");
    let identity = Some(object(json!({"record": identity::of_record(&record)})));
    // CATS keeps the rule's fields, and the time, apart from the hit.
    if record.contains_key("rule")
        && let Some(time) = metadata.shift_remove("timestamp")
    {
        record.insert("timestamp".to_owned(), time);
    }
    for (key, value) in take_object(&mut record, "rule") {
        record.entry(key).or_insert(value);
    }
    let rule = record.shift_remove("name").or_else(|| record.shift_remove("detection"));
    let rule = rule.ok_or("a Chainsaw record needs \"name\" or \"detection\"")?;
    let mut documents = if let Some(Value::Array(documents)) = record.shift_remove("documents") {
        documents
    } else if let Some(document) = record.shift_remove("document") {
        vec![document]
    } else if let Some(event) = record.shift_remove("event") {
        vec![json!({"data": event})]
    } else {
        return Err("a Chainsaw record needs \"document\", \"documents\" or \"event\"".into());
    };
    let mut evidence = object(
        json!({"rule": rule, "level": record.get("level"), "time": record.get("timestamp")}),
    );
    let events = documents
        .iter_mut()
        .take(EVENTS_SHOWN)
        .map(|document| event(document.get_mut("data").map(Value::take)));
    if events.len() == 1 {
        for (key, value) in events.flatten() {
            insert_numbered(&mut evidence, key, value);
        }
    } else {
        evidence.insert("first_events".to_owned(), events.map(Value::from).collect());
        evidence.insert("events".to_owned(), documents.len().into());
    }
    if let Some(known) = record.shift_remove("falsepositives")
        && known != json!(["Unknown"])
    {
        evidence.insert("rule_may_also_match".to_owned(), known);
    }
    let unseen = (documents.len() > EVENTS_SHOWN).then_some(Unseen::OtherEvents);
    Draft { identity, unseen, ..Draft::of(evidence) }.into()
}

fn event(data: Option<Value>) -> Object {
    let mut fields = match data {
        Some(Value::Object(mut data)) if data.contains_key("Event") => {
            evtx_event(take_object(&mut data, "Event"))
        }
        Some(Value::Object(data)) if data.contains_key("winlog") => shipped_event(data),
        Some(Value::Object(data)) => return data,
        other => return object(json!({"data": other})),
    };
    compact_windows_event(&mut fields);
    fields
}

fn evtx_event(mut event: Object) -> Object {
    let system = Value::from(take_object(&mut event, "System"));
    let time = system
        .pointer("/TimeCreated_attributes/SystemTime")
        .or(system.pointer("/TimeCreated/#attributes/SystemTime"));
    let mut fields = object(
        json!({"host": system["Computer"], "channel": system["Channel"], "event_id": system["EventID"], "event_time": time}),
    );
    for (key, value) in take_object(&mut event, "EventData").into_iter().chain(event) {
        insert_numbered(&mut fields, key, value);
    }
    fields
}

/// Winlogbeat repeats the event's message in fields of its event_data, so those add only what it lacks.
fn shipped_event(mut data: Object) -> Object {
    let mut winlog = take_object(&mut data, "winlog");
    let host = take_object(&mut data, "host")
        .shift_remove("name")
        .or(winlog.shift_remove("computer_name"));
    let mut fields = object(
        json!({"host": host, "channel": winlog.get("channel"), "event_id": winlog.get("event_id")}),
    );
    let message = text(&data, "message").unwrap_or_default();
    if text(&winlog, "provider_name").is_some_and(|name| name.ends_with("Sysmon")) {
        add_sysmon_message(&message, &mut fields);
    } else {
        fields.insert("message".to_owned(), message.as_str().into());
    }
    data.retain(|key, _| {
        !["@timestamp", "agent", "ecs", "event", "log", "message", "related"]
            .contains(&key.as_str())
    });
    let event_data =
        ["event_data", "user_data"].into_iter().flat_map(|key| take_object(&mut winlog, key));
    for (key, mut value) in event_data.chain(data) {
        forget_what_is_in(&message.to_lowercase(), &mut value);
        insert_numbered(&mut fields, key, value);
    }
    fields
}

fn add_sysmon_message(message: &str, fields: &mut Object) {
    for line in message.lines() {
        let pair = line
            .split_once(": ")
            .filter(|(key, _)| key.bytes().all(|byte| byte.is_ascii_alphanumeric()));
        let (key, value) = pair.unwrap_or(("message", line.trim_end_matches(':')));
        insert_numbered(fields, key.to_owned(), value.into());
    }
}

fn forget_what_is_in(message: &str, value: &mut Value) {
    match value {
        Value::Object(object) => {
            // These are the command line again, in pieces, and a hash of the addresses.
            object.retain(|key, _| {
                !(key == "community_id" || (key == "args" && !message.is_empty()))
            });
            for value in object.values_mut() {
                forget_what_is_in(message, value);
            }
        }
        Value::Array(items) => {
            for item in items {
                forget_what_is_in(message, item);
            }
        }
        // A short value, such as a logon type of 3, occurs in any message by chance.
        scalar
            if scalar_text(scalar)
                .is_some_and(|text| text.len() > 2 && message.contains(&text.to_lowercase())) =>
        {
            *scalar = Value::Null
        }
        _ => {}
    }
}
