/// The generation in a model's id, as major and minor. Dates and sizes are not versions.
///
/// ```
/// # use agentrouter_sdk::model_version;
/// assert_eq!(model_version("claude-opus-4-7"), Some((4, 7)));
/// assert_eq!(model_version("claude-sonnet-4-20250514"), Some((4, 0)));
/// assert_eq!(model_version("qwen3.5-plus"), Some((3, 5)));
/// assert_eq!(model_version("qwen3-32b"), Some((3, 0)));
/// assert_eq!(model_version("qwen-plus-2025-04-28"), None);
/// ```
pub fn model_version(model: &str) -> Option<(u8, u8)> {
    let numbered = &model[model.find(|c: char| c.is_ascii_digit())?..];
    let mut numbers = numbered
        .split(|c: char| !c.is_ascii_alphanumeric())
        .map(|word| word.parse().ok().filter(|_| word.len() <= 2));
    Some((numbers.next()??, numbers.next().flatten().unwrap_or(0)))
}
