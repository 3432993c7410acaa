//! Writes the conversation as turns that start with the user's and then alternate.

use agentrouter_sdk::json::{Json, Text};
use agentrouter_sdk::openai::CallIds;
use agentrouter_sdk::pivot::{Content, Message, Part, ReasoningBlock, Role};
use agentrouter_sdk::{Failure, Target, fit_identifier, object};
use builtin_common::anthropic::REDACTED;

use super::blocks::{MAX_NAME, Writer};
use super::facts::Place;

/// `messages` has no opening system message, and each result follows its call's turn.
pub fn write<'a>(
    target: &Target,
    writer: &mut Writer,
    mut messages: Vec<Message<'a>>,
    offers_tools: bool,
) -> Result<Json<'a>, Failure> {
    if !offers_tools {
        messages.iter_mut().for_each(narrate_tool_use);
    }
    let mut turns: Vec<(Role, Vec<Json>)> = Vec::new();
    let mut add = |role: Role, blocks: Vec<Json<'a>>| match turns.last_mut() {
        Some((last, content)) if *last == role => content.extend(blocks),
        _ if blocks.is_empty() => {}
        _ => turns.push((role, blocks)),
    };
    let mut messages = messages.into_iter().peekable();
    while let Some(message) = messages.next() {
        let (role, blocks) = match message.role {
            Role::Assistant => (Role::Assistant, assistant(target, writer, message)?),
            Role::Tool => {
                let rest = std::iter::from_fn(|| messages.next_if(|it| it.role != Role::Assistant));
                let (mut blocks, mut after) =
                    results(writer, [message].into_iter().chain(rest).collect())?;
                if writer.model.results_alone && !after.is_empty() {
                    add(Role::User, std::mem::take(&mut blocks));
                    add(Role::Assistant, vec![object! { "text": "Noted." }]);
                }
                blocks.append(&mut after);
                (Role::User, blocks)
            }
            Role::User | Role::System => {
                (Role::User, writer.parts(message.content, Place::Messages)?)
            }
        };
        add(role, blocks);
    }
    match turns.first() {
        None => return Err(Failure::invalid("`messages` has no content")),
        Some((Role::Assistant, _)) => turns.insert(0, (Role::User, vec![object! { "text": "." }])),
        Some(_) => {}
    }
    let turns = turns.into_iter();
    Ok(turns.map(|(role, content)| object! { "role": role.as_str(), "content": content }).collect())
}

/// Converse refuses calls and results in a request that offers no tools, so they become text.
fn narrate_tool_use(message: &mut Message) {
    let note = |text: String| Part::from(Text::new(&text));
    for call in std::mem::take(&mut message.tool_calls) {
        let (id, name, arguments) = (&call.id, &call.name, call.arguments.decode());
        message.content.push(note(format!("[Call {id} to the tool {name}: {arguments}]")));
    }
    if let (Role::Tool, Some(id)) = (message.role, message.tool_call_id.take()) {
        message.role = Role::User;
        message.content.insert(0, note(format!("[Result of the call {id}]")));
    }
}

fn assistant<'a>(
    target: &Target,
    writer: &mut Writer,
    message: Message<'a>,
) -> Result<Vec<Json<'a>>, Failure> {
    if !message.is_text_only() {
        return Err(Failure::unsupported("images or files in an assistant message"));
    }
    let takes_unsigned = writer.model.unsigned_reasoning && !message.tool_calls.is_empty();
    let thoughts = message.reasoning.into_iter();
    let mut blocks: Vec<_> =
        thoughts.filter_map(|it| reasoning(target, it, takes_unsigned)).collect();
    blocks.extend(writer.parts(message.content, Place::Messages)?);
    for call in message.tool_calls {
        let tool_use = object! {
            "toolUseId": call_id(writer.call_ids, &call.id),
            "name": writer.names.fit(&call.name, MAX_NAME),
            "input": call.arguments_object(),
        };
        blocks.push(object! { "toolUse": tool_use });
        blocks.extend(writer.cache_point(call.cache_control, Place::Tools));
    }
    Ok(blocks)
}

fn reasoning<'a>(
    target: &Target,
    block: ReasoningBlock<'a>,
    takes_unsigned: bool,
) -> Option<Json<'a>> {
    let held = block.signature.filter(|held| !held.is_empty());
    let signature = held.and_then(|held| target.own_signature(&held));
    let content = match signature.as_deref().map(|signature| signature.strip_prefix(REDACTED)) {
        Some(Some(data)) => object! { "redactedContent": data.to_owned() },
        None if !takes_unsigned || block.text.is_blank() => return None,
        _ => {
            let text = block.signed_text.filter(|_| signature.is_some()).unwrap_or(block.text);
            object! { "reasoningText": object! { "text": text, "signature": signature } }
        }
    };
    Some(object! { "reasoningContent": content })
}

/// Writes a turn's results, and then whatever the user added. Few models take media inside a
/// result, so that goes with the latter.
fn results<'a>(
    writer: &mut Writer,
    turn: Vec<Message<'a>>,
) -> Result<(Vec<Json<'a>>, Vec<Json<'a>>), Failure> {
    let is_text = |part: &Part| matches!(part.content, Content::Text(_));
    let (mut results, added): (Vec<_>, Vec<_>) =
        turn.into_iter().partition(|it| it.role == Role::Tool);
    let media = results.iter_mut().flat_map(|it| it.content.extract_if(.., |it| !is_text(it)));
    let mut after: Vec<Part> = media.collect();
    after.extend(added.into_iter().flat_map(|message| message.content));
    if let Some(last) = results.last_mut().filter(|_| writer.model.results_alone) {
        last.content.extend(after.extract_if(.., |part| is_text(part)));
    }
    let (mut blocks, mut mark) = (Vec::new(), None);
    for result in results {
        mark = result.content.iter().find_map(|part| part.cache_control).or(mark);
        let text = Some(result.text()).filter(|text| !text.is_blank());
        let tool_result = object! {
            "toolUseId": call_id(writer.call_ids, result.tool_call_id.as_deref().unwrap_or_default()),
            "content": vec![object! { "text": text.unwrap_or_else(|| Text::new("(no output)")) }],
            "status": (result.is_error && writer.model.result_status).then_some("error"),
        };
        blocks.push(object! { "toolResult": tool_result });
    }
    blocks.extend(writer.cache_point(mark, Place::Tools));
    Ok((blocks, writer.parts(after, Place::Messages)?))
}

fn call_id(form: CallIds, id: &str) -> String {
    if form == CallIds::NineCharacters {
        return form.fit(id);
    }
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"_.:-".contains(&byte);
    match (1..=MAX_NAME).contains(&id.len()) && id.bytes().all(is_allowed) {
        true => id.to_owned(),
        false => fit_identifier(id, MAX_NAME).into_owned(),
    }
}
