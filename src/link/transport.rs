//! Byte streams to an autopilot: UDP, TCP and serial.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, ToSocketAddrs, UdpSocket};
use std::str::FromStr;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

/// A TCP peer that vanishes without closing is silent; autopilots send at least a heartbeat.
const SILENCE: Duration = Duration::from_secs(10);
const MOST_UDP_PEERS: usize = 4;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address {
    text: String,
    kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
enum Kind {
    UdpIn(String),
    UdpOut(String),
    TcpIn(String),
    TcpOut(String),
    Serial(String, u32),
}

impl FromStr for Address {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        let (name, number) = rest.rsplit_once(':').unwrap_or_default();
        let is_socket = !name.is_empty() && number.parse::<u16>().is_ok();
        let kind = match (scheme.to_ascii_lowercase().as_str(), number.parse()) {
            ("udpin", _) if is_socket => Kind::UdpIn(rest.into()),
            ("udpout", _) if is_socket => Kind::UdpOut(rest.into()),
            ("tcpin", _) if is_socket => Kind::TcpIn(rest.into()),
            ("tcpout", _) if is_socket => Kind::TcpOut(rest.into()),
            ("serial", Ok(baud @ 1..)) if !name.is_empty() => Kind::Serial(name.into(), baud),
            _ => bail!(
                "`{text}` is not udpin, udpout, tcpin or tcpout:HOST:PORT, or serial:DEVICE:BAUD"
            ),
        };
        Ok(Self { text: text.into(), kind })
    }
}

impl TryFrom<String> for Address {
    type Error = anyhow::Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str(&self.text)
    }
}

pub type Connection = (Box<dyn Read + Send>, Box<dyn Write + Send>);
pub type Connector = Box<dyn FnMut() -> io::Result<Connection> + Send>;

impl Address {
    /// A UDP server learns where to send only from what it receives.
    pub fn must_speak_first(&self) -> bool {
        matches!(self.kind, Kind::UdpOut(_))
    }

    /// Takes any port that we listen on now, so that a clash shows at start-up. What depends on
    /// the other end is left to the connector, which is called again whenever the link fails.
    pub fn connector(&self) -> Result<Connector> {
        let connector = || -> io::Result<Connector> {
            Ok(match self.kind.clone() {
                Kind::UdpIn(local) => {
                    let udp = Udp::new(UdpSocket::bind(local)?, Vec::new());
                    Box::new(move || Ok(udp.connection()))
                }
                Kind::UdpOut(remote) => Box::new(move || {
                    let peer = remote.to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
                    let local = match peer {
                        _ if peer.ip().is_loopback() => peer.ip(),
                        SocketAddr::V4(_) => [0u8; 4].into(),
                        SocketAddr::V6(_) => [0u8; 16].into(),
                    };
                    let socket = UdpSocket::bind((local, 0))?;
                    socket.connect(peer)?;
                    Ok(Udp::new(socket, vec![peer]).connection())
                }),
                Kind::TcpIn(local) => {
                    let listener = TcpListener::bind(local)?;
                    Box::new(move || tcp(listener.accept()?.0))
                }
                Kind::TcpOut(remote) => Box::new(move || tcp(TcpStream::connect(&remote)?)),
                Kind::Serial(device, baud) => Box::new(move || {
                    let port = serialport::new(&device, baud).timeout(SILENCE).open()?;
                    Ok((Box::new(port.try_clone()?), Box::new(port)))
                }),
            })
        };
        connector().with_context(|| self.to_string())
    }
}

fn tcp(stream: TcpStream) -> io::Result<Connection> {
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(SILENCE))?;
    stream.set_write_timeout(Some(SILENCE))?;
    Ok((Box::new(stream.try_clone()?), Box::new(stream)))
}

/// Sends to the last few peers heard from, as an autopilot and a ground station may share a port.
#[derive(Clone)]
struct Udp {
    socket: Arc<UdpSocket>,
    peers: Arc<Mutex<Vec<SocketAddr>>>,
}

impl Udp {
    fn new(socket: UdpSocket, peers: Vec<SocketAddr>) -> Self {
        Self { socket: Arc::new(socket), peers: Arc::new(Mutex::new(peers)) }
    }

    fn connection(&self) -> Connection {
        // A read shorter than the datagram would lose the rest of it.
        (Box::new(io::BufReader::with_capacity(1 << 16, self.clone())), Box::new(self.clone()))
    }
}

impl Read for Udp {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            // An empty datagram is not the end of the stream.
            if let (len @ 1.., peer) = self.socket.recv_from(buffer)? {
                let mut peers = self.peers.lock().unwrap_or_else(PoisonError::into_inner);
                peers.retain(|&known| known != peer);
                peers.insert(0, peer);
                peers.truncate(MOST_UDP_PEERS);
                return Ok(len);
            }
        }
    }
}

impl Write for Udp {
    fn write(&mut self, datagram: &[u8]) -> io::Result<usize> {
        if self.socket.peer_addr().is_ok() {
            return self.socket.send(datagram);
        }
        for peer in self.peers.lock().unwrap_or_else(PoisonError::into_inner).iter() {
            self.socket.send_to(datagram, peer)?;
        }
        Ok(datagram.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
