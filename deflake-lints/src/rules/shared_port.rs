use super::{Hit, first_argument, first_literal, flow};
use crate::code::{Code, Export, Param, UNKNOWN, Value, mentions, says};
use crate::rule::Definition;
use crate::style::Style;
use crate::syntax::{Kind, Node};
use crate::{Language, Level, Rule};

pub(super) const RULE: Definition = Definition {
    id: "shared-port",
    level: Level::Warning,
    summary: "Listening on a fixed port.",
    why: "Another test, a second run or any other program can hold the port, and then the bind fails.",
    silent: "port 0, a port whose value the lint cannot work out, a bind that is expected to fail, addresses that are only \
             parsed, stored or connected to, and a program that lives among the tests. A helper that passes its argument \
             on is reported where it is called.",
    bad: "let listener = TcpListener::bind(\"127.0.0.1:8080\").unwrap();",
    good: "let listener = TcpListener::bind(\"127.0.0.1:0\").unwrap();\nlet address = listener.local_addr().unwrap();",
    advice: &[
        (
            Style::Rust,
            "bind port 0 and read the port back with `local_addr()`, or take a `TcpListener` argument in a `#[deflake::test]`",
        ),
        (Style::Python, "bind port 0 and read the port back with `getsockname()` or `server_address`"),
        (Style::Go, "listen on `127.0.0.1:0` and read the port back with `Addr()`, or use `httptest.NewServer`"),
        (Style::JavaScript, "listen on port 0 and read the port back with `server.address().port`"),
        (Style::Jvm, "bind port 0 and read the port back with `getLocalPort()`"),
    ],
    check: |code, node, _| check(code, node),
    is_rust_trigger: |word, after| {
        matches!(word, "bind" | "try_bind" | "serve" | "serve_with_shutdown" | "listen" | "run" | "http")
            && first_argument(after).is_some()
            && !first_literal(after).is_some_and(|address| address.ends_with(":0"))
    },
};

/// Functions and constructors that listen, and which argument holds the address or the port.
const LISTENERS: &[(&str, usize)] = &[
    ("net.Listen", 1),
    ("net.ListenPacket", 1),
    ("net.ListenTCP", 1),
    ("net.ListenUDP", 1),
    ("crypto/tls.Listen", 1),
    ("net/http.ListenAndServe", 0),
    ("net/http.ListenAndServeTLS", 0),
    ("socket.create_server", 0),
    ("asyncio.start_server", 2),
    ("websockets.serve", 2),
    ("websockets.asyncio.server.serve", 2),
    ("wsgiref.simple_server.make_server", 1),
    ("werkzeug.serving.make_server", 1),
    ("aiohttp.web.TCPSite", 2),
    ("uvicorn.run", 9),
    ("trio.serve_tcp", 1),
    ("Bun.serve", 0),
    ("Bun.listen", 0),
    ("Deno.serve", 0),
    ("Deno.listen", 0),
    ("ws.Server", 0),
    ("ws.WebSocketServer", 0),
    ("tiny_http.Server.http", 0),
];

/// Mock servers that listen on a real socket.
const REAL_MOCKS: &[&str] = &["wiremock", "mockwebserver"];

fn check<'a>(code: &Code<'a>, call: Node<'a>) -> Option<Hit> {
    let port = match address_of(code, call.only(Kind::Call)?) {
        Some(address) => port_of(code, address, 6),
        None => through_helper(code, call),
    }?;
    let expected_to_fail = match code.language {
        Language::Rust => code.needs_ok(call) == Some(false),
        Language::Go => call.passed_to().is_some_and(|check| check.name() == "Error"),
        _ if call.passed_to().is_some_and(|check| says(check.name(), &["exception", "fail"])) => true,
        _ => call.local_ancestors().all(|up| up.kind() != Kind::Try) && !code.raises_to_test(call),
    };
    let simulated = code.path(call).is_some_and(|path| {
        mentions(&path.text, &["turmoil", "madsim", "mock", "fake"]) && !mentions(&path.text, REAL_MOCKS)
    });
    (!expected_to_fail && !simulated && !flow::in_program(code, call))
        .then(|| Hit::at_call(Rule::SharedPort, call, format!("the test listens on the fixed port {port}")))
}

/// The fixed port that this call gives to a helper which listens on it.
fn through_helper<'a>(code: &Code<'a>, call: Node<'a>) -> Option<u16> {
    // Other files are read only for a call that could be given a port.
    let given = call
        .children()
        .skip(1)
        .take(8)
        .filter_map(|arg| if arg.kind() == Kind::Pair { arg.child(0) } else { Some(arg) });
    given.filter_map(|arg| port_of(code, arg, 2)).find(|&port| port >= 80)?;
    let param = match code.local_callee(call) {
        Some(helper) => listens_on(code, helper)?,
        None => match code.imported(call)? {
            Export::Listens(param) => param,
            _ => return None,
        },
    };
    port_of(code, param.given(call)?, 6)
}

/// The parameter that holds the port or address on which a helper listens.
pub(super) fn listens_on<'a>(code: &Code<'a>, helper: Node<'a>) -> Option<Param> {
    let addresses = helper.walk().take(300).filter_map(|call| address_of(code, call.only(Kind::Call)?));
    let parts =
        addresses.flat_map(|address| address.walk().take(32)).flat_map(|part| code.follow(part).walk().take(32));
    // A port that is added to is only a base.
    let is_whole = |part: &Node<'a>| {
        part.parent().is_none_or(|up| up.kind() != Kind::Binary || matches!(code.value(up), Some(Value::Text(_))))
    };
    let mut params = parts.filter(is_whole).filter_map(|part| code.param(part, helper));
    params.find(|param| says(&param.name, &["port", "addr", "endpoint", "bind", "listen"]))
}

/// A socket's `listen` takes the length of its queue, which is small or round.
fn is_backlog(number: f64) -> bool {
    number <= 1024.0 || (number as u32).is_power_of_two() || number >= 65535.0
}

/// What this call listens on, if it listens.
fn address_of<'a>(code: &Code<'a>, call: Node<'a>) -> Option<Node<'a>> {
    let argument = |index| call.field("port").or_else(|| call.arg(index));
    let is_unix = |network| matches!(code.value(network), Some(Value::Text(name)) if name.starts_with("unix"));
    let on_unix = call.receiver().is_some_and(|on| on.name().starts_with("Unix"));
    if on_unix || (code.language == Language::Go && call.args().take(2).any(is_unix)) {
        return None;
    }
    if let Some(&index) = code.lookup(call, LISTENERS) {
        return argument(index);
    }
    let on = |words: &[&str]| {
        call.receiver().is_some_and(|on| on.chain().chain(code.follow(on).chain()).any(|name| mentions(name, words)))
    };
    let on_network = || {
        on(&["sock", "listener", "server", "serve", "http", "tcp", "udp", "dgram", "channel", "bootstrap"])
            && (!on(&["query", "sql", "mock"]) || on(REAL_MOCKS))
    };
    let is_pair = |address: &Node<'a>| code.follow(*address).kind() == Kind::List;
    let has_host = |address: &Node<'a>| match code.follow(*address).child(0).and_then(|host| code.value(host)) {
        Some(Value::Text(host)) if !matches!(&*host, "" | "localhost") && !host.contains(['.', ':', UNKNOWN]) => false,
        _ => is_pair(address),
    };
    match (code.language, call.name()) {
        (Language::Rust, "bind" | "try_bind" | "serve" | "serve_with_shutdown" | "run") if on_network() => {
            call.arg(0).filter(|&address| code.number(address).is_none())
        }
        (Language::Rust, "listen") => call.arg(0).filter(|&address| code.number(address).is_none()),
        (Language::Python, "bind") if !on(&["mock"]) => call.arg(0).filter(|address| has_host(address) || on_network()),
        (Language::Python, "listen") if !on(&["mock", "sock"]) => {
            argument(0).filter(|&port| code.number(port).is_none_or(|port| !is_backlog(port)))
        }
        (Language::Python, "create_server") if on(&["loop"]) => argument(2),
        (Language::Python, "run" | "run_app") if on(&["app", "web"]) => call.field("port"),
        (Language::Python, "create_datagram_endpoint") => call.field("local_addr"),
        (Language::Python, name)
            if ["HTTPServer", "TCPServer", "UDPServer", "RPCServer"].iter().any(|kind| name.ends_with(kind)) =>
        {
            call.arg(0).or_else(|| call.field("server_address")).filter(is_pair)
        }
        (Language::Python, "add_insecure_port" | "add_secure_port") => call.arg(0),
        (Language::Go, "ListenAndServe" | "ListenAndServeTLS") => call.receiver(),
        (Language::Go, "Listen") => call.args().last().filter(|&address| code.number(address).is_none()),
        // gin and echo
        (Language::Go, "Run" | "RunTLS" | "Start") if on(&["router", "engine", "gin", "echo"]) => {
            call.arg(0).filter(|&address| code.number(address).is_none())
        }
        (Language::JavaScript, "listen") if call.receiver().is_some() && !on(&["mock"]) => {
            // Other things listen too, to a channel or an event with a small number.
            call.arg(0).filter(|&port| on_network() || code.number(port).is_none_or(|port| port >= 80.0))
        }
        (Language::JavaScript, "bind") if on(&["sock", "udp", "dgram"]) => call.arg(0),
        (Language::Java | Language::Kotlin, name) => match name {
            "ServerSocket" | "DatagramSocket" | "createServerSocket" | "WireMockServer" | "WireMockRule" => call.arg(0),
            "create" if says(call.receiver()?.name(), &["server"]) => call.arg(0),
            "listen" if on_network() => call.arg(0).filter(|&port| code.number(port).is_none_or(|it| !is_backlog(it))),
            "bind" | "start" | "forPort" if on_network() && !on(&["embeddedchannel", "localchannel"]) => call.arg(0),
            "embeddedServer" => argument(1),
            _ => None,
        },
        _ => None,
    }
}

/// The fixed port in a number, an address string, a pair, an options object or an address constructor.
fn port_of<'a>(code: &Code<'a>, address: Node<'a>, steps: u8) -> Option<u16> {
    let inner = |part| port_of(code, part, steps.checked_sub(1)?);
    let port = match code.value(address) {
        Some(Value::Number(number)) => number.to_string().parse().ok(),
        Some(Value::Text(text)) if code.language == Language::JavaScript && !text.contains(':') => text.parse().ok(),
        Some(Value::Text(text)) => text.rsplit_once(':').filter(|(_, port)| !port.contains(UNKNOWN))?.1.parse().ok(),
        _ => {
            let address = code.follow(address);
            match (address.kind(), address.name()) {
                (Kind::List, _) => inner(address.child(1)?),
                // Go's `address, err := net.ResolveTCPAddr(..)`
                (Kind::Name, _) if code.language == Language::Go => {
                    let variable = code.variable(address).filter(|variable| variable.is_set_once())?;
                    inner(variable.declared.parent()?.only(Kind::List)?.next_sibling()?.only(Kind::Call)?)
                }
                // `process.env.PORT || 3000` is fixed wherever nobody sets the variable.
                (Kind::Binary, _) if matches!(address.text(), "||" | "??") => {
                    let is_variable = address.child(0)?.walk().take(8).any(|part| part.chain().eq(["env", "process"]));
                    inner(address.child(1).filter(|_| is_variable)?)
                }
                (Kind::Unary, _) => inner(address.child(0)?),
                (Kind::Record, _) => inner(["port", "Port", "Addr"].iter().find_map(|key| address.field(key))?),
                (Kind::Call, "unwrap" | "expect" | "into" | "clone") => inner(address.receiver()?),
                (Kind::Call, "from" | "from_str" | "V4" | "V6") => inner(address.arg(0)?),
                (Kind::Call, "new") if address.receiver()?.name().starts_with("SocketAddr") => inner(address.arg(1)?),
                (Kind::Call, "InetSocketAddress" | "ResolveTCPAddr" | "ResolveUDPAddr") => {
                    inner(address.args().last()?)
                }
                _ => None,
            }
        }
    };
    port.filter(|&port| port != 0)
}
