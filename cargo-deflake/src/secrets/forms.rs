//! Which variables hold secrets, and the forms in which a test may print them.

use std::path::Path;

/// A name that holds one of these is a secret's.
const SECRET_PARTS: &[&str] = &["TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "APIKEY", "CREDENTIAL"];
/// These count only as whole words, unlike in `KEYBOARD` or `BYPASS`.
const SECRET_WORDS: &[&str] = &["PASS", "PWD", "PW", "PAT", "CREDS"];
/// For these the value decides too, as in `SORT_KEY=created` and `AUTH_PROVIDER=google`.
const VAGUE_WORDS: &[&str] = &["KEY", "AUTH"];
/// Masking a shorter value, such as `1` or `test`, would mangle ordinary output.
const SHORTEST_SECRET: usize = 6;
/// Any stretch of this length gives away a random secret.
const TELLING: usize = 12;
/// Stretches are looked for only in this much of a value.
const LONGEST_SEARCHED: usize = 16 << 10;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    /// Masked where it is whole, and also where its start or its end is next to an ellipsis.
    Whole(String),
    Stretch(String),
    /// A password that is too short to mask elsewhere, as `:password@`.
    InUrl(String),
}

pub fn of(name: &str, value: &str) -> Vec<Form> {
    let mut forms = if is_secret(name, value) { of_secret(value.trim()) } else { Vec::new() };
    if let Some((scheme, address)) = value.split_once("://") {
        let credentials = address.rsplit_once('@').map_or("", |(credentials, _host)| credentials);
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        forms.extend((!password.is_empty()).then(|| Form::InUrl(format!(":{password}@"))));
        // `postgres://postgres:postgres@db` gives nothing away.
        if password != user && password != scheme {
            forms.extend(of_secret(password));
            forms.extend(of_secret(&percent_encoding::percent_decode_str(password).decode_utf8_lossy()));
        }
        // A token may stand in the user's place, and a webhook's address ends in one.
        let end =
            address.rsplit_once('/').map(|(_, end)| end).filter(|_| name.to_ascii_uppercase().contains("WEBHOOK"));
        forms.extend([user].into_iter().chain(end).filter(|part| is_token(part)).flat_map(of_secret));
    }
    // `Server=db;Password=x`, `host=db password=x` and `?api_key=x`.
    let settings = value.split([';', '&', '?', ' ']).filter_map(|setting| setting.split_once('='));
    let is_named =
        |(name, value): &(&str, &str)| name.chars().all(|c| c.is_alphanumeric() || c == '_') && is_secret(name, value);
    forms.extend(settings.filter(is_named).flat_map(|(_, value)| of_secret(value)));
    let fields = serde_json::from_str::<serde_json::Map<_, _>>(value).unwrap_or_default();
    for (name, value) in fields {
        forms.extend(of(&name, &value.as_str().map_or_else(|| value.to_string(), str::to_owned)));
    }
    forms
}

fn is_secret(name: &str, value: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words: Vec<_> = name.split(['_', '-', '.']).collect();
    let is_named =
        SECRET_PARTS.iter().any(|part| name.contains(part)) || words.iter().any(|word| SECRET_WORDS.contains(word));
    let is_likely = |(at, word): (usize, &&str)| {
        VAGUE_WORDS.contains(word) && if at + 1 == words.len() { !is_plain_word(value) } else { is_token(value) }
    };
    // `PWD`, `SSH_AUTH_SOCK` and `TLS_KEY_FILE` say where something is, and git's variables name a setting.
    let is_place = Path::new(value).is_absolute() && Path::new(value).exists();
    // `POSTGRES_PASSWORD=postgres` is told by its name.
    let is_told = words.iter().any(|word| word.eq_ignore_ascii_case(value));
    (is_named || words.iter().enumerate().any(is_likely))
        && !is_place
        && !is_told
        && name != "PWD"
        && !name.starts_with("GIT_CONFIG_KEY_")
}

/// Such a password is also an ordinary part of names and messages.
pub fn is_plain_word(text: &str) -> bool {
    text.len() < TELLING && text.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_')
}

fn is_token(text: &str) -> bool {
    text.len() >= TELLING && looks_random(text) && !text.contains([':', ' '])
}

fn of_secret(secret: &str) -> Vec<Form> {
    if secret.len() < SHORTEST_SECRET {
        return Vec::new();
    }
    // A framework puts its own prefix before each line. The armour of a key is the same for all keys.
    let lines = secret.lines().map(str::trim).filter(|line| !line.starts_with("-----"));
    let escapes: [fn(&str) -> String; 7] = [
        |text| text.as_bytes().escape_ascii().to_string().replace("\\\"", "\""),
        |text| text.replace('\\', r"\\"),
        |text| text.replace('\\', r"\\").replace('\'', r"\'"),
        |text| {
            let quoted = serde_json::Value::from(text).to_string();
            quoted[1..quoted.len() - 1].to_owned()
        },
        |text| quick_xml::escape::escape(text).into_owned(),
        |text| percent_encoding::utf8_percent_encode(text, IN_URL).to_string(),
        as_in_pytest_id,
    ];
    let spellings = [secret]
        .into_iter()
        .chain(lines)
        .flat_map(|text| escapes.map(|escape| escape(text)).into_iter().chain([text.to_owned()]));
    // No way of escaping changes these, so they cover the ways that are not listed.
    let pieces =
        secret.split(|c: char| !(c.is_ascii_alphanumeric() || "+/=_-".contains(c))).filter(|piece| looks_random(piece));
    let stretches = pieces
        .clone()
        .flat_map(|piece| (TELLING..=piece.len().min(LONGEST_SEARCHED)).map(move |end| &piece[end - TELLING..end]));
    let stretches = stretches.filter(|stretch| looks_random(stretch)).map(|stretch| Form::Stretch(stretch.to_owned()));
    let wholes = spellings.chain(pieces.map(str::to_owned)).filter(|text| text.len() >= SHORTEST_SECRET);
    wholes.map(Form::Whole).chain(stretches).collect()
}

const IN_URL: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Python's `unicode_escape`.
fn as_in_pytest_id(text: &str) -> String {
    let escape = |c: char| match u32::from(c) {
        _ if matches!(c, '\\' | '\n' | '\r' | '\t') => c.escape_default().to_string(),
        0x20..0x7f => c.to_string(),
        code @ ..0x100 => format!("\\x{code:02x}"),
        code @ ..0x1_0000 => format!("\\u{code:04x}"),
        code => format!("\\U{code:08x}"),
    };
    text.chars().map(escape).collect()
}

/// Unlike `service_account` or `2026`, which a secret may hold and other text has too.
fn looks_random(text: &str) -> bool {
    let has = |kind: fn(&u8) -> bool| text.as_bytes().iter().any(kind);
    let has_inner_capital = text.bytes().skip(1).any(|byte| byte.is_ascii_uppercase());
    (has(u8::is_ascii_digit) && has(u8::is_ascii_alphabetic)) || (has_inner_capital && has(u8::is_ascii_lowercase))
}
