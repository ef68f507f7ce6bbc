// A time server for which it is always 2035. systemd hands it its socket.
import { createSocket } from 'node:dgram';

const seconds = (Date.UTC(2035, 5, 1) - Date.UTC(1900, 0, 1)) / 1000;
const socket = createSocket('udp4').bind({ fd: 3 });
socket.on('message', (request, { port, address }) => {
  const answer = Buffer.alloc(48);
  // Version 4, a server, stratum 1.
  answer.set([0x24, 1]);
  request.copy(answer, 24, 40, 48);
  for (const stamp of [16, 32, 40]) answer.writeUInt32BE(seconds, stamp);
  socket.send(answer, port, address);
});
