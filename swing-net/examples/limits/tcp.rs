//! Plain TCP, on blocking sockets.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    sync::mpsc::sync_channel,
    thread,
};

use crate::{Load, Outcome, Tally};

pub fn echo() -> Outcome<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    println!("{} ", listener.local_addr()?);
    let (mut stream, _) = listener.accept()?;
    stream.set_nodelay(true)?;
    let mut buffer = vec![0; 256 << 10];
    while let Ok(len @ 1..) = stream.read(&mut buffer)
        && stream.write_all(&buffer[..len]).is_ok()
    {}
    Ok(())
}

pub fn measure(address: SocketAddr, load: Load) -> Outcome<f64> {
    let mut stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    let mut message = vec![7; load.bytes];
    // A window can be more than the socket holds, so it is written by a thread of its own.
    let (credit, credits) = sync_channel(load.window);
    let (mut writer, sent) = (stream.try_clone()?, message.clone());
    thread::spawn(move || credits.iter().try_for_each(|()| writer.write_all(&sent)));
    (1..load.window).try_for_each(|_| credit.send(()))?;
    let mut tally = Tally::start(load);
    loop {
        match load.window {
            1 => stream.write_all(&message)?,
            _ => credit.send(())?,
        }
        stream.read_exact(&mut message)?;
        if !tally.count_and_go_on() {
            return Ok(tally.per_second());
        }
    }
}
