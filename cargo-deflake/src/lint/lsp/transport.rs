//! Messages on standard input and output.

use std::io::{self, BufRead, Read};
use std::sync::mpsc::{self, Receiver};

use lsp_server::Message;

const MOST_HEADER_BYTES: u64 = 4096;
/// `Message::read` allocates whatever length a header names.
const MOST_BODY_BYTES: u64 = 1 << 30;

/// Reads on a thread, so that the server can tell whether more is waiting. It ends with the input, or after an error.
pub fn receive() -> Receiver<io::Result<Message>> {
    let (sender, receiver) = mpsc::channel();
    std::thread::spawn(move || {
        let mut input = io::stdin().lock();
        while let Some(message) = read(&mut input).transpose() {
            let is_last = message.is_err();
            if sender.send(message).is_err() || is_last {
                break;
            }
        }
    });
    receiver
}

pub fn send(message: impl Into<Message>) -> io::Result<()> {
    message.into().write(&mut io::stdout().lock())
}

fn read(input: &mut impl BufRead) -> io::Result<Option<Message>> {
    let (mut header, mut limited) = (String::new(), input.take(MOST_HEADER_BYTES));
    while !header.ends_with("\r\n\r\n") && limited.read_line(&mut header)? > 0 {}
    let mut numbers = header.split_whitespace().filter_map(|word| word.parse::<u64>().ok());
    if limited.limit() == 0 || numbers.any(|length| length > MOST_BODY_BYTES) {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "it is too long"));
    }
    Message::read(&mut header.as_bytes().chain(input))
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #![proptest_config(crate::model::seed::property_config())]
        #[test]
        fn a_message_is_read_only_if_its_length_is_right(length in "14|[0-9]{1,2}|-1|[1-9][0-9]{10,24}") {
            let text = format!("Content-Length: {length}\r\n\r\n{{\"method\":\"a\"}}");
            assert_eq!(read(&mut text.as_bytes()).is_ok(), length == "14");
        }
    }
}
